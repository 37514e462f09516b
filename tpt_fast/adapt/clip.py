"""CLIP with its last blocks open to training, as a classifier and as a segmenter."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch.nn.functional as F
from torch import Tensor

from tpt_fast.adapt.classification import ImageClassifier
from tpt_fast.adapt.clip_text import LabelText
from tpt_fast.adapt.clip_towers import SplitViT, split_tower
from tpt_fast.adapt.network import Network
from tpt_fast.adapt.segmentation import Segmenter
from tpt_fast.classifier import Classifier
from tpt_fast.errors import LabelError, ModelError
from tpt_fast.models.original import load_original, save_original
from tpt_fast.models.source import ModelSource
from tpt_fast.models.store import forget_model
from tpt_fast.pipeline.bundle import check_destination
from tpt_fast.storage.atomic import scratch_beside

MAX_MASK_LABELS = 256


class _Clip(Network):
    """It works on its own copy of `classifier`'s model, with that one's labels, prompt and fit.

    Of the default pair it takes CLIP.
    """

    def __init__(self, classifier: Classifier, blocks: int = 1, text_blocks: int = 0) -> None:
        super().__init__()
        classifier = classifier.with_model(classifier.runtime.models(as_pair=False))
        self._classifier, manifest = classifier, classifier.engine.files.manifest
        self.size, self.mean, self.std = manifest.image_size, manifest.mean, manifest.std
        self.model = load_original(classifier.engine.files.original_source())
        self.tower = split_tower(self.model.visual, blocks)
        self.text = LabelText(classifier, self.model, text_blocks)

    def stem(self, pixels: Tensor) -> Tensor:
        return self.tower.stem(pixels)

    def export(self, bundle: str | os.PathLike[str], *, gpu: bool | None = None) -> None:
        """Writes a bundle that is the classifier's in all but the weights."""
        check_destination(Path(bundle))
        classifier = self._classifier
        files, device = classifier.engine.files, classifier.engine.device
        with scratch_beside(Path(bundle).resolve()) as folder:
            save_original(self.model, files.original_source(), folder)
            source = replace(ModelSource.parse(f"local-dir:{folder}"), adapted_from=str(files.source))
            try:
                arguments: dict[str, Any] = {"device": str(device.where), **vars(classifier.settings)}
                arguments["precision"] = classifier.runtime.precision
                Classifier(classifier.labels, source, classifier.method, **arguments).export(bundle, gpu=gpu)
            finally:
                forget_model(source)


class ClipClassifier(_Clip, ImageClassifier):
    defaults = replace(ImageClassifier.defaults, lr=0.0002, average=0.5)

    def __init__(self, classifier: Classifier, blocks: int = 1, text_blocks: int = 0) -> None:
        super().__init__(classifier, blocks, text_blocks)
        self.fit = self._classifier.framing.fit

    def forward(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        features = self.tower.features(inputs)
        return features, self.text(features)

    def label_loss(self, logits: Tensor, labels: Tensor) -> Tensor:
        """CLIP's own: each view picks its label, and each label its views."""
        return (F.cross_entropy(logits, labels) + F.nll_loss(logits.log_softmax(0), labels)) / 2


class ClipSegmenter(_Clip, Segmenter):
    """Open-vocabulary masks: each patch's feature meets the labels."""

    defaults = replace(Segmenter.defaults, lr=0.0003)

    def __init__(
        self, classifier: Classifier, blocks: int = 1, text_blocks: int = 0, size: int = Segmenter.size
    ) -> None:
        if len(classifier.labels) > MAX_MASK_LABELS:
            raise LabelError(f"masks take at most {MAX_MASK_LABELS} labels, as each has a logit for every pixel")
        super().__init__(classifier, blocks, text_blocks)
        if not isinstance(self.tower, SplitViT):
            raise ModelError(f"masks need a ViT, such as ViT-B-16, and not {self._classifier.models[0]}")
        patch = self.model.visual.patch_size[0]
        self.size = max(1, round(size / patch)) * patch

    def forward(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        assert isinstance(self.tower, SplitViT)
        features = self.tower.patch_features(inputs)  # [N, h, w, E]
        return features.movedim(-1, 1), self.text(features).movedim(-1, 1)
