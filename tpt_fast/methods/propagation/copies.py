"""Copies and near-copies among many pictures. A burst of fifty shots is one witness, not fifty."""

import numpy as np
import torch
from torch import Tensor

_NEAR = 0.22  # of the mean distance between two pictures
_NEAREST, _FARTHEST = 0.015, 0.08  # bounds on that, in 1 - cosine
_BLOCK = 2048  # pictures that are all compared with each other
_DIRECTIONS = 16


def originals(features: Tensor, kinds: Tensor, order: Tensor) -> Tensor:
    """For each of the unit `features` [N, E], the row that stands for it: an early one in `order`, of its kind.

    Rows that `order` leaves out stand for themselves.
    Pictures of different `kinds` [N] are never joined, as a still camera's open and shut door may look nearly alike.
    """
    mean = sum(features[rows].sum(0) for rows in order.split(_BLOCK)) / features.new_tensor(len(order))
    distance = float((_NEAR * (1 - mean.square().sum())).clamp(_NEAREST, _FARTHEST))
    stands_for = torch.arange(len(features), device=features.device)
    sketch = _sketch(features, order) if len(order) > _BLOCK else features

    def distinct(places: Tensor) -> Tensor:
        """Of these places in `order`, those that are left."""
        if len(places) > _BLOCK:
            points = sketch[order[places]]
            halves = places[points[:, points.var(0).argmax()].argsort(stable=True)].chunk(2)
            places = torch.cat([distinct(half.sort().values) for half in halves]).sort().values
        if len(places) > _BLOCK:
            return places
        rows = order[places]
        alike = (features[rows] @ features[rows].T >= 1 - distance) & (kinds[rows, None] == kinds[rows])
        stands_for[rows] = rows[torch.from_numpy(_leaders(alike.cpu().numpy())).to(rows.device)]
        return places[stands_for[rows] == rows]

    distinct(torch.arange(len(order), device=order.device))
    while not torch.equal(further := stands_for[stands_for], stands_for):
        stands_for = further
    return stands_for


def _sketch(features: Tensor, order: Tensor) -> Tensor:
    """The main directions. A cut across one of them parts few near-copies."""
    sample = features[order[:: len(order) // _BLOCK]]
    return features @ torch.linalg.eigh(sample.T.cov()).eigenvectors[:, -_DIRECTIONS:]


def _leaders(alike: np.ndarray) -> np.ndarray:
    """Each row joins the first leader that it is like, so a slow pan does not chain into one picture."""
    leaders, is_free = np.arange(len(alike)), np.ones(len(alike), bool)
    for row in np.flatnonzero(alike.sum(1) > 1):
        if is_free[row]:
            leaders[alike[row] & is_free] = row
            is_free &= ~alike[row]
    return leaders
