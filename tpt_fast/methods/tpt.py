"""Test-time prompt tuning (Shu et al., 2022), with During's two losses (2024) and C-TPT's (Yoon et al., 2024)."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from tpt_fast.labels.label_set import LabelSet
from tpt_fast.methods.base import Answerer, Answers, ConfidentViews, kept_votes
from tpt_fast.methods.calibration import calibrated_scores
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
        start = labels.start
        step = labels.device.replayable(lambda views: self.step(labels, start, views))

        def answer(pictures: Pictures) -> Answers:
            features = self.view_features(pictures)
            batch, views, _ = features.shape
            logits, scores, cosines, votes = map(torch.stack, zip(*map(step, features), strict=True))
            return Answers(logits, scores, cosines, [True] * batch, [views] * batch, votes)

        return answer

    def step(self, labels: LabelSet, start: ForwardPass, views: Tensor) -> tuple[Tensor, ...]:
        """From one picture's view features [N, E] to its logits, scores, cosines and votes."""
        loss = Loss(self.kept_count(len(views)), self.selection, self.entropy, self.kl)
        untuned = labels.logits(views, start.features)  # [N, C]
        kept: Tensor | None = None  # chosen in the first step, and reused in any others

        def feature_gradient(text: Tensor) -> Tensor:
            nonlocal kept
            logits = untuned if kept is None else labels.logits(views, text)
            _, logit_gradient, kept = labels.device.kernels.loss_gradient(logits[None], loss, kept)
            gradient = labels.logit_scale * (logit_gradient[0].T @ views)
            return gradient - self.dispersion * _dispersion_gradient(text) if self.dispersion else gradient

        logits = labels.logits(views[0], tune(start, feature_gradient, AdamW(self.lr), self.steps))
        assert kept is not None
        return logits, calibrated_scores(logits, untuned[0]), start.features @ views[0], kept_votes(untuned, kept[0])


def _dispersion_gradient(text: Tensor) -> Tensor:
    """Of the mean distance from each text feature to their mean."""
    outward = F.normalize(text - text.mean(0), dim=-1)
    return (outward - outward.mean(0)) / len(text)
