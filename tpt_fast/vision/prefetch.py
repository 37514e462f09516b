"""Decodes and uploads pictures on other threads while the caller computes, in bounded memory."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import islice

import torch
from torch import Tensor

from tpt_fast.errors import ImageError
from tpt_fast.vision.decode import ImageInput, Picture

BYTE_BUDGET = 2**28
"""Of pixels waiting, and again of pixels in a batch. Each may be exceeded by the pictures already being decoded."""

_MAX_WORKERS = 8

Loaded = Picture | ImageError
Reader = Callable[[ImageInput], Picture]


def batches(
    images: Iterable[ImageInput], read: Reader, upload: Callable[[Tensor], Tensor], size: int
) -> Iterator[list[Loaded]]:
    """The pictures in order, in batches of at most `size`, with an error in the place of each bad one."""
    queue = _Queue(iter(images), read, upload)
    try:
        queue.fill(size)
        while queue.waiting:
            batch, room = list[Loaded](), BYTE_BUDGET
            while queue.waiting and len(batch) < size and room > 0:
                batch.append(queue.take())
                room -= _bytes(batch[-1])
            queue.fill(size)
            yield batch
        if queue.failure:
            raise queue.failure
    finally:
        queue.pool.shutdown(cancel_futures=True)


def _bytes(loaded: Loaded | None) -> int:
    return loaded.pixels.nbytes if isinstance(loaded, Picture) else 0


class _Queue:
    def __init__(self, images: Iterator[ImageInput], read: Reader, upload: Callable[[Tensor], Tensor]) -> None:
        self.pool = ThreadPoolExecutor(min(_MAX_WORKERS, torch.get_num_threads()), "tpt-fast-decode")
        self.waiting: deque[tuple[Future[Loaded | None], ImageInput | None]] = deque()
        self.failure: Exception | None = None
        self._images, self._read, self._upload = images, read, upload
        self._held = 0
        self._lock = threading.Lock()

    def fill(self, size: int) -> None:
        try:
            for image in islice(self._images, size - len(self.waiting)):
                if isinstance(image, str | bytes | os.PathLike):
                    self.waiting.append((self.pool.submit(self._load_if_room, image), image))
                else:  # copied now: the caller may overwrite it as soon as we ask for the next
                    self.waiting.append((self.pool.submit(self._send, self._decode(image)), None))
                if self._held > BYTE_BUDGET:
                    break
        except Exception as error:  # raised once the pictures before it have their answers
            self.failure, self._images = error, iter(())

    def take(self) -> Loaded:
        future, image = self.waiting.popleft()
        loaded = future.result()
        if loaded is None:
            assert image is not None
            loaded = self._send(self._decode(image))
        self._hold(-_bytes(loaded))
        return loaded

    def _load_if_room(self, image: ImageInput) -> Loaded | None:
        return None if self._held > BYTE_BUDGET else self._send(self._decode(image))

    def _decode(self, image: ImageInput) -> Loaded:
        try:
            picture = self._read(image)
        except ImageError as error:
            if isinstance(image, str | os.PathLike):  # a traceback shows it, and a row has the name already
                error.add_note(f"The picture is {os.fspath(image)!r}")
            return error
        self._hold(_bytes(picture))
        return picture

    def _send(self, loaded: Loaded) -> Loaded:
        return loaded._replace(pixels=self._upload(loaded.pixels)) if isinstance(loaded, Picture) else loaded

    def _hold(self, count: int) -> None:
        with self._lock:
            self._held += count
