"""A decoded frame as a player shows it."""

from typing import Any

import av
import numpy as np
from av.video.reformatter import ColorPrimaries, ColorTrc, VideoReformatter

_HDR = ColorTrc.SMPTE2084, ColorTrc.ARIB_STD_B67
_WIDE_GAMUT = ColorPrimaries.BT2020, ColorPrimaries.SMPTE431, ColorPrimaries.SMPTE432
_ORDINARY_COLOURS: dict[str, Any] = {"dst_color_trc": ColorTrc.BT709, "dst_color_primaries": ColorPrimaries.BT709}
_WIDEST_PIXEL = 8  # a tag that says more is wrong


class Display:
    """One for a stream, as FFmpeg takes seconds to prepare its tables for HDR."""

    def __init__(self, stream: av.VideoStream) -> None:
        self._context, self._reformatter = stream.codec_context, VideoReformatter()
        # A container's tag overrules the codec's, which may change on the way.
        is_overruled = stream.sample_aspect_ratio != self._context.sample_aspect_ratio
        self._pixel_shape = stream.sample_aspect_ratio if is_overruled else None

    def show(self, frame: av.VideoFrame) -> np.ndarray:
        """Upright RGB with square pixels, in memory of its own."""
        shape = float(self._pixel_shape or self._context.sample_aspect_ratio or 1)
        width = max(1, round(frame.width * shape)) if 1 / _WIDEST_PIXEL <= shape <= _WIDEST_PIXEL else frame.width
        colours = _ORDINARY_COLOURS if frame.color_trc in _HDR or frame.color_primaries in _WIDE_GAMUT else {}
        rgb = self._reformatter.reformat(frame, width, frame.height, "rgb24", threads=1, **colours)
        pixels = _upright(rgb.to_ndarray(), frame)
        return pixels.copy() if rgb is frame else np.ascontiguousarray(pixels)


def _upright(pixels: np.ndarray, frame: av.VideoFrame) -> np.ndarray:
    """An angle cannot tell a mirror from a turn, so the matrix is read: (x, y) is shown at (ax + cy, bx + dy)."""
    matrix = frame.side_data.get("DISPLAYMATRIX")
    if matrix is None:
        return pixels
    a, b, _, c, d = np.frombuffer(bytes(matrix), np.int32)[:5].tolist()
    if abs(b) > abs(a):
        pixels, a, d = pixels.swapaxes(0, 1), c, b
    return pixels[:: -1 if d < 0 else 1, :: -1 if a < 0 else 1]
