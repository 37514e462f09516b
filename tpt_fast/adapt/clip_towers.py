"""CLIP's image towers, cut into a frozen stem and the last blocks, which train."""

import math
from typing import Any

import torch
import torch.nn.functional as F
from open_clip.modified_resnet import ModifiedResNet
from torch import Tensor, nn

from tpt_fast.errors import ModelError, SettingsError
from tpt_fast_export.convert import is_clip_vit
from tpt_fast_export.vit import attend_once


def split_tower(visual: Any, blocks: int) -> "SplitViT | SplitResNet":
    if is_clip_vit(visual):
        return SplitViT(visual, blocks)
    if isinstance(visual, ModifiedResNet):
        return SplitResNet(visual, blocks)
    raise ModelError("only CLIP's ViT and ResNet image towers can be adapted")


def last_blocks(blocks: list[Any], count: int, least: int, setting: str) -> tuple[nn.Sequential, nn.Sequential]:
    """The frozen ones, and the last `count`, which now require gradients."""
    if not (isinstance(count, int) and least <= count <= len(blocks)):
        raise SettingsError(f"{setting} must be from {least} to {len(blocks)} for this model, not {count!r}")
    cut = len(blocks) - count
    return nn.Sequential(*blocks[:cut]), nn.Sequential(*blocks[cut:]).requires_grad_()


class SplitViT:
    def __init__(self, visual: Any, blocks: int) -> None:
        self._visual = visual
        self._frozen, self._trained = last_blocks(list(visual.transformer.resblocks), blocks, 1, "blocks")
        visual.proj.requires_grad_()

    def stem(self, pixels: Tensor) -> Tensor:
        """[N, T, D]. At another size than the model's, the positions are stretched."""
        visual = self._visual
        patches = visual.conv1(pixels)
        grid = visual.positional_embedding[1:].T.unflatten(1, visual.grid_size)
        patches = patches + F.interpolate(grid[None], patches.shape[2:], mode="bicubic")
        first = (visual.class_embedding + visual.positional_embedding[0]).expand(len(pixels), 1, -1)
        return self._frozen(visual.ln_pre(torch.cat([first, patches.flatten(2).mT], dim=1)))

    def features(self, x: Tensor) -> Tensor:
        x = self._trained[:-1](x)
        last: Any = self._trained[-1]
        normed, attn = last.ln_1(x), last.attn
        mixed = attend_once(
            normed[:, 0], normed, attn.in_proj_weight.chunk(3), attn.in_proj_bias.chunk(3), attn.num_heads
        )
        token = x[:, 0] + attn.out_proj(mixed)
        return self._visual.ln_post(token + last.mlp(last.ln_2(token))) @ self._visual.proj

    def patch_features(self, x: Tensor) -> Tensor:
        """[N, h, w, E]. In the last block each patch attends to those like it, and only that result is kept.

        The block's own keys, residual and MLP serve the class token, and fill a mask with noise.
        """
        last: Any = self._trained[-1]
        normed, attn = last.ln_1(self._trained[:-1](x)), last.attn
        query, value = (
            F.linear(normed, weight, bias).unflatten(-1, (attn.num_heads, -1)).transpose(1, 2)
            for weight, bias in zip(attn.in_proj_weight.chunk(3)[::2], attn.in_proj_bias.chunk(3)[::2], strict=True)
        )
        mixed = F.scaled_dot_product_attention(query, query, value).transpose(1, 2).flatten(2)[:, 1:]
        features = self._visual.ln_post(attn.out_proj(mixed)) @ self._visual.proj
        return features.unflatten(1, (math.isqrt(features.shape[1]), -1))


class SplitResNet:
    """The attention pool counts as the last block."""

    def __init__(self, visual: Any, blocks: int) -> None:
        self._visual = visual
        every = [*visual.layer1, *visual.layer2, *visual.layer3, *visual.layer4, visual.attnpool]
        self._frozen, self._trained = last_blocks(every, blocks, 1, "blocks")

    def stem(self, pixels: Tensor) -> Tensor:
        return self._frozen(self._visual.stem(pixels.contiguous(memory_format=torch.channels_last)))

    def features(self, x: Tensor) -> Tensor:
        pool, cells = self._visual.attnpool, self._trained[:-1](x).flatten(2).mT
        tokens = torch.cat([cells.mean(1, keepdim=True), cells], dim=1) + pool.positional_embedding
        weights, biases = zip(
            *((each.weight, each.bias) for each in (pool.q_proj, pool.k_proj, pool.v_proj)), strict=True
        )
        return pool.c_proj(attend_once(tokens[:, 0], tokens, weights, biases, pool.num_heads))
