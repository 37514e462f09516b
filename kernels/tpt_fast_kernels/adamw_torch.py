"""The PyTorch twin of `adamw_triton`."""

from torch import Tensor

from tpt_fast_kernels.specs import AdamW


def adamw_step(weights: Tensor, gradient: Tensor, moments: Tensor, step: int, adamw: AdamW) -> Tensor:
    """The fp32 weights after step number `step`, counted from 1.

    `moments` is [2, *weights.shape] and is updated in place. Step 1 does not read it, so it may be uninitialised.
    """
    if step == 1:
        moments.zero_()
    mean = moments[0].lerp_(gradient, 1 - adamw.beta1) / (1 - adamw.beta1**step)
    square = moments[1].lerp_(gradient.square(), 1 - adamw.beta2) / (1 - adamw.beta2**step)
    return weights * (1 - adamw.lr * adamw.weight_decay) - adamw.lr * mean / (square.sqrt() + adamw.eps)
