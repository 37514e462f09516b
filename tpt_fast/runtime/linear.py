"""Matrix products on oneDNN. torch's default, MKL, leaves AVX-512 unused on AMD's CPUs, and is half as fast there."""

from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.overrides import TorchFunctionMode

from tpt_fast.runtime import cpu

_FEW_ROWS = 128  # under this, transposing the weight for oneDNN costs more than it saves


def linear(input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """As `F.linear`."""
    trains = torch.is_grad_enabled() and (weight.requires_grad or (bias is not None and bias.requires_grad))
    if trains or not _suits_onednn(input, weight):
        return F.linear(input, weight, bias)
    return _FrozenLinear.apply(input, weight, bias)


class QuickLinear(TorchFunctionMode):
    """Within it, other people's modules use `linear` too."""

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: tuple[Any, ...] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        return (linear if func is F.linear else func)(*args, **(kwargs or {}))


def _suits_onednn(input: Tensor, weight: Tensor) -> bool:
    if not input.is_cpu or input.is_mkldnn or input.ndim < 2 or not input.numel():
        return False
    if input.dtype == torch.bfloat16:
        return True
    is_cheap = weight.is_contiguous() or input.numel() >= _FEW_ROWS * input.shape[-1]
    return input.dtype == torch.float32 and is_cheap and cpu.has_avx512()


class _FrozenLinear(torch.autograd.Function):
    """oneDNN's own backward pass would keep every input, which only a weight's gradient needs."""

    @staticmethod
    def forward(context: Any, input: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        context.weight = weight
        rows = input.flatten(0, -2)
        count = len(rows)
        if spare := -count % (16 if count < 64 else 64):  # oneDNN keeps a plan for each shape, so shapes are few
            rows = F.pad(rows, (0, 0, 0, spare))
        if rows.dtype == torch.float32:
            product = F.linear(rows.to_mkldnn(), weight, bias).to_dense()
        else:
            product = F.linear(rows, weight, bias)
        return product[:count].unflatten(0, input.shape[:-1])

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        return linear(gradient, context.weight.T), None, None
