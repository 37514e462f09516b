"""All views of all pictures in one launch: crop, antialiased resize, flip and normalise.

A resize is two matrix products, rows · picture · columns, so it runs on the tensor cores. Each program makes one
tile of one view and computes its filter weights as it goes. Like Pillow, it rounds to bytes after each pass.
"""

import functools

import numpy as np
import torch
import triton
import triton.language as tl
from torch import Tensor

from tpt_fast_kernels.specs import Crop, Cuts, Rgb

_TILE = 32
_BLOCK = 32


def render_views(cuts: Cuts, mean: Rgb, std: Rgb, out: Tensor) -> None:
    if not out.is_contiguous():
        raise ValueError("the output must be contiguous")
    places = np.array([(picture.data_ptr(), *picture.stride()) for picture, _ in cuts], np.int64)
    crops = [_as_array(tuple(crops)) for _, crops in cuts]
    table = np.hstack([np.concatenate(crops), places.repeat(list(map(len, crops)), axis=0)])
    size = out.shape[-1]
    views_kernel[(triton.cdiv(size, _TILE) ** 2, len(table))](
        *(torch.from_numpy(table).to(out.device, non_blocking=True), out, size, *map(float, (*mean, *std))),
        FIELDS=table.shape[1],
        TILE=_TILE,
        BLOCK=_BLOCK,
    )


@functools.lru_cache(maxsize=256)
def _as_array(crops: tuple[Crop, ...]) -> np.ndarray:
    return np.array(crops, np.int64)  # a camera's frames all get the same crops


@triton.jit
def _field(view, index):
    return tl.load(view + index).to(tl.int32)


@triton.jit
def _axis(position, length, scaled, bicubic):
    # For each output position: its centre in the window, the filter's width, and the range that the tile reads.
    scale = length.to(tl.float32) / scaled.to(tl.float32)
    width = tl.maximum(scale, 1.0)
    centre = (position.to(tl.float32) + 0.5) * scale
    reach = tl.where(bicubic, 2.0, 1.0) * width
    first = tl.maximum((tl.min(centre, axis=0) - reach).to(tl.int32), 0)
    stop = tl.minimum((tl.max(centre, axis=0) + reach).to(tl.int32) + 1, length)
    return centre, width, first, stop


@triton.jit
def _filter(source, centre, width, stop, bicubic):
    x = tl.abs(source.to(tl.float32) + 0.5 - centre) / width
    cubic = tl.where(x < 1, (1.5 * x - 2.5) * x * x + 1, tl.where(x < 2, ((2.5 - 0.5 * x) * x - 4) * x + 2, 0.0))
    return tl.where(source < stop, tl.where(bicubic, cubic, tl.maximum(1 - x, 0.0)), 0.0).to(tl.float16)


@triton.jit
def _to_byte(weighted, total):
    return tl.minimum(tl.maximum(tl.floor(weighted / tl.maximum(total, 1e-6) + 0.5), 0.0), 255.0)


@triton.jit
def views_kernel(
    table,
    out,
    size,
    red_mean,
    green_mean,
    blue_mean,
    red_std,
    green_std,
    blue_std,
    FIELDS: tl.constexpr,
    TILE: tl.constexpr,
    BLOCK: tl.constexpr,
):
    view = tl.program_id(1)
    crop = table + FIELDS * view  # the fields of Crop in order, then the picture's address and strides
    row_stride, column_stride, channel_stride = _field(crop, 11), _field(crop, 12), _field(crop, 13)
    picture = tl.load(crop + 10).to(tl.pointer_type(tl.uint8))
    picture += _field(crop, 0) * row_stride + _field(crop, 1) * column_stride
    scaled_height = _field(crop, 4)
    scaled_width = _field(crop, 5)
    bicubic = _field(crop, 9) != 0
    tiles = tl.cdiv(size, TILE)
    y = tl.program_id(0) // tiles * TILE + tl.arange(0, TILE)
    x = tl.program_id(0) % tiles * TILE + tl.arange(0, TILE)
    scaled_y = y + _field(crop, 6)
    scaled_x = x + _field(crop, 7)
    y_centre, y_width, first_row, row_stop = _axis(scaled_y, _field(crop, 2), scaled_height, bicubic)
    x_centre, x_width, first_column, column_stop = _axis(scaled_x, _field(crop, 3), scaled_width, bicubic)

    red = tl.zeros([TILE, TILE], tl.float32)
    green = tl.zeros([TILE, TILE], tl.float32)
    blue = tl.zeros([TILE, TILE], tl.float32)
    y_total = tl.zeros([TILE], tl.float32)
    for row_start in range(first_row, row_stop, BLOCK):
        rows = row_start + tl.arange(0, BLOCK)
        red_rows = tl.zeros([BLOCK, TILE], tl.float32)
        green_rows = tl.zeros([BLOCK, TILE], tl.float32)
        blue_rows = tl.zeros([BLOCK, TILE], tl.float32)
        x_total = tl.zeros([TILE], tl.float32)
        for column_start in range(first_column, column_stop, BLOCK):
            columns = column_start + tl.arange(0, BLOCK)
            across = _filter(columns[:, None], x_centre[None, :], x_width, column_stop, bicubic)  # [BLOCK, TILE]
            x_total += tl.sum(across.to(tl.float32), axis=0)
            pixels = picture + (rows[:, None] * row_stride + columns[None, :] * column_stride)
            inside = (rows[:, None] < row_stop) & (columns[None, :] < column_stop)
            red_rows += tl.dot(tl.load(pixels, mask=inside, other=0).to(tl.float16), across)
            green_rows += tl.dot(tl.load(pixels + channel_stride, mask=inside, other=0).to(tl.float16), across)
            blue_rows += tl.dot(tl.load(pixels + 2 * channel_stride, mask=inside, other=0).to(tl.float16), across)
        down = _filter(rows[None, :], y_centre[:, None], y_width, row_stop, bicubic)  # [TILE, BLOCK]
        y_total += tl.sum(down.to(tl.float32), axis=1)
        red += tl.dot(down, _to_byte(red_rows, x_total[None, :]).to(tl.float16))
        green += tl.dot(down, _to_byte(green_rows, x_total[None, :]).to(tl.float16))
        blue += tl.dot(down, _to_byte(blue_rows, x_total[None, :]).to(tl.float16))

    covered_rows = (scaled_y >= 0) & (scaled_y < scaled_height)
    covered = covered_rows[:, None] & ((scaled_x >= 0) & (scaled_x < scaled_width))[None, :]
    inside = (y[:, None] < size) & (x[None, :] < size)
    plane = size * size
    out += view * 3 * plane + y[:, None] * size + tl.where(_field(crop, 8) != 0, size - 1 - x, x)[None, :]
    total = y_total[:, None]
    tl.store(out, tl.where(covered, (_to_byte(red, total) - red_mean) / red_std, 0.0), mask=inside)
    tl.store(out + plane, tl.where(covered, (_to_byte(green, total) - green_mean) / green_std, 0.0), mask=inside)
    tl.store(out + 2 * plane, tl.where(covered, (_to_byte(blue, total) - blue_mean) / blue_std, 0.0), mask=inside)
