"""Pictures whose view features come from their cache entries. Only the views that those lack are encoded."""

import functools
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple, Self

import torch
from torch import Tensor

from tpt_fast.jobs.feature_cache import Entry
from tpt_fast.pipeline.predictor import Predictor
from tpt_fast.storage.cache import key_of
from tpt_fast.vision.crops import View
from tpt_fast.vision.decode import Picture
from tpt_fast.vision.pictures import DecodedPictures
from tpt_fast.vision.views import Request, ViewFeatures


class Kept(NamedTuple):
    source: str
    entry: Entry
    pixels: Tensor
    """A tensor on the meta device, with only a shape, stands in for a file that was not decoded."""

    @classmethod
    def of(cls, source: str, key: bytes | None, entry: Entry | None, picture: Picture | None) -> Self:
        """From its entry, its picture, or both."""
        if picture is not None:
            return cls(source, entry or Entry(key, picture.size, tuple(picture.pixels.shape)), picture.pixels)
        assert entry is not None
        return cls(source, entry, torch.empty(entry.shape, dtype=torch.uint8, device="meta"))


type Decoder = Callable[[Sequence[Kept]], Iterable[Sequence[Tensor]]]
"""The pixels of these files, as many at a time as fit in memory."""

type Wanted = tuple[Kept, Sequence[View]]


class KeptViews:
    """A `ViewFeatures` for the pictures of one batch. What they lack still reaches the encoder as one batch."""

    def __init__(self, encode: ViewFeatures, model: str, where: torch.device, kept: Sequence[Kept], decode: Decoder):
        self.name, self._maker = encode.name, f"{model} {encode.name}"
        self._encode, self._where, self._decode = encode, where, decode
        self._by_pixels = {id(each.pixels): each for each in kept}

    def __call__(self, requests: Sequence[Request]) -> Tensor:
        wanted = [(self._by_pixels[id(pixels)], views) for pixels, views in requests]
        lacking = [(kept, missing) for kept, views in wanted if (missing := self._missing(kept, views))]
        ready, undecoded = ([each for each in lacking if each[0].pixels.is_meta == is_meta] for is_meta in (0, 1))
        rest = iter(undecoded)
        for decoded in self._decode([kept for kept, _ in undecoded]) if undecoded else ():
            pairs = zip(decoded, rest, strict=False)
            self._encode_and_keep(ready + [(kept._replace(pixels=pixels), views) for pixels, (kept, views) in pairs])
            ready = []
        if ready:
            self._encode_and_keep(ready)
        rows = [kept.entry.views[_name(self._maker, view)] for kept, views in wanted for view in views]
        return torch.frombuffer(bytearray().join(rows), dtype=torch.float32).view(len(rows), -1).to(self._where)

    def _missing(self, kept: Kept, views: Sequence[View]) -> Sequence[View]:
        return [view for view in views if _name(self._maker, view) not in kept.entry.views]

    def _encode_and_keep(self, wanted: Sequence[Wanted]) -> None:
        rows = iter(self._encode([Request(kept.pixels, views) for kept, views in wanted]).cpu().numpy())
        for kept, views in wanted:
            kept.entry.views |= {_name(self._maker, view): next(rows).tobytes() for view in views}
            kept.entry.is_changed = True


def kept_pictures(
    predictor: Predictor, kept: Sequence[Kept], decode: Decoder, kind: Callable[..., KeptViews] = KeptViews
) -> DecodedPictures:
    eyes = [
        eye._replace(encode=kind(eye.encode, engine.files.cache_name, engine.device.where, kept, decode))
        for eye, engine in zip(predictor.eyes, predictor.engines, strict=True)
    ]
    return DecodedPictures([each.pixels for each in kept], eyes)


@functools.lru_cache(maxsize=4096)
def _name(maker: str, view: View) -> str:
    return key_of(maker, view)
