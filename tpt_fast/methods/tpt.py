"""Test-time prompt tuning (Shu et al., 2022), with During's two losses (2024) and C-TPT's (Yoon et al., 2024)."""

from dataclasses import dataclass

import torch.nn.functional as F
from torch import Tensor

from tpt_fast.labels.label_set import LabelSet
from tpt_fast.labels.tuning import STEP_TOKENS
from tpt_fast.methods.base import Answerer, ConfidentViews, Effort, Evidence, kept_votes
from tpt_fast.runtime.graphs import in_batches
from tpt_fast.text.packed import ForwardPass
from tpt_fast.text.step import tune
from tpt_fast.vision.pictures import Pictures
from tpt_fast_kernels.specs import AdamW, Loss, Selection


@dataclass(frozen=True, kw_only=True)
class Tpt(ConfidentViews):
    selection: Selection = "entropy"
    """`vote` keeps only views that agree with the majority."""
    entropy: float = 1.0
    """The weight of the entropy of the kept views' mean."""
    kl: float = 0.0
    """The weight of all views' mean divergence from their mean."""
    dispersion: float = 0.0
    """The weight of C-TPT's reward for text features that lie apart."""
    steps: int = 1
    lr: float = 0.005

    def __post_init__(self) -> None:
        super().__post_init__()
        self._require_choice("selection", Selection)
        for weight in ("entropy", "kl", "dispersion", "lr"):
            self._require(weight, 0)
        self._require("steps", 1, 100, whole=True)

    def prepare(self, labels: LabelSet) -> Answerer:
        start = labels.tuning.start
        at_once = STEP_TOKENS // start.chunk_tokens if labels.device.is_gpu else 1
        step = in_batches(labels.device.replayable(lambda views: self.step(labels, start, views)), at_once)

        def answer(pictures: Pictures) -> Evidence:
            features = self.view_features(pictures)
            logits, untuned, votes = step(features)
            efforts = [Effort(tuned=True, views=features.shape[1])] * len(features)
            return Evidence(logits, untuned, features[:, 0], start.features[0], efforts, votes)

        return answer

    def step(self, labels: LabelSet, start: ForwardPass, views: Tensor) -> tuple[Tensor, ...]:
        """From view features [B, N, E] to view 0's logits, the same before tuning, and the votes."""
        loss = Loss(self.kept_count(views.shape[1]), self.selection, self.entropy, self.kl)
        untuned = labels.logits(views, start.features[0])  # [B, N, C]
        kept: Tensor | None = None  # chosen in the first step, and reused in any others

        def feature_gradient(text: Tensor) -> Tensor:
            nonlocal kept
            logits = untuned if kept is None else labels.logits(views, text)
            _, logit_gradient, kept = labels.device.kernels.loss_gradient(logits, loss, kept)
            gradient = labels.logit_scale * (logit_gradient.mT @ views)
            return gradient - self.dispersion * _dispersion_gradient(text) if self.dispersion else gradient

        logits = labels.logits(views[:, :1], tune(start, feature_gradient, AdamW(self.lr), self.steps))[:, 0]
        assert kept is not None
        return logits, untuned[:, 0], kept_votes(untuned, kept)


def _dispersion_gradient(text: Tensor) -> Tensor:
    """Of the mean distance from each text feature [B, C, E] to their mean."""
    outward = F.normalize(text - text.mean(1, keepdim=True), dim=-1)
    return (outward - outward.mean(1, keepdim=True)) / text.shape[1]
