"""TDA (Karmanov et al., 2024): each class's surest features attract, and its unsure ones repel."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import torch
from torch import Tensor

from tpt_fast.labels.label_set import LabelSet
from tpt_fast.methods.base import Effort, Evidence
from tpt_fast.methods.memory import Memory, MemoryMethod, check_finite
from tpt_fast.vision.pictures import Pictures

_LIKELY = 0.03
_MOST_LIKELY = int(1 / _LIKELY)


@dataclass(frozen=True, kw_only=True)
class Tda(MemoryMethod):
    templates: bool = False
    """Start from the template ensemble, and not from the one prompt."""

    def text_templates(self, labels: LabelSet) -> tuple[str, ...]:
        return labels.best_templates if self.templates else ()

    def new_memory(self, labels: LabelSet) -> Memory:
        return _Caches(labels, labels.ensemble(self.text_templates(labels)))


class _Cache:
    """For each predicted class, the few features of lowest entropy, each with the labels that it speaks of."""

    def __init__(self, text: Tensor, per_class: int, width: int) -> None:
        self._per_class, self._classes = per_class, len(text)
        self.columns = {
            "features": text.new_empty(0, text.shape[1]),
            "classes": text.new_empty(0, dtype=torch.long),
            "entropies": text.new_empty(0),
            "targets": text.new_empty(0, width, dtype=torch.long),  # padded with the class count
        }

    def offer(self, **entry: Tensor) -> None:
        rivals = (self.columns["classes"] == entry["classes"]).nonzero()[:, 0]
        if len(rivals) < self._per_class:
            self.columns = {name: torch.cat([column, entry[name][None]]) for name, column in self.columns.items()}
            return
        worst = rivals[self.columns["entropies"][rivals].argmax()]
        if entry["entropies"] < self.columns["entropies"][worst]:
            for name, column in self.columns.items():
                column[worst] = entry[name]

    def read(self, feature: Tensor, sharpness: float) -> Tensor:
        targets = self.columns["targets"]
        nearness = (sharpness * (self.columns["features"] @ feature - 1)).exp()[:, None].expand_as(targets)
        return feature.new_zeros(self._classes + 1).index_add_(0, targets.flatten(), nearness.flatten())[:-1]


class _Caches(Memory):
    def __init__(self, labels: LabelSet, text: Tensor) -> None:
        self._labels, self._text = labels, text
        self._width = min(_MOST_LIKELY, len(text))
        self._caches = {"positive": _Cache(text, 3, 1), "negative": _Cache(text, 2, self._width)}

    def __call__(self, pictures: Pictures) -> Evidence:
        clean = pictures.features()[:, 0]
        check_finite(clean)
        untuned = self._labels.logits(clean, self._text)
        logits = untuned + torch.stack(list(map(self._write_then_read, clean, untuned.softmax(-1))))
        return Evidence(logits, untuned, clean, self._text, [Effort()] * len(logits))

    def _write_then_read(self, feature: Tensor, p: Tensor) -> Tensor:
        positive, negative = self._caches.values()
        entry = {"features": feature, "classes": p.argmax(), "entropies": torch.special.entr(p).sum()}
        positive.offer(**entry, targets=entry["classes"][None])
        if 0.2 < entry["entropies"] / math.log2(len(p)) < 0.5:
            best = p.topk(self._width)
            negative.offer(**entry, targets=torch.where(best.values > _LIKELY, best.indices, len(p)))
        return 2 * positive.read(feature, 5) - 0.117 * negative.read(feature, 1)

    def __len__(self) -> int:
        return sum(len(cache.columns["classes"]) for cache in self._caches.values())

    def state(self) -> dict[str, Tensor]:
        return {
            f"{kind}.{name}": value for kind, cache in self._caches.items() for name, value in cache.columns.items()
        }

    def restore(self, state: Mapping[str, Tensor]) -> None:
        for kind, cache in self._caches.items():
            cache.columns = {name: state[f"{kind}.{name}"] for name in cache.columns}
