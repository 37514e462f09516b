"""Fused Triton kernels, their PyTorch twins, and the one place that picks between them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from tpt_fast_kernels import adamw_torch, loss_torch, views_torch
from tpt_fast_kernels.specs import AdamW, Crop, Loss, Rgb, Selection


@dataclass(frozen=True)
class Kernels:
    """The twins' docstrings define each operation."""

    name: str
    render_views: Callable[[Tensor, Sequence[Crop], Rgb, Rgb, Tensor], None]
    select_views: Callable[[Tensor, int, Selection], Tensor]
    loss_gradient: Callable[[Tensor, Loss, Tensor | None], tuple[Tensor, Tensor, Tensor]]
    adamw_step: Callable[[Tensor, Tensor, Tensor, int, AdamW], Tensor]


TWINS = Kernels(
    "torch", views_torch.render_views, loss_torch.select_views, loss_torch.loss_gradient, adamw_torch.adamw_step
)


def triton_kernels() -> Kernels:
    from tpt_fast_kernels import adamw_triton, loss_triton, views_triton

    return Kernels(
        "triton",
        views_triton.render_views,
        loss_triton.select_views,
        loss_triton.loss_gradient,
        adamw_triton.adamw_step,
    )


def kernels_for(device: torch.device) -> tuple[Kernels, str | None]:
    """The kernels for `device`, and the reason if that is a GPU on which Triton does not work."""
    if device.type != "cuda":
        return TWINS, None
    if torch.cuda.get_device_capability(device) < (8, 0):
        return TWINS, "Triton needs compute capability 8.0"
    try:
        kernels = triton_kernels()
        with torch.cuda.device(device):  # only a real launch shows that a C compiler and Python's headers are there
            kernels.select_views(torch.eye(2, device=device)[None], 1, "entropy")
    except Exception as error:
        return TWINS, f"Triton cannot launch: {error}"
    return kernels, None
