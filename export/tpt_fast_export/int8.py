"""A vision transformer with its matrix products in int8.

Plain dynamic quantisation spoils these models, because a few tokens and a few channels are far larger than the rest.
A norm evens out the tokens, so what follows one needs only its channels evened out (SmoothQuant; Xiao et al., 2023)
and one fixed scale. Elsewhere each token has its own scale. Neither depends on the other pictures of a batch.
"""

from collections.abc import Mapping

import torch
from torch import Tensor

from tpt_fast_export.ops import Layer, PlainOps
from tpt_fast_export.vit import Shape, ViT

_WEIGHT_LEVELS = 63  # 7 bits, because AVX2 without VNNI saturates on the sum of two 8-bit products
_ZERO = 128
_ACTIVATION_ZERO = 32  # GELU's output is hardly ever negative
_NORM_BEFORE = {"qkv": "ln_1", "fc": "ln_2"}


def int8_vit(shape: Shape, weights: Mapping[str, Tensor], pixels: Tensor) -> ViT:
    """For export only. A few photos will do as `pixels`: which channels are large belongs to the model."""
    recorder, weights, scales = _Recorder(), dict(weights), {}
    ViT(shape, weights, recorder)(pixels)
    for name, (spread, centre, lowest, highest) in recorder.channels.items():
        block, kind = name.split(".")
        if kind not in _NORM_BEFORE or int(block) == shape.layers:
            continue
        norm, weight = f"{block}.{_NORM_BEFORE[kind]}", weights[f"{name}.weight"]
        divisor = (spread.clamp(min=1e-6) / weight.square().mean(0).sqrt().clamp(min=1e-6)).sqrt()
        weights |= {  # the function is unchanged
            f"{norm}.weight": weights[f"{norm}.weight"] / divisor,
            f"{norm}.bias": (weights[f"{norm}.bias"] - centre) / divisor,
            f"{name}.weight": weight * divisor,
            f"{name}.bias": weights[f"{name}.bias"] + weight @ centre,
        }
        scales[name] = float((torch.maximum(highest - centre, centre - lowest) / divisor).max()) / (_ZERO - 1)
    return ViT(shape, weights, _Int8Ops(scales))


class _Recorder(PlainOps):
    def __init__(self) -> None:
        self.channels: dict[str, tuple[Tensor, ...]] = {}

    def linear(self, x: Tensor, layer: Layer) -> Tensor:
        tokens = x.flatten(0, 1)
        self.channels[layer.name] = *torch.std_mean(tokens, dim=0), *tokens.aminmax(dim=0)
        return super().linear(x, layer)


class _Int8Ops(PlainOps):
    def __init__(self, scales: Mapping[str, float]) -> None:
        self._scales = scales

    def attention(self, x: Tensor, layer: Layer, heads: int) -> Tensor:
        parts = zip(layer.weight.chunk(3), layer.bias.chunk(3), strict=True)
        return torch.onnx.ops.symbolic(
            "Attention",
            [self.linear(x, Layer(layer.name, weight, bias)) for weight, bias in parts],
            {"q_num_heads": heads, "kv_num_heads": heads},
            dtype=x.dtype,
            shape=x.shape,
        )

    def linear(self, x: Tensor, layer: Layer) -> Tensor:
        if layer.name in self._scales:
            scale, zero = torch.tensor(self._scales[layer.name]), torch.tensor(_ZERO, dtype=torch.uint8)
            return _product(_quantise(x, scale, zero), scale, zero, layer.weight, layer.bias)
        tokens = x.flatten(0, 1)
        if layer.name.endswith("proj"):
            level, scales = _ACTIVATION_ZERO, tokens.amax(1).clamp(min=1.0) / (255 - _ACTIVATION_ZERO)
        else:
            level, scales = _ZERO, torch.maximum(tokens.amax(1), -tokens.amin(1)).clamp(min=1e-9) / (_ZERO - 1)
        quantised = _quantise(tokens, scales, torch.full_like(scales, level, dtype=torch.uint8))
        product = _product(quantised, torch.tensor(1.0), torch.tensor(level, dtype=torch.uint8), layer.weight)
        return (product * scales[:, None]).reshape(-1, x.shape[1], len(layer.weight)) + layer.bias


def _quantise(x: Tensor, scale: Tensor, zero: Tensor) -> Tensor:
    return torch.onnx.ops.symbolic("QuantizeLinear", (x, scale, zero), {"axis": 0}, dtype=torch.uint8, shape=x.shape)


def _product(quantised: Tensor, scale: Tensor, zero: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    weight_scales = weight.abs().amax(1).clamp(min=1e-12) / _WEIGHT_LEVELS
    return torch.onnx.ops.symbolic(
        "com.microsoft::MatMulIntegerToFloat",
        (quantised, (weight.T / weight_scales).round().to(torch.int8), scale, weight_scales, zero, None, bias),
        dtype=torch.float32,
        shape=(*quantised.shape[:-1], len(weight)),
        version=1,
    )
