"""The prompt step."""

from collections.abc import Callable

from torch import Tensor

from tpt_fast.text.label_set import LabelSet
from tpt_fast.text.packed import ForwardPass
from tpt_fast_kernels.specs import AdamW


def tune(start: ForwardPass, feature_gradient: Callable[[Tensor], Tensor], adamw: AdamW, steps: int = 1) -> Tensor:
    """The text features after `steps` updates of the context. `start` is left as it is.

    `feature_gradient` maps text features to the loss's gradient by them.
    """
    prompts, context = start.prompts, start.context
    moments = context.new_empty(2, *context.shape)
    for step in range(1, steps + 1):
        current = start if step == 1 else ForwardPass(prompts, context, start.spare_budget)
        gradient = current.context_gradient(feature_gradient(current.features))
        context = prompts.tower.device.kernels.adamw_step(context, gradient, moments, step, adamw)
        del current  # frees its activations before the next pass makes its own
    return prompts.features(context)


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
