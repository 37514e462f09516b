"""Fused Triton kernels and their PyTorch twins."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from importlib import import_module

import torch
from torch import Tensor

from tpt_fast_kernels import views_torch
from tpt_fast_kernels.specs import AdamW, Cuts, Loss, Norm, Rgb, Selection


@dataclass(frozen=True)
class Kernels:
    """The twins' docstrings define each operation."""

    name: str
    render_views: Callable[[Cuts, Rgb, Rgb, Tensor], None]
    select_views: Callable[[Tensor, int, Selection], Tensor]
    loss_gradient: Callable[[Tensor, Loss, Tensor | None], tuple[Tensor, Tensor, Tensor]]
    adamw_step: Callable[[Tensor, Tensor, Tensor, int, AdamW], Tensor]
    add_norm: Callable[[Tensor, Tensor | None, Tensor | None, Norm, torch.dtype], tuple[Tensor, Tensor]]
    add_norm_gradient: Callable[[Tensor, Norm, Tensor, Tensor | None], tuple[Tensor, Tensor]]
    attention: Callable[[Tensor, int, Tensor | None], Tensor]
    attention_gradient: Callable[[Tensor, int, Tensor | None, Tensor], Tensor]


def _kernels(name: str) -> Kernels:
    views, loss, adamw, norm, attention = (
        import_module(f"{__name__}.{part}_{name}") for part in ("views", "loss", "adamw", "norm", "attention")
    )
    return Kernels(
        name,
        views.render_views,
        loss.select_views,
        loss.loss_gradient,
        adamw.adamw_step,
        norm.add_norm,
        norm.add_norm_gradient,
        attention.attention,
        attention.attention_gradient,
    )


TWINS = _kernels("torch")
ROUGH_TWINS = replace(TWINS, render_views=partial(views_torch.render_views, exact_pixels=0))
"""For int8, whose own rounding is coarser than that of the quicker resize."""


def triton_kernels() -> Kernels:
    return _kernels("triton")
