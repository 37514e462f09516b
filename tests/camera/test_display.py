"""Frames look as they do in a player."""

from fractions import Fraction

import av
import numpy as np
import pytest
from av.video.reformatter import ColorPrimaries, ColorRange, Colorspace, ColorTrc

from tests.camera.clips import write_clip
from tpt_fast.camera import Watch


def error_of(classifier, path, expected):
    (event,) = Watch(classifier, path, confirm=1)
    assert event.picture.shape == expected.shape
    return np.abs(event.picture.astype(int) - expected).mean()


@pytest.mark.parametrize("degrees", [0, 90, 180, -90])
@pytest.mark.parametrize("mirrored", [False, True])
def test_turns_and_mirrors(quick, frames, tmp_path, degrees, mirrored):
    stored = np.rot90(frames["cat"][:, ::-1] if mirrored else frames["cat"], -degrees // 90).copy()
    path = write_clip(tmp_path / "phone.mp4", [stored], tag=lambda s: s.set_display_rotation(degrees, hflip=mirrored))
    assert error_of(quick, path, frames["cat"]) < 8


@pytest.mark.parametrize(("name", "in_codec", "degrees"), [("a.ts", 2, 0), ("a.mp4", 2, 90), ("a.mp4", 3, 0)])
def test_wide_pixels_and_a_container_that_overrules_its_codec(quick, frames, tmp_path, name, in_codec, degrees):
    def tag(stream):
        stream.codec_context.sample_aspect_ratio = Fraction(in_codec)
        stream.set_display_rotation(degrees)

    path = write_clip(tmp_path / name, [frames["cat"][:, ::2].copy()] * 2, tag=tag)
    path.write_bytes(path.read_bytes().replace(b"pasp\0\0\0\3", b"pasp\0\0\0\2"))
    assert error_of(quick, path, np.rot90(frames["cat"], degrees // 90)) < 8


def perceptual_quantiser(nits):
    power = (nits / 10_000) ** (2610 / 16384)
    return ((3424 + 77216 * power) / (4096 + 76544 * power)) ** (2523 / 32)


def hybrid_log_gamma(nits):
    shown = nits / 1000
    light = shown * np.maximum(shown @ [0.2627, 0.678, 0.0593], 1e-9)[..., None] ** (1 / 1.2 - 1)
    upper = 0.17883277 * np.log(np.maximum(12 * light - 0.28466892, 1e-9)) + 0.55991073
    return np.where(light <= 1 / 12, np.sqrt(3 * light), upper)


@pytest.mark.parametrize(
    ("transfer", "curve"), [(ColorTrc.SMPTE2084, perceptual_quantiser), (ColorTrc.ARIB_STD_B67, hybrid_log_gamma)]
)
def test_hdr(quick, frames, tmp_path, transfer, curve):
    """An ordinary picture in BT.2020's colours, with its white at 203 nits."""
    wider = np.array([[0.6274, 0.3293, 0.0433], [0.0691, 0.9195, 0.0114], [0.0164, 0.0880, 0.8956]])
    signal = curve(203 * (frames["coffee"] / 255) ** 2.4 @ wider.T)
    frame = av.VideoFrame.from_ndarray((65535 * signal).round().astype(np.uint16), format="rgb48le").reformat(
        format="yuv420p10le", dst_colorspace=Colorspace.BT2020, dst_color_range=ColorRange.MPEG
    )

    def tag(stream):
        codec = stream.codec_context
        codec.pix_fmt, codec.colorspace, codec.color_range = "yuv420p10le", frame.colorspace, frame.color_range
        codec.color_trc, codec.color_primaries = transfer, ColorPrimaries.BT2020

    path = write_clip(tmp_path / "hdr.mp4", [frame], settings={"crf": "5"}, tag=tag)
    assert error_of(quick, path, frames["coffee"]) < 7
