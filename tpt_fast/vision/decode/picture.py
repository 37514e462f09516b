"""A decoded picture, and the limit on its size."""

from typing import NamedTuple, Self

from torch import Tensor

from tpt_fast.errors import ImageError

MAX_PIXELS = 200_000_000
OVER_THE_LIMIT = f"is over the limit of {MAX_PIXELS // 10**6} megapixels"

_STRIP_PIXELS = 2**19


class Picture(NamedTuple):
    """What `read` gives. Reading it again costs nothing."""

    pixels: Tensor
    size: tuple[int, int]
    """The width and height of the upright picture. A large JPEG's `pixels` may be fewer."""

    @classmethod
    def of(cls, pixels: Tensor) -> Self:
        return cls(pixels, (pixels.shape[1], pixels.shape[0]))


def check_size(width: int, height: int) -> None:
    if width * height == 0:
        raise ImageError("the picture has no pixels")
    if width * height > MAX_PIXELS:
        raise ImageError(f"{width}x{height} {OVER_THE_LIMIT}")


def strip_rows(width: int) -> int:
    """How many rows to convert at a time, because each step of a conversion is a copy."""
    return max(1, _STRIP_PIXELS // width)
