"""Whether a source shows anything to judge. Where that is in doubt, it does."""

import math
from collections import deque
from collections.abc import Iterable
from typing import Literal

import numpy as np

from tpt_fast.camera.tracking import CELLS, mean_colours
from tpt_fast.vision.regions import Region

Blindness = Literal["black", "blocked", "frozen"]

_CAPTION_ROWS = 4  # of cells, at the top and the bottom: a camera writes its name and clock there, even when covered
_CAPTION_SHARE = 0.1  # of all cells
_BLACK = 24.0
_DIMMEST, _DAYLIGHT = 0.25, 130.0  # in the dark, fainter edges count
_NOISE_PEAK, _WORST_NOISE = 7.5, 1.5  # pure noise stays within this many medians; and within this many `min_detail`s
_COARSE_NOISE = 0.6
_RECOVERY = 1.25  # so that dusk does not flicker

_REMEMBERED = 8  # pictures: an encoder that is fed one frame goes round a few
_LIVELY_LOOKS, _LIVELY_SECONDS = 12, 3.0
_THAW_LOOKS = 4
_GRAIN_LEVELS, _GRAIN_SHARE = 8, 0.2
_MOVE_LEVELS = 6.0
_SAMPLES_A_CELL = 4


class Sight:
    """It judges whole frames, since a region may well hold nothing but a bare wall."""

    def __init__(self, min_detail: float, frozen_seconds: float) -> None:
        self._min_detail = min_detail
        self._pulse = _Pulse(frozen_seconds)
        self._is_blank = False

    def blindness(self, picture: np.ndarray, time: float, held: bool, regions: Iterable[Region]) -> Blindness | None:
        if not self._min_detail:
            return None
        cells, counted = mean_colours(picture), _counted_cells(picture, regions)
        self._is_blank = _is_blank(cells, counted, self._min_detail * (_RECOVERY if self._is_blank else 1))
        if self._is_blank or held:
            self.interrupt()
        if self._is_blank:
            return "black" if _brightness(cells) < _BLACK else "blocked"
        return "frozen" if self._pulse.has_stopped(_samples(picture, counted), cells[counted], time) else None

    def interrupt(self) -> None:
        self._pulse.forget()


class _Pulse:
    """A sensor's grain never repeats. A screen or a drawn picture has none, so only a source that had it can freeze."""

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._pictures = deque[np.ndarray](maxlen=_REMEMBERED)
        self._cells = np.empty(0)
        self._last_news = self._grain_since = -math.inf
        self.forget()

    def forget(self) -> None:
        self._pictures.clear()
        self._had_grain = self._has_stopped = False
        self._grainy_looks = 0

    def has_stopped(self, samples: np.ndarray, cells: np.ndarray, time: float) -> bool:
        if self._pictures and self._pictures[-1].shape != samples.shape:
            self.forget()
        last = self._pictures[-1] if self._pictures else samples
        has_moved = bool(self._pictures) and np.abs(cells - self._cells).max() > _MOVE_LEVELS
        is_new = self._remember(samples)
        if is_new and _is_grain(samples - last):
            self._grain_since = self._grain_since if self._grainy_looks else time
            self._grainy_looks += 1
        else:
            self._grainy_looks = 0
        if has_moved and self._grainy_looks < 2:  # a sudden change with no grain around it, as a screen makes
            self._had_grain = False
        self._had_grain |= self._grainy_looks >= _LIVELY_LOOKS and time - self._grain_since >= _LIVELY_SECONDS
        if has_moved or (self._grainy_looks >= _THAW_LOOKS if self._has_stopped else is_new):
            self._last_news = time
        self._cells, self._has_stopped = cells, self._had_grain and time - self._last_news >= self._seconds
        return self._has_stopped

    def _remember(self, samples: np.ndarray) -> bool:
        """Whether they are new."""
        others = [each for each in self._pictures if not np.array_equal(each, samples)]
        is_new = len(others) == len(self._pictures)
        self._pictures = deque([*others, samples], _REMEMBERED)
        return is_new


def _is_grain(difference: np.ndarray) -> bool:
    size = np.abs(difference)
    return bool(np.median(size) <= _GRAIN_LEVELS and ((size > 0) & (size <= _GRAIN_LEVELS)).mean() >= _GRAIN_SHARE)


def _is_blank(cells: np.ndarray, counted: np.ndarray, min_detail: float) -> bool:
    """Whether no cell stands out from its neighbours. A cover lets through a glow or a shadow, but no edge."""
    least = min_detail * np.clip(_brightness(cells) / _DAYLIGHT, _DIMMEST, 1)
    fine = _detail(cells)
    noise = min(_NOISE_PEAK * np.median(fine), _WORST_NOISE * min_detail)
    stands_out = fine.max(-1) > max(least, noise)
    if noise > least and _brightness(cells) < _BLACK:  # larger cells hold less noise, and more of a faint scene
        coarse = _detail(cells.reshape(CELLS // 2, 2, CELLS // 2, 2, -1).mean((1, 3))).max(-1)
        faint = (coarse > max(least, _COARSE_NOISE * noise)).repeat(2, 0).repeat(2, 1)
        stands_out |= faint & np.roll(counted, 2, 0) & np.roll(counted, -2, 0)  # clear of a caption's neighbours
    return bool(not stands_out[counted].any() and stands_out.mean() <= _CAPTION_SHARE)


def _brightness(cells: np.ndarray) -> float:
    return float(np.median(cells.mean(-1)))


def _detail(cells: np.ndarray) -> np.ndarray:
    around = np.pad(cells, ((1, 1), (1, 1), (0, 0)), "reflect", reflect_type="odd")
    return np.abs(cells - (around[:-2, 1:-1] + around[2:, 1:-1] + around[1:-1, :-2] + around[1:-1, 2:]) / 4)


def _counted_cells(picture: np.ndarray, regions: Iterable[Region]) -> np.ndarray:
    counted = np.zeros((CELLS, CELLS), bool)
    counted[_CAPTION_ROWS:-_CAPTION_ROWS] = True
    down, across = (CELLS / side for side in picture.shape[:2])
    for left, top, width, height in regions:
        counted[_span(top, height, down), _span(left, width, across)] = True
    return counted


def _span(start: float, length: float, scale: float) -> slice:
    return slice(max(0, math.floor(start * scale)), max(0, math.ceil((start + length) * scale)))


def _samples(picture: np.ndarray, counted: np.ndarray) -> np.ndarray:
    """The green of single pixels, in which grain does not cancel."""
    count = CELLS * _SAMPLES_A_CELL
    rows, columns = (np.arange(count) * side // count for side in picture.shape[:2])
    chosen = counted.repeat(_SAMPLES_A_CELL, 0).repeat(_SAMPLES_A_CELL, 1)
    return picture[rows[:, None], columns, 1][chosen].astype(np.int16)
