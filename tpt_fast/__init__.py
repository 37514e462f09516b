"""CLIP test-time prompt tuning, fast enough for cameras."""

import importlib
import os
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tpt_fast.classifier import Classifier
    from tpt_fast.errors import TptFastError
    from tpt_fast.labels.files import read_labels
    from tpt_fast.labels.names import Label
    from tpt_fast.prediction import Prediction
    from tpt_fast.stream import Stream

# Before any import of these: ONNX Runtime would connect to Microsoft, and Hugging Face's client report on its use.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
# Some mirrors ask for a time-out of years, and the client's wait for a socket overflows past 24 days.
if int(os.environ.get("HF_HUB_ETAG_TIMEOUT") or 0) > 10**6:
    os.environ["HF_HUB_ETAG_TIMEOUT"] = str(10**6)

__version__ = "0.2.0"
__all__ = ["Classifier", "Label", "Prediction", "Stream", "TptFastError", "read_labels"]

_HOMES = {
    "Classifier": "classifier",
    "Label": "labels.names",
    "Prediction": "prediction",
    "Stream": "stream",
    "TptFastError": "errors",
    "read_labels": "labels.files",
}


def __getattr__(name: str) -> Any:
    # Lazy, so that `tpt-fast --help` does not wait for torch.
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
