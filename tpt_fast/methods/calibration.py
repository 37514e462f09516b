"""Scores for methods whose logits are overconfident."""

from torch import Tensor


def calibrated_scores(logits: Tensor, untuned: Tensor) -> Tensor:
    order = logits.argsort(dim=-1, descending=True, stable=True)
    return logits.scatter(-1, order, untuned.softmax(-1).sort(dim=-1, descending=True).values)
