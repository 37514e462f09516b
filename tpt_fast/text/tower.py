"""CLIP's text tower over a tree of tokens.

Matrix products run in the device's precision. The residual stream and the norms stay in fp32.
"""

import functools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from tpt_fast.models.manifest import Manifest
from tpt_fast.runtime.device import Device
from tpt_fast.runtime.linear import linear
from tpt_fast.text.packing import Tree
from tpt_fast.text.prompts import slot

_ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "silu": F.silu,
    "gelu-none": F.gelu,
    "gelu-tanh": functools.partial(F.gelu, approximate="tanh"),
}


class EmbeddedTree(NamedTuple):
    """A `Tree` on the device."""

    embeddings: Tensor  # [T, D], with only the position's part where the context goes
    slots: Tensor  # the nodes that take a row of the context
    context_rows: Tensor  # and which row each takes
    ends: Tensor
    inherited: Tensor
    mask: Tensor  # [R, 1, W, A + W], additive


class TextTower:
    def __init__(self, weights: Mapping[str, Tensor], manifest: Manifest, device: Device) -> None:
        self.manifest = manifest
        self.device = device
        self._tokens, self._positions = weights["tokens"].cpu(), weights["positions"].cpu()
        self._weights = {
            name: value.to(device.where, torch.float32 if "ln_" in name else device.dtype)
            for name, value in weights.items()
            if name not in ("tokens", "positions")
        }
        self._activation = _ACTIVATIONS[manifest.text_activation]
        self.width = self._tokens.shape[1]

    @property
    def activation_bytes(self) -> int:
        """What a backward pass needs kept for one token: two norm inputs, attention's tensors and the MLP's."""
        hidden = len(self._weights["0.mlp.c_fc.weight"])
        per_layer = 2 * self.width * 4 + (4.5 * self.width + hidden) * self.device.dtype.itemsize
        return int(per_layer * (self.manifest.text_layers - 0.7))

    def word_vectors(self, tokens: Sequence[int]) -> Tensor:
        return self._tokens[torch.tensor(tokens, dtype=torch.long, device="cpu")].to(self.device.where)

    def embed(self, tree: Tree) -> EmbeddedTree:
        tokens = torch.from_numpy(tree.tokens)
        words = self._tokens[tokens.clamp(min=0)] * (tokens >= 0)[:, None]
        slots = np.flatnonzero(tree.tokens < 0)
        parts = (
            words + self._positions[torch.from_numpy(tree.positions)],
            *map(torch.from_numpy, (slots, slot(0) - tree.tokens[slots], tree.ends, tree.inherited)),
            torch.from_numpy(np.where(tree.visible[:, None], 0, -math.inf)).to(self.device.dtype),
        )
        return EmbeddedTree(*(part.to(self.device.where) for part in parts))

    def __call__(self, tree: EmbeddedTree, context: Tensor) -> Tensor:
        """The unit fp32 feature of each prompt in the tree."""
        x = tree.embeddings.index_add(0, tree.slots, context.index_select(0, tree.context_rows))  # [T, D]
        for layer in range(self.manifest.text_layers):
            mixed = self._attention(self._norm(x, f"{layer}.ln_1"), f"{layer}.attn.in_proj", tree)
            if layer == self.manifest.text_layers - 1:  # only the end tokens are read from here on
                x, mixed = x.index_select(0, tree.ends), mixed.index_select(0, tree.ends)
            x = x + self._linear(mixed, f"{layer}.attn.out_proj")
            hidden = self._activation(self._linear(self._norm(x, f"{layer}.ln_2"), f"{layer}.mlp.c_fc"))
            x = x + self._linear(hidden, f"{layer}.mlp.c_proj")
        return F.normalize(self._linear(self._norm(x, "ln_final"), "projection").float(), dim=-1)

    def _attention(self, x: Tensor, name: str, tree: EmbeddedTree) -> Tensor:
        rows, heads, width = len(tree.mask), self.manifest.text_heads, self.width
        weight, bias = self._weights[f"{name}.weight"], self._weights[f"{name}.bias"]
        query = linear(x, weight[:width], bias[:width]).view(rows, -1, heads, width // heads).transpose(1, 2)
        pairs = linear(x, weight[width:], bias[width:])  # [T, 2D]
        # Unlike indexing, `embedding` sums its gradient in fp32 and in a fixed order.
        pairs = torch.cat([F.embedding(tree.inherited, pairs), pairs.view(rows, -1, 2 * width)], dim=1)
        key, value = pairs.unflatten(-1, (2, heads, -1)).permute(2, 0, 3, 1, 4)  # [R, H, A + W, d]
        return _attend(query, key, value, tree.mask).transpose(1, 2).reshape(-1, width)

    def _linear(self, x: Tensor, name: str) -> Tensor:
        return linear(x, self._weights[f"{name}.weight"], self._weights.get(f"{name}.bias"))

    def _norm(self, x: Tensor, name: str) -> Tensor:
        weight, bias = self._weights[f"{name}.weight"], self._weights[f"{name}.bias"]
        return F.layer_norm(x, (self.width,), weight, bias, self.manifest.norm_eps).to(self.device.dtype)


def _attend(query: Tensor, key: Tensor, value: Tensor, mask: Tensor) -> Tensor:
    if query.is_cpu:
        return F.scaled_dot_product_attention(query, key, value, mask)
    # Left to choose, torch may take cuDNN, which builds and keeps a plan for every shape; `fast` has many shapes.
    bias = mask.expand(-1, query.shape[1], -1, -1)
    return torch.ops.aten._scaled_dot_product_efficient_attention(query, key, value, bias, query.requires_grad)[0]
