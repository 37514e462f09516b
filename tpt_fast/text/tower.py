"""The text tower over rows of tokens, and its gradient by the context.

Matrix products run in the device's precision. The residual stream and the norms stay in fp32. The backward pass is
written out, so that one forward pass can serve a whole batch of pictures, inside a CUDA graph too.
"""

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from tpt_fast.models.manifest import Manifest
from tpt_fast.runtime.device import Device
from tpt_fast.runtime.linear import linear
from tpt_fast.storage.tensors import shapes_of
from tpt_fast.text.prompts import SLOT
from tpt_fast.text.words import WORDS, WordTable
from tpt_fast_export.ops import ACTIVATIONS, QUICK_GELU, fold_quick_gelu
from tpt_fast_kernels.specs import Norm

POSITIONS = "positions"

_MANY_TOKENS = 96  # fewer mostly wait for the weights to arrive from memory


class Rows(NamedTuple):
    """For G pictures, or with G = 1 for any number."""

    embeddings: Tensor  # [G, R, W, D], with only the position's part where the context goes
    stops: Tensor | None  # [R, W]
    ends: Tensor  # [G, P]


Tape = list[Tensor]
"""What a forward pass leaves for its backward pass."""


class TextTower:
    def __init__(self, stored: Mapping[str, Tensor], manifest: Manifest, device: Device) -> None:
        """Weights are taken from `stored` only once they are needed."""
        self.manifest, self.device, self._stored = manifest, device, stored
        self._is_folded = manifest.text_activation == QUICK_GELU
        self._activation = "silu" if self._is_folded else manifest.text_activation

    @cached_property
    def _weights(self) -> dict[str, Tensor]:
        """Copies, since each tensor that stayed mapped would count as the whole file against a limit on memory."""

        def room_for(name: str, shape: Sequence[int]) -> Tensor:
            dtype = torch.float32 if "ln_" in name else self.device.text_dtype
            return torch.empty(shape, dtype=dtype, device=self.device.where)

        # All the room comes first: temporaries between the weights would leave holes that the heap never gives back.
        shapes = shapes_of(self._stored).items()
        weights = {name: room_for(name, shape) for name, shape in shapes if not name.startswith((WORDS, POSITIONS))}
        for name, weight in weights.items():
            value = self._stored[name].to(self.device.where)
            weight.copy_(fold_quick_gelu(name, value) if self._is_folded else value)
        return weights

    @cached_property
    def _words(self) -> WordTable:
        return WordTable(self._stored)

    @cached_property
    def positions(self) -> Tensor:
        return self._stored[POSITIONS].to(self.device.where, torch.float32, copy=True)

    def release(self) -> None:
        """Frees the weights' memory until they are needed again."""
        for name in ("_weights", "_words"):
            vars(self).pop(name, None)

    @property
    def width(self) -> int:
        return self.positions.shape[1]

    @property
    def tape_bytes(self) -> int:
        """For one token: two norms' inputs, attention's and the activation's."""
        hidden = len(self._weights["0.mlp.c_fc.weight"])
        per_layer = 2 * self.width * 4 + (3 * self.width + hidden) * self.device.text_dtype.itemsize
        return per_layer * self.manifest.text_layers

    def word_vectors(self, tokens: Sequence[int] | np.ndarray) -> Tensor:
        """Zero for a `SLOT`."""
        ids = torch.as_tensor(tokens, dtype=torch.long, device="cpu")
        return (self._words[ids.clamp(min=0)] * (ids != SLOT)[..., None]).to(self.device.where)

    def __call__(self, rows: Rows, context: Tensor, tape: Tape | None = None) -> Tensor:
        """The unit fp32 features [B, P, E] of the rows' prompts under `context` [B, n, D]."""
        with self._threads(rows):
            return self._forward(rows, context, tape)

    def context_gradient(self, rows: Rows, tape: Tape, by_features: Tensor, context_rows: int) -> Tensor:
        """[B, n, D], from the gradients [B, P, E] by the features of a pass for B contexts, or for one."""
        with self._threads(rows):
            return (
                self._backward(rows, tape, by_features).narrow(2, len(self.manifest.start_tokens), context_rows).sum(1)
            )

    def _threads(self, rows: Rows) -> AbstractContextManager[None]:
        return self.device.all_threads(rows.embeddings.shape[:3].numel() >= _MANY_TOKENS)

    def _forward(self, rows: Rows, context: Tensor, tape: Tape | None) -> Tensor:
        keep = (lambda *_: None) if tape is None else lambda *values: tape.extend(values)
        first, layers = len(self.manifest.start_tokens), self.manifest.text_layers
        after = rows.embeddings.shape[2] - first - context.shape[1]
        x, branch = rows.embeddings + F.pad(context, (0, 0, first, after))[:, None], None
        for layer in range(layers):
            x, normed = self._add_norm(x, branch, f"{layer}.ln_1")
            qkv = self._linear(normed, f"{layer}.attn.in_proj")
            mixed = self.device.kernels.attention(qkv, self.manifest.text_heads, rows.stops)
            keep(x, qkv)
            if layer == layers - 1:  # only the prompts' ends are read from here on
                x, mixed = (each.flatten(1, 2).gather(1, _at_ends(rows, each)) for each in (x, mixed))
            x, normed = self._add_norm(x, self._linear(mixed, f"{layer}.attn.out_proj"), f"{layer}.ln_2")
            hidden = self._linear(normed, f"{layer}.mlp.c_fc")
            keep(x, hidden)
            branch = self._linear(ACTIVATIONS[self._activation](hidden), f"{layer}.mlp.c_proj")
        x, normed = self._add_norm(x, branch, "ln_final")
        features = self._linear(normed, "projection").float()
        keep(x, features)
        return F.normalize(features, dim=-1)

    def _backward(self, rows: Rows, tape: Tape, by_features: Tensor) -> Tensor:
        pop, layers = tape.copy().pop, self.manifest.text_layers
        by_output = through_unit(pop(), by_features).to(self.device.text_dtype)
        by_x, by_branch = self._back_through(pop(), "ln_final", by_output, "projection", None)
        for layer in reversed(range(layers)):
            by_hidden = _through_activation(self._activation, pop(), self._back(by_branch, f"{layer}.mlp.c_proj"))
            by_x, by_branch = self._back_through(pop(), f"{layer}.ln_2", by_hidden, f"{layer}.mlp.c_fc", by_x)
            by_mixed = self._back(by_branch, f"{layer}.attn.out_proj")
            if layer == layers - 1:
                by_x, by_mixed = _from_ends(rows, by_x), _from_ends(rows, by_mixed)
            by_qkv = self.device.kernels.attention_gradient(pop(), self.manifest.text_heads, rows.stops, by_mixed)
            by_x, by_branch = self._back_through(pop(), f"{layer}.ln_1", by_qkv, f"{layer}.attn.in_proj", by_x)
        return by_x

    def _linear(self, x: Tensor, name: str) -> Tensor:
        return linear(x, self._weights[f"{name}.weight"], self._weights.get(f"{name}.bias"))

    def _back(self, gradient: Tensor, name: str) -> Tensor:
        return linear(gradient, self._weights[f"{name}.weight"].T)

    def _add_norm(self, x: Tensor, branch: Tensor | None, name: str) -> tuple[Tensor, Tensor]:
        return self.device.kernels.add_norm(x, branch, None, self._norm(name), self.device.text_dtype)

    def _back_through(
        self, x: Tensor, norm: str, gradient: Tensor, layer: str, by_x: Tensor | None
    ) -> tuple[Tensor, Tensor]:
        """A linear layer, and the norm of `x` before it."""
        return self.device.kernels.add_norm_gradient(x, self._norm(norm), self._back(gradient, layer), by_x)

    def _norm(self, name: str) -> Norm:
        return Norm(self._weights[f"{name}.weight"], self._weights[f"{name}.bias"], self.manifest.norm_eps)


def through_unit(x: Tensor, gradient: Tensor) -> Tensor:
    """A gradient by x/|x|, as one by x."""
    length = x.norm(dim=-1, keepdim=True)
    return (gradient - x * ((gradient * x).sum(-1, keepdim=True) / length.square())) / length


def _through_activation(name: str, x: Tensor, gradient: Tensor) -> Tensor:
    if name == "silu":
        return torch.ops.aten.silu_backward(gradient, x)
    return torch.ops.aten.gelu_backward(gradient, x.expand_as(gradient), approximate=name.removeprefix("gelu-"))


def _at_ends(rows: Rows, like: Tensor) -> Tensor:
    return rows.ends[..., None].expand(len(like), -1, like.shape[-1])


def _from_ends(rows: Rows, values: Tensor) -> Tensor:
    whole = values.new_zeros(len(values), *rows.embeddings.shape[1:])
    whole.flatten(1, 2).scatter_(1, _at_ends(rows, values), values)
    return whole
