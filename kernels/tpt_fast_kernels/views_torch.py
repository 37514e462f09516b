"""The PyTorch twin of `views_triton`."""

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image
from torch import Tensor

from tpt_fast_kernels.specs import Cuts, Rgb

# Torch's resize is five times as fast as Pillow's, but its short weights leave some pixels one level off.
# CLIP can magnify that to a cosine of 0.9988, so windows on which Pillow costs little are left to it.
_EXACT_PIXELS = 2**20


def render_views(cuts: Cuts, mean: Rgb, std: Rgb, out: Tensor, exact_pixels: int = _EXACT_PIXELS) -> None:
    """Write (view - mean) / std into out[N, 3, S, S]. The mean and std are in the pictures' units."""
    size = out.shape[-1]
    shift, scale = (torch.tensor(rgb, dtype=torch.float32, device=out.device).view(3, 1, 1) for rgb in (mean, std))
    views = [(picture, crop) for picture, crops in cuts for crop in crops]
    for view, (picture, crop) in zip(out, views, strict=True):
        window = picture[crop.top : crop.top + crop.height, crop.left : crop.left + crop.width].permute(2, 0, 1)
        scaled = _resize(window, (crop.scaled_height, crop.scaled_width), crop.bicubic, exact_pixels)
        top, left = crop.square_top, crop.square_left
        inside = scaled[:, max(top, 0) : top + size, max(left, 0) : left + size]
        inside = inside.contiguous().float().sub_(shift).div_(scale)
        top, left = max(-top, 0), max(-left, 0)
        square = F.pad(inside, (left, size - left - inside.shape[2], top, size - top - inside.shape[1]))
        view.copy_(square.flip(2) if crop.flip else square)


def _resize(window: Tensor, size: tuple[int, int], bicubic: bool, exact_pixels: int) -> Tensor:
    mode = "bicubic" if bicubic else "bilinear"
    if not window.is_cpu:  # only the CPU resizes bytes
        return F.interpolate(window[None].float(), size, mode=mode, antialias=True)[0].round().clamp(0, 255)
    if window[0].numel() <= exact_pixels:
        image = Image.fromarray(window.permute(1, 2, 0).numpy()).resize(size[::-1], Image.Resampling[mode.upper()])
        return torch.from_numpy(np.array(image)).permute(2, 0, 1)
    return F.interpolate(window[None], size, mode=mode, antialias=True)[0]
