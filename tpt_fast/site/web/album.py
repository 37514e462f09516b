"""A few recent frames of one region, as unlike each other as can be, to teach from."""

import secrets
from collections import Counter
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from tpt_fast.camera.events import Event
from tpt_fast.camera.settings import Rules
from tpt_fast.camera.snapshots import jpeg_of, region_of
from tpt_fast.camera.tracking import mean_colours, movement

Kind = Literal["change", "unconfirmed", "unchanged"]
"""A frame confirmed a change; its label was not the one that stood; or it was, though the picture had moved."""

MAX_SHOTS = 12

_SHORT_SIDE = 336  # more than a model sees
_QUALITY, _QUALITY_IF_SMALL = 90, 99
_PAUSE_SECONDS, _LONGEST_EPISODE_SECONDS = 3.0, 10.0
_SHOTS_AN_EPISODE = 2  # once the album is full
_OTHER_LABEL = 32.0  # as grey levels
_FADE_SECONDS = 3600.0


@dataclass(eq=False)
class Shot:
    time: float
    label: str | None
    score: float
    kind: Kind
    jpeg: bytes
    cells: np.ndarray
    episode: float
    """When the run of movement that it belongs to began."""
    last_seen: float
    """The time of the last frame that looked like it."""
    id: str = field(default_factory=lambda: secrets.token_hex(6))


class Album:
    """One thread writes it. `shots` is replaced and never changed, so any thread may read it."""

    def __init__(self, most_bytes: int) -> None:
        self.shots: tuple[Shot, ...] = ()
        """Oldest first."""
        self.most_bytes = most_bytes

    def consider(self, event: Event) -> None:
        """A frame like one that is there takes its place only if it confirms a change."""
        if event.prediction is None or (event.reused and event.kind != "change"):
            return
        pixels = region_of(event)
        cells = mean_colours(pixels)
        alike = (each for each in self.shots if each.label == event.label)
        twins = [each for each in alike if movement(cells, each.cells).max() < Rules.min_change]
        for twin in twins:
            twin.last_seen = event.time
        if twins and event.kind != "change":
            return
        kind, jpeg, score = _kind_of(event), teaching_jpeg(pixels), event.prediction.score
        new = Shot(event.time, event.label, score, kind, jpeg, cells, self._episode_at(event.time), event.time)
        shots = [*(each for each in self.shots if each not in twins), new]
        while len(shots) > MAX_SHOTS or (shots[1:] and sum(len(each.jpeg) for each in shots) > self.most_bytes):
            shots.remove(_least_missed(shots))
        self.shots = tuple(shots)

    def _episode_at(self, time: float) -> float:
        last = self.shots[-1] if self.shots else None
        if last and 0 <= time - last.time <= _PAUSE_SECONDS and time - last.episode <= _LONGEST_EPISODE_SECONDS:
            return last.episode
        return time


def teaching_jpeg(pixels: np.ndarray, short_side: int = _SHORT_SIDE) -> bytes:
    """A lesson from it must fit the frame itself. A model sees each flaw of a small picture, and halved colour too."""
    side = min(pixels.shape[:2])
    return jpeg_of(
        pixels, side // short_side, _QUALITY_IF_SMALL if side < _SHORT_SIDE else _QUALITY, subsampling="4:4:4"
    )


def _kind_of(event: Event) -> Kind:
    if event.kind == "change":
        return "change"
    return "unchanged" if event.label == event.confirmed else "unconfirmed"


def _least_missed(shots: list[Shot]) -> Shot:
    """Never the newest.

    The commonest label gives way, or a busy state would push out the quiet one, in which missed events are small.
    Under it a long episode does, or one passing lorry would push out a whole day.
    """
    *older, newest = shots
    ((label, _),) = Counter(each.label for each in older).most_common(1)
    ((episode, count),) = Counter(each.episode for each in shots if each.label == label).most_common(1)
    spare = [each for each in older if each.label == label and (count <= _SHOTS_AN_EPISODE or each.episode == episode)]

    def worth(shot: Shot) -> float:
        nearest = sorted(_distance(shot, other) for other in shots if other is not shot)[:2]
        return sum(nearest) / (1 + abs(newest.time - shot.last_seen) / _FADE_SECONDS)

    return min(spare, key=worth)


def _distance(one: Shot, other: Shot) -> float:
    return float(np.sqrt(np.square(movement(one.cells, other.cells)).mean())) + _OTHER_LABEL * (
        one.label != other.label
    )
