"""Video with the labels drawn on it."""

from contextlib import suppress
from fractions import Fraction
from pathlib import Path

import av
from PIL import Image, ImageDraw, ImageFont

from tpt_fast.camera.events import Event
from tpt_fast.errors import SettingsError

_MILLISECOND = Fraction(1, 1000)
_INK, _PAPER = (255, 255, 255), (20, 90, 160)


class AnnotatedVideo:
    """The frames of one source that were looked at, each at its own time."""

    def __init__(self, path: Path) -> None:
        if path.suffix.lower() not in (".mp4", ".mkv", ".mov"):
            raise SettingsError(f"{path} must end in .mp4, .mkv or .mov")
        if path.exists() or not path.parent.is_dir():
            raise SettingsError(f"{path} {'already exists' if path.exists() else 'is in a folder that does not exist'}")
        self._path = path
        self._container: av.container.OutputContainer | None = None
        self._events: list[Event] = []  # of one frame
        self._start, self._last_tick = 0.0, -1

    def add(self, event: Event) -> None:
        if self._events and event.picture is not self._events[0].picture:
            self._write_frame()
        self._events.append(event)

    def close(self) -> None:
        if self._events:
            self._write_frame()
        if self._container:
            with self._container as container:
                container.mux(container.streams.video[0].encode())

    def abandon(self) -> None:
        with suppress(OSError, av.FFmpegError):
            if self._container:
                self._container.close()

    def _write_frame(self) -> None:
        events, self._events = self._events, []
        image = _draw(events)
        container = self._container = self._container or self._open(image, events[0].time)
        frame = av.VideoFrame.from_image(image)
        self._last_tick = max(self._last_tick + 1, round((events[0].time - self._start) / _MILLISECOND))
        frame.pts, frame.time_base = self._last_tick, _MILLISECOND
        container.mux(container.streams.video[0].encode(frame))

    def _open(self, image: Image.Image, start: float) -> av.container.OutputContainer:
        self._start = start
        # In fragments, so that a kill leaves a file that plays.
        container = av.open(
            f"file:{self._path}", "w", options={"movflags": "frag_keyframe+empty_moov", "flush_packets": "1"}
        )
        options = {"preset": "veryfast", "tune": "zerolatency", "g": "20"}
        codec = container.add_stream("h264", options=options).codec_context
        codec.width, codec.height = (side + side % 2 for side in image.size)
        codec.pix_fmt, codec.time_base = "yuv420p", _MILLISECOND
        return container


def _draw(events: list[Event]) -> Image.Image:
    assert events[0].picture is not None
    image = Image.fromarray(events[0].picture)
    size = max(12, image.height // 24)
    draw, font = ImageDraw.Draw(image), ImageFont.load_default(size)
    for event in events:
        left, top, width, height = event.box or (0, 0, *image.size)
        if event.box:
            draw.rectangle((left, top, left + width, top + height), outline=_PAPER, width=size // 6)
        answer = event.prediction
        text = f"{event.label or 'none of these'} {answer.score:.2f}" if answer else f"unknown: {event.reason}"
        text = (f"{event.roi}: " if event.roi else "") + text + ("" if event.label == event.confirmed else " ?")
        corner = max(left, 0) + size // 3, max(top, 0) + size // 6
        x0, y0, x1, y1 = draw.textbbox(corner, text, font)
        draw.rectangle((x0 - size // 3, y0 - size // 3, x1 + size // 3, y1 + size // 3), fill=_PAPER)
        draw.text(corner, text, _INK, font)
    return image
