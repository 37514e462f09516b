"""Ours, with memory: `fast`'s answer, corrected by the pictures that came before.

The memory holds features and no labels. They are worked out afresh for each picture, so no mistake can build on itself.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import torch
from torch import Tensor

from tpt_fast.labels.label_set import LabelSet
from tpt_fast.methods.base import Evidence
from tpt_fast.methods.fast import Fast, Looks
from tpt_fast.methods.memory import MAX_ENTRIES, Memory, MemoryMethod, check_finite, check_room
from tpt_fast.methods.propagation.transduction import correction
from tpt_fast.vision.pictures import Pictures


@dataclass(frozen=True, kw_only=True)
class Online(MemoryMethod, Fast):
    memory: int = 10_000
    """How many pictures are remembered. The one that has gone longest unseen makes room."""
    recent: int = 384
    """How many of the latest take part in each answer."""
    similar: int = 128
    """And how many of the older ones, the most alike first."""
    duplicate: float = 0.985
    """A picture with this cosine to a remembered one only renews it."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self._require("memory", 1, MAX_ENTRIES, whole=True)
        self._require("recent", 1, 2048, whole=True)
        self._require("similar", 0, 2048, whole=True)
        self._require("duplicate", 0, 1)

    @property
    def remembers_labels(self) -> bool:
        return False

    def new_memory(self, labels: LabelSet) -> Memory:
        return _Past(self, labels, labels.best_text)


class _Past(Memory):
    def __init__(self, method: Online, labels: LabelSet, text: Tensor) -> None:
        self._method, self._labels, self._text = method, labels, text
        self._features = text.new_empty(method.memory, text.shape[1])
        second_width = labels.second.best_text.shape[1] if labels.second else 0
        self._opinions = text.new_empty(method.memory, second_width)  # zero where the second model was not asked
        self._opinions_name = f"opinions.{labels.second.model_key}" if labels.second else "opinions"
        self._last_seen = text.new_empty(method.memory, dtype=torch.long)
        self._count = self._clock = 0
        self._looks = Looks(method, labels)

    def __call__(self, pictures: Pictures) -> Evidence:
        clean = pictures.features()[:, 0]
        check_finite(clean)
        alone, opinions = self._looks.from_clean(pictures, clean)
        unasked = self._opinions.new_zeros(self._opinions.shape[1])
        changes = [self._correct_and_remember(each, opinions.get(place, unasked)) for place, each in enumerate(clean)]
        logits = alone.logits + torch.stack(changes)
        return alone._replace(logits=logits, calibrated=self._labels.traits.stream_confidence * logits)

    def _correct_and_remember(self, feature: Tensor, opinion: Tensor) -> Tensor:
        likeness = self._features[: self._count] @ feature
        # Copies of the picture are no second opinion.
        recent, similar = self._witnesses((likeness < self._method.duplicate).nonzero()[:, 0], likeness)
        slots = torch.cat([recent, similar])
        features = torch.cat([feature[None], self._features[slots]])
        opinions = torch.cat([opinion[None], self._opinions[slots]])
        self._remember(feature, opinion, likeness)
        if not len(recent):
            return feature.new_zeros(len(self._text))
        change = correction(features, self._logits(features, opinions), 1 + len(recent), self._labels.traits.settling)
        return change - change.mean()

    def _logits(self, features: Tensor, opinions: Tensor) -> Tensor:
        """As `fast` gives them before any step."""
        logits = self._labels.logits(features, self._text)
        if (second := self._labels.second) and len(asked := opinions.any(1).nonzero()[:, 0]):
            logits[asked] = logits[asked].lerp(second.logits(opinions[asked], second.best_text), self._method.opinion)
        return logits

    def _witnesses(self, slots: Tensor, likeness: Tensor) -> tuple[Tensor, Tensor]:
        newest_first = slots[self._last_seen[slots].argsort(descending=True)]
        recent, older = newest_first[: self._method.recent], newest_first[self._method.recent :]
        return recent, older[likeness[older].topk(min(self._method.similar, len(older))).indices]

    def _remember(self, feature: Tensor, opinion: Tensor, likeness: Tensor) -> None:
        if self._count and likeness.max() >= self._method.duplicate:
            slot = int(likeness.argmax())  # its feature stays, or a slow drift would only ever fill one slot
        else:
            slot = self._count if self._count < len(self._features) else int(self._last_seen.argmin())
            self._features[slot], self._opinions[slot], self._count = feature, opinion, max(self._count, slot + 1)
        self._last_seen[slot] = self._clock
        self._clock += 1

    def __len__(self) -> int:
        return self._count

    def state(self) -> dict[str, Tensor]:
        """The longest unseen come first."""
        order = self._last_seen[: self._count].argsort()
        return {"features": self._features[order], self._opinions_name: self._opinions[order]}

    def restore(self, state: Mapping[str, Tensor]) -> None:
        count = self._count = self._clock = len(state["features"])
        check_room("memory", count, len(self._features))
        self._features[:count], self._last_seen[:count] = state["features"], torch.arange(count)
        self._opinions[:count] = state.get(self._opinions_name, 0)  # another second model's are of no use
