"""Labels made ready for a model, or for a pair."""

import os
from collections.abc import Sequence

import torch
from torch import Tensor

from tpt_fast.errors import ImageError, LabelError
from tpt_fast.labels.examples import Shown
from tpt_fast.labels.features import Features
from tpt_fast.labels.label_set import LabelSet
from tpt_fast.labels.names import Labels
from tpt_fast.labels.wording import Wording
from tpt_fast.methods.base import Method
from tpt_fast.pipeline.engine import Engine
from tpt_fast.pipeline.settings import Settings
from tpt_fast.runtime.progress import progress
from tpt_fast.storage.cache import code_key, key_of
from tpt_fast.vision.decode import Picture, pixel_key, read
from tpt_fast.vision.pictures import DecodedPictures, Eye


def build_label_set(labels: Labels, engines: Sequence[Engine], eyes: Sequence[Eye], settings: Settings) -> LabelSet:
    engine = engines[0]
    features = Features(engine.files, engine.device)
    wording = Wording(engine.reader, settings.prompt, settings.coop)
    second = build_label_set(labels, engines[1:], eyes[1:], settings) if engines[1:] else None
    asks_presence = any([settings.reject, settings.tags, settings.min_cosine > -1, len(labels) == 1, labels.absent])
    shown = encode_examples(labels, features, engine, eyes[0])
    return LabelSet(labels, wording, features, shown, second, asks_presence=asks_presence)


def for_method(labels: LabelSet, method: Method) -> LabelSet:
    return labels.read_with(method.text_templates(labels), labels.second and for_method(labels.second, method))


def encode_examples(labels: Labels, features: Features, engine: Engine, eye: Eye) -> Shown | None:
    pairs = [(index, example) for index, examples in enumerate(labels.examples) for example in examples]
    if not pairs:
        return None

    def picture(place: int) -> Picture:  # read again where needed, as a thousand may not fit in memory
        index, example = pairs[place]
        try:
            return read(example)
        except ImageError as error:
            which = example if isinstance(example, str | os.PathLike) else "an example"
            raise LabelError(f"{labels.origin(index)}: {which}: {error}") from error

    def encode(places: Sequence[int]) -> Tensor:
        encoded = []
        with progress("Encoding examples", len(places)) as advance:
            for place in places:
                encoded.append(DecodedPictures([engine.device.upload(picture(place).pixels)], [eye]).features()[0, 0])
                advance()
        return torch.stack(encoded)

    keys = [key_of(pixel_key(picture(place).pixels), eye.framing.fit) for place in range(len(pairs))]
    maker = key_of(eye.encode.name, code_key("tpt_fast.vision", "tpt_fast_kernels"))
    owners = torch.tensor([index for index, _ in pairs], device=engine.device.where)
    return Shown(features.find("examples", keys, maker, encode), owners)
