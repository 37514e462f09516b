"""Where a watch gets frames from, and the feed of the caller's own."""

import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from tpt_fast.camera.events import Kind
from tpt_fast.vision.decode import Color, ImageInput
from tpt_fast.vision.regions import Region

type Boxes = Mapping[str | int, Region] | Sequence[Region]
"""Regions of one frame. Those with names, such as a tracker's ids, are followed from frame to frame."""


@dataclass(frozen=True, eq=False)
class Frame:
    """A picture with what the caller knows about it."""

    image: ImageInput
    time: float | None = None
    """In seconds. Left out, it is the Unix time at which the frame was taken from the caller."""
    boxes: Boxes | None = None
    color: Color = "rgb"


class Arrival(NamedTuple):
    frame: Frame
    time: float
    received: float  # on the monotonic clock
    dropped: int = 0
    held: bool = False  # the same frame as the last, which still stands


class Notice(NamedTuple):
    kind: Kind
    time: float
    error: str | None = None


class Feed(Protocol):
    @property
    def finished(self) -> bool: ...

    def take(self) -> Arrival | Notice | None:
        """None if nothing is ready."""

    def close(self) -> None: ...


class CallerFeed:
    """Every frame that the caller yields, asked for when it can be looked at."""

    def __init__(self, frames: Iterable[Frame | ImageInput]) -> None:
        self.finished = False
        self._frames = iter(frames)

    def take(self) -> Arrival | None:
        for given in self._frames:
            frame = given if isinstance(given, Frame) else Frame(given)
            return Arrival(frame, time.time() if frame.time is None else frame.time, time.monotonic())
        self.finished = True
        return None

    def close(self) -> None:
        pass
