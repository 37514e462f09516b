"""AugMix for a batch of views, on their device. Each operation runs once for all the views that drew it."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

COLOUR_OPERATIONS = ("autocontrast", "equalize", "posterize", "solarize")
WARPS = ("rotate", "shear_x", "shear_y", "translate_x", "translate_y")

_CHAINS, _MAX_DEPTH = 3, 3


class Operation(NamedTuple):
    name: str
    strength: float  # u in 0.1 to 1
    sign: int


class Recipe(NamedTuple):
    weights: tuple[float, ...]  # of the plain view, then of each chain
    chains: tuple[tuple[Operation, ...], ...]


@functools.lru_cache(maxsize=1024)
def draw_recipe(seed: int) -> Recipe:
    rng = np.random.default_rng(seed)
    names = COLOUR_OPERATIONS + WARPS

    def operation() -> Operation:
        return Operation(names[rng.integers(len(names))], rng.uniform(0.1, 1), 1 if rng.random() < 0.5 else -1)

    plain = rng.beta(1, 1)
    weights = plain, *((1 - plain) * rng.dirichlet([1] * _CHAINS)).tolist()
    chains = tuple(tuple(operation() for _ in range(rng.integers(_MAX_DEPTH) + 1)) for _ in range(_CHAINS))
    return Recipe(weights, chains)


def augmix(views: Tensor, recipes: Sequence[Recipe]) -> Tensor:
    """Views [N, 3, S, S] of whole numbers from 0 to 255, to their fp32 mixes."""
    views = views.to(torch.uint8)
    weights = _upload([recipe.weights for recipe in recipes], views).T[..., None, None, None]
    mixed = weights[0] * views
    for number in range(_CHAINS):
        chains = [recipe.chains[number] for recipe in recipes]
        result = views.clone()
        for depth in range(_MAX_DEPTH):
            groups: dict[str, dict[int, Operation]] = {}
            for index, chain in enumerate(chains):
                if depth < len(chain):
                    kind = "warp" if chain[depth].name in WARPS else chain[depth].name
                    groups.setdefault(kind, {})[index] = chain[depth]
            for kind, members in groups.items():
                indices = _upload(list(members), views)
                result[indices] = _APPLY[kind](result[indices], list(members.values()))
        mixed.addcmul_(weights[number + 1], result)
    return mixed


def _upload(values: Sequence[object], like: Tensor) -> Tensor:
    return torch.tensor(values).to(like.device, non_blocking=True)


def _autocontrast(views: Tensor, _: Sequence[Operation]) -> Tensor:
    low, high = views.amin((2, 3), keepdim=True), views.amax((2, 3), keepdim=True)
    stretched = (views - low).int() * 255 // (high - low).clamp(min=1)
    return torch.where(high > low, stretched.to(torch.uint8), views)


def _equalize(views: Tensor, _: Sequence[Operation]) -> Tensor:
    from torchvision.transforms.v2.functional import equalize  # slow to import, and only AugMix needs it

    return equalize(views)


def _posterize(views: Tensor, _: Sequence[Operation]) -> Tensor:
    return views & 0xF0


def _solarize(views: Tensor, operations: Sequence[Operation]) -> Tensor:
    thresholds = _upload([256 - int(25.6 * operation.strength) for operation in operations], views)
    return torch.where(views >= thresholds[:, None, None, None], 255 - views, views)


def _warp(views: Tensor, operations: Sequence[Operation]) -> Tensor:
    """Pillow's bilinear affine transform: edges repeat, and what lies outside is black."""
    matrices = _upload([_inverse_map(operation, views.shape[-1]) for operation in operations], views)
    grid = F.affine_grid(matrices.float(), list(views.shape), align_corners=False)
    warped = F.grid_sample(views.float(), grid, padding_mode="border", align_corners=False)
    inside = grid.abs().amax(-1)[:, None] <= 1
    return ((warped + 0.01) * inside).to(torch.uint8)  # rounds down as Pillow does, but spares whole numbers


def _inverse_map(operation: Operation, size: int) -> list[list[float]]:
    """From output to input coordinates, both from -1 to 1. Shears hold the top left corner still."""
    angle = math.radians(operation.sign * int(3 * operation.strength))
    shear = operation.sign * 0.03 * operation.strength
    shift = operation.sign * int(size * operation.strength / 30) * 2 / size
    cos, sin = math.cos(angle), math.sin(angle)
    maps: dict[str, list[list[float]]] = {
        "rotate": [[cos, -sin, 0], [sin, cos, 0]],
        "shear_x": [[1, shear, shear], [0, 1, 0]],
        "shear_y": [[1, 0, 0], [shear, 1, shear]],
        "translate_x": [[1, 0, shift], [0, 1, 0]],
        "translate_y": [[1, 0, 0], [0, 1, shift]],
    }
    return maps[operation.name]


_APPLY: dict[str, Callable[[Tensor, Sequence[Operation]], Tensor]] = {
    "autocontrast": _autocontrast,
    "equalize": _equalize,
    "posterize": _posterize,
    "solarize": _solarize,
    "warp": _warp,
}
