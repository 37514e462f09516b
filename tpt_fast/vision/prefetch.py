"""Decodes and uploads pictures on other threads while the caller computes, in bounded memory."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import islice
from typing import NamedTuple

from torch import Tensor

from tpt_fast.errors import ImageError
from tpt_fast.runtime.cpu import torch_threads, usable_threads
from tpt_fast.vision.card_jpegs import CardJpegs, Jpeg
from tpt_fast.vision.decode import ImageInput, Picture

BYTE_BUDGET = 2**28
"""Of pixels waiting, and again of pixels in a batch. Each may be exceeded by the pictures already being decoded."""

_MAX_WORKERS = 16

Loaded = Picture | ImageError
Reader = Callable[[ImageInput], Picture]


class _Undecoded(NamedTuple):
    """A file that waits for the rest of its batch."""

    jpeg: Jpeg
    image: ImageInput


def batches(
    images: Iterable[ImageInput],
    read: Reader,
    upload: Callable[[Tensor], Tensor],
    size: int,
    card: CardJpegs | None = None,
) -> Iterator[list[Loaded]]:
    """The pictures in order, in batches of at most `size`, with an error in the place of each bad one."""
    queue, finisher = _Queue(iter(images), read, upload, card), ThreadPoolExecutor(1, "tpt-fast-jpegs")
    finishing = deque[Future[list[Loaded]]]()
    try:
        queue.fill(size)
        while queue.waiting or finishing:
            if queue.waiting:
                batch = queue.take_batch(size)
                finishing.append(finisher.submit(queue.finish, batch))
                queue.fill(size)
                if len(finishing) == 1 and any(isinstance(each, _Undecoded) for each in batch):
                    continue  # so that the card decodes the next batch while this one is answered
            yield finishing.popleft().result()
        if queue.failure:
            raise queue.failure
    finally:
        finisher.shutdown(cancel_futures=True)
        queue.pool.shutdown(cancel_futures=True)


def _bytes(loaded: Loaded | _Undecoded | None) -> int:
    if isinstance(loaded, _Undecoded):
        return 3 * loaded.jpeg.header.width * loaded.jpeg.header.height
    return loaded.pixels.nbytes if isinstance(loaded, Picture) else 0


class _Queue:
    def __init__(
        self, images: Iterator[ImageInput], read: Reader, upload: Callable[[Tensor], Tensor], card: CardJpegs | None
    ) -> None:
        self.pool = ThreadPoolExecutor(min(_MAX_WORKERS, usable_threads()), "tpt-fast-decode")
        self.waiting: deque[tuple[Future[Loaded | _Undecoded | None], ImageInput | None]] = deque()
        self.failure: Exception | None = None
        self._images, self._read, self._upload, self._card = images, read, upload, card
        self._held = 0
        self._lock = threading.Lock()

    def fill(self, size: int) -> None:
        try:
            for image in islice(self._images, size - len(self.waiting)):
                if isinstance(image, str | bytes | os.PathLike):
                    self.waiting.append((self.pool.submit(self._load_if_room, image), image))
                else:  # copied now: the caller may overwrite it as soon as we ask for the next
                    self.waiting.append((self.pool.submit(self._send, self._held_back(self._decode(image))), None))
                if self._held > BYTE_BUDGET:
                    break
        except Exception as error:  # raised once the pictures before it have their answers
            self.failure, self._images = error, iter(())

    def take_batch(self, size: int) -> list[Loaded | _Undecoded]:
        batch, room = list[Loaded | _Undecoded](), BYTE_BUDGET
        while self.waiting and len(batch) < size and room > 0:
            future, image = self.waiting.popleft()
            loaded = future.result() or self._load(image)  # type: ignore[arg-type]
            with self._lock:
                self._held -= _bytes(loaded)
            batch.append(loaded)
            room -= _bytes(loaded)
        return batch

    def finish(self, batch: list[Loaded | _Undecoded]) -> list[Loaded]:
        files = [each for each in batch if isinstance(each, _Undecoded)]

        def on_cpu(chosen: list[_Undecoded] = files) -> list[Loaded]:
            return list(self.pool.map(lambda file: self._send(self._decode(file.image)), chosen))

        on_card = self._card.decode([file.jpeg for file in files], self.pool, on_cpu) if self._card and files else []
        rest = iter(on_cpu([file for file, picture in zip(files, on_card, strict=True) if picture is None]))
        decoded = (self._send(picture) if picture else next(rest) for picture in on_card)
        return [next(decoded) if isinstance(each, _Undecoded) else each for each in batch]

    def _load_if_room(self, image: ImageInput) -> Loaded | _Undecoded | None:
        return None if self._held > BYTE_BUDGET else self._load(image)

    def _load(self, image: ImageInput) -> Loaded | _Undecoded:
        if self._card and (jpeg := self._card.take(image)):
            return self._held_back(_Undecoded(jpeg, image))
        return self._send(self._held_back(self._decode(image)))

    def _decode(self, image: ImageInput) -> Loaded:
        try:
            with torch_threads(1):  # the other cores are busy
                return self._read(image)
        except ImageError as error:
            if isinstance(image, str | os.PathLike):  # a traceback shows it, and a row has the name already
                error.add_note(f"The picture is {os.fspath(image)!r}")
            return error

    def _send(self, loaded: Loaded) -> Loaded:
        return loaded._replace(pixels=self._upload(loaded.pixels)) if isinstance(loaded, Picture) else loaded

    def _held_back[Held: Loaded | _Undecoded](self, loaded: Held) -> Held:
        with self._lock:
            self._held += _bytes(loaded)
        return loaded
