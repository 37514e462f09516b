"""PLCA (Ma, 2024): labels are corrected by spreading them over the graph of nearest views."""

from collections.abc import Callable
from typing import Literal

import torch
import torch.nn.functional as F
from torch import Tensor

Distance = Literal["euclidean", "cosine"]

_TOLERANCE = 1e-6


def affinities(squared_distances: Tensor, distance: Distance) -> Tensor:
    """[n, k], from rising distances. For `cosine` they are between unit features, where 4 is the farthest."""
    farthest = 4.0 if distance == "cosine" else squared_distances[:, -1:].clamp(min=1e-3)  # copies are 0 apart
    return (1 - squared_distances / farthest) ** 3


def propagate(
    affinity: Tensor, indices: Tensor, seeds: Tensor, alpha: float, iterations: int, wanted: Tensor
) -> Tensor:
    """The `wanted` rows of Z in (I - alpha·S)·Z = seeds [n, C]. S is the normalised graph of i to `indices[i]`."""
    order = _by_neighbourhood(indices)
    place = order.argsort()
    system = _system(affinity[order], place[indices[order]], alpha)
    return _conjugate_gradients(system, seeds[order], iterations, place[wanted])


def _by_neighbourhood(indices: Tensor) -> Tensor:
    """An order in which neighbours lie close together, so that the products read from the CPU's cache."""
    group, closest = torch.arange(len(indices), device=indices.device), indices[:, :8].contiguous()
    for _ in range(3):
        group = group[closest].amin(1)
    return group.argsort(stable=True)


def _system(affinity: Tensor, indices: Tensor, alpha: float) -> Callable[[Tensor], Tensor]:
    count = len(indices)
    scale = affinity.sum(1).index_add_(0, indices.flatten(), affinity.flatten()).rsqrt()
    weights = (-alpha * scale[:, None] * affinity * scale[indices]).flatten()
    columns = indices.int() if count**2 < 2**31 else indices
    rows = torch.arange(count, dtype=columns.dtype, device=columns.device)[:, None]
    # A + Aᵀ + I, row by row. Most edges go both ways, and merging those shortens every product.
    edges = rows * count + columns, columns * count + rows, rows * (count + 1)
    cells, order = torch.cat([each.flatten() for each in edges]).sort()
    cells, places = cells.unique_consecutive(return_inverse=True)
    values = torch.cat([weights, weights, torch.ones_like(scale)]).index_select(0, order)
    values = values.new_zeros(len(cells)).index_add_(0, places, values)
    starts, members = torch.searchsorted(cells, rows[:, 0] * count).to(cells.dtype), cells % count
    # A sparse product. torch's own is several times slower.
    return lambda x: F.embedding_bag(members, x, starts, mode="sum", per_sample_weights=values)


def _conjugate_gradients(
    multiply: Callable[[Tensor], Tensor], target: Tensor, iterations: int, wanted: Tensor
) -> Tensor:
    """From zero, all columns at once. Each stops on its own, as it would if it were solved alone."""
    # Unit columns, because the squares of a very unlikely class's probabilities would underflow.
    scale = target.amax(0).clamp(min=1e-30)
    residual = target / scale
    solution, direction = torch.zeros_like(residual[wanted]), residual.clone()
    error = residual.square().sum(0)
    enough = _TOLERANCE**2 * error
    for _ in range(iterations):
        active = error > enough
        if not active.any():
            break
        product = multiply(direction)
        step = torch.where(active, error / torch.linalg.vecdot(direction, product, dim=0), 0)
        solution.addcmul_(direction[wanted], step)
        residual.addcmul_(product, step, value=-1)
        previous, error = error, torch.linalg.vecdot(residual, residual, dim=0)
        torch.addcmul(residual, direction, torch.where(active, error / previous, 0), out=direction)
    return solution * scale
