"""Pictures of events, in a folder of limited size."""

import io
import itertools
import re
from collections.abc import Container, Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np
import torch
from PIL import Image

from tpt_fast.camera.events import Event, clock_time
from tpt_fast.storage.atomic import replace_file
from tpt_fast.storage.files import file_stamp, file_stem
from tpt_fast.vision.decode import Picture
from tpt_fast.vision.regions import cut

_OUR_NAMES = re.compile(r"\w*(-\w*)?-(\d{8}T\d{6}Z|\d{6,}\.\d\d)-\w*(-\d+)?\.jpg")
_AFTER_CLEARING = 0.9  # of the limit, so that the folder is seldom listed


def region_of(event: Event) -> np.ndarray:
    return cut(Picture.of(torch.from_numpy(event.picture)), event.box).pixels.numpy()


def region_jpeg(event: Event, longest_side: int | None = None, quality: int = 92) -> bytes:
    pixels = region_of(event)
    return jpeg_of(pixels, -(-max(pixels.shape[:2]) // longest_side) if longest_side else 1, quality)


def jpeg_of(pixels: np.ndarray, times_smaller: int, quality: int, **options: str) -> bytes:
    Image.fromarray(pixels).reduce(max(1, times_smaller)).save(data := io.BytesIO(), "JPEG", quality=quality, **options)
    return data.getvalue()


class SnapshotFolder:
    """Past `limit` bytes the oldest go. Other files, and the snapshots that are `spared`, neither count nor go."""

    def __init__(self, folder: Path, limit: float, spared: Container[Path] = ()) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self._folder, self._limit, self._spared = folder, limit, spared
        self._bytes: int | None = None

    def save(self, event: Event) -> Path:
        """The event's region, which can serve as an example picture. No file is replaced."""
        date, data = clock_time(event.time), region_jpeg(event)
        moment = f"{date:%Y%m%dT%H%M%SZ}" if date else f"{event.time:09.2f}"
        label = "unknown" if event.reason else event.label or "none"
        stem = f"{file_stem(event.source, event.roi)}-{moment}-{file_stem(label)}"
        self._make_room(len(data))
        paths = (self._folder / f"{stem}{f'-{copy}' * (copy > 1)}.jpg" for copy in itertools.count(1))
        path = next(path for path in paths if not path.exists())
        replace_file(path, data)
        return path

    def _make_room(self, size: int) -> None:
        if size > self._limit:
            raise OSError(f"it is larger than the limit of {self._limit / 1e6:g} MB")
        if self._bytes is None or self._bytes + size > self._limit:
            oldest_first = sorted(self._stored())
            self._bytes = sum(each for _, each, _ in oldest_first)
            most = self._limit * (_AFTER_CLEARING if self._bytes + size > self._limit else 1) - size
            for _, freed, path in oldest_first:
                if self._bytes <= most:
                    break
                path.unlink(missing_ok=True)
                self._bytes -= freed
        self._bytes += size

    def _stored(self) -> Iterator[tuple[int, int, Path]]:
        with suppress(FileNotFoundError):  # the user has cleared it away
            for path in self._folder.resolve().iterdir():
                if _OUR_NAMES.fullmatch(path.name) and path not in self._spared and (stamp := file_stamp(path)):
                    yield stamp[1], stamp[0], path
