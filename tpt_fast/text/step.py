"""The prompt step."""

from collections.abc import Callable

from torch import Tensor

from tpt_fast.text.packed import ForwardPass
from tpt_fast_kernels.specs import AdamW


def tune(start: ForwardPass, feature_gradient: Callable[[Tensor], Tensor], adamw: AdamW, steps: int = 1) -> Tensor:
    """Each picture's text features [B, C, E] after `steps` updates of its own copy of the context.

    `feature_gradient` maps text features to the pictures' gradients by them. `start` is left as it is.
    """
    prompts, context, moments = start.prompts, start.context, None
    for step in range(1, steps + 1):
        current = start if step == 1 else ForwardPass(prompts, context, start.spare_budget)
        gradient = current.context_gradient(feature_gradient(current.features))
        moments = gradient.new_empty(2, *gradient.shape) if moments is None else moments
        context = prompts.tower.device.kernels.adamw_step(context.expand_as(gradient), gradient, moments, step, adamw)
        del current  # frees its tapes before the next pass makes its own
    return prompts.features(context)
