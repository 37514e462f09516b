"""One adaptation from start to end: the weights are changed only if it succeeds."""

import logging
import os
import tempfile
import time
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from tpt_fast.adapt.batches import Batches
from tpt_fast.adapt.checkpoint import open_checkpoint, run_key
from tpt_fast.adapt.collapse import COLLAPSED, retention
from tpt_fast.adapt.correction import Corrector
from tpt_fast.adapt.loop import SelfTraining
from tpt_fast.adapt.network import Network
from tpt_fast.adapt.training import training_for
from tpt_fast.adapt.weights import Weights
from tpt_fast.errors import SettingsError
from tpt_fast.runtime.device import Device, find_device
from tpt_fast.runtime.linear import QuickLinear
from tpt_fast.storage.cache import key_of
from tpt_fast.storage.files import pictures_in
from tpt_fast.vision.decode import ImageInput


@dataclass(frozen=True)
class Report:
    adapted: bool
    """False after a collapse: the network then has its original weights."""
    retention: float
    """The share of the original's sure answers that the trained weights kept, or 0 after NaN."""
    pictures: int
    passes: int
    seconds: float
    backend: str
    failures: Sequence[str]
    """Each picture that was left out, and why."""


def adapt(
    network: Network,
    pictures: str | os.PathLike[str] | Iterable[ImageInput],
    *,
    checkpoint: str | os.PathLike[str] | None = None,
    device: str = "auto",
    **settings: Any,
) -> Report:
    """Trains `network` in place on unlabelled `pictures`, and leaves it on `device` in evaluation mode.

    `pictures` is a folder, or any pictures. `settings` are those of `Training`. The same call with the same
    `checkpoint` folder goes on after a kill.
    """
    start = time.perf_counter()
    given: Sequence[ImageInput] = pictures_in(pictures) if isinstance(pictures, str | os.PathLike) else list(pictures)
    if not given:
        raise SettingsError("there are no pictures to adapt to")
    training = training_for(network.defaults, len(given), settings)
    where = Device(find_device(device), "fp32")
    with ExitStack() as stack:
        stack.enter_context(where.scope())
        stack.enter_context(where.all_threads())
        stack.enter_context(QuickLinear())
        weights = Weights(network.to(where.where).eval(), training)
        folder = Path(checkpoint or stack.enter_context(tempfile.TemporaryDirectory()))
        store = stack.enter_context(
            open_checkpoint(folder, run_key(network, given, training) if checkpoint else key_of())
        )
        batches = Batches(network, given, training, where, store)
        probe = batches.probe()
        confidence, before = _verdicts(network, probe)
        sights = [sight for inputs in probe for sight in network.look(inputs.float())]
        corrector = Corrector(training, len(given), network.most_nodes, sights)
        original, kept, cause = weights.state(), 0.0, "it gave NaN or infinity"
        try:
            SelfTraining(network, training, batches, corrector, weights).run(len(given), store)
            # Live BatchNorm has changed the stem too.
            after_confidence, after = _verdicts(network, batches.probe() if training.batch_norm == "live" else probe)
            if after_confidence.isfinite().all():
                kept = retention(confidence, before, after)
                cause = f"only {kept:.0%} of the sure answers were kept"
            weights.restore_unused_statistics(original)
        except FloatingPointError:
            pass
        finally:
            if kept <= COLLAPSED:
                weights.restore(original)
    if kept <= COLLAPSED:
        logging.getLogger("tpt_fast").warning(
            "Training collapsed: %s. The weights are the original ones. A lower lr or fewer passes may help.", cause
        )
    failures = [batches.failures[place] for place in sorted(batches.failures)]
    seconds, backend = time.perf_counter() - start, f"torch-{where.where.type} fp32"
    return Report(kept > COLLAPSED, kept, len(given) - len(failures), training.passes, seconds, backend, failures)


def _verdicts(network: Network, probe: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
    confidences, labels = zip(*(network.verdicts(inputs.float()) for inputs in probe), strict=True)
    return torch.cat(confidences), torch.cat(labels)
