"""JPEG files. Plain ones are decoded straight into their tensor; Pillow takes the rare kinds and the faulty."""

import io
import re
import struct
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

import simplejpeg
import torch
from PIL import Image
from torch import Tensor

from tpt_fast.errors import ImageError
from tpt_fast.vision.decode.orientation import orientation_of, upright, upright_size
from tpt_fast.vision.decode.picture import MAX_PIXELS, Picture, check_size
from tpt_fast.vision.decode.pillow import open_image, stored_pixels

JPEG_START = b"\xff\xd8\xff"

_OVERSAMPLING = 3  # from here on, Pillow's docs find a first cheap reduction indistinguishable

_MARKER = re.compile(rb"\xff[^\x00\xd0-\xd7\xff]")  # not a coded 0xff, a restart or padding
_SCAN, _END, _METADATA = 0xDA, 0xD9, 0xE1
_FRAMES = set(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}
_PLAIN_FRAMES = (0xC0, 0xC1, 0xC2)  # baseline, extended and progressive
_PROGRESSIVE_FRAMES = (0xC2, 0xCA)
_END_MARKER = bytes([0xFF, _END])
_RESTARTS = [bytes([0xFF, marker]) for marker in range(0xD0, 0xD8)]


class JpegHeader(NamedTuple):
    width: int
    height: int
    """As stored, before `orientation` is applied."""
    orientation: int
    frame: int
    bits: int
    channels: int

    @property
    def size(self) -> tuple[int, int]:
        """The width and height of the upright picture."""
        return upright_size(self.width, self.height, self.orientation)

    @property
    def is_plain(self) -> bool:
        return self.frame in _PLAIN_FRAMES and self.bits == 8 and self.channels in (1, 3)


class _Segment(NamedTuple):
    marker: int
    start: int
    body: bytes


def plain_jpeg(data: bytes) -> JpegHeader | None:
    """The header of an 8-bit colour or grey JPEG that is within the limit and ends with its end marker.

    It decodes nothing and raises nothing. What gives None is for `read`, which has the errors.
    """
    if data.startswith(JPEG_START) and data[-4096:].rstrip(b"\0").endswith(_END_MARKER):  # some cameras pad
        header = _header(data)
        if header and header.is_plain and 0 < header.width * header.height <= MAX_PIXELS:
            return header
    return None


def is_faultless(data: bytes) -> bool:
    """Whether a plain JPEG holds every block. They are read, but only a tiny grey picture is made of them."""
    try:
        simplejpeg.decode_jpeg(data, "GRAY", min_height=1, min_width=1, strict=True)
    except ValueError:
        return False
    return True


def from_jpeg(data: bytes, view_size: int | None) -> Picture:
    if (header := _header(data)) is None:
        raise ImageError("damaged picture: the JPEG ends before its pixels begin")
    check_size(header.width, header.height)
    if header.bits != 8:
        raise ImageError(f"JPEGs of {header.bits} bits a channel are not read; convert it to PNG")
    room = min(header.width, header.height) // (_OVERSAMPLING * view_size) if view_size else 1
    scale = next((scale for scale in (8, 4, 2) if scale <= room), 1)
    pixels = None
    if header.is_plain:
        height, width = -(-header.height // scale), -(-header.width // scale)
        least = {"min_height": height, "min_width": width} if scale > 1 else {}
        with suppress(ValueError):  # at the first oddity, harmless or not
            pixels = torch.from_numpy(simplejpeg.decode_jpeg(data, strict=True, **least))
    if pixels is None:
        pixels = _if_whole(data, header, scale)
    return Picture(upright(pixels, header.orientation), header.size)


def _segments(data: bytes) -> Iterator[_Segment]:
    position = 2
    while found := _MARKER.search(data, position):
        position = found.end() + max(2, int.from_bytes(data[found.end() : found.end() + 2]))
        yield _Segment(found[0][1], found.start(), data[found.end() + 2 : position])


def _header(data: bytes) -> JpegHeader | None:
    frame, metadata = None, Image.Image()
    for segment in _segments(data):
        if segment.marker in _FRAMES and len(segment.body) >= 6:
            frame = segment
        elif segment.marker == _METADATA:
            metadata.info.setdefault("exif" if segment.body.startswith(b"Exif\0") else "xmp", segment.body)
        elif segment.marker == _SCAN and frame:
            bits, height, width, channels = struct.unpack_from(">BHHB", frame.body)
            orientation = orientation_of(metadata) if metadata.info else 1
            return JpegHeader(width, height, orientation, frame.marker, bits, channels)
    return None


def _if_whole(data: bytes, header: JpegHeader, scale: int) -> Tensor:
    """Panoramas often lack the end marker, and may go on with other data.

    libjpeg makes up what is missing, so a picture is whole if what follows it makes no difference.
    """
    end, has_marker, has_all_scans = _extent(data, header)
    if has_marker or has_all_scans:
        coded = data[:end].rstrip(b"\xff")  # or the filler's first byte would make a marker of it
        pixels = _by_pillow(coded + _END_MARKER, scale)
        if has_marker and (pixels[-1] != pixels[-1, 0]).any():  # made-up rows are flat; some encoders drop a few bytes
            return pixels
        if pixels.equal(_by_pillow(coded + _filler(data, end) + _END_MARKER, scale)):
            return pixels
    raise ImageError("damaged picture: the JPEG is cut short")


def _extent(data: bytes, header: JpegHeader) -> tuple[int, bool, bool]:
    """Where the picture's data ends, whether the end marker stands there, and whether its last scan has begun."""
    missing = 64 * header.channels  # coefficients that no scan has brought to full precision
    for marker, start, body in _segments(data):
        if missing <= 0 or marker == _END:
            return start, marker == _END, missing <= 0
        if marker == _SCAN and len(body) > 3:
            first, last, precision = body[-3:] if header.frame in _PROGRESSIVE_FRAMES else (0, 63, 0)
            missing -= body[0] * (last - first + 1) * (precision & 0xF == 0)
    return len(data), False, missing <= 0


def _filler(data: bytes, end: int) -> bytes:
    """Other pixels, before and after the restart marker that may be due."""
    last = max(reversed(range(8)), key=lambda number: data.rfind(_RESTARTS[number], 0, end))
    return _RESTARTS[(last + 1) % 8].join([bytes(range(1, 255)) * 4] * 2)


def _by_pillow(data: bytes, scale: int) -> Tensor:
    image = open_image(io.BytesIO(data))
    image.draft(None, (image.width // scale, image.height // scale))
    return stored_pixels(image)
