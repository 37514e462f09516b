"""Image towers for inference: normalised pixels in, fp32 features out."""

import copy
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import torch
import torch.nn.functional as F
from open_clip.transformer import QuickGELU, ResidualAttentionBlock, VisionTransformer
from torch import Tensor, nn

from tpt_fast_export.ops import PlainOps

QUICK_GELU_SLOPE = 1.702


def inference_tower(visual: nn.Module, ops: PlainOps, dtype: torch.dtype) -> nn.Module:
    """The cheapest module that computes what `visual` does. `visual` is left as it is."""
    visual = copy.deepcopy(visual)
    tower = ClassTokenViT(visual, ops) if is_standard_vit(visual) else WholeTower(visual)
    return tower.to(dtype).eval().requires_grad_(False)


def folded_quick_gelu(block: Any) -> dict[str, Tensor]:
    """The weights with which SiLU, one kernel instead of three, does the work of a block's x·sigmoid(ax)."""
    if not isinstance(block.mlp.gelu, QuickGELU):
        return {}
    return {
        "mlp.c_fc.weight": block.mlp.c_fc.weight * QUICK_GELU_SLOPE,
        "mlp.c_fc.bias": block.mlp.c_fc.bias * QUICK_GELU_SLOPE,
        "mlp.c_proj.weight": block.mlp.c_proj.weight / QUICK_GELU_SLOPE,
    }


def has_standard_blocks(transformer: Any) -> bool:
    return all(
        type(block) is ResidualAttentionBlock and isinstance(block.ls_1, nn.Identity)
        for block in getattr(transformer, "resblocks", [None])
    )


def is_standard_vit(visual: Any) -> bool:
    return (
        type(visual) is VisionTransformer
        and visual.attn_pool is None
        and visual.pool_type == "tok"
        and has_standard_blocks(visual.transformer)
    )


class WholeTower(nn.Module):
    """Any tower, unchanged."""

    def __init__(self, visual: nn.Module) -> None:
        super().__init__()
        self.visual = visual

    def forward(self, pixels: Tensor) -> Tensor:
        return self.visual(pixels).float()


class ClassTokenViT(nn.Module):
    """A vision transformer whose last block computes the class token alone."""

    def __init__(self, visual: Any, ops: PlainOps) -> None:
        super().__init__()
        self.visual: Any = visual
        self.ops = ops
        for block in visual.transformer.resblocks:
            if folded := folded_quick_gelu(block):
                block.load_state_dict(folded, strict=False)
                block.mlp.gelu = nn.SiLU()

    def forward(self, pixels: Tensor) -> Tensor:
        blocks = self.visual.transformer.resblocks
        x = self._embed(pixels)  # [B, T, D]
        normed = blocks[0].ln_1(x)
        for block, following in pairwise(blocks):
            attn, mlp = block.attn, block.mlp
            mixed = self.ops.attention(normed, attn.in_proj_weight, attn.in_proj_bias, attn.num_heads)
            x, normed = self.ops.add_norm(x, mixed, attn.out_proj, block.ln_2)
            hidden = mlp.gelu(self.ops.linear(normed, mlp.c_fc.weight, mlp.c_fc.bias))
            x, normed = self.ops.add_norm(x, hidden, mlp.c_proj, following.ln_1)
        return finish_class_token(self.visual, x, normed).float()

    def _embed(self, pixels: Tensor) -> Tensor:
        # Patches do not overlap, so the convolution is one matrix product and needs no cuDNN.
        visual = self.visual
        (rows, columns), (height, width) = visual.grid_size, visual.patch_size
        patches = pixels[..., : rows * height, : columns * width].reshape(-1, 3, rows, height, columns, width)
        patches = patches.permute(0, 2, 4, 1, 3, 5).reshape(-1, rows * columns, 3 * height * width)
        x = F.linear(patches, visual.conv1.weight.flatten(1))
        x = torch.cat([visual.class_embedding.expand(x.shape[0], 1, -1), x], dim=1)
        return visual.ln_pre(x + visual.positional_embedding)


def finish_class_token(visual: Any, x: Tensor, normed: Tensor) -> Tensor:
    """A ViT's features, from the input `x` [B, T, D] of its last block and the same after that block's first norm."""
    last = visual.transformer.resblocks[-1]
    attn = last.attn
    mixed = class_attention(normed, attn.in_proj_weight.chunk(3), attn.in_proj_bias.chunk(3), attn.num_heads)
    token = x[:, 0] + attn.out_proj(mixed)  # [B, D]
    token = token + last.mlp(last.ln_2(token))
    return visual.ln_post(token) @ visual.proj


def class_attention(x: Tensor, weights: Sequence[Tensor], biases: Sequence[Tensor], heads: int) -> Tensor:
    """Attention for the first token. Projecting its query and its result spares projecting every key and value."""
    to_query, to_key, to_value = (weight.unflatten(0, (heads, -1)) for weight in weights)  # [H, d, D]
    query_bias, _, value_bias = biases  # the keys' bias cancels in the softmax
    query = F.linear(x[:, 0], to_query.flatten(0, 1), query_bias).unflatten(-1, (heads, -1))  # [B, H, d]
    probe = (query.transpose(0, 1) @ to_key).transpose(0, 1) * query.shape[-1] ** -0.5  # [B, H, D]
    pooled = (probe @ x.mT).float().softmax(-1).to(x.dtype) @ x  # [B, H, D]
    return (pooled.transpose(0, 1) @ to_value.mT).transpose(0, 1).flatten(1) + value_bias
