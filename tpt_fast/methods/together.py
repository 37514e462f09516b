"""Ours, for a folder: every picture is seen, by both models, before any is answered."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from tpt_fast.labels.label_set import LabelSet
from tpt_fast.methods.base import Effort, Evidence
from tpt_fast.methods.fast import Fast
from tpt_fast.methods.memory import check_finite
from tpt_fast.methods.propagation import consensus
from tpt_fast.methods.propagation.copies import originals
from tpt_fast.runtime.progress import progress

_CANDIDATES = 20
_CLOSE_CALL = 1.0  # logits
_SHARE_IF_CLOSE, _SHARE_IF_CLEAR = 0.3, 0.15  # the second model's
_LOGITS_AT_ONCE = 2**22
_MOST_ROWS = 1024


@dataclass(frozen=True, kw_only=True)
class Together(Fast):
    """Its settings are for a picture that comes alone, which is answered as `fast` does."""


def advisers(labels: LabelSet) -> list[LabelSet]:
    """One for each model that has a say. With only one label to be seen, a second has nothing to add."""
    return [labels, labels.second] if labels.second and _visible(labels) > 1 else [labels]


class Shortlist(NamedTuple):
    rows: Tensor  # [D]: of the distinct pictures
    stands_for: Tensor  # [N]: the row of each picture's original
    candidates: Tensor  # [D, K]: their likeliest labels
    folder: consensus.Folder


class Gathering:
    """All of a run's pictures, as each adviser's unit `features` [N, E] of view 0. Use it inside the device's scope."""

    def __init__(self, labels: LabelSet, features: Sequence[Tensor]) -> None:
        for each in features:
            check_finite(each.sum(1))
        self._labels, self._features = labels, features
        count, self._step = len(features[0]), min(_MOST_ROWS, _LOGITS_AT_ONCE // len(labels))
        self.parts = [slice(start, start + self._step) for start in range(0, count, self._step)]
        """The pictures in their order, as many at a time as fit in memory."""
        self._lifts = features[0].new_zeros(count, min(_CANDIDATES, _visible(labels)))
        self._lifted = torch.zeros_like(self._lifts, dtype=torch.long)
        self._confidence = labels.traits.confidence

    def settle(self, has_a_say: Tensor | None = None) -> None:
        """Lets the pictures shape each other's answers: all of them, or those marked in `has_a_say` [N]."""
        members = torch.arange(len(self._lifts), device=self._lifts.device)
        members = members if has_a_say is None else members[has_a_say]
        if min(len(members), _visible(self._labels)) < 2:
            return
        rows, stands_for, candidates, folder = self.shortlist(members)
        with progress("Comparing the pictures", consensus.STEPS) as advance:
            settled, self._confidence = consensus.settle_folder(folder, advance)
        changes, self._lifted[rows] = settled - folder.logits, candidates
        self._lifts[rows] = changes - changes.amin(1, keepdim=True)  # so that none falls behind a label left out
        self._lifts, self._lifted = self._lifts[stands_for], self._lifted[stands_for]

    def shortlist(self, members: Tensor) -> Shortlist:
        first = self._features[0]
        order = members[first[members, 0].argsort()]  # by content, so that the order of the input leaves no trace
        logits, best, chunks = self._lifts.clone(), self._lifted.clone(), order.split(self._step)
        with progress("Matching the labels", len(chunks)) as advance:
            for chunk in chunks:
                logits[chunk], best[chunk] = self._words(chunk).topk(best.shape[1])
                advance()
        stands_for = originals(first, best[:, 0], order)
        rows = order[stands_for[order] == order]
        candidates, ranks = best[rows].sort()
        logits, count = logits[rows].gather(1, ranks), _visible(self._labels)
        folder = consensus.folder_of(self._features, rows, candidates, logits, count)
        return Shortlist(rows, stands_for, candidates, folder)

    def evidence(self, part: slice) -> Evidence:
        words, effort = self._words(part), Effort(views=len(self._features), models=len(self._features))
        logits = words.scatter_add(1, self._lifted[part], self._lifts[part])
        logits += words.amax(1, keepdim=True) - logits.amax(1, keepdim=True)
        calibrated, text = self._confidence * logits, self._labels.best_text
        return Evidence(logits, calibrated, self._features[0][part], text, [effort] * len(logits))

    def _words(self, rows: Tensor | slice) -> Tensor:
        models = zip(advisers(self._labels), self._features, strict=True)
        first, *second = (labels.logits(features[rows], labels.best_text) for labels, features in models)
        if not second:
            return first
        leaders = first.topk(2).values
        is_close = leaders[:, :1] - leaders[:, 1:] < _CLOSE_CALL
        return first.lerp(second[0], torch.where(is_close, _SHARE_IF_CLOSE, _SHARE_IF_CLEAR))


def _visible(labels: LabelSet) -> int:
    return len(labels) - len(labels.labels.absent)
