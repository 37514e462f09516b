"""A transformer's residual sum, bias and layer norm in one pass over memory, and likewise their gradient."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from tpt_fast_kernels.specs import Norm


def add_norm(
    residual: Tensor, branch: Tensor | None, bias: Tensor | None, norm: Norm, dtype: torch.dtype
) -> tuple[Tensor, Tensor]:
    residual, width = residual.contiguous(), residual.shape[-1]
    total = residual if branch is None else torch.empty_like(residual)
    normed = torch.empty_like(residual, dtype=dtype)
    add_norm_kernel[(residual.numel() // width,)](
        *(residual, None if branch is None else branch.contiguous(), bias, norm.weight, norm.bias, total, normed),
        *(norm.eps, width, triton.next_power_of_2(width)),
    )
    return total, normed


def add_norm_gradient(total: Tensor, norm: Norm, by_normed: Tensor, by_total: Tensor | None) -> tuple[Tensor, Tensor]:
    by_normed, width = by_normed.contiguous(), total.shape[-1]
    by_residual, by_branch = torch.empty_like(by_normed, dtype=torch.float32), torch.empty_like(by_normed)
    add_norm_gradient_kernel[(by_normed.numel() // width,)](
        *(total.contiguous(), norm.weight, by_normed, None if by_total is None else by_total.contiguous()),
        *(by_residual, by_branch, total.numel() // width, norm.eps, width, triton.next_power_of_2(width)),
    )
    return by_residual, by_branch


@triton.jit
def _load(row, WIDTH: tl.constexpr, BLOCK: tl.constexpr):
    lanes = tl.arange(0, BLOCK)
    return tl.load(row + lanes, mask=lanes < WIDTH, other=0).to(tl.float32)


@triton.jit
def _store(row, values, WIDTH: tl.constexpr, BLOCK: tl.constexpr):
    lanes = tl.arange(0, BLOCK)
    tl.store(row + lanes, values, mask=lanes < WIDTH)


@triton.jit
def _standardise(x, eps, WIDTH: tl.constexpr, BLOCK: tl.constexpr):
    centred = tl.where(tl.arange(0, BLOCK) < WIDTH, x - tl.sum(x, axis=0) / WIDTH, 0)
    scale = tl.rsqrt(tl.sum(centred * centred, axis=0) / WIDTH + eps)
    return centred * scale, scale


@triton.jit
def add_norm_kernel(
    residual, branch, bias, weight, shift, total, normed, eps, WIDTH: tl.constexpr, BLOCK: tl.constexpr
):
    start = tl.program_id(0).to(tl.int64) * WIDTH
    x = _load(residual + start, WIDTH, BLOCK)
    if branch is not None:
        x += _load(branch + start, WIDTH, BLOCK)
        if bias is not None:
            x += _load(bias, WIDTH, BLOCK)
        _store(total + start, x, WIDTH, BLOCK)
    unit, _ = _standardise(x, eps, WIDTH, BLOCK)
    _store(normed + start, unit * _load(weight, WIDTH, BLOCK) + _load(shift, WIDTH, BLOCK), WIDTH, BLOCK)


@triton.jit
def add_norm_gradient_kernel(
    total, weight, by_normed, by_total, by_residual, by_branch, rows, eps, WIDTH: tl.constexpr, BLOCK: tl.constexpr
):
    row = tl.program_id(0).to(tl.int64)
    unit, scale = _standardise(_load(total + row % rows * WIDTH, WIDTH, BLOCK), eps, WIDTH, BLOCK)
    weighted = _load(by_normed + row * WIDTH, WIDTH, BLOCK) * _load(weight, WIDTH, BLOCK)
    gradient = (weighted - (tl.sum(weighted, axis=0) + unit * tl.sum(weighted * unit, axis=0)) / WIDTH) * scale
    if by_total is not None:
        gradient += _load(by_total + row * WIDTH, WIDTH, BLOCK)
    _store(by_residual + row * WIDTH, gradient, WIDTH, BLOCK)
    _store(by_branch + row * WIDTH, gradient, WIDTH, BLOCK)
