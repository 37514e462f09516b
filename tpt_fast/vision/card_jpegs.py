"""Batches of JPEG files decoded on a GPU, where that proves quicker than the CPU's threads and as sound."""

import functools
import os
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from contextlib import suppress
from itertools import compress
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor

from tpt_fast.runtime.graphs import capture_lock
from tpt_fast.vision.decode import ImageInput, JpegHeader, Picture, is_faultless, plain_jpeg, upright

LEAST_FILES = 16

_MOST_PIXELS = 1920 * 1280  # larger ones may be decoded at a reduced scale, which only the CPU does
_MOST_BYTES = 2**23
_BASELINE = 0xC0
_LARGEST_DIFFERENCE = 2.0  # grey levels on average; decoders enlarge the colour planes differently


class Jpeg(NamedTuple):
    data: bytes
    header: JpegHeader


class CardJpegs:
    def __init__(self, where: torch.device) -> None:
        self._where = where
        self.is_better: bool | None = None
        """None until a batch has been decoded both ways."""

    def take(self, image: ImageInput) -> Jpeg | None:
        """None for anything that is left to the CPU, which has the errors."""
        data = image if isinstance(image, bytes) else b""
        with suppress(OSError):
            if self.is_better is not False and isinstance(image, str | os.PathLike):
                path = Path(image)
                data = path.read_bytes() if path.is_file() and path.stat().st_size <= _MOST_BYTES else b""
        header = plain_jpeg(data) if self.is_better is not False else None
        fits = header and header.frame == _BASELINE and header.width * header.height <= _MOST_PIXELS
        return Jpeg(data, header) if header and fits else None

    def decode(
        self, files: Sequence[Jpeg], threads: Executor, on_cpu: Callable[[], Sequence[object]]
    ) -> list[Picture | None]:
        """None for each that the CPU has to read. `on_cpu` decodes and uploads the same files."""
        if self.is_better is None and len(files) >= LEAST_FILES:
            self.is_better = self._wins(files, threads, on_cpu)
        return self._decode(files, threads) if self.is_better else [None] * len(files)

    def _wins(self, files: Sequence[Jpeg], threads: Executor, on_cpu: Callable[[], Sequence[object]]) -> bool:
        self._decode(files, threads), on_cpu()  # each takes its memory the first time
        start, ours, middle, theirs, end = _clock(), self._decode(files, threads), _clock(), on_cpu(), _clock()
        pairs = [(a, b) for a, b in zip(ours, theirs, strict=True) if a and isinstance(b, Picture)]
        return middle - start < end - middle and bool(pairs) and all(_alike(a.pixels, b.pixels) for a, b in pairs)

    def _decode(self, files: Sequence[Jpeg], threads: Executor) -> list[Picture | None]:
        # nvJPEG makes up what a damaged file lacks, with no error and no sign of it in the pixels.
        are_faultless = list(threads.map(is_faultless, [file.data for file in files]))
        try:
            pictures = iter(self._on_card(list(compress(files, are_faultless))) if any(are_faultless) else [])
        except (ImportError, RuntimeError):
            return [None] * len(files)
        return [next(pictures) if faultless else None for faultless in are_faultless]

    def _on_card(self, files: Sequence[Jpeg]) -> list[Picture]:
        from torchvision.io import ImageReadMode, decode_jpeg

        encoded = [torch.frombuffer(bytearray(file.data), dtype=torch.uint8) for file in files]
        with capture_lock:
            decoded = [each.permute(1, 2, 0) for each in decode_jpeg(encoded, ImageReadMode.RGB, self._where)]
            pictures = [
                Picture(each if header.orientation == 1 else upright(each, header.orientation), header.size)
                for each, (_, header) in zip(decoded, files, strict=True)
            ]
            pictures[-1].pixels[0, 0].cpu()  # waits, as other streams read the pictures
        return pictures


card_jpegs = functools.cache(CardJpegs)

_clock = time.perf_counter


def _alike(ours: Tensor, theirs: Tensor) -> bool:
    return ours.shape == theirs.shape and float((ours.float() - theirs).abs().mean()) < _LARGEST_DIFFERENCE
