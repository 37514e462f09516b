"""The features that the default pair gives the labelled sets, kept in the cache, for fitting and for quick studies."""

import functools
from pathlib import Path
from typing import NamedTuple

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor

from benchmarks.data import load_set
from tpt_fast import Classifier
from tpt_fast.labels.label_set import LabelSet
from tpt_fast.storage import cache
from tpt_fast.vision.decode import decode
from tpt_fast.vision.pictures import DecodedPictures

HALF_1, HALF_2 = slice(0, None, 2), slice(1, None, 2)

_BATCH = 8


class Seen(NamedTuple):
    labels: LabelSet
    features: Tensor  # [N, E], unit, of view 0
    truth: Tensor  # [N]

    @property
    def logits(self) -> Tensor:
        return self.labels.logits(self.features, self.labels.best_text)


@functools.cache
def seen(name: str, model: str) -> Seen:
    """One model's view of a set, as our methods take it."""
    labels, samples = load_set(name)
    classifier = Classifier(labels, model, device="cpu")

    def encode(folder: Path) -> None:
        batches = (samples[start : start + _BATCH] for start in range(0, len(samples), _BATCH))
        with classifier.engine.device.scope():
            parts = [
                DecodedPictures([decode(each.path) for each in batch], classifier.eyes).features() for batch in batches
            ]
        save_file({"features": torch.cat(parts)[:, 0].contiguous()}, folder / "features")

    key = cache.key_of(
        [sample.name for sample in samples], classifier.engine.files.cache_name, classifier.backend, classifier.framing
    )
    features = load_file(cache.entry(f"benchmarks/features/{key}", encode) / "features")["features"]
    return Seen(classifier.label_set, features, torch.tensor([labels.index(sample.label) for sample in samples]))
