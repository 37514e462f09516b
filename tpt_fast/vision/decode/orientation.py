"""EXIF orientations, from 1 to 8."""

from contextlib import suppress

from PIL import ExifTags, Image
from torch import Tensor

_TRANSPOSED = (5, 6, 7, 8)
_FLIPS = {1: (), 2: (1,), 3: (0, 1), 4: (0,), 5: (), 6: (0,), 7: (0, 1), 8: (1,)}  # of the stored axes


def upright(pixels: Tensor, orientation: int) -> Tensor:
    """[H, W, C] as stored, on any device and with any strides, to contiguous [H, W, C] or [W, H, C] as shown."""
    if flips := _FLIPS[orientation]:
        pixels = pixels.flip(flips)
    return (pixels.transpose(0, 1) if orientation in _TRANSPOSED else pixels).contiguous()


def upright_size(width: int, height: int, orientation: int) -> tuple[int, int]:
    return (height, width) if orientation in _TRANSPOSED else (width, height)


def orientation_of(image: Image.Image) -> int:
    """Reads this one tag and writes none. As in a viewer, metadata that cannot be read turns nothing."""
    with suppress(Exception):  # Pillow raises many kinds of error for it
        if (orientation := image.getexif().get(ExifTags.Base.Orientation, 1)) in _FLIPS:
            return int(orientation)
    return 1
