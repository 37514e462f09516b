"""Scores for methods whose logits are overconfident."""

from torch import Tensor


def calibrated_scores(logits: Tensor, untuned: Tensor) -> Tensor:
    """Zero-shot's probabilities, dealt out in the order of the method's logits.

    Entropy tuning, voting and picking confident views all sharpen the logits whether the answer is right or not.
    How close the untuned call was is the better guide, and using it needs no fitted constant.
    """
    order = logits.argsort(dim=-1, descending=True, stable=True)
    return logits.scatter(-1, order, untuned.softmax(-1).sort(dim=-1, descending=True).values)
