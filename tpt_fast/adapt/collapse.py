"""Telling, without labels, that training has ruined a network.

Adaptation settles doubtful cases and leaves sure ones alone. A collapse moves those too: onto one class, or to nothing.
"""

import torch
from torch import Tensor

COLLAPSED = 0.5
"""`retention` at or under this is a collapse. All of two classes falling into one gives just that."""

_RARE = 0.05  # of the commonest class: such a class may well be only the source's mistakes


def retention(confidence: Tensor, before: Tensor, after: Tensor) -> float:
    """Of each class's surer half of the labels `before`, the share that is the same `after`. Classes count alike."""
    classes, counts = before[before >= 0].unique(return_counts=True)
    if not len(classes):
        return 1.0
    shares = []
    for label in classes[counts >= _RARE * counts.max()]:
        members = before == label
        sure = members & (confidence >= confidence[members].median())
        shares.append((after[sure] == label).float().mean())
    return float(torch.stack(shares).mean())
