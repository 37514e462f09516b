"""Pictures of more than eight bits a channel."""

import io
import struct
import zlib

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from tests.vision.files import png_chunk, tiff
from tpt_fast.vision.decode import decode

PICTURE = np.random.default_rng(0).integers(0, 256, (20, 30, 3), dtype=np.uint8)
GREY = PICTURE[..., :1].repeat(3, 2)


def deep(picture, bits):
    return (picture / 255 * (2**bits - 1)).round().astype(np.uint16)


def with_alpha(samples, alpha=2**16 - 1):
    return np.dstack([samples, np.full(samples.shape[:2], alpha, np.uint16)])


def png(samples):
    height, width, channels = samples.shape
    header = struct.pack(">IIBBBBB", width, height, 16, {1: 0, 2: 4, 3: 2, 4: 6}[channels], 0, 0, 0)
    rows = zlib.compress(b"".join(b"\0" + row.astype(">u2").tobytes() for row in samples))
    return b"\x89PNG\r\n\x1a\n" + png_chunk(b"IHDR", header) + png_chunk(b"IDAT", rows) + png_chunk(b"IEND", b"")


COLOUR_FORMS = {
    "array": lambda samples: samples,
    "array with alpha": with_alpha,
    "png": png,
    "png with alpha": lambda samples: png(with_alpha(samples)),
    "ppm": lambda samples: b"P6 30 20 65535\n" + samples.astype(">u2").tobytes(),
    "plain ppm": lambda samples: b"P3 30 20 65535\n" + " ".join(map(str, samples.flat)).encode(),
    "tiff": lambda samples: tiff(samples, photometric="rgb"),
    "turned tiff": lambda samples: tiff(np.rot90(samples), photometric="rgb", extratags=[(0x112, "H", 1, 6)]),
    "planar tiff": lambda samples: tiff(samples.transpose(2, 0, 1), photometric="rgb", planarconfig="separate"),
    "tiff with alpha": lambda samples: tiff(with_alpha(samples), photometric="rgb", compression="zlib"),
    "premultiplied": lambda samples: tiff(with_alpha(samples), photometric="rgb", extrasamples=["assocalpha"]),
}
GREY_FORMS = {
    "grey array": lambda samples: samples[..., 0],
    "grey png": lambda samples: png(samples[..., :1]),
    "grey png with alpha": lambda samples: png(with_alpha(samples[..., :1])),
    "signed tiff": lambda samples: tiff(samples[..., 0].astype(np.int32)),
}
FORMS = COLOUR_FORMS | GREY_FORMS


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("bits", [10, 12, 16])
def test_every_form_fills_the_range_in_spite_of_a_hot_pixel(form, bits):
    expected = (GREY if form in GREY_FORMS else PICTURE).copy()
    samples = deep(expected, bits)
    np.testing.assert_array_equal(decode(FORMS[form](samples)), expected)
    samples[3, 4], expected[3, 4] = 2**16 - 1, 255
    np.testing.assert_array_equal(decode(FORMS[form](samples)), expected)


@pytest.mark.parametrize("form", FORMS)
def test_a_black_frames_noise_stays_black(form):
    assert decode(FORMS[form]((PICTURE % 4).astype(np.uint16))).max() == 3


@given(st.sampled_from([8, 10, 12, 14, 16]), st.integers(0, 599), st.integers(-(2**31), 2**31 - 1))
def test_one_pixel_changes_no_other(bits, place, value):
    samples = deep(GREY[..., 0], bits).astype(np.int32)
    samples.flat[place] = value
    assert set(np.flatnonzero(decode(tiff(samples))[..., 0].numpy() != GREY[..., 0])) <= {place}


@pytest.mark.parametrize(("alpha", "black"), [(4095, 0), (65535, 0), (32768, 127), (0, 255)])
def test_alpha_has_a_depth_of_its_own(alpha, black):
    samples = deep(PICTURE, 12)
    samples[0, 0] = 0
    assert decode(png(with_alpha(samples, alpha)))[0, 0].tolist() == [black] * 3


@pytest.mark.parametrize("samples", [deep(255 - GREY, 16), deep(255 - GREY, 12), (1 - GREY / 255).astype(np.float32)])
def test_white_may_be_zero(samples):
    data = tiff(samples[..., 0], photometric="miniswhite")
    np.testing.assert_array_equal(decode(data), GREY)
    np.testing.assert_array_equal(decode(Image.open(io.BytesIO(data))), GREY)
