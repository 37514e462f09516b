import io
import struct

import numpy as np
import pillow_heif
import pytest
import tifffile
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageOps

from tests.support import run_python
from tests.vision.files import exif_of, png_chunk, saved, tiff
from tpt_fast.errors import ImageError, SettingsError
from tpt_fast.vision.decode import decode, read, upright

PICTURE = np.random.default_rng(0).integers(0, 256, (6, 9, 3), dtype=np.uint8)


def distance(first, second):
    return float((decode(first).float() - decode(second).float()).abs().mean())


def png_header(width, height):
    header = struct.pack(">IIBBBBB", width, height, 8, 0, 0, 0, 0)
    return b"\x89PNG\r\n\x1a\n" + png_chunk(b"IHDR", header) + png_chunk(b"IDAT", b"")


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
    monkeypatch.setattr("tpt_fast.vision.decode.picture._STRIP_PIXELS", 40)
    assert decode(image).equal(whole)


@pytest.mark.parametrize("bits", [8, 10, 12, 14, 16])
def test_deep_grey_fills_the_range(bits):
    ramp = np.linspace(0, 2**bits - 1, 256).round().astype(np.uint16)[None]
    assert decode(saved(Image.fromarray(ramp), "PNG"))[0, :, 0].tolist() == list(range(256))


def test_heic(photos):
    image = Image.open(photos["cat"])
    pillow_heif.from_pillow(image).save(buffer := io.BytesIO(), quality=90)
    assert distance(buffer.getvalue(), image) < 3


def test_heic_needs_no_encoder_and_leaves_the_hosts_plugins_alone(tmp_path):
    turned = Image.fromarray(PICTURE).resize((96, 64))
    pillow_heif.from_pillow(turned).save(tmp_path / "a.hif", exif=exif_of(6).tobytes())
    script = (
        "import sys; from PIL import Image; from tpt_fast.vision.decode import read;"
        "print(read(sys.argv[1]).size, 'pillow_heif' in sys.modules, 'HEIF' in Image.OPEN)"
    )
    assert run_python("-c", script, tmp_path / "a.hif").stdout == "(64, 96) False False\n"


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
    np.testing.assert_array_equal(decode(tiff(deep, photometric="rgb", **options)), PICTURE)


@pytest.mark.parametrize(("orientation", "size"), [(1, (1001, 403)), (6, (403, 1001))])
def test_a_large_jpeg_is_reduced_and_keeps_its_size(photos, orientation, size):
    exif = Image.Exif()
    exif[0x112] = orientation
    data = saved(Image.open(photos["cat"]).resize((1001, 403)), "JPEG", exif=exif)
    reduced, whole = read(data, view_size=32), Image.fromarray(decode(data).numpy())
    assert reduced.size == whole.size == size
    assert sorted(reduced.pixels.shape) == [3, 101, 251]  # one more halving would leave under three times the view
    assert distance(reduced, whole.reduce(4)) < 3  # turned, the blocks start from the other edge


@pytest.mark.parametrize("orientation", range(1, 9))
def test_each_orientation_as_pillow_turns_it(orientation, where):
    data = saved(Image.fromarray(PICTURE), "PNG", exif=exif_of(orientation))
    expected = np.asarray(ImageOps.exif_transpose(Image.open(io.BytesIO(data))))
    planar = torch.from_numpy(PICTURE.transpose(2, 0, 1).copy()).to(where).permute(1, 2, 0)  # as a GPU decodes
    for pixels in (decode(data), upright(planar, orientation)):
        assert pixels.is_contiguous()
        np.testing.assert_array_equal(pixels.cpu(), expected)


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP"])
def test_other_tags_do_not_matter(kind):
    # Turned by a quarter, and with text in a GPS tag that should hold a number.
    main = struct.pack("<H" + "HHII" * 2 + "I", 2, 0x112, 3, 1, 6, 0x8825, 4, 1, 38, 0)
    odd = b"Exif\0\0II*\0\x08\0\0\0" + main + struct.pack("<HHHI4sI", 1, 6, 2, 4, b"n/a\0", 0)
    image = Image.fromarray(PICTURE)
    for exif, clean in ((odd, exif_of(6)), (b"Exif\0\0not a TIFF header", exif_of(1)), (exif_of(9), exif_of(1))):
        data, expected = saved(image, kind, exif=exif), decode(saved(image, kind, exif=clean))
        assert decode(data).equal(expected)
        assert decode(Image.open(io.BytesIO(data))).equal(expected)


@pytest.mark.parametrize("color", ["rgb", "bgr"])
@pytest.mark.parametrize("dtype", [np.uint8, np.uint16, np.float32])
@pytest.mark.parametrize("wrap", [np.asarray, torch.from_numpy])
def test_the_callers_buffer_is_neither_changed_nor_shared(wrap, dtype, color):
    given = (PICTURE / 255 if dtype == np.float32 else PICTURE).astype(dtype)
    pixels = decode(wrap(buffer := given.copy()), color)
    np.testing.assert_array_equal(buffer, given)
    buffer[:] = 0
    np.testing.assert_array_equal(pixels, PICTURE[..., ::-1] if color == "bgr" else PICTURE)


def with_thumbnail(**options):
    with tifffile.TiffWriter(buffer := io.BytesIO()) as writer:
        writer.write(PICTURE[:2, :2], photometric="rgb", subfiletype=1, **options)
        writer.write(PICTURE, photometric="rgb")
    return buffer.getvalue()


@pytest.mark.parametrize(
    "data",
    [
        with_thumbnail(extratags=[(50706, "B", 4, (1, 4, 0, 0))]),
        with_thumbnail(subifds=1),
        tiff(PICTURE[..., 0], photometric="cfa", byteorder=">"),
        b"II*\0\x10\0\0\0CR\x02\0" + bytes(99),
        b"\0\0\0\x18ftypcrx " + bytes(99),
        b"FUJIFILMCCD-RAW " + bytes(99),
        b"IIRO\x08\0\0\0" + bytes(99),
        b"IIU\0\x18\0\0\0" + bytes(99),
    ],
    ids=["dng", "nef", "pef", "cr2", "cr3", "raf", "orf", "rw2"],
)
def test_raw_files_are_refused_as_such(data):
    with pytest.raises(ImageError, match="raw camera files are not read"):
        decode(data)


def test_a_tiffs_thumbnail_is_passed_over():
    np.testing.assert_array_equal(decode(with_thumbnail()), PICTURE)
    np.testing.assert_array_equal(decode(tiff(PICTURE, photometric="rgb", subfiletype=1)), PICTURE)
