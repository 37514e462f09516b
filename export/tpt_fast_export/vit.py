"""A vision transformer for inference, from plain weights: normalised pixels in, fp32 features out."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from tpt_fast_export.ops import QUICK_GELU, Layer, PlainOps, fold_quick_gelu


class Shape(NamedTuple):
    grid: int
    patch: int
    layers: int
    """Before the pooling block."""
    heads: int
    activation: str
    eps: float


class ViT(nn.Module):
    """The pooling block computes one token alone: CLIP's class token, or SigLIP's learnt probe."""

    def __init__(self, shape: Shape, weights: Mapping[str, Tensor], ops: PlainOps) -> None:
        super().__init__()
        self.shape, self.weights, self.ops = shape, weights, ops

    def forward(self, pixels: Tensor) -> Tensor:
        ops, layer, shape = self.ops, self._layer, self.shape
        x = self._embed(pixels)  # [B, T, D]
        normed = self._norm(x, "0.ln_1")
        for n in range(shape.layers):
            mixed = ops.attention(normed, layer(f"{n}.qkv"), shape.heads)
            x, normed = ops.add_norm(x, mixed, layer(f"{n}.out"), layer(f"{n}.ln_2"), shape.eps)
            hidden = ops.activated(normed, layer(f"{n}.fc"), shape.activation)
            x, normed = ops.add_norm(x, hidden, layer(f"{n}.proj"), layer(f"{n + 1}.ln_1"), shape.eps)
        return self._pool(x, normed, shape.layers).float()

    def _embed(self, pixels: Tensor) -> Tensor:
        # Patches do not overlap, so the convolution is one matrix product and needs no cuDNN.
        patch, weights = self.shape.patch, self.weights
        grid = pixels.shape[-1] // patch
        patches = pixels[..., : grid * patch, : grid * patch].reshape(-1, 3, grid, patch, grid, patch)
        patches = patches.permute(0, 2, 4, 1, 3, 5).reshape(-1, grid * grid, 3 * patch * patch)
        x = F.linear(patches, weights["patches.weight"])
        if "class_token" in weights:
            x = torch.cat([weights["class_token"].expand(x.shape[0], 1, -1), x], dim=1)
        x = x + self._positions(x.shape[1])
        return self._norm(x, "ln_pre") if "ln_pre.weight" in weights else x

    def _positions(self, count: int) -> Tensor:
        """Any rows after the full grid's are those of a smaller picture."""
        table, full = self.weights["positions"], self.shape.grid**2
        if "class_token" in self.weights or len(table) == full:
            return table
        places = torch.arange(count, device=table.device)
        return table.index_select(0, places + full * (places.amax(0) < full - 1))

    def _pool(self, x: Tensor, normed: Tensor, n: int) -> Tensor:
        probe, (_, weight, bias) = self.weights.get("probe"), self._layer(f"{n}.qkv")
        asker = normed[:, 0] if probe is None else probe
        mixed = attend_once(asker, normed, weight.chunk(3), bias.chunk(3), self.shape.heads)
        token = F.linear(mixed, *self._layer(f"{n}.out")[1:])[:, None]  # [B, 1, D]
        token = token + x[:, :1] if probe is None else token
        hidden = self.ops.activated(self._norm(token, f"{n}.ln_2"), self._layer(f"{n}.fc"), self.shape.activation)
        token = (token + self.ops.linear(hidden, self._layer(f"{n}.proj")))[:, 0]
        return self._norm(token, "ln_post") @ self.weights["projection"] if probe is None else token

    def _layer(self, name: str) -> Layer:
        return Layer(name, self.weights[f"{name}.weight"], self.weights[f"{name}.bias"])

    def _norm(self, x: Tensor, name: str) -> Tensor:
        return F.layer_norm(x, x.shape[-1:], *self._layer(name)[1:], self.shape.eps)


def attend_once(asker: Tensor, x: Tensor, weights: Sequence[Tensor], biases: Sequence[Tensor], heads: int) -> Tensor:
    """Attention of one token [B or 1, D]. Projecting its query and its result spares projecting every key and value."""
    to_query, to_key, to_value = (weight.unflatten(0, (heads, -1)) for weight in weights)  # [H, d, D]
    query_bias, _, value_bias = biases  # the keys' bias cancels in the softmax
    query = F.linear(asker, to_query.flatten(0, 1), query_bias).unflatten(-1, (heads, -1))  # [B, H, d]
    probe = (query.transpose(0, 1) @ to_key).transpose(0, 1) * query.shape[-1] ** -0.5  # [B, H, D]
    pooled = (probe @ x.mT).float().softmax(-1).to(x.dtype) @ x  # [B, H, D]
    return (pooled.transpose(0, 1) @ to_value.mT).transpose(0, 1).flatten(1) + value_bias


def with_half_size(shape: Shape, weights: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Weights that also take pictures of half the side."""
    full = weights["positions"]
    half = F.interpolate(full.T.unflatten(1, (shape.grid, -1))[None], scale_factor=0.5, mode="bicubic", antialias=True)
    return {**weights, "positions": torch.cat([full, half[0].flatten(1).T])}


def ready_weights(
    shape: Shape, weights: Mapping[str, Tensor], where: torch.device, dtype: torch.dtype
) -> tuple[Shape, dict[str, Tensor]]:
    """Stored weights as `ViT` takes them."""
    if shape.activation == QUICK_GELU:
        shape = shape._replace(activation="silu")
        weights = {name: fold_quick_gelu(name, value.to(where)) for name, value in weights.items()}
    return shape, {name: value.detach().to(where, dtype) for name, value in weights.items()}


class WholeTower(nn.Module):
    """Any other tower, unchanged."""

    def __init__(self, visual: nn.Module) -> None:
        super().__init__()
        self.visual = visual

    def forward(self, pixels: Tensor) -> Tensor:
        return self.visual(pixels).float()
