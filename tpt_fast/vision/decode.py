"""Anything that holds a picture, as upright RGB bytes of shape [height, width, 3]."""

import functools
import io
import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Any, Literal, NamedTuple, Self, TypeAlias

import numpy as np
import torch
import xxhash
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError
from torch import Tensor

from tpt_fast.errors import ImageError, SettingsError

MAX_PIXELS = 200_000_000


class Picture(NamedTuple):
    """What `read` gives. Reading it again costs nothing."""

    pixels: Tensor
    size: tuple[int, int]
    """The width and height of the upright picture. A large JPEG's `pixels` may be fewer."""

    @classmethod
    def of(cls, pixels: Tensor) -> Self:
        return cls(pixels, (pixels.shape[1], pixels.shape[0]))


ImageInput: TypeAlias = (
    str | os.PathLike[str] | bytes | bytearray | memoryview | Image.Image | np.ndarray | Tensor | Picture
)
Color: TypeAlias = Literal["rgb", "bgr"]

_CHANNEL_COUNTS = (1, 3, 4)
_STRIP_PIXELS = 2**19
_TURNED = (5, 6, 7, 8)  # the orientations that swap width and height
_OVERSAMPLING = 3  # from here on, Pillow's docs find a first cheap reduction indistinguishable
_pillow_limit_lock = threading.Lock()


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
        return Picture.of(_from_array(image, color))
    if color == "bgr":
        raise SettingsError("color='bgr' is for arrays and tensors; a file or PIL image knows its own colours")
    try:
        if isinstance(image, Image.Image):
            _check_size(*image.size)
            return Picture.of(_from_pillow(ImageOps.exif_transpose(image)))
        if isinstance(image, bytes | bytearray | memoryview):
            return _from_file(io.BytesIO(image), view_size)
        if isinstance(image, str | os.PathLike):
            with open(image, "rb") as file:  # noqa: PTH123
                return _from_file(file, view_size)
    except ImageError:
        raise
    except UnidentifiedImageError as error:
        raise ImageError("not a picture in a known format") from error
    except Exception as error:  # Pillow's decoders raise many kinds of error for a damaged file
        raise ImageError(getattr(error, "strerror", None) or f"damaged picture: {error}") from error
    raise ImageError(f"expected a path, bytes, PIL image, array or tensor, not {type(image).__name__}")


def pixel_key(pixels: Tensor) -> str:
    return f"{pixels.shape[0]}x{pixels.shape[1]} {xxhash.xxh3_128_hexdigest(pixels.cpu().numpy().data)}"


@functools.cache
def _register_heif() -> None:
    import pillow_heif

    pillow_heif.register_heif_opener()


@contextmanager
def _without_pillow_limit() -> Iterator[None]:
    """Pillow's limit is lower than ours, and is a global that belongs to the host: lift it briefly."""
    with _pillow_limit_lock:
        limit, Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS, MAX_PIXELS
        try:
            yield
        finally:
            Image.MAX_IMAGE_PIXELS = limit


def _from_file(file: IO[bytes], view_size: int | None) -> Picture:
    _register_heif()
    try:
        with _without_pillow_limit():
            image = Image.open(file)
            tiles = image.tile
            _check_size(*image.size)
            if image.format == "EPS":  # decoding it would run Ghostscript
                raise ImageError("PostScript is not read; convert it to PNG")
            if image.format == "TIFF":  # checks the limit again as it loads
                image.load()
    except (Image.DecompressionBombError, Image.DecompressionBombWarning) as error:
        raise ImageError(f"the picture is over the limit of {MAX_PIXELS // 10**6} megapixels") from error
    if view_size and image.format in ("JPEG", "MPO"):
        return _reduced_jpeg(image, _OVERSAMPLING * view_size)
    deep_colour = image.mode == "RGB" and ";16" in str(tiles)
    ImageOps.exif_transpose(image, in_place=True)
    picture = _from_pillow(image)
    if deep_colour and picture.max() < 64:  # 14 bits or fewer are used, and Pillow keeps only the high byte
        picture = _from_array(256 * picture.int() + _low_bytes(file), "rgb", deep=True)
    return Picture.of(picture)


def _reduced_jpeg(image: Image.Image, least_side: int) -> Picture:
    (width, height), is_turned = image.size, image.getexif().get(ExifTags.Base.Orientation) in _TURNED
    image.draft(None, (least_side, least_side))
    ImageOps.exif_transpose(image, in_place=True)
    return Picture(_from_pillow(image), (height, width) if is_turned else (width, height))


def _low_bytes(file: IO[bytes]) -> Tensor:
    """Of a 48-bit colour file. Read in the other byte order, they are the ones that Pillow keeps."""
    other = {"B": "L", "L": "B", "N": "B" if sys.byteorder == "little" else "L"}

    def swapped(setting: Any) -> Any:
        if isinstance(setting, tuple):
            return tuple(map(swapped, setting))
        return setting[:-1] + other[setting[-1]] if isinstance(setting, str) and ";16" in setting else setting

    with _without_pillow_limit():
        image = Image.open(file)
        image.tile = [tile._replace(args=swapped(tile.args)) for tile in image.tile]
        return _from_pillow(ImageOps.exif_transpose(image))


def _from_pillow(image: Image.Image) -> Tensor:
    if image.mode.startswith(("I", "F")):  # Pillow's own conversion clips these at 255
        return _from_array(np.asarray(image), "rgb", deep=True)
    # Strip by strip, because each conversion on the way is a copy.
    (width, height), mode = image.size, "RGBA" if image.has_transparency_data else "RGB"
    picture, rows = np.empty((height, width, 3), np.uint8), max(1, _STRIP_PIXELS // width)
    for top in range(0, height, rows):
        strip = image.crop((0, top, width, min(height, top + rows))) if rows < height else image
        pixels = np.asarray(strip if strip.mode == mode else strip.convert(mode))
        picture[top : top + rows] = _from_array(pixels, "rgb").numpy() if mode == "RGBA" else pixels
    return torch.from_numpy(picture)


def _from_array(array: np.ndarray | Tensor, color: Color, deep: bool = False) -> Tensor:
    shape = tuple(array.shape)
    if len(shape) == 2:
        array = array[..., None]
    elif len(shape) == 3 and shape[2] not in _CHANNEL_COUNTS and shape[0] in _CHANNEL_COUNTS:
        array = array.swapaxes(0, 1).swapaxes(1, 2)
    if array.ndim != 3 or array.shape[2] not in _CHANNEL_COUNTS:
        raise ImageError(f"expected one picture of shape HxW, HxWxC or CxHxW with 1, 3 or 4 channels, not {shape}")
    _check_size(array.shape[1], array.shape[0])
    pixels = _to_bytes(_own_tensor(array), deep)
    if pixels.shape[2] == 4:
        pixels = _over_white(pixels)
    pixels = (pixels.flip(2) if color == "bgr" else pixels).expand(-1, -1, 3).contiguous()
    if pixels.is_cuda:  # this ran on the caller's stream, and ours does not wait for that one
        torch.cuda.current_stream(pixels.device).synchronize()
    return pixels


def _own_tensor(array: np.ndarray | Tensor) -> Tensor:
    """A copy, because cameras reuse their buffers while we read ahead."""
    if isinstance(array, Tensor):
        return array.detach().clone(memory_format=torch.contiguous_format)
    if array.dtype.kind not in "buif":
        raise ImageError(f"expected an array of numbers, not of {array.dtype}")
    return torch.from_numpy(np.array(array, dtype=array.dtype.newbyteorder("="), order="C"))


def _to_bytes(pixels: Tensor, deep: bool) -> Tensor:
    if pixels.dtype == torch.uint8:
        return pixels
    if not (deep or pixels.dtype == torch.uint16 or pixels.is_floating_point()):
        kind = str(pixels.dtype).removeprefix("torch.")
        raise ImageError(f"expected uint8, uint16, or floats from 0 to 1, not {kind}")
    values = pixels.float()  # ours to change
    low, high = (float(bound) for bound in values.aminmax())
    if pixels.is_floating_point():
        if not -0.001 <= low <= high <= 1.001:
            raise ImageError(f"expected floats from 0 to 1, not from {low:.3g} to {high:.3g}; or pass uint8")
        return values.mul_(255).round_().clamp_(0, 255).to(torch.uint8)
    # Sensors put 10, 12 or 14 bits in a 16-bit file: the smallest even depth that holds the data is full scale.
    floor = min(low, 0)
    bits = max(2, -(-int(high - floor).bit_length() // 2) * 2)
    return values.sub_(floor).mul_(255 / (2**bits - 1)).round_().to(torch.uint8)


def _over_white(rgba: Tensor) -> Tensor:
    ink = (255 - rgba[..., :3]).to(torch.int32).mul_(rgba[..., 3:]).add_(127).floor_divide_(255)
    return 255 - ink.to(torch.uint8)


def _check_size(width: int, height: int) -> None:
    if width * height == 0:
        raise ImageError("the picture has no pixels")
    if width * height > MAX_PIXELS:
        raise ImageError(f"{width}x{height} is over the limit of {MAX_PIXELS // 10**6} megapixels")
