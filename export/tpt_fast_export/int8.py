"""A vision transformer with its matrix products in int8.

Plain dynamic quantisation spoils these models, because a few tokens and a few channels are far larger than the rest.
A norm evens out the tokens, so what follows one needs only its channels evened out (SmoothQuant; Xiao et al., 2023)
and one fixed scale. Elsewhere each token has its own scale. Neither depends on the other pictures of a batch.
"""

from collections.abc import Mapping

import torch
from torch import Tensor

from tpt_fast_export.ops import ACTIVATIONS, Layer, PlainOps
from tpt_fast_export.vit import Shape, ViT

_WEIGHT_LEVELS = 63  # 7 bits, because AVX2 without VNNI saturates on the sum of two 8-bit products
_WEIGHT_RANGES = 1.0, 0.9, 0.8, 0.7  # of a row's largest weight; the one with the least error is taken
_EVENING = 0.55  # how much of the channels' unevenness moves into the weights
_HEADROOM = 1.25  # for other pictures than the calibration's: clipping a large value does far more harm than rounding
_ZERO = 128
_ACTIVATION_ZERO = 32  # GELU's output is hardly ever negative
_NORM_BEFORE = {"qkv": "ln_1", "fc": "ln_2"}


def int8_vit(shape: Shape, weights: Mapping[str, Tensor], pixels: Tensor) -> ViT:
    """For export only. A few photos will do as `pixels`: which channels are large belongs to the model."""
    recorder, weights = _Recorder(), dict(weights)
    ViT(shape, weights, recorder)(pixels)
    input_scales, weight_scales = {}, {}
    for name, (centre, reach) in recorder.channels.items():
        (block, kind), weight = name.split("."), weights[f"{name}.weight"]
        mean_output = weights[f"{name}.bias"] + weight @ centre
        if kind in _NORM_BEFORE and int(block) < shape.layers:  # the function is unchanged
            norm = f"{block}.{_NORM_BEFORE[kind]}"
            divisor = reach.clamp(min=1e-6) ** _EVENING / weight.square().mean(0).sqrt().clamp(min=1e-6) ** (
                1 - _EVENING
            )
            weights[f"{norm}.weight"] = weights[f"{norm}.weight"] / divisor
            weights[f"{norm}.bias"] = (weights[f"{norm}.bias"] - centre) / divisor
            input_scales[name] = _HEADROOM * float((reach / divisor).max()) / (_ZERO - 1)
            weight, centre = weight * divisor, torch.zeros_like(centre)
        levels, weight_scales[name] = _rounded(weight)
        weights[f"{name}.weight"] = levels.to(torch.int8)
        weights[f"{name}.bias"] = mean_output - weight_scales[name] * (levels @ centre)  # so that rounding adds no bias
    return ViT(shape, weights, _Int8Ops(input_scales, weight_scales, shape.activation))


def _rounded(weight: Tensor) -> tuple[Tensor, Tensor]:
    """Whole numbers, and each row's scale."""

    def levels(scales: Tensor) -> Tensor:
        return (weight / scales).round_().clamp_(-_WEIGHT_LEVELS, _WEIGHT_LEVELS)

    widest = weight.abs().amax(1, keepdim=True).clamp(min=1e-12) / _WEIGHT_LEVELS
    errors = torch.stack([(levels(share * widest) * share * widest - weight).norm(dim=1) for share in _WEIGHT_RANGES])
    scales = widest * torch.tensor(_WEIGHT_RANGES)[errors.argmin(0), None]
    return levels(scales), scales[:, 0]


class _Recorder(PlainOps):
    def __init__(self) -> None:
        self.channels: dict[str, tuple[Tensor, Tensor]] = {}

    def linear(self, x: Tensor, layer: Layer) -> Tensor:
        tokens = x.flatten(0, 1)
        self.channels[layer.name] = tokens.mean(0), (tokens - tokens.mean(0)).abs().amax(0)
        return super().linear(x, layer)


class _Int8Ops(PlainOps):
    def __init__(self, input_scales: Mapping[str, float], weight_scales: Mapping[str, Tensor], activation: str) -> None:
        self._lowest_activation = float(ACTIVATIONS[activation](torch.linspace(-3, 0, 100)).min())
        self._input_scales, self._weight_scales = input_scales, weight_scales

    def attention(self, x: Tensor, layer: Layer, heads: int) -> Tensor:
        width, whole = x.shape[-1], (layer.weight, self._weight_scales[layer.name], layer.bias)
        parts = ([each[start : start + width] for each in whole] for start in range(0, 3 * width, width))
        return torch.onnx.ops.symbolic(
            "Attention",
            [self._at_fixed_scale(x, layer.name, *part) for part in parts],
            {"q_num_heads": heads, "kv_num_heads": heads},
            dtype=x.dtype,
            shape=x.shape,
        )

    def linear(self, x: Tensor, layer: Layer) -> Tensor:
        name, weight, bias = layer
        if name in self._input_scales:
            return self._at_fixed_scale(x, name, weight, self._weight_scales[name], bias)
        tokens = x.flatten(0, 1)
        if name.endswith("proj"):
            zero = _ACTIVATION_ZERO
            scales = (tokens.amax(1) / (255 - zero)).clamp(min=self._lowest_activation / -zero)
        else:
            zero = _ZERO
            scales = (torch.maximum(tokens.amax(1), -tokens.amin(1)) / (zero - 1)).clamp(min=1e-12)
        quantised = _quantise(tokens, scales, torch.full_like(scales, zero, dtype=torch.uint8))
        product = _product(quantised, 1.0, zero, weight, self._weight_scales[name], None)
        return (product * scales[:, None]).reshape(-1, x.shape[1], len(weight)) + bias

    def _at_fixed_scale(self, x: Tensor, name: str, *weights: Tensor) -> Tensor:
        scale = self._input_scales[name]
        return _product(
            _quantise(x, torch.tensor(scale), torch.tensor(_ZERO, dtype=torch.uint8)), scale, _ZERO, *weights
        )


def _quantise(x: Tensor, scale: Tensor, zero: Tensor) -> Tensor:
    return torch.onnx.ops.symbolic("QuantizeLinear", (x, scale, zero), {"axis": 0}, dtype=torch.uint8, shape=x.shape)


def _product(
    quantised: Tensor, scale: float, zero: int, weight: Tensor, weight_scales: Tensor, bias: Tensor | None
) -> Tensor:
    return torch.onnx.ops.symbolic(
        "com.microsoft::MatMulIntegerToFloat",
        (quantised, weight.T, torch.tensor(scale), weight_scales, torch.tensor(zero, dtype=torch.uint8), None, bias),
        dtype=torch.float32,
        shape=(*quantised.shape[:-1], len(weight)),
        version=1,
    )
