"""The mean probability of the most confident views. Nothing is tuned."""

import math
from dataclasses import dataclass

from tpt_fast.labels.label_set import LabelSet
from tpt_fast.methods.base import Answerer, ConfidentViews, Effort, Evidence, kept_votes
from tpt_fast.vision.pictures import Pictures


@dataclass(frozen=True, kw_only=True)
class Average(ConfidentViews):
    """Its logits are log probabilities."""

    def prepare(self, labels: LabelSet) -> Answerer:
        text = labels.plain_text

        def answer(pictures: Pictures) -> Evidence:
            features = self.view_features(pictures)
            view_logits = labels.logits(features, text)  # [B, N, C]
            batch, views, _ = view_logits.shape
            count = self.kept_count(views)
            kept = labels.device.kernels.select_views(view_logits, count, "entropy")
            log_p = view_logits.log_softmax(-1).masked_fill(~kept[..., None], -math.inf)
            logits = log_p.logsumexp(1) - math.log(count)
            efforts, votes = [Effort(views=views)] * batch, kept_votes(view_logits, kept)
            return Evidence(logits, view_logits[:, 0], features[:, 0], text, efforts, votes)

        return answer
