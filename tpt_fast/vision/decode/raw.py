"""Cameras' raw files. Many are TIFFs that begin with a thumbnail, which Pillow would take for the picture."""

import re
import struct
from contextlib import suppress
from typing import IO

from PIL import Image
from PIL.ExifTags import Base as Tag

from tpt_fast.errors import ImageError

# Olympus, Panasonic, Fujifilm, Minolta, Sigma, Canon's three, and Phase One.
_SIGNATURE = re.compile(
    rb"IIR[OS]|MMOR|IIU\0|FUJIFILM|\0MRM|FOVb|II.{4}HEAPCCDR|II\*\0.{4}CR\x02|.{4}ftypcrx |II\*\0.{4}IIII", re.DOTALL
)
_SENSOR_DATA = (32803, 34892)  # the photometric interpretations of a colour filter array and of linear raw


def refuse_raw(file: IO[bytes]) -> None:
    start = file.read(16)
    if _SIGNATURE.match(start) or (start.startswith((b"II*\0", b"MM\0*")) and _is_raw_tiff(file)):
        raise ImageError("raw camera files are not read; export it as JPEG, PNG or TIFF")


def is_thumbnail(tags: Image.Exif) -> bool:
    return tags.get(Tag.NewSubfileType) in (1, 3)  # a reduced copy of the picture, or of a page


def _is_raw_tiff(file: IO[bytes]) -> bool:
    with suppress(SyntaxError, struct.error):  # opening it reports that
        file.seek(0)
        (tags := Image.Exif()).load_from_fp(file)
        return (
            Tag.DNGVersion in tags
            or tags.get(Tag.PhotometricInterpretation) in _SENSOR_DATA
            or (Tag.SubIFDs in tags and is_thumbnail(tags))
        )
    return False
