"""CLIP test-time prompt tuning, fast enough for cameras."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tpt_fast.classifier import Classifier
    from tpt_fast.errors import TptFastError
    from tpt_fast.results import Prediction
    from tpt_fast.text.labels import read_labels

__version__ = "0.1.0"
__all__ = ["Classifier", "Prediction", "TptFastError", "read_labels"]

_HOMES = {"Classifier": "classifier", "Prediction": "results", "TptFastError": "errors", "read_labels": "text.labels"}


def __getattr__(name: str) -> Any:
    # Lazy, so that `tpt-fast --help` does not wait for torch.
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
