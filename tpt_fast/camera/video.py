"""Decoding with PyAV."""

import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from fractions import Fraction
from typing import Any

import av
import numpy as np

from tpt_fast.camera.addresses import Address, hide_secrets
from tpt_fast.errors import SourceError

_LONGEST_GAP_SECONDS = 10

Container = av.container.InputContainer


def open_video(address: Address, options: Mapping[str, str], timeout: float) -> Container:
    # Over UDP, every lost packet smears the picture until the next key frame.
    defaults = {"rtsp_transport": "tcp"} if address.scheme.startswith("rtsp") else {}
    container = av.open(
        address.target,
        format=address.format,
        options={**defaults, **options},
        timeout=None if address.scheme == "file" else timeout,
    )
    if not container.streams.video:
        container.close()
        raise SourceError("it holds no video")
    return container


def is_recording(address: Address, container: Container) -> bool:
    return address.scheme == "file" or (
        address.scheme in ("http", "https") and bool(container.duration or (container.size or 0) > 0)
    )


def live_frames(container: Container, timeout: float, stopped: Callable[[], bool]) -> Iterator[av.VideoFrame]:
    stream, last = container.streams.best("video"), time.monotonic()
    for packet in container.demux():  # all streams, because sound alone would keep PyAV's time-out from firing
        if stopped():
            return
        for frame in (_decode(packet) or ()) if packet.stream is stream else ():
            last = time.monotonic()
            yield frame
        if time.monotonic() - last > timeout:
            raise TimeoutError


def recorded_frames(container: Container) -> Iterator[tuple[Fraction, av.VideoFrame]]:
    """Every frame with its exact time from the first. Damage is raised once all that can be read has been."""
    stream: Any = container.streams.best("video")
    interval, damaged = 1 / Fraction(stream.guessed_rate or 25), 0
    may_jump = av.format.Flags.ts_discont in av.format.Flags(container.format.flags)
    moment, last_pts = -interval, None
    for packet in container.demux(stream):
        frames = _decode(packet)
        damaged += frames is None
        for frame in frames or ():
            step = interval if frame.pts is None or last_pts is None else (frame.pts - last_pts) * stream.time_base
            is_join = step < -1 or (may_jump and step > _LONGEST_GAP_SECONDS)  # of two recordings
            moment, last_pts = moment + (interval if is_join else step), frame.pts
            yield moment, frame
    if damaged or moment < 0:
        raise SourceError(f"{damaged} damaged packet(s) were skipped" if damaged else "it holds no frames")


def sample(frames: Iterable[tuple[Fraction, av.VideoFrame]], fps: float) -> Iterator[tuple[float, av.VideoFrame, int]]:
    """The first frame of each 1/fps seconds, with its time and the count passed over. It uses no clock."""
    rate, period, dropped = Fraction(fps).limit_denominator(10**6), None, 0
    for moment, frame in frames:
        if period == (period := moment * rate // 1):
            dropped += 1
        else:
            yield float(moment), frame, dropped
            dropped = 0


def upright_rgb(frame: av.VideoFrame) -> np.ndarray:
    return np.rot90(frame.to_ndarray(format="rgb24"), round(frame.rotation / 90))


def describe(error: Exception, timeout: float) -> str:
    """PyAV's own text holds the whole URL."""
    if isinstance(error, TimeoutError | av.error.ExitError):
        return f"no frame for {timeout:g} s"
    return hide_secrets(getattr(error, "strerror", None) or str(error) or type(error).__name__)


def _decode(packet: Any) -> list[av.VideoFrame] | None:
    try:
        return list(packet.decode())
    except av.error.InvalidDataError:
        return None
