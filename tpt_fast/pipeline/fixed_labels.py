"""What a bundle with fixed labels can do. It refuses the rest at once, and not at the first close call."""

from collections.abc import Sequence

from tpt_fast.errors import LabelError, SettingsError
from tpt_fast.labels.names import Labels
from tpt_fast.methods import Fast, Ist, Method, Tpt
from tpt_fast.pipeline.engine import Engine
from tpt_fast.storage.cache import key_of
from tpt_fast.text.words import EXPORT_AGAIN


def labels_key(labels: Labels) -> str:
    return key_of(labels.phrasings)


def takes_steps(method: Method) -> bool:
    """Whether it runs the text tower after the labels are encoded: that of a pair's second model."""
    return method.damping > 0 if isinstance(method, Fast) else isinstance(method, Tpt | Ist)


def check_options(gpu: bool | None, fixed_labels: bool) -> None:
    if gpu and fixed_labels:
        raise SettingsError("fixed labels are for CPUs, as a GPU is first tried on other labels: leave --gpu out")


def check_job(engines: Sequence[Engine], model_count: int, labels: Labels, method: Method) -> None:
    """`engines` lack a second model that cannot read the labels."""
    if (fixed := engines[0].files.fixed_labels) is None:
        return
    if fixed != labels_key(labels):
        raise LabelError(f"this bundle was exported with --fixed-labels, and takes no other labels. {EXPORT_AGAIN}")
    if takes_steps(method) and len(engines) == model_count:
        engines[-1].reader.check_tower()
