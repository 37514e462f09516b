"""Templates, and the token sequences that they make of labels."""

import os
from collections.abc import Sequence
from typing import TypeAlias

import torch
from torch import Tensor

from tpt_fast.errors import LabelError, SettingsError
from tpt_fast.text.labels import Labels
from tpt_fast.text.tokenizer import Tokenizer

DEFAULT_TEMPLATE = "a photo of a {}."

Tokens: TypeAlias = tuple[int, ...]
"""A prompt from its start token to its end token. `slot(k)` stands for row k of the context."""

Phrasings: TypeAlias = tuple[Tokens, ...]
"""The prompts of one label."""

_MAX_LABEL_CHARACTERS = 2000  # no label this long fits, and tokenising takes quadratic time


def slot(row: int) -> int:
    return -1 - row


def split_template(template: str) -> tuple[str, str]:
    """The words before and after the label."""
    if template.count("{}") != 1:
        raise SettingsError(f"a prompt needs exactly one {{}} for the label, as in {DEFAULT_TEMPLATE!r}: {template!r}")
    before, _, after = template.partition("{}")
    return before, after


def tokenize(labels: Labels, lead: Sequence[int], after: str, tokenizer: Tokenizer, limit: int) -> list[Phrasings]:
    """For each phrasing of each label: the tokens `lead`, the phrasing, and the words `after`."""
    if len(lead) + len(tokenizer.encode(after)) + 2 >= limit:
        raise SettingsError(f"the prompt leaves no room for a label in the model's {limit} tokens")

    def prompt_of(index: int, name: str) -> Tokens:
        words = name[:_MAX_LABEL_CHARACTERS].replace("_", " ") + after
        prompt = (tokenizer.start, *lead, *tokenizer.encode(words), tokenizer.end)
        if len(prompt) > limit or len(name) > _MAX_LABEL_CHARACTERS:
            raise LabelError(
                f"{labels.origin(index)} is too long: with its prompt it must fit in {limit} tokens ({name[:40]!r}...)"
            )
        return prompt

    return [tuple(prompt_of(index, name) for name in names) for index, names in enumerate(labels.phrasings)]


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
