import io
import os
import struct
import warnings

import numpy as np
import pytest
from PIL import Image, ImageFile

from tests.vision.files import exif_of, saved
from tpt_fast.errors import ImageError
from tpt_fast.vision.decode import decode, plain_jpeg, read

END = b"\xff\xd9"
KINDS = {
    "baseline": ("RGB", {}),
    "full chroma": ("RGB", {"subsampling": 0}),
    "progressive": ("RGB", {"progressive": True}),
    "restarts": ("RGB", {"restart_marker_blocks": 2}),
    "grey": ("L", {}),
    "cmyk": ("CMYK", {}),
}


@pytest.fixture(scope="module")
def photo(photos):
    return Image.open(photos["cat"]).resize((131, 99))


@pytest.fixture(params=KINDS)
def jpeg(request, photo):
    mode, options = KINDS[request.param]
    return saved(photo.convert(mode), "JPEG", **options)


def with_size(data, width, height):
    start = data.index(b"\xff\xc0") + 5
    return data[:start] + struct.pack(">HH", height, width) + data[start + 4 :]


@pytest.mark.parametrize("view_size", [None, 16, 8, 4])
def test_the_pixels_are_pillows(jpeg, view_size):
    image = Image.open(io.BytesIO(jpeg))
    image.draft(None, view_size and (3 * view_size, 3 * view_size))
    np.testing.assert_allclose(read(jpeg, view_size=view_size).pixels.int(), np.asarray(image.convert("RGB")), atol=1)


@pytest.mark.parametrize("view_size", [None, 8])
def test_whatever_follows_a_whole_picture(jpeg, view_size):
    trailer = b"\0\0\x01\x0a" + np.random.default_rng(0).bytes(9999) + b"SEFT"
    expected = read(jpeg, view_size=view_size).pixels.int()
    for ending in (b"", b"\xff", bytes(999), trailer, END + trailer, b"stray bytes" * 9 + END):
        np.testing.assert_allclose(read(jpeg[:-2] + ending, view_size=view_size).pixels.int(), expected, atol=1)


def test_a_panorama_with_a_faulty_scan_header_and_no_end(photo):
    data = saved(photo, "JPEG")
    assert decode(data.replace(b"\x03\x11\0\x3f\0", b"\x03\x11\0\0\0")[:-2]).equal(decode(data))


@pytest.mark.parametrize("hosts_setting", [False, True])
def test_part_of_a_picture_is_refused(jpeg, monkeypatch, hosts_setting):
    monkeypatch.setattr(ImageFile, "LOAD_TRUNCATED_IMAGES", hosts_setting)
    markers = [place for place in range(4, len(jpeg) - 2) if jpeg[place] == 0xFF and jpeg[place + 1]]
    for length in (*range(4, len(jpeg) - 9, 97), *markers):
        with pytest.raises(ImageError, match="damaged"):
            decode(jpeg[:length])
    assert ImageFile.LOAD_TRUNCATED_IMAGES is hosts_setting


def test_an_end_marker_does_not_make_half_a_picture_whole(photo):
    data = saved(photo, "JPEG")
    for length in (len(data) // 2, data.index(b"\xff\0", data.index(b"\xff\xda")) + 1):
        with pytest.raises(ImageError, match="cut short"):
            decode(data[:length] + END)
    assert decode(data[:-9] + END)[:80].equal(decode(data)[:80])  # some encoders drop their last bytes


def test_a_flat_grey_foot_is_not_a_missing_one(photo):
    framed = Image.new("RGB", (131, 200), (128, 128, 128))
    framed.paste(photo)
    data = saved(framed, "JPEG")
    for ending in (b"", b"stray bytes" * 9 + END):
        assert decode(data[:-2] + ending).equal(decode(data))


def test_a_plain_jpeg_is_not_held_to_the_hosts_pixel_limit_nor_lifts_it(photo, monkeypatch):
    data = saved(photo, "JPEG", exif=exif_of(6))
    monkeypatch.delattr(Image, "MAX_IMAGE_PIXELS")
    with warnings.catch_warnings(action="error"):
        assert read(data).size == (99, 131)


def test_a_pipe_is_read(photo):
    reader, writer = os.pipe()
    os.write(writer, data := saved(photo, "JPEG"))
    os.close(writer)
    assert decode(f"/dev/fd/{reader}").equal(decode(data))
    os.close(reader)


@pytest.mark.parametrize("orientation", range(1, 9))
def test_the_header_agrees_with_the_picture(photo, orientation):
    xmp = f'<x tiff:Orientation="{orientation}"/>'.encode()
    for data in (saved(photo, "JPEG", exif=exif_of(orientation)), saved(photo.convert("L"), "JPEG", xmp=xmp)):
        header, pixels = plain_jpeg(data + bytes(99)), decode(data)
        assert (header.width, header.height, header.orientation) == (131, 99, orientation)
        assert header.size == (pixels.shape[1], pixels.shape[0])


def test_what_is_not_plain_is_left_to_read(photo):
    data = saved(photo, "JPEG")
    too_large, twelve_bits = with_size(data, 20_000, 10_001), data.replace(b"\xc0\0\x11\x08", b"\xc1\0\x11\x0c")
    others = saved(photo.convert("CMYK"), "JPEG"), saved(photo, "PNG"), b"", data[:-2], data[:99] + END
    for other in (*others, too_large, twelve_bits, with_size(data, 0, 9)):
        assert plain_jpeg(other) is None
    for refused, cause in ((too_large, "20000x10001 is over the limit"), (twelve_bits, "12 bits")):
        with pytest.raises(ImageError, match=cause):
            decode(refused)
