"""The tower's compound steps, as plain PyTorch or as ONNX Runtime's fused operators.

The fused operators are written into the graph directly, because fusion by pattern matching misses silently.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn


class PlainOps:
    """Runs in PyTorch, and exports to standard ONNX."""

    def linear(self, x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
        return F.linear(x, weight, bias)

    def attention(self, x: Tensor, weight: Tensor, bias: Tensor, heads: int) -> Tensor:
        q, k, v = self.linear(x, weight, bias).unflatten(-1, (3, heads, -1)).permute(2, 0, 3, 1, 4)  # [B, H, T, d]
        return F.scaled_dot_product_attention(q, k, v).transpose(1, 2).flatten(2)

    def add_norm(self, residual: Tensor, x: Tensor, linear: nn.Linear, norm: nn.LayerNorm) -> tuple[Tensor, Tensor]:
        """`residual + linear(x)`, and the same normalised."""
        total = residual + self.linear(x, linear.weight, linear.bias)
        return total, F.layer_norm(total, norm.normalized_shape, norm.weight, norm.bias, norm.eps)


class FusedAttentionOps(PlainOps):
    """For export only. The fastest on a CPU, where the fused norm is slower than its parts."""

    def attention(self, x: Tensor, weight: Tensor, bias: Tensor, heads: int) -> Tensor:
        width = x.shape[-1]
        q, k, v = (self.linear(x, weight[start : start + width]) for start in range(0, 3 * width, width))
        return torch.onnx.ops.symbolic(
            "com.microsoft::MultiHeadAttention",
            (q, k, v, bias),
            {"num_heads": heads},
            dtype=x.dtype,
            shape=x.shape,
            version=1,
        )


class FusedOps(FusedAttentionOps):
    """For export only. It also fuses each bias, residual sum and norm."""

    def add_norm(self, residual: Tensor, x: Tensor, linear: nn.Linear, norm: nn.LayerNorm) -> tuple[Tensor, Tensor]:
        statistic = (*residual.shape[:-1], 1)
        normalised, _, _, total = torch.onnx.ops.symbolic_multi_out(
            "com.microsoft::SkipLayerNormalization",
            (self.linear(x, linear.weight), residual, norm.weight, norm.bias, linear.bias),
            {"epsilon": norm.eps},
            dtypes=(x.dtype, torch.float32, torch.float32, x.dtype),
            shapes=(residual.shape, statistic, statistic, residual.shape),
            version=1,
        )
        return total, normalised
