"""IST's queue of views and their labels, and the correction of new views' labels over it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

import torch
import torch.nn.functional as F
from torch import Tensor

from tpt_fast.methods.base import Checked
from tpt_fast.methods.memory import MAX_ENTRIES, check_room
from tpt_fast.methods.propagation.neighbours import NeighbourQueue
from tpt_fast.methods.propagation.plca import Distance, affinities, propagate
from tpt_fast.methods.propagation.transduction import evenness

Balance = Literal["adaptive", "full", "none"]
Remember = Literal["predicted", "corrected"]

_STORED_CLASSES = 32  # of each view's probabilities; the rest are as good as zero
_BALANCING = 1.5


@dataclass(frozen=True, kw_only=True)
class Plca(Checked):
    queue: int = 10_000
    """How many earlier views are kept."""
    neighbours: int = 104
    alpha: float = 0.85
    """How far labels travel."""
    iterations: int = 20
    distance: Distance = "euclidean"
    balance: Balance = "adaptive"
    """`full` takes all classes to be equally common, and `adaptive` only as far as the queue's labels vary."""
    remember: Remember = "predicted"
    """Which label a view keeps once the queue is full. Corrected ones let a mistake breed."""

    def __post_init__(self) -> None:
        self._require("queue", 0, MAX_ENTRIES, whole=True)
        self._require("neighbours", 2, 256, whole=True)
        self._require("alpha", 0, 0.9999)
        self._require("iterations", 1, 1000, whole=True)
        self._require_choice("distance", Distance)
        self._require_choice("balance", Balance)
        self._require_choice("remember", Remember)


class LabelQueue:
    def __init__(self, settings: Plca, batch: int, views: int, classes: int, like: Tensor) -> None:
        """At most `batch` come at once, `views` from each picture. `like` is any features of the right kind."""
        self._settings, self._batch, self._views, self._classes = settings, batch, views, classes
        self._graph = NeighbourQueue(settings.queue + batch, settings.neighbours, like)
        self._shares = like.new_zeros(self._graph.capacity, min(classes, _STORED_CLASSES))
        self._labels = torch.zeros_like(self._shares, dtype=torch.long)
        self._lengths = like.new_ones(self._graph.capacity, 1)  # that the graph's features were divided by

    def __len__(self) -> int:
        return len(self._graph)

    @property
    def is_full(self) -> bool:
        return len(self._graph) > self._settings.queue

    def correct(self, features: Tensor, p: Tensor, candidates: Tensor, prior: Tensor | None = None) -> Tensor:
        """Queues views with raw `features` [n, E] and `p` [n, C], and corrects their labels among `candidates`.

        `prior` [C] says how common each class is taken to be, once they are balanced.
        """
        settings = self._settings
        slots = self._add(features)
        self._store(slots, p)
        distances, neighbours = self._graph.nearest()
        weights = affinities(distances, settings.distance)
        seeds = self._seeds(candidates) * (1 if prior is None else prior[candidates])
        spread = propagate(weights, neighbours, seeds, settings.alpha, settings.iterations, slots)
        corrected = candidates[spread.argmax(1)]
        if settings.remember == "corrected" and self.is_full:
            self._store(slots, F.one_hot(corrected, self._classes).to(p.dtype))
        return corrected

    def _add(self, features: Tensor) -> Tensor:
        if self._settings.distance != "cosine":
            return self._graph.add(features)
        lengths = features.norm(dim=-1, keepdim=True)
        slots = self._graph.add(features / lengths)
        self._lengths[slots] = lengths
        return slots

    def _store(self, slots: Tensor, p: Tensor) -> None:
        self._shares[slots], self._labels[slots] = p.topk(self._shares.shape[1])

    def _seeds(self, candidates: Tensor) -> Tensor:
        shares, labels = self._shares[: len(self)], self._labels[: len(self)]
        totals = shares.new_zeros(self._classes).index_add_(0, labels.flatten(), shares.flatten())
        columns = torch.full_like(totals, len(candidates), dtype=torch.long)  # one more, for all the other classes
        columns[candidates] = torch.arange(len(candidates), device=columns.device)
        seeds = shares.new_zeros(len(self), len(candidates) + 1).scatter_(1, columns[labels], shares)[:, :-1]
        return seeds / self._divisors(totals)[candidates]

    def _divisors(self, totals: Tensor) -> Tensor:
        if self._settings.balance == "none":
            return torch.ones_like(totals)
        if self._settings.balance == "full":
            return totals.clamp(min=1e-20)
        pictures = totals / self._views
        return (pictures + 1) ** (_BALANCING * evenness(pictures))

    def state(self) -> dict[str, Tensor]:
        """Oldest first. The graph is not stored, as it follows from the features."""
        order = self._graph.oldest_first()
        features = self._graph.features[order] * self._lengths[order]
        return {"features": features, "shares": self._shares[order], "labels": self._labels[order]}

    def restore(self, state: Mapping[str, Tensor]) -> None:
        check_room("queue", len(state["features"]) - self._batch, self._settings.queue)
        if len(state["features"]):
            slots = self._add(state["features"])
            self._shares[slots], self._labels[slots] = state["shares"], state["labels"]
