"""Samples of more than eight bits, as bytes.

Sensors put 10, 12 or 14 bits in a 16-bit number, so full scale is the smallest even depth that holds the picture.
"""

from itertools import accumulate

import torch
from torch import Tensor

from tpt_fast.errors import ImageError
from tpt_fast.vision.decode.picture import strip_rows

_LEAST_BITS = 8  # or the noise in a black frame would fill the range
_PIXELS_A_STRAY = 1000  # so few are hot or dead pixels, and have no say in the exposure


def integers_as_bytes(pixels: Tensor) -> Tensor:
    """[H, W, C]. A fourth channel is alpha, which often has more bits than the colours."""
    colours, alpha = pixels[..., :3], pixels[..., 3:]
    black = _black_level(colours)
    bits = _depth(colours, black, _LEAST_BITS)
    scaled = _scaled(colours, black, 2**bits - 1)
    return torch.cat([scaled, _scaled(alpha, 0, 2 ** _depth(alpha, 0, bits) - 1)], 2) if alpha.numel() else scaled


def floats_as_bytes(pixels: Tensor) -> Tensor:
    low, high = (float(bound) for bound in pixels.aminmax())
    if not -0.001 <= low <= high <= 1.001:
        raise ImageError(f"expected floats from 0 to 1, not from {low:.3g} to {high:.3g}; or pass uint8")
    return _scaled(pixels, 0, 1)


def stays_under(pixels: Tensor, level: float) -> bool:
    """Whether all but the strays do."""
    counts = (int((strip.float() >= level).count_nonzero()) for strip in _strips(pixels))
    return all(count <= _strays(pixels) for count in accumulate(counts))


def _depth(pixels: Tensor, black: float, least: int) -> int:
    return next((bits for bits in range(least, 32, 2) if stays_under(pixels, black + 2**bits)), 32)


def _black_level(pixels: Tensor) -> float:
    if not pixels.dtype.is_signed or pixels.min() >= 0:
        return 0
    return min(0, float(pixels.flatten().kthvalue(_strays(pixels) + 1).values))


def _strays(pixels: Tensor) -> int:
    """As a number of samples."""
    height, width, channels = pixels.shape
    return channels * min(-(-height * width // _PIXELS_A_STRAY), height * width - 1)


def _scaled(pixels: Tensor, black: float, span: int) -> Tensor:
    scaled = torch.empty(pixels.shape, dtype=torch.uint8, device=pixels.device)
    for strip, target in zip(_strips(pixels), _strips(scaled), strict=True):
        target.copy_((strip.float() - black).mul_(255 / span).round_().clamp_(0, 255))
    return scaled


def _strips(pixels: Tensor) -> tuple[Tensor, ...]:
    return pixels.split(strip_rows(pixels.shape[1]))
