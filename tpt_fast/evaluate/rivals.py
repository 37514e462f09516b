"""The rows of an evaluation: the baseline, and the methods that were asked for."""

import copy
from collections.abc import Sequence
from typing import Any

from tpt_fast.labels.names import Labels

BASELINE = "zero-shot"
WITH_EXAMPLES = "zero-shot+examples"

type Rivals = dict[str, dict[str, Any]]
"""By a row's name, the arguments of its `Classifier`. The first is the baseline."""


def rivals_of(arguments: dict[str, Any], methods: Sequence[str]) -> Rivals:
    """The baseline has the words alone: with example pictures it would not be zero-shot."""
    labels = Labels.of(arguments["labels"])
    rivals = {name: arguments | {"labels": labels, "method": name} for name in (BASELINE, *methods)}
    if not any(labels.examples):
        return rivals
    words, with_examples = copy.copy(labels), rivals.pop(BASELINE)
    words.examples = [()] * len(labels)
    return {BASELINE: with_examples | {"labels": words}, WITH_EXAMPLES: with_examples, **rivals}
