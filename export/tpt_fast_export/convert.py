"""From open_clip's image towers to the weights of our `ViT`."""

from typing import Any

import torch
from open_clip.transformer import QuickGELU, ResidualAttentionBlock, VisionTransformer
from timm.layers import AttentionPoolLatent, GELUTanh
from timm.models import vision_transformer
from torch import Tensor, nn

from tpt_fast_export.ops import QUICK_GELU
from tpt_fast_export.vit import Shape

Converted = tuple[Shape, dict[str, Tensor]]


def convert(visual: Any) -> Converted | None:
    """None for a tower that is neither CLIP's ViT nor SigLIP's. QuickGELU is not yet folded."""
    if is_clip_vit(visual):
        return _from_clip(visual)
    return _from_siglip(visual.trunk) if _is_siglip_vit(visual) else None


def activation_name(module: Any) -> str:
    if isinstance(module, QuickGELU):
        return QUICK_GELU
    return "gelu-tanh" if isinstance(module, GELUTanh) else f"gelu-{module.approximate}"


def has_standard_blocks(transformer: Any) -> bool:
    return all(
        type(block) is ResidualAttentionBlock and isinstance(block.ls_1, nn.Identity)
        for block in getattr(transformer, "resblocks", [None])
    )


def is_clip_vit(visual: Any) -> bool:
    return (
        type(visual) is VisionTransformer
        and visual.attn_pool is None
        and visual.pool_type == "tok"
        and has_standard_blocks(visual.transformer)
    )


def _is_siglip_vit(visual: Any) -> bool:
    trunk: Any = getattr(visual, "trunk", None)
    return (
        type(trunk) is vision_transformer.VisionTransformer
        and type(trunk.attn_pool) is AttentionPoolLatent
        and not trunk.num_prefix_tokens
        and not [*visual.head.parameters(), *trunk.head.parameters(), *trunk.norm_pre.parameters()]
        and all(len(list(block.parameters())) == 12 for block in trunk.blocks)  # six layers, and no extra norm or scale
    )


def _from_clip(visual: Any) -> Converted:
    blocks = visual.transformer.resblocks
    weights = _named("", ln_pre=visual.ln_pre, ln_post=visual.ln_post) | {
        "patches.weight": visual.conv1.weight.flatten(1),
        "class_token": visual.class_embedding,
        "positions": visual.positional_embedding,
        "projection": visual.proj,
    }
    for n, block in enumerate(blocks):
        attn, mlp = block.attn, block.mlp
        weights |= _named(f"{n}.", ln_1=block.ln_1, out=attn.out_proj, ln_2=block.ln_2, fc=mlp.c_fc, proj=mlp.c_proj)
        weights |= {f"{n}.qkv.weight": attn.in_proj_weight, f"{n}.qkv.bias": attn.in_proj_bias}
    sizes = visual.grid_size[0], visual.patch_size[0], len(blocks) - 1, attn.num_heads
    return Shape(*sizes, activation_name(mlp.gelu), visual.ln_post.eps), weights


def _from_siglip(trunk: Any) -> Converted:
    embed, pool, last = trunk.patch_embed, trunk.attn_pool, len(trunk.blocks)
    weights = {
        "patches.weight": embed.proj.weight.flatten(1),
        "positions": trunk.pos_embed[0] + embed.proj.bias,
        "probe": pool.latent[0],
        f"{last}.qkv.weight": torch.cat([pool.q.weight, pool.kv.weight]),
        f"{last}.qkv.bias": torch.cat([pool.q.bias, pool.kv.bias]),
    }
    weights |= _named(f"{last}.", ln_1=trunk.norm, out=pool.proj, ln_2=pool.norm, fc=pool.mlp.fc1, proj=pool.mlp.fc2)
    for n, block in enumerate(trunk.blocks):
        weights |= _named(f"{n}.", ln_1=block.norm1, qkv=block.attn.qkv, out=block.attn.proj)
        weights |= _named(f"{n}.", ln_2=block.norm2, fc=block.mlp.fc1, proj=block.mlp.fc2)
    sizes = embed.grid_size[0], embed.patch_size[0], last, pool.num_heads
    return Shape(*sizes, activation_name(pool.mlp.act), trunk.norm.eps), weights


def _named(prefix: str, **modules: nn.Module) -> dict[str, Tensor]:
    return {name: value for key, module in modules.items() for name, value in module.named_parameters(prefix + key)}
