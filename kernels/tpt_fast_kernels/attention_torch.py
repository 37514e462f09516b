"""The PyTorch twin of `attention_triton`."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor


def attention(qkv: Tensor, heads: int, stops: Tensor | None) -> Tensor:
    """Self-attention within each row: queries, keys and values [B, R, W, 3D] to [B, R, W, D].

    With `stops` [R, W], token `b` of a row sees token `a` exactly when a <= b < stops[a]. Without, it sees all.
    """
    query, key, value = _by_head(qkv, 3 * heads).flatten(0, 1).chunk(3, dim=1)
    visible = None if stops is None else _visible(stops).repeat(len(qkv), 1, 1, 1)
    return _joined(F.scaled_dot_product_attention(query, key, value, visible).unflatten(0, qkv.shape[:2]))


def attention_gradient(qkv: Tensor, heads: int, stops: Tensor | None, by_mixed: Tensor) -> Tensor:
    """By `qkv`, whose first size may be 1 if one forward pass serves all of `by_mixed` [B, R, W, D]."""
    query, key, value = _by_head(qkv.float(), 3 * heads).chunk(3, dim=2)
    by_head, scale = _by_head(by_mixed.float(), heads), query.shape[-1] ** -0.5
    scores = query @ key.mT * scale
    p = (scores if stops is None else scores.masked_fill_(~_visible(stops), -math.inf)).softmax(-1)
    by_p = by_head @ value.mT
    by_scores = p * (by_p - (p * by_p).sum(-1, keepdim=True)) * scale
    return _joined(torch.cat([by_scores @ key, by_scores.mT @ query, p.mT @ by_head], dim=2)).to(by_mixed.dtype)


def _by_head(x: Tensor, heads: int) -> Tensor:
    return x.unflatten(-1, (heads, -1)).transpose(2, 3)  # [B, R, H, W, d]


def _joined(x: Tensor) -> Tensor:
    return x.transpose(2, 3).flatten(3)


def _visible(stops: Tensor) -> Tensor:
    token = torch.arange(stops.shape[1], device=stops.device)
    return (token <= token[:, None]) & (token[:, None] < stops[:, None, None, :])  # [R, 1, W, W]
