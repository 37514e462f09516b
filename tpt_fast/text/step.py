"""The prompt step."""

from collections.abc import Callable

from torch import Tensor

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
