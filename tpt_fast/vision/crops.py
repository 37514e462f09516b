"""Which parts of a picture become views."""

import functools
import math
import random
from dataclasses import dataclass
from typing import Literal, NamedTuple, Protocol

from tpt_fast_kernels.specs import Crop

Fit = Literal["whole", "crop", "pad", "squash"]

# The centre crop of a longer strip is cut before scaling, or scaling a 1x100,000 picture would take 15 GB.
_LONGEST_ASPECT = 16
_TPT_AREA, _SIMP_AUG_AREA = 0.08, 0.7  # the least that a crop covers
_GRID = 1000
_INSET = 7 / 8
_SMALL, _SMALL_SHOWN = 3 / 7, 4 / 7  # of the model's side: 96 pixels, and 128


class View(NamedTuple):
    crop: Crop
    augmix_seed: int | None = None
    halved: bool = False
    """Its side is half the model's."""


class Framing(NamedTuple):
    """What is the same for all pictures of one classifier."""

    size: int
    fit: Fit
    seed: int
    bicubic: bool = True


class ViewPlan(Protocol):
    """A recipe for a fixed number of views of any picture."""

    def views(self, height: int, width: int, framing: Framing) -> tuple[View, ...]: ...


@functools.lru_cache(maxsize=256)
def clean_view(height: int, width: int, framing: Framing) -> View:
    """View 0: CLIP's own preprocessing when the fit is `crop`, and SigLIP's when it is `squash`."""
    size, fit, _, bicubic = framing
    if fit == "whole" and _is_small(height, width, size):  # enlarged any more, its blur is what the model sees
        return _letterboxed(height, width, round(_SMALL_SHOWN * size), framing)
    if fit == "pad":
        return _letterboxed(height, width, size, framing)
    if fit != "crop":
        return View(Crop(0, 0, height, width, size, size, bicubic=bicubic))
    rows, columns = min(height, _LONGEST_ASPECT * width), min(width, _LONGEST_ASPECT * height)
    return _centred(((height - rows) // 2, (width - columns) // 2, rows, columns), size, min(rows, columns), framing)


def glance_view(height: int, width: int, framing: Framing) -> View | None:
    """View 0 at half its side. On a small picture that is confidently wrong too often."""
    if _is_small(height, width, framing.size):
        return None
    fit: Fit = "squash" if framing.fit == "whole" else framing.fit
    return clean_view(height, width, framing._replace(size=framing.size // 2, fit=fit))._replace(halved=True)


class Inset:
    """One view of the whole picture, in its own shape and a little smaller. A mirror would swap left and right."""

    def views(self, height: int, width: int, framing: Framing) -> tuple[View, ...]:
        return (_letterboxed(height, width, round(_INSET * framing.size), framing),)


def _is_small(height: int, width: int, size: int) -> bool:
    return max(height, width) <= _SMALL * size


def _letterboxed(height: int, width: int, longest: int, framing: Framing) -> View:
    return _centred((0, 0, height, width), longest, max(height, width), framing)


def _centred(window: tuple[int, int, int, int], shown: int, side: int, framing: Framing) -> View:
    """The window in the middle of the square, scaled so that `side` pixels become `shown`."""
    rows, columns = (max(1, shown * length // side) for length in window[2:])
    square = round((rows - framing.size) / 2), round((columns - framing.size) / 2)
    return View(Crop(*window, rows, columns, *square, bicubic=framing.bicubic))


@dataclass(frozen=True)
class RandomCrops:
    """Random resized crops with flips. They depend on the seed and the picture's size alone."""

    count: int
    augmix: bool = False

    def views(self, height: int, width: int, framing: Framing) -> tuple[View, ...]:
        return _random_views(self.count, height, width, framing, _TPT_AREA, self.augmix)


@dataclass(frozen=True)
class SimpAug:
    """IST's views: random crops of most of what view 0 shows, with flips.

    They are drawn on that square. On a 16:9 frame itself, hardly any crop of this area and aspect would fit.
    """

    count: int

    def views(self, height: int, width: int, framing: Framing) -> tuple[View, ...]:
        side = min(height, width) if framing.fit == "crop" else max(height, width)
        grid = min(side, _GRID) if framing.fit == "crop" else _GRID
        shown = (height, width) if framing.fit in ("squash", "whole") else (side, side)
        views = []
        for crop, *_ in _random_views(self.count, grid, grid, framing, _SIMP_AUG_AREA):
            down = _span(crop.top, crop.height, grid, shown[0], height, framing.size)
            across = _span(crop.left, crop.width, grid, shown[1], width, framing.size)
            fields = [value for pair in zip(down, across, strict=True) for value in pair]
            views.append(View(Crop._make([*fields, crop.flip, True])))
        return tuple(views)


def _span(start: int, length: int, grid: int, shown: int, whole: int, size: int) -> tuple[int, int, int, int]:
    """`Crop`'s four numbers for one axis. `grid` steps cover the `shown` pixels around the middle of `whole`."""
    start, length = start * shown // grid - (shown - whole) // 2, max(1, length * shown // grid)
    first, count = max(start, 0), min(start + length, whole) - max(start, 0)
    return first, count, max(1, size * count // length), -(size * (first - start) // length)


@functools.lru_cache(maxsize=64)
def _random_views(
    count: int, height: int, width: int, framing: Framing, min_area: float, augmix: bool = False
) -> tuple[View, ...]:
    rng = random.Random(f"{framing.seed} {height} {width}")
    views = []
    for _ in range(count):
        window = _random_window(rng, height, width, min_area)
        crop = Crop(*window, framing.size, framing.size, flip=rng.random() < 0.5)
        augmix_seed = rng.getrandbits(32)  # drawn either way, so that AugMix leaves the crops the same
        views.append(View(crop, augmix_seed if augmix else None))
    return tuple(views)


def _random_window(rng: random.Random, height: int, width: int, min_area: float) -> tuple[int, int, int, int]:
    for _ in range(10):
        area = height * width * rng.uniform(min_area, 1)
        aspect = (4 / 3) ** rng.uniform(-1, 1)
        rows, columns = round(math.sqrt(area / aspect)), round(math.sqrt(area * aspect))
        if 0 < rows <= height and 0 < columns <= width:
            return rng.randint(0, height - rows), rng.randint(0, width - columns), rows, columns
    rows, columns = min(height, round(width * 4 / 3)), min(width, round(height * 4 / 3))
    return (height - rows) // 2, (width - columns) // 2, rows, columns
