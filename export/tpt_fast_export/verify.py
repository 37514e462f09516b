"""Checks features against those of the model that they should match."""

from typing import NamedTuple

import torch.nn.functional as F
from torch import Tensor


class VerificationError(Exception):
    pass


class Tolerance(NamedTuple):
    cosine: float
    logits: float
    """The mean change in a picture's logits, apart from any that all its labels share."""


TOLERANCES = {"fp32": Tolerance(0.99999, 0.01), "fp16": Tolerance(0.999, 0.1), "int8": Tolerance(0.95, 0.5)}


def verify(found: Tensor, expected: Tensor, scaled_text: Tensor, tolerance: Tolerance) -> None:
    """For features [N, E] of real photos, and text features [C, E] times the model's logit scale."""
    found, expected = F.normalize(found, dim=-1), F.normalize(expected, dim=-1)
    change = (found - expected) @ scaled_text.T
    cosine = float((found * expected).sum(1).min())
    moved = float((change - change.mean(1, keepdim=True)).abs().mean(1).max())
    if not cosine >= tolerance.cosine:
        raise VerificationError(f"it differs from the original: cosine {cosine:.6f}, under {tolerance.cosine}")
    if not moved <= tolerance.logits:
        raise VerificationError(f"it differs from the original: logits move by {moved:.3f}, over {tolerance.logits}")
