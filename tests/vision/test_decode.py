import io
import struct
import zlib

import numpy as np
import pillow_heif
import pytest
import tifffile
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from tpt_fast.errors import ImageError, SettingsError
from tpt_fast.vision.decode import decode, read

PICTURE = np.random.default_rng(0).integers(0, 256, (6, 9, 3), dtype=np.uint8)


def saved(image, kind, **options):
    image.save(buffer := io.BytesIO(), kind, **options)
    return buffer.getvalue()


def distance(first, second):
    return float((decode(first).float() - decode(second).float()).abs().mean())


def png_header(width, height):
    def chunk(kind, body):
        return struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))

    header = struct.pack(">IIBBBBB", width, height, 8, 0, 0, 0, 0)
    return b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + chunk(b"IDAT", b"")


@pytest.mark.parametrize(
    "form",
    [
        PICTURE.transpose(2, 0, 1),
        PICTURE.repeat(2, axis=1)[:, ::2],
        PICTURE[::-1].copy()[::-1],
        PICTURE / 255,
        (PICTURE.astype(np.uint16) * 257).astype(">u2"),
        np.dstack([PICTURE, np.full((6, 9), 255, np.uint8)]),
        torch.from_numpy(PICTURE / 255).float().requires_grad_(),
    ],
    ids=range(7),
)
def test_arrays_of_any_layout(form):
    np.testing.assert_array_equal(decode(form), PICTURE)


@pytest.mark.parametrize(
    ("image", "cause"),
    [
        (PICTURE.astype(np.float32), "floats from 0 to 1"),
        (np.full((5, 5, 3), np.nan), "floats from 0 to 1"),
        (PICTURE.astype(np.int64), "uint8"),
        (PICTURE[None], "one picture of shape"),
        (PICTURE[:0], "no pixels"),
        (None, "not NoneType"),
        ("missing.jpg", "No such file"),
        (b"", "known format"),
        (saved(Image.fromarray(PICTURE).resize((99, 99)), "JPEG")[:-200], "damaged"),
        (saved(Image.fromarray(PICTURE), "EPS"), "PostScript"),
        (png_header(20_000, 10_001), "200 megapixels"),
        (png_header(90_000, 90_000), "200 megapixels"),
        (png_header(20_000, 9_999), "damaged"),  # over Pillow's limit and under ours
        (np.broadcast_to(np.uint8(0), (20_000, 10_001, 3)), "200 megapixels"),
    ],
    ids=range(14),
)
@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
def test_refusals(image, cause):
    with pytest.raises(ImageError, match=cause):
        decode(image)


def test_bgr_is_for_arrays_only():
    np.testing.assert_array_equal(decode(PICTURE[..., ::-1], "bgr"), PICTURE)
    with pytest.raises(SettingsError, match="arrays"):
        decode(Image.fromarray(PICTURE), "bgr")


@pytest.mark.parametrize("kind", ["PNG", "TIFF", "WEBP"])
def test_the_orientation_tag_is_applied_once(kind):
    exif = Image.Exif()
    exif[0x0112] = 6
    data = saved(Image.fromarray(np.rot90(PICTURE)), kind, exif=exif, lossless=True)
    np.testing.assert_array_equal(decode(data), PICTURE)
    np.testing.assert_array_equal(decode(Image.open(io.BytesIO(data))), PICTURE)


@given(st.integers(0, 255), st.integers(0, 255))
def test_transparency_lies_over_white(level, alpha):
    image = Image.new("RGBA", (1, 1), (level, level, level, alpha))
    assert decode(image).flatten().tolist() == [round(level * alpha / 255 + 255 - alpha)] * 3


@pytest.mark.parametrize("mode", ["RGB", "RGBA", "P", "L", "CMYK"])
def test_strips_join_up(mode, monkeypatch):
    image = Image.fromarray(np.dstack([PICTURE, PICTURE[..., 0]])).convert(mode)
    whole = decode(image)
    monkeypatch.setattr("tpt_fast.vision.decode._STRIP_PIXELS", 40)
    assert decode(image).equal(whole)


@pytest.mark.parametrize("bits", [8, 10, 12, 14, 16])
def test_deep_grey_fills_the_range(bits):
    ramp = np.linspace(0, 2**bits - 1, 256).round().astype(np.uint16)[None]
    assert decode(saved(Image.fromarray(ramp), "PNG"))[0, :, 0].tolist() == list(range(256))


def test_heic(photos):
    image = Image.open(photos["cat"])
    pillow_heif.from_pillow(image).save(buffer := io.BytesIO(), quality=90)
    assert distance(buffer.getvalue(), image) < 3


def test_every_sample_file_gives_a_picture(shared):
    paths = [p for p in (shared / "data/formats").glob("*/*") if p.suffix not in ("", ".README")]
    assert len(paths) > 190
    for path in paths:
        picture = decode(path)
        assert (picture.dtype, picture.shape[2]) == (torch.uint8, 3), path
        assert picture.min() < 255 and picture.max() > 0, path


def test_sample_files_look_like_their_twins(shared):
    formats = shared / "data/formats"
    upright = formats / "exif-orientation-examples/Portrait_1.jpg"
    for number in range(2, 9):
        assert distance(upright.with_name(f"Portrait_{number}.jpg"), upright) < 3
    pillow = formats / "pillow"
    assert distance(pillow / "pil_sample_cmyk.jpg", pillow / "pil_sample_rgb.jpg") < 15
    for name in ("hopper.Lab.tif", "hopper.gif", "hopper.avif", "hopper.webp"):
        assert distance(pillow / name, pillow / "hopper.png") < 15, name
    low_bits = decode(pillow / "16bit.cropped.tif")
    assert (low_bits.min(), low_bits.max()) == (73, 173)
    full = formats / "pngsuite/basn0g16.png"
    np.testing.assert_array_equal(decode(full)[..., 0], (np.asarray(Image.open(full)) / 257).round())


@pytest.mark.parametrize("options", [{"byteorder": "<"}, {"byteorder": ">"}, {"compression": "zlib"}])
@pytest.mark.parametrize("bits", [10, 16])
def test_deep_colour_fills_the_range(options, bits):
    deep = (PICTURE / 255 * (2**bits - 1)).round().astype(np.uint16)
    tifffile.imwrite(buffer := io.BytesIO(), deep, photometric="rgb", **options)
    np.testing.assert_array_equal(decode(buffer.getvalue()), PICTURE)


@pytest.mark.parametrize(("orientation", "size"), [(1, (1001, 403)), (6, (403, 1001))])
def test_a_large_jpeg_is_reduced_and_keeps_its_size(photos, orientation, size):
    exif = Image.Exif()
    exif[0x112] = orientation
    data = saved(Image.open(photos["cat"]).resize((1001, 403)), "JPEG", exif=exif)
    reduced, whole = read(data, view_size=32), Image.fromarray(decode(data).numpy())
    assert reduced.size == whole.size == size
    assert sorted(reduced.pixels.shape) == [3, 101, 251]  # one more halving would leave under three times the view
    assert distance(reduced, whole.reduce(4)) < 3  # turned, the blocks start from the other edge
