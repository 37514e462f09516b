"""Templates, and the token sequences that they make of labels."""

import os

import torch
from torch import Tensor

from tpt_fast.errors import SettingsError

DEFAULT_TEMPLATE = "a photo of a {}."
SLOT = -1

type Tokens = tuple[int, ...]
"""A prompt from its start token to its end token. `SLOT` stands for each row of the context."""

type Phrasings = tuple[Tokens, ...]
"""The prompts of one label."""


def split_template(template: str) -> tuple[str, str]:
    """The words before and after the label."""
    if template.count("{}") != 1:
        raise SettingsError(f"a prompt needs exactly one {{}} for the label, as in {DEFAULT_TEMPLATE!r}: {template!r}")
    before, _, after = template.partition("{}")
    return before, after


def read_coop_context(path: str | os.PathLike[str], width: int) -> Tensor:
    """The learnt context [n, width] in a CoOp checkpoint."""
    try:
        checkpoint = torch.load(path, map_location="cpu", weights_only=True)
    except OSError as error:
        raise SettingsError(f"cannot read {path}: {error.strerror}") from error
    except Exception as error:
        raise SettingsError(
            f"{path} is not a torch file of plain tensors, and nothing else is safe to load. If you trust it, "
            "save only its weights: torch.save({'state_dict': checkpoint['state_dict']}, path)"
        ) from error
    weights = checkpoint.get("state_dict") if isinstance(checkpoint, dict) else None
    context = weights.get("ctx") if isinstance(weights, dict) else None
    if not isinstance(context, Tensor):
        raise SettingsError(f"{path} is not a CoOp checkpoint: it has no ['state_dict']['ctx']")
    if context.ndim != 2 or context.shape[1] != width or not len(context):
        raise SettingsError(f"the context in {path} has shape {tuple(context.shape)}; this model needs n x {width}")
    if not context.isfinite().all():
        raise SettingsError(f"the context in {path} holds NaN or infinity")
    return context.detach().float()
