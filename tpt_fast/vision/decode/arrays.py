"""Arrays and tensors of any layout."""

import numpy as np
import torch
from torch import Tensor

from tpt_fast.errors import ImageError
from tpt_fast.vision.decode.depth import floats_as_bytes, integers_as_bytes
from tpt_fast.vision.decode.picture import check_size

_CHANNEL_COUNTS = (1, 3, 4)


def from_array(array: np.ndarray | Tensor, *, bgr: bool = False, any_integers: bool = False) -> Tensor:
    """Always a copy, because cameras reuse their buffers while we read ahead."""
    shape = tuple(array.shape)
    if len(shape) == 2:
        array = array[..., None]
    elif len(shape) == 3 and shape[2] not in _CHANNEL_COUNTS and shape[0] in _CHANNEL_COUNTS:
        array = array.swapaxes(0, 1).swapaxes(1, 2)
    if array.ndim != 3 or array.shape[2] not in _CHANNEL_COUNTS:
        raise ImageError(f"expected one picture of shape HxW, HxWxC or CxHxW with 1, 3 or 4 channels, not {shape}")
    check_size(array.shape[1], array.shape[0])
    if array.dtype not in (np.uint8, torch.uint8):
        array = _as_bytes(as_tensor(array), any_integers)
    if array.shape[2] == 4:
        array = _over_white(as_tensor(array))
    pixels = _copy_of_channels(array, (0, 0, 0) if array.shape[2] == 1 else (2, 1, 0) if bgr else (0, 1, 2))
    if pixels.is_cuda:  # this ran on the caller's stream, and ours does not wait for that one
        torch.cuda.current_stream(pixels.device).synchronize()
    return pixels


def _copy_of_channels(array: np.ndarray | Tensor, channels: tuple[int, ...]) -> Tensor:
    """Unless whole rows can be copied, one channel at a time is several times quicker than one pixel at a time."""
    strides = array.stride() if isinstance(array, Tensor) else array.strides
    in_order = channels == (0, 1, 2) and strides[1:] == (3, 1)
    if isinstance(array, Tensor):
        return (array.clone() if in_order else torch.stack([array[..., c] for c in channels], 2)).contiguous()
    out = np.empty((*array.shape[:2], 3), np.uint8)
    return torch.from_numpy(array.copy() if in_order else np.stack([array[..., c] for c in channels], 2, out=out))


def as_tensor(array: np.ndarray | Tensor) -> Tensor:
    """It may share the caller's memory."""
    if isinstance(array, Tensor):
        return array.detach()
    if array.dtype.kind not in "buif":
        raise ImageError(f"expected an array of numbers, not of {array.dtype}")
    if min(array.strides) < 0 or not (array.dtype.isnative and array.flags.writeable and array.flags.aligned):
        array = np.array(array, array.dtype.newbyteorder("="), order="C")
    return torch.from_numpy(array)


def _as_bytes(pixels: Tensor, any_integers: bool) -> Tensor:
    if pixels.is_floating_point():
        return floats_as_bytes(pixels)
    if any_integers or pixels.dtype == torch.uint16:
        return integers_as_bytes(pixels)
    raise ImageError(f"expected uint8, uint16, or floats from 0 to 1, not {str(pixels.dtype).removeprefix('torch.')}")


def _over_white(rgba: Tensor) -> Tensor:
    ink = (255 - rgba[..., :3]).to(torch.int32).mul_(rgba[..., 3:]).add_(127).floor_divide_(255)
    return 255 - ink.to(torch.uint8)
