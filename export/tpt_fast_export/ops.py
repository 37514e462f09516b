"""The tower's compound steps, as plain PyTorch or as ONNX Runtime's fused operators.

The fused operators are written into the graph directly, because fusion by pattern matching misses silently.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "silu": F.silu,
    "gelu-none": F.gelu,
    "gelu-tanh": functools.partial(F.gelu, approximate="tanh"),
}
QUICK_GELU = "quick-gelu"

_QUICK_GELU_SLOPE = 1.702


class Layer(NamedTuple):
    name: str
    weight: Tensor
    bias: Tensor


def fold_quick_gelu(name: str, value: Tensor) -> Tensor:
    """A weight as it must be for SiLU, one kernel instead of three, to do the work of x·sigmoid(ax)."""
    if name.endswith(("fc.weight", "fc.bias")):
        return value.float() * _QUICK_GELU_SLOPE
    return value.float() / _QUICK_GELU_SLOPE if name.endswith((".proj.weight", ".c_proj.weight")) else value


class PlainOps:
    """Runs in PyTorch, and exports to standard ONNX."""

    def linear(self, x: Tensor, layer: Layer) -> Tensor:
        return F.linear(x, layer.weight, layer.bias)

    def activated(self, x: Tensor, layer: Layer, activation: str) -> Tensor:
        return ACTIVATIONS[activation](self.linear(x, layer))

    def attention(self, x: Tensor, layer: Layer, heads: int) -> Tensor:
        q, k, v = self.linear(x, layer).unflatten(-1, (3, heads, -1)).permute(2, 0, 3, 1, 4)  # [B, H, T, d]
        return F.scaled_dot_product_attention(q, k, v).transpose(1, 2).flatten(2)

    def add_norm(self, residual: Tensor, x: Tensor, layer: Layer, norm: Layer, eps: float) -> tuple[Tensor, Tensor]:
        """`residual + layer(x)`, and the same normalised."""
        total = residual + self.linear(x, layer)
        return total, F.layer_norm(total, total.shape[-1:], norm.weight, norm.bias, eps)


class FusedAttentionOps(PlainOps):
    """For export only. The fastest on a CPU, where the fused norm is slower than its parts."""

    def attention(self, x: Tensor, layer: Layer, heads: int) -> Tensor:
        q, k, v = (F.linear(x, weight) for weight in layer.weight.chunk(3))
        return torch.onnx.ops.symbolic(
            "com.microsoft::MultiHeadAttention",
            (q, k, v, layer.bias),
            {"num_heads": heads},
            dtype=x.dtype,
            shape=x.shape,
            version=1,
        )


class FusedOps(FusedAttentionOps):
    """For export only. It also fuses each bias, residual sum and norm."""

    def add_norm(self, residual: Tensor, x: Tensor, layer: Layer, norm: Layer, eps: float) -> tuple[Tensor, Tensor]:
        statistic = (*residual.shape[:-1], 1)
        normalised, _, _, total = torch.onnx.ops.symbolic_multi_out(
            "com.microsoft::SkipLayerNormalization",
            (F.linear(x, layer.weight), residual, norm.weight, norm.bias, layer.bias),
            {"epsilon": eps},
            dtypes=(x.dtype, torch.float32, torch.float32, x.dtype),
            shapes=(residual.shape, statistic, statistic, residual.shape),
            version=1,
        )
        return total, normalised
