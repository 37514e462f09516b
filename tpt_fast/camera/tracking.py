"""One region over time: whether it has moved, and whether its label has changed."""

import math
from dataclasses import dataclass

import numpy as np
from torch import Tensor

from tpt_fast.prediction import Prediction

CELLS = 32
_SAMPLES_A_CELL = 8
_REFRESH_SECONDS = 10.0  # catches what is too small for a cell, such as a lamp
_UNSURE_REFRESH_SECONDS = 1.0  # a close call can turn on noise that no cell shows
_CLOSE_ODDS = 2.0
_WEAKEST_VOTE = 0.1
_DAYLIGHT = 100.0  # the mean grey level below which smaller changes count
_DIMMEST = 0.25
_EXPOSURE_DRIFT = 1.15  # cameras alter their gain all the time, and that is not news


class Stillness:
    """Compares with the frame that was last classified, not with the last frame, so that a slow change adds up."""

    def __init__(self, min_change: float) -> None:
        self._min_change = min_change
        self._anchor: np.ndarray | None = None
        self._anchor_time = -math.inf

    def has_changed(self, picture: Tensor, time: float, last: Prediction | None) -> bool:
        """Or the `last` answer is too old. If so, `picture` is the one to compare with from now on."""
        cells = mean_colours(picture.cpu().numpy())
        is_fresh = last and 0 <= time - self._anchor_time < _lifetime(last)
        if is_fresh and self._anchor is not None and movement(cells, self._anchor).max() < self._min_change:
            return False
        self._anchor, self._anchor_time = cells, time
        return True


def movement(cells: np.ndarray, earlier: np.ndarray) -> np.ndarray:
    """For each of two pictures' `mean_colours`, how far they differ, in grey levels as by daylight."""
    brightness = max(earlier.mean(), 1)
    gain = np.clip(cells.mean() / brightness, 1 / _EXPOSURE_DRIFT, _EXPOSURE_DRIFT)
    return np.abs(cells - gain * earlier) / np.clip(brightness / _DAYLIGHT, _DIMMEST, 1)


def _lifetime(answer: Prediction) -> float:
    *_, second, best = np.sort(answer.scores if answer.labels[1:] else [answer.score, 1 - answer.score])
    return _UNSURE_REFRESH_SECONDS if best < _CLOSE_ODDS * second else _REFRESH_SECONDS


def mean_colours(picture: np.ndarray) -> np.ndarray:
    """Mean colours on a grid, in which sensor and codec noise cancels.

    In NumPy, because torch's threads would spin afterwards for ten times as long as this takes.
    """
    rows, columns = (max(1, side // (CELLS * _SAMPLES_A_CELL)) for side in picture.shape[:2])
    cells = picture[::rows, ::columns]
    for _ in range(2):  # rows, then columns
        edges = np.arange(CELLS + 1) * len(cells) // CELLS
        sums = np.add.reduceat(cells, edges[:-1], dtype=np.float32)
        cells = (sums / np.diff(edges).clip(1)[:, None, None]).swapaxes(0, 1)
    return cells


@dataclass
class _Candidate:
    since: float
    frames: int = 0
    evidence: float = 0.0


class Confirmation:
    """A label stands once enough frames agree on it, with none for the old label in between.

    Close calls are weak votes, so it takes more of them.
    """

    def __init__(self, frames: int) -> None:
        self.standing: Prediction | None = None
        self._frames = frames
        self._candidates: dict[str | None, _Candidate] = {}

    @property
    def is_pending(self) -> bool:
        return bool(self._candidates)

    def interrupt(self) -> None:
        self._candidates.clear()

    def confirms(self, prediction: Prediction, time: float) -> float | None:
        """If this frame confirms a change, the time at which it began."""
        if self.standing and self.standing.label == prediction.label:
            self.interrupt()
            return None
        candidate = self._candidates.setdefault(prediction.label, _Candidate(time))
        candidate.frames += 1
        candidate.evidence += self._vote(prediction)
        if candidate.frames < self._frames or candidate.evidence < self._frames - 1:
            return None
        self.standing = prediction
        self.interrupt()
        return candidate.since

    def _vote(self, prediction: Prediction) -> float:
        """The log odds of the frame's label against the one that stands."""
        if self.standing is None or self.standing.index is None or prediction.index is None:
            return 1.0
        return max(_WEAKEST_VOTE, math.log(prediction.score / max(prediction.scores[self.standing.index], 1e-9)))
