"""Anything that holds a picture, as upright RGB bytes of shape [height, width, 3]."""

import io
import os
from typing import IO, Literal

import numpy as np
import xxhash
from PIL import Image, UnidentifiedImageError
from torch import Tensor

from tpt_fast.errors import ImageError, SettingsError
from tpt_fast.vision.decode.arrays import from_array
from tpt_fast.vision.decode.jpeg import JPEG_START, JpegHeader, from_jpeg, is_faultless, plain_jpeg
from tpt_fast.vision.decode.orientation import upright
from tpt_fast.vision.decode.picture import MAX_PIXELS, Picture
from tpt_fast.vision.decode.pillow import from_file, from_image

__all__ = [
    "MAX_PIXELS",
    "Color",
    "ImageInput",
    "JpegHeader",
    "Picture",
    "decode",
    "is_faultless",
    "pixel_key",
    "plain_jpeg",
    "read",
    "upright",
]

type ImageInput = str | os.PathLike[str] | bytes | bytearray | memoryview | Image.Image | np.ndarray | Tensor | Picture
Color = Literal["rgb", "bgr"]


def decode(image: ImageInput, color: Color = "rgb") -> Tensor:
    """A contiguous uint8 picture that shares no memory with `image`. A tensor stays on its device."""
    return read(image, color).pixels


def read(image: ImageInput, color: Color = "rgb", view_size: int | None = None) -> Picture:
    """As `decode`. If it will only be seen whole at `view_size`, a large JPEG is decoded at 1/2, 1/4 or 1/8 scale."""
    if isinstance(image, Picture):
        return image
    if color not in ("rgb", "bgr"):
        raise SettingsError(f"color must be 'rgb' or 'bgr', not {color!r}")
    if isinstance(image, np.ndarray | Tensor):
        return Picture.of(from_array(image, bgr=color == "bgr"))
    if color == "bgr":
        raise SettingsError("color='bgr' is for arrays and tensors; a file or PIL image knows its own colours")
    try:
        if isinstance(image, Image.Image):
            return Picture.of(from_image(image))
        if isinstance(image, bytes | bytearray | memoryview):
            return _from_stream(io.BytesIO(image), view_size)
        if isinstance(image, str | os.PathLike):
            with open(image, "rb") as file:  # noqa: PTH123
                return _from_stream(file if file.seekable() else io.BytesIO(file.read()), view_size)
    except ImageError:
        raise
    except UnidentifiedImageError as error:
        raise ImageError("not a picture in a known format") from error
    except Exception as error:  # decoders raise many kinds of error for a damaged file
        raise ImageError(getattr(error, "strerror", None) or f"damaged picture: {error}") from error
    raise ImageError(f"expected a path, bytes, PIL image, array or tensor, not {type(image).__name__}")


def pixel_key(pixels: Tensor) -> str:
    return f"{pixels.shape[0]}x{pixels.shape[1]} {xxhash.xxh3_128_hexdigest(np.ascontiguousarray(pixels.cpu()).data)}"


def _from_stream(file: IO[bytes], view_size: int | None) -> Picture:
    is_jpeg = file.read(len(JPEG_START)) == JPEG_START
    size = file.seek(0, os.SEEK_END)  # given the size, `read` fills one buffer and joins none
    file.seek(0)
    return from_jpeg(file.read(size), view_size) if is_jpeg else Picture.of(from_file(file))
