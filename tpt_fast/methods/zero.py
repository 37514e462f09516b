"""ZERO (Farina et al., 2024): the most confident views vote."""

from dataclasses import dataclass

import torch

from tpt_fast.labels.label_set import LabelSet
from tpt_fast.methods.base import Answerer, ConfidentViews, Effort, Evidence, kept_votes
from tpt_fast.vision.pictures import Pictures


@dataclass(frozen=True, kw_only=True)
class Zero(ConfidentViews):
    """A label's logit is its vote count, plus less than one to break ties."""

    keep: float = 0.3

    def prepare(self, labels: LabelSet) -> Answerer:
        text = labels.plain_text

        def answer(pictures: Pictures) -> Evidence:
            features = self.view_features(pictures)
            view_logits = labels.logits(features, text)  # [B, N, C]
            batch, views, _ = view_logits.shape
            kept = labels.device.kernels.select_views(view_logits, self.kept_count(views), "entropy")
            p, votes = view_logits.softmax(-1), view_logits.argmax(-1)
            counts = torch.zeros_like(p[:, 0]).scatter_add_(1, votes, kept.float())
            # Ties go to the class of the most confident discarded view, and then to the higher mean probability.
            rank = torch.special.entr(p).sum(-1).argsort(dim=-1, stable=True).argsort(dim=-1)
            claim = torch.zeros_like(counts).scatter_reduce_(1, votes, (views - rank).float() * ~kept, "amax")
            logits = counts + (claim + p.mean(1) / 2) / (views + 1)
            efforts, votes = [Effort(views=views)] * batch, kept_votes(view_logits, kept)
            return Evidence(logits, view_logits[:, 0], features[:, 0], text, efforts, votes)

        return answer
