"""What Pillow reads, and HEIF."""

import io
import re
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Any

import numpy as np
import torch
from PIL import ExifTags, Image, ImageFile, ImageSequence, UnidentifiedImageError
from torch import Tensor

from tpt_fast.errors import ImageError
from tpt_fast.vision.decode.arrays import from_array
from tpt_fast.vision.decode.depth import stays_under
from tpt_fast.vision.decode.orientation import orientation_of, upright
from tpt_fast.vision.decode.picture import MAX_PIXELS, OVER_THE_LIMIT, check_size, strip_rows
from tpt_fast.vision.decode.raw import is_thumbnail, refuse_raw

_WHITE_IS_ZERO = 0
_SIXTEEN_BITS = re.compile(r"\b(\w+);16([BLN])\b")  # a raw mode: the channels, and the byte order
_OTHER_ORDER = {"B": "L", "L": "B", "N": "B" if sys.byteorder == "little" else "L"}
_pillow_limit_lock = threading.Lock()


def from_file(file: IO[bytes]) -> Tensor:
    refuse_raw(file)
    image = open_image(file)
    samples = _deep_colour(image, file) if image.mode in ("RGB", "RGBA") else None
    return from_image(image) if samples is None else upright(from_array(samples), orientation_of(image))


def from_image(image: Image.Image) -> Tensor:
    check_size(*image.size)
    _load(image)  # first, as a TIFF turns itself and drops its tag
    return upright(stored_pixels(image), orientation_of(image))


def open_image(file: IO[bytes]) -> ImageFile.ImageFile:
    """Reads only the header."""
    try:
        with _our_limit():
            image = Image.open(file)
            if image.format == "TIFF" and is_thumbnail(image.getexif()):
                pages = enumerate(ImageSequence.Iterator(image))
                image.seek(next((number for number, page in pages if not is_thumbnail(page.getexif())), 0))
    except UnidentifiedImageError:
        import pi_heif

        file.seek(0)
        if not pi_heif.is_supported(file):
            raise
        image = pi_heif.HeifImageFile(file)  # not registered with Pillow, where it would displace the host's plugin
    check_size(*image.size)
    if image.format == "EPS":  # decoding it would run Ghostscript
        raise ImageError("PostScript is not read; convert it to PNG")
    return image


def stored_pixels(image: Image.Image) -> Tensor:
    """As RGB, and not yet upright."""
    if image.mode.startswith(("I", "F")):  # Pillow's own conversion clips these at 255, and does not invert them
        grey = from_array(np.asarray(image), any_integers=True)
        is_inverted = getattr(image, "tag_v2", {}).get(ExifTags.Base.PhotometricInterpretation) == _WHITE_IS_ZERO
        return grey.bitwise_not_() if is_inverted else grey
    (width, height), mode = image.size, "RGBA" if image.has_transparency_data else "RGB"
    picture, rows = np.empty((height, width, 3), np.uint8), strip_rows(width)
    for top in range(0, height, rows):
        strip = image.crop((0, top, width, min(height, top + rows))) if rows < height else image
        pixels = np.asarray(strip if strip.mode == mode else strip.convert(mode))
        picture[top : top + rows] = from_array(pixels).numpy() if mode == "RGBA" else pixels
    return torch.from_numpy(picture)


@contextmanager
def _our_limit() -> Iterator[None]:
    """Pillow's limit is lower than ours, and is a global that belongs to the host: lift it briefly."""
    with _pillow_limit_lock:
        limit, Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS, MAX_PIXELS
        try:
            yield
        except (Image.DecompressionBombError, Image.DecompressionBombWarning) as error:
            raise ImageError(f"the picture {OVER_THE_LIMIT}") from error
        finally:
            Image.MAX_IMAGE_PIXELS = limit


def _load(image: Image.Image) -> Image.Image:
    if image.format == "TIFF":  # checks the limit again as it loads
        with _our_limit():
            image.load()
    image.load()
    return image


def _deep_colour(image: ImageFile.ImageFile, file: IO[bytes]) -> np.ndarray | None:
    """The samples of a file with 16 bits a colour, unless their high bytes, which Pillow keeps, hold the picture."""
    if image.format == "PPM" and isinstance(settings := image.tile[0].args, tuple) and settings[-1] == 2**16 - 1:
        return _ppm_samples(image, file)
    if not _SIXTEEN_BITS.search(str(image.tile[:1])):
        return None
    if not stays_under(torch.from_numpy(np.array(_load(image)))[..., :3], 2**14 >> 8):
        return None
    samples = _one_byte_of_each(file, low=False).astype(np.uint16)
    samples <<= 8
    samples |= _one_byte_of_each(file, low=True)
    return samples


def _one_byte_of_each(file: IO[bytes], low: bool) -> np.ndarray:
    """Read in the other byte order, the low bytes are the ones that Pillow keeps."""

    def changed(setting: Any) -> Any:
        if isinstance(setting, tuple):
            return tuple(map(changed, setting))
        if not (isinstance(setting, str) and (mode := _SIXTEEN_BITS.fullmatch(setting))):
            return setting
        if mode[1] == "LA":  # has no other order, so both bytes of both channels are read as four channels
            return "RGBA"
        return f"{mode[1].upper()};16{_OTHER_ORDER[mode[2]] if low else mode[2]}"  # RGBa would divide by alpha

    image = open_image(file)
    is_grey = "LA;16" in str(image.tile[:1])
    image.tile = [tile._replace(args=changed(tile.args)) for tile in image.tile]
    pixels = np.asarray(_load(image))
    return pixels[..., np.array([0, 0, 0, 2]) + low] if is_grey else pixels


def _ppm_samples(image: ImageFile.ImageFile, file: IO[bytes]) -> np.ndarray:
    """Pillow keeps all the bits of a grey file, so it is given one that is three times as wide."""
    file.seek(image.tile[0].offset)
    kind = 2 if image.tile[0].codec_name == "ppm_plain" else 5
    with _our_limit():
        grey = Image.open(io.BytesIO(b"P%d %d %d 65535\n" % (kind, 3 * image.width, image.height) + file.read()))
    return np.asarray(grey).astype(np.uint16).reshape(image.height, image.width, 3)
