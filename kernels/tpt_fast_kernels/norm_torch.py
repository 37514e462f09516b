"""The PyTorch twin of `norm_triton`."""

import torch
import torch.nn.functional as F
from torch import Tensor

from tpt_fast_kernels.specs import Norm


def add_norm(
    residual: Tensor, branch: Tensor | None, bias: Tensor | None, norm: Norm, dtype: torch.dtype
) -> tuple[Tensor, Tensor]:
    """`residual + branch + bias` in the residual's type, and its layer norm in `dtype`. Statistics are in fp32."""
    total = residual if branch is None else residual + (branch if bias is None else branch + bias)
    normed = F.layer_norm(total.float(), total.shape[-1:], norm.weight.float(), norm.bias.float(), norm.eps)
    return total, normed.to(dtype)


def add_norm_gradient(total: Tensor, norm: Norm, by_normed: Tensor, by_total: Tensor | None) -> tuple[Tensor, Tensor]:
    """The gradient by the residual in fp32, and the same in `by_normed`'s type, which is the branch's.

    The gradients are [B, ..., D]. The fp32 `total` is too, or [1, ..., D] if one forward pass serves them all.
    """
    centred = total - total.mean(-1, keepdim=True)
    scale = (centred.square().mean(-1, keepdim=True) + norm.eps).rsqrt()
    unit, weighted = centred * scale, by_normed * norm.weight.float()
    gradient = (weighted - weighted.mean(-1, keepdim=True) - unit * (weighted * unit).mean(-1, keepdim=True)) * scale
    gradient = gradient if by_total is None else gradient + by_total
    return gradient, gradient.to(by_normed.dtype)
