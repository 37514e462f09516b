"""From CLIP's image features to logits, with the text tower frozen or its last blocks training."""

from typing import Any

import torch.nn.functional as F
from torch import Tensor, nn

from tpt_fast.adapt.clip_towers import last_blocks
from tpt_fast.classifier import Classifier
from tpt_fast.errors import SettingsError
from tpt_fast.methods.zero_shot import best_templates
from tpt_fast.models.original import text_tower, text_weights
from tpt_fast.text.packed import PackedPrompts
from tpt_fast.text.tower import TextTower

_MOST_LABEL_BLOCKS = 1200  # their activations take about 1 GB


class LabelText(nn.Module):
    """Labels are read as `fast` reads them. Example pictures take no part."""

    def __init__(self, classifier: Classifier, model: Any, blocks: int) -> None:
        super().__init__()
        self._labels = labels = classifier.label_set
        self._text, self._trains = text_tower(model), blocks > 0
        last_blocks(list(self._text.transformer.resblocks), blocks, 0, "text_blocks")
        if blocks * sum(map(len, labels.labels.phrasings)) > _MOST_LABEL_BLOCKS:
            raise SettingsError(f"text_blocks times the number of labels may be {_MOST_LABEL_BLOCKS:,} at most")
        with labels.device.scope():
            self._groups = labels.prompt_groups(best_templates(labels))
            self.start = nn.Buffer(labels.ensemble(best_templates(labels)).cpu().clone())

    def forward(self, features: Tensor) -> Tensor:
        text = self._encode().to(features.device) if self._trains else self.start
        return self._labels.logit_scale * F.normalize(features, dim=-1) @ text.T

    def _encode(self) -> Tensor:
        tower = TextTower(text_weights(self._text), self._labels.tower.manifest, self._labels.device)
        parts = [PackedPrompts(tower, prompts).features(self._labels.context) for prompts in self._groups]
        return F.normalize(sum(parts[1:], parts[0]), dim=-1)
