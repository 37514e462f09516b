"""MTA (Zanella and Ben Ayed, 2024): classify the mode of the views' features, found by a robust mean shift."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from tpt_fast.labels.label_set import LabelSet
from tpt_fast.methods.base import Answerer, Effort, Evidence, ManyViews
from tpt_fast.vision.pictures import Pictures

_ROUNDS = 5
_NEIGHBOUR_SHARE = 0.3
_AGREEMENT_WEIGHT = 4.0
_TEMPERATURE = 0.2


@dataclass(frozen=True, kw_only=True)
class Mta(ManyViews):
    def prepare(self, labels: LabelSet) -> Answerer:
        text = labels.plain_text

        def answer(pictures: Pictures) -> Evidence:
            features = self.view_features(pictures)
            batch, views, _ = features.shape
            view_logits = labels.logits(features, text)
            logits = labels.logits(find_mode(features, view_logits.softmax(-1)), text)
            return Evidence(logits, logits, features[:, 0], text, [Effort(views=views)] * batch)

        return answer


def find_mode(features: Tensor, probabilities: Tensor) -> Tensor:
    """[B, N, E] and [B, N, C] to [B, E]."""
    views = features.shape[1]
    if views == 1:
        return features[:, 0]
    neighbours = max(1, int(_NEIGHBOUR_SHARE * (views - 1)))
    distances = (2 - 2 * features @ features.mT).sort(-1).values[..., 1 : neighbours + 1]
    spread = distances.mean(-1, keepdim=True).clamp(min=1e-5)  # 2h², which identical views would make zero
    agreement = probabilities @ probabilities.mT

    def density(mode: Tensor) -> Tensor:
        return torch.exp(-(features - mode).square().sum(-1, keepdim=True) / spread)  # [B, N, 1]

    mode, inlierness = features[:, :1], torch.full_like(spread, 1 / views)
    for _ in range(_ROUNDS):
        closeness = density(mode)
        for _ in range(_ROUNDS):
            inlierness = ((closeness + _AGREEMENT_WEIGHT * agreement @ inlierness) / _TEMPERATURE).softmax(1)
        for _ in range(_ROUNDS):
            mode = F.normalize((inlierness * density(mode)).mT @ features, dim=-1)
    return mode[:, 0]
