"""Which parts of a picture become views."""

import functools
import math
import random
from dataclasses import dataclass
from typing import Literal, NamedTuple, Protocol, TypeAlias

from tpt_fast_kernels.specs import Crop

Fit: TypeAlias = Literal["crop", "pad", "squash"]

# The centre crop of a longer strip is cut before scaling, or scaling a 1x100,000 picture would take 15 GB.
_LONGEST_ASPECT = 16


class View(NamedTuple):
    crop: Crop
    augmix_seed: int | None = None


class Framing(NamedTuple):
    """What is the same for all pictures of one classifier."""

    size: int
    fit: Fit
    seed: int


class ViewPlan(Protocol):
    """A recipe for a fixed number of views of any picture."""

    def views(self, height: int, width: int, framing: Framing) -> tuple[View, ...]: ...


def clean_view(height: int, width: int, framing: Framing) -> View:
    """View 0: CLIP's own preprocessing when the fit is `crop`."""
    size = framing.size
    if framing.fit == "squash":
        return View(Crop(0, 0, height, width, size, size, bicubic=True))
    if framing.fit == "crop":
        rows, columns = min(height, _LONGEST_ASPECT * width), min(width, _LONGEST_ASPECT * height)
        side = min(rows, columns)
    else:
        rows, columns, side = height, width, max(height, width)
    scaled = max(1, size * rows // side), max(1, size * columns // side)
    square = round((scaled[0] - size) / 2), round((scaled[1] - size) / 2)
    window = (height - rows) // 2, (width - columns) // 2, rows, columns
    return View(Crop(*window, *scaled, *square, bicubic=True))


class WholeMirrored:
    """One view of the whole picture, squashed and mirrored. It sees what a centre crop cuts off."""

    def views(self, height: int, width: int, framing: Framing) -> tuple[View, ...]:
        return (View(Crop(0, 0, height, width, framing.size, framing.size, flip=True)),)


@dataclass(frozen=True)
class RandomCrops:
    """Random resized crops with flips. They depend on the seed and the picture's size alone."""

    count: int
    augmix: bool = False
    min_area: float = 0.08
    bicubic: bool = False

    def views(self, height: int, width: int, framing: Framing) -> tuple[View, ...]:
        return _random_views(self, height, width, framing)


@functools.lru_cache(maxsize=64)
def _random_views(plan: RandomCrops, height: int, width: int, framing: Framing) -> tuple[View, ...]:
    rng = random.Random(f"{framing.seed} {height} {width}")
    views = []
    for _ in range(plan.count):
        window = _random_window(rng, height, width, plan.min_area)
        crop = Crop(*window, framing.size, framing.size, flip=rng.random() < 0.5, bicubic=plan.bicubic)
        augmix_seed = rng.getrandbits(32)  # drawn either way, so that AugMix leaves the crops the same
        views.append(View(crop, augmix_seed if plan.augmix else None))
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
