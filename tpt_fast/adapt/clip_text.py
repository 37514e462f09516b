"""From CLIP's image features to logits, with the text tower frozen or its last blocks training."""

from dataclasses import replace
from typing import Any

import torch.nn.functional as F
from torch import Tensor, nn

from tpt_fast.adapt.clip_towers import last_blocks
from tpt_fast.classifier import Classifier
from tpt_fast.errors import LabelError, SettingsError
from tpt_fast.models.original import text_tower, text_weights
from tpt_fast.runtime.device import Device
from tpt_fast.text.packed import packed
from tpt_fast.text.tower import TextTower
from tpt_fast_export.convert import activation_name

_MOST_LABEL_BLOCKS = 1200  # their activations take about 1 GB


class LabelText(nn.Module):
    """Labels are read as `fast` reads them. Example pictures take no part."""

    def __init__(self, classifier: Classifier, model: Any, blocks: int) -> None:
        super().__init__()
        self._labels = labels = classifier.label_set
        if len(labels) == 1:
            raise LabelError("adapting needs at least two labels, as it learns to tell them apart")
        self._text, self._trains = text_tower(model), blocks > 0
        last_blocks(list(self._text.transformer.resblocks), blocks, 0, "text_blocks")
        if blocks * sum(map(len, labels.labels.phrasings)) > _MOST_LABEL_BLOCKS:
            raise SettingsError(f"text_blocks times the number of labels may be {_MOST_LABEL_BLOCKS:,} at most")
        # A bundle of format 1 stores its text tower with QuickGELU folded, and the model's own weights are not.
        activation = activation_name(self._text.transformer.resblocks[0].mlp.gelu)
        self._manifest = replace(classifier.engine.files.manifest, text_activation=activation)
        self._device = Device(labels.device.where, "fp32")  # whose kernels autograd can follow
        with labels.device.scope():
            self.start = nn.Buffer(labels.best_text.cpu().clone())
            self._groups = [
                (wording.context, [wording.prompts(labels.labels, index) for index in range(len(labels))])
                for wording in labels.wordings(labels.best_templates) * self._trains
            ]

    def forward(self, features: Tensor) -> Tensor:
        text = self._encode().to(features.device) if self._trains else self.start
        return self._labels.logit_scale * F.normalize(features, dim=-1) @ text.T

    def _encode(self) -> Tensor:
        tower = TextTower(text_weights(self._text), self._manifest, self._device)
        parts = [packed(tower, prompts).features(context)[0] for context, prompts in self._groups]
        return F.normalize(sum(parts[1:], parts[0]), dim=-1)
