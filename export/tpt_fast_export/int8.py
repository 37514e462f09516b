"""A vision transformer with its matrix products in int8.

Plain dynamic quantisation spoils CLIP, because a few tokens and a few channels are far larger than the rest.
Here each token has its own scale, which also keeps a view's features independent of its batch, and the large
channels are evened out beforehand (SmoothQuant; Xiao et al., 2023).
"""

from typing import Any

import torch
from torch import Tensor, nn

from tpt_fast_export.ops import FusedAttentionOps

_WEIGHT_LEVELS = 63  # 7 bits, because AVX2 without VNNI saturates on the sum of two 8-bit products
_ZERO = 128
_ACTIVATION_ZERO = 32  # GELU's output is hardly ever negative


class Int8Ops(FusedAttentionOps):
    def linear(self, x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
        zero = _ACTIVATION_ZERO if weight.shape[1] > weight.shape[0] else _ZERO
        tokens = x.flatten(0, 1)
        scales = torch.maximum(tokens.amax(1) / (255 - zero), tokens.amin(1) / -zero).clamp(min=1e-12)
        quantised = torch.onnx.ops.symbolic(
            "QuantizeLinear",
            (tokens, scales, torch.full_like(scales, zero, dtype=torch.uint8)),
            {"axis": 0},
            dtype=torch.uint8,
            shape=tokens.shape,
        )
        weight_scales = weight.abs().amax(1).clamp(min=1e-12) / _WEIGHT_LEVELS
        weights = (weight.T / weight_scales).round().to(torch.int8)
        product = torch.onnx.ops.symbolic(
            "com.microsoft::MatMulIntegerToFloat",
            (quantised, weights, torch.tensor(1.0), weight_scales, torch.tensor(zero, dtype=torch.uint8)),
            dtype=torch.float32,
            shape=(tokens.shape[0], weight.shape[0]),
            version=1,
        )
        y = (product * scales[:, None]).reshape(-1, x.shape[1], weight.shape[0])
        return y if bias is None else y + bias


@torch.no_grad()
def smooth_outliers(visual: Any, pixels: Tensor) -> None:
    """Centre and even out each norm's output channels, and undo that in the next weights. The function is unchanged.

    Which channels are large belongs to the model far more than to the picture, so synthetic `pixels` will do.
    """
    pairs = [
        pair
        for block in visual.transformer.resblocks
        for pair in (
            (block.ln_1, block.attn.in_proj_weight, block.attn.in_proj_bias),
            (block.ln_2, block.mlp.c_fc.weight, block.mlp.c_fc.bias),
        )
    ]
    seen: dict[nn.Module, tuple[Tensor, Tensor]] = {}

    def record(norm: nn.Module, _: object, output: Tensor) -> None:
        seen[norm] = torch.std_mean(output, dim=(0, 1))

    hooks = [norm.register_forward_hook(record) for norm, _, _ in pairs]
    visual(pixels)
    for hook in hooks:
        hook.remove()
    for norm, weight, bias in pairs:
        spread, centre = seen[norm]
        scale = (spread.clamp(min=1e-6) / weight.square().mean(0).sqrt().clamp(min=1e-6)).sqrt()
        bias += weight @ centre
        weight *= scale
        norm.bias.sub_(centre).div_(scale)
        norm.weight /= scale
