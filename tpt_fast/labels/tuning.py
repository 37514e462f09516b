"""The prompt step on a few labels of each picture."""

from torch import Tensor

from tpt_fast.labels.label_set import LabelSet
from tpt_fast.text.step import tune
from tpt_fast_kernels.specs import AdamW


def contest_step(labels: LabelSet, views: Tensor, contenders: Tensor, logit_gradient: Tensor, adamw: AdamW) -> Tensor:
    """One step for each picture on its own few labels, as the change in its views' mean logits [B, C].

    It takes views [B, N, E], label indices [B, K] and the loss's gradient by their logits [B, N, K].
    The change is zero outside the contenders, and on average inside.
    """
    gradient = labels.logit_scale * (logit_gradient.mT @ views).flatten(0, 1)
    start = labels.start_for(contenders.tolist())
    moved = (tune(start, lambda _: gradient, adamw) - start.features).unflatten(0, (len(views), -1))
    change = labels.logit_scale * (views @ moved.mT).mean(1)
    return views.new_zeros(len(views), len(labels)).scatter_(1, contenders, change - change.mean(1, keepdim=True))
