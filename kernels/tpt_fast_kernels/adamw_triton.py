"""One AdamW step in one launch."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from tpt_fast_kernels.specs import AdamW

_BLOCK = 1024


def adamw_step(weights: Tensor, gradient: Tensor, moments: Tensor, step: int, adamw: AdamW) -> Tensor:
    weights = weights.contiguous()
    updated = torch.empty_like(weights)
    adamw_kernel[(triton.cdiv(weights.numel(), _BLOCK),)](
        *(weights, gradient.contiguous(), moments, updated, weights.numel()),
        *(float(adamw.lr), 1.0 - adamw.lr * adamw.weight_decay, float(adamw.eps)),
        *(1.0 - adamw.beta1, 1.0 - adamw.beta2, 1.0 - adamw.beta1**step, 1.0 - adamw.beta2**step),
        FIRST=step == 1,
        BLOCK=_BLOCK,
    )
    return updated


@triton.jit
def adamw_kernel(
    weights,
    gradient,
    moments,
    updated,
    count,
    lr,
    decay,
    eps,
    mean_rate,
    square_rate,
    mean_correction,
    square_correction,
    FIRST: tl.constexpr,
    BLOCK: tl.constexpr,
):
    index = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    inside = index < count
    g = tl.load(gradient + index, mask=inside, other=0).to(tl.float32)
    mean = mean_rate * g
    square = square_rate * g * g
    if not FIRST:
        mean += (1 - mean_rate) * tl.load(moments + index, mask=inside, other=0)
        square += (1 - square_rate) * tl.load(moments + count + index, mask=inside, other=0)
    tl.store(moments + index, mean, mask=inside)
    tl.store(moments + count + index, square, mask=inside)
    move = lr * (mean / mean_correction) / (tl.sqrt(square / square_correction) + eps)
    tl.store(updated + index, tl.load(weights + index, mask=inside, other=0) * decay - move, mask=inside)
