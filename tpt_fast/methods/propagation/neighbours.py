"""A first-in, first-out queue of features whose exact nearest neighbours are kept up to date.

Each node lists every node within its radius, which takes in some spares. A newcomer inside the radius joins the list
and a node that leaves is struck off, so a node is compared with the whole queue again only when its spares run out.
"""

import math

import torch
from torch import Tensor

_SPARES = 28
_BLOCK = 1024  # rows of distances computed at once


class NeighbourQueue:
    def __init__(self, capacity: int, neighbours: int, like: Tensor) -> None:
        """`like` is any features [n, E] of the right width, type and device."""
        self.capacity, self._neighbours, self._width = capacity, neighbours, neighbours + _SPARES
        self._added = 0
        self._features = like.new_empty(capacity, like.shape[1])
        self._squares = like.new_empty(capacity)
        self._radii = like.new_empty(capacity)
        self._distances = like.new_empty(capacity, self._width)  # squared and rising; infinite where there is none
        self._indices = like.new_empty(capacity, self._width, dtype=torch.long)

    def __len__(self) -> int:
        return min(self._added, self.capacity)

    @property
    def features(self) -> Tensor:
        """By slot."""
        return self._features[: len(self)]

    def oldest_first(self) -> Tensor:
        """The slots in use."""
        return torch.arange(self._added - len(self), self._added, device=self._features.device) % self.capacity

    def nearest(self) -> tuple[Tensor, Tensor]:
        """For each slot in use: the squared distances [n, k] to its nearest, itself first, and their slots."""
        count, width = len(self), min(self._neighbours, len(self))
        return self._distances[:count, :width].clamp(min=0), self._indices[:count, :width]

    def add(self, features: Tensor) -> Tensor:
        """Takes at most `capacity` features, in place of the oldest once full, and returns their slots."""
        return torch.cat([self._add_block(block) for block in features.split(_BLOCK)])

    def _add_block(self, features: Tensor) -> Tensor:
        before = len(self)
        slots = torch.arange(self._added, self._added + len(features), device=features.device) % self.capacity
        self._added += len(features)
        self._features[slots], self._squares[slots] = features, features.square().sum(1)
        distances = self._distances_from(slots)
        self._admit(slots, distances[:, :before])
        self._relist(slots, distances)
        count = len(self)
        exhausted = self._distances[:count, self._neighbours - 1].isinf() & self._radii[:count].isfinite()
        for rows in exhausted.nonzero()[:, 0].split(_BLOCK):
            self._relist(rows, self._distances_from(rows))
        return slots

    def _distances_from(self, rows: Tensor) -> Tensor:
        count = len(self)
        distances = torch.addmm(self._squares[:count], self._features[rows], self._features[:count].T, alpha=-2)
        distances.add_(self._squares[rows, None]).clamp_(min=0)
        return distances.scatter_(1, rows[:, None], -1.0)  # a node comes before any copy of it

    def _relist(self, rows: Tensor, distances: Tensor) -> None:
        nearest = distances.topk(min(self._width, len(self)), largest=False)
        padding = (0, self._width - nearest.values.shape[1])
        self._distances[rows] = torch.nn.functional.pad(nearest.values, padding, value=math.inf)
        self._indices[rows] = torch.nn.functional.pad(nearest.indices, padding)
        self._radii[rows] = self._distances[rows, -1]

    def _admit(self, slots: Tensor, distances: Tensor) -> None:
        """Updates the older nodes' lists from their distances [new, older] to the newcomers in `slots`."""
        older = distances.shape[1]
        is_new = torch.zeros_like(self._radii, dtype=torch.bool).index_fill_(0, slots, True)
        gone = is_new[self._indices[:older]]
        owners, newcomers = (distances <= self._radii[:older]).T.nonzero().unbind(1)
        counts = torch.bincount(owners, minlength=older)
        rows = (gone.any(1) | (counts > 0)).nonzero()[:, 0]
        if not len(rows):
            return
        places = torch.arange(len(owners), device=owners.device) - (counts.cumsum(0) - counts)[owners]
        offered = distances.new_full((older, int(counts.max())), math.inf)
        offered_slots = torch.zeros_like(offered, dtype=torch.long)
        offered[owners, places], offered_slots[owners, places] = distances[newcomers, owners], slots[newcomers]
        kept = self._distances[rows].masked_fill_(gone[rows], math.inf)
        merged, order = torch.cat([kept, offered[rows]], dim=1).sort()
        self._distances[rows] = merged[:, : self._width]
        self._indices[rows] = torch.cat([self._indices[rows], offered_slots[rows]], 1).gather(
            1, order[:, : self._width]
        )
        self._radii[rows] = self._radii[rows].minimum(merged[:, self._width - 1])
