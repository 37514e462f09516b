"""Linear layers on oneDNN. torch's default, MKL, leaves AVX-512 unused on AMD's CPUs, and is half as fast there."""

from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.overrides import TorchFunctionMode

_WORTHWHILE = torch.backends.mkldnn.is_available() and torch.backends.cpu.get_cpu_capability() == "AVX512"
_FEW_ROWS = 128  # under this, transposing the weight for oneDNN costs more than it saves


def linear(input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """As `F.linear`."""
    trains = torch.is_grad_enabled() and (weight.requires_grad or (bias is not None and bias.requires_grad))
    if (
        _WORTHWHILE
        and input.is_cpu
        and input.dtype == torch.float32
        and input.ndim > 1
        and input.numel()
        and not trains
    ):
        return _FrozenLinear.apply(input, weight, bias)
    return F.linear(input, weight, bias)


class QuickLinear(TorchFunctionMode):
    """Within it, other people's modules use `linear` too."""

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: tuple[Any, ...] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        return (linear if func is F.linear else func)(*args, **(kwargs or {}))


class _FrozenLinear(torch.autograd.Function):
    """oneDNN's own backward pass would keep every input, which only a weight's gradient needs."""

    @staticmethod
    def forward(context: Any, input: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        context.weight = weight
        return F.linear(input.to_mkldnn(), weight, bias).to_dense()

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        if gradient.numel() < _FEW_ROWS * gradient.shape[-1]:
            return gradient @ context.weight, None, None
        return F.linear(gradient.to_mkldnn(), context.weight.T).to_dense(), None, None
