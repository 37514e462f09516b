"""Which frames of a recording are looked at, and what it lacks. No clock is used."""

from collections.abc import Iterator
from fractions import Fraction
from typing import NamedTuple

import av

from tpt_fast.camera import video
from tpt_fast.camera.decoding import LONGEST_GAP_SECONDS, Decoder, Packet, mark_damage
from tpt_fast.camera.feeds import Notice

_LONGEST_HOLD_SECONDS = Fraction(600)
_SLOWEST_MOTION_SECONDS = Fraction(1, 4)  # between frames; a slower video is a series of held pictures
_BREAK_REACH_SECONDS = 2
_SHORTFALL_SECONDS = 0.15  # headers round, and leave out codecs' delays
_TS_PACKET_BYTES = (188, 192, 204)


class Look(NamedTuple):
    frame: av.VideoFrame
    time: float
    dropped: int


class _Shown(NamedTuple):
    frame: av.VideoFrame
    start: Fraction
    seconds: Fraction


class Playback:
    def __init__(self, container: video.Container, decoder: Decoder, timeout: float) -> None:
        self._container, self._decoder, self._timeout = container, decoder, timeout
        self._stream = video.video_stream(container)
        rate = self._stream.guessed_rate
        self._interval = Fraction(rate.den, rate.num) if rate else Fraction(1, 25)
        self._may_jump = av.format.Flags.ts_discont in av.format.Flags(container.format.flags)
        # By its own timestamps: how far any of its streams has reached, and where the video last broke off.
        self._end = Fraction(0)
        self._break: int | None = None
        self._failure: str | None = None

    def looks(self, fps: float) -> Iterator[Look | Notice]:
        """The first frame of each 1/fps seconds. One that is held comes again for as long as it stands."""
        rate, period, dropped = Fraction(fps).limit_denominator(10**6), None, 0
        beat = max(1 / rate, min(self._interval, _SLOWEST_MOTION_SECONDS))
        for shown in self._timeline():
            if isinstance(shown, Notice):
                yield shown
                continue
            for count in range(max(1, round(min(shown.seconds, _LONGEST_HOLD_SECONDS) / beat))):
                moment = shown.start + count * beat
                if period == (period := moment * rate // 1):
                    dropped += 1
                else:
                    yield Look(shown.frame, float(moment), dropped)
                    dropped = 0

    def _timeline(self) -> Iterator[_Shown | Notice]:
        """Every sound frame at its exact time from the first."""
        last, moment, follows_loss = None, Fraction(0), False
        for frame in self._frames():
            if frame is None:
                follows_loss = True
                continue
            step = Fraction(0) if last is None else self._step(last, frame)
            if last is not None:
                yield _Shown(last, moment, Fraction(0) if follows_loss else step)
            if follows_loss:
                yield Notice(
                    "error", float(moment), f"damaged or lost frames were skipped up to {float(moment + step):.2f} s"
                )
            last, moment, follows_loss = frame, moment + step, False
        problem = self._failure or self._cut() or ("its last frames are damaged" if follows_loss else None)
        if last is not None:
            yield _Shown(last, moment, Fraction(0) if problem else self._last_stand(last))
        if problem or last is None:
            yield Notice("error", float(moment), problem or "it holds no frames")

    def _step(self, last: av.VideoFrame, frame: av.VideoFrame) -> Fraction:
        """The jump between two recordings in one file is closed up."""
        before, after = last.best_effort_timestamp, frame.best_effort_timestamp  # an AVI's own are out of order
        if before is None or after is None:
            return self._interval
        step = self._seconds(after - before)
        broke_off = self._break is not None and abs(self._seconds(self._break - before)) < _BREAK_REACH_SECONDS
        longest = LONGEST_GAP_SECONDS if broke_off else _LONGEST_HOLD_SECONDS
        return self._interval if step < -1 or (self._may_jump and step > longest) else step

    def _last_stand(self, last: av.VideoFrame) -> Fraction:
        """The last frame stands until the sound ends too, where all streams keep to one clock."""
        if last.pts is None or self._may_jump:
            return self._seconds(last.duration)
        return self._end - self._seconds(last.pts)

    def _frames(self) -> Iterator[av.VideoFrame | None]:
        yield from self._decoder.decode(mark_damage(self._packets()))
        yield from self._decoder.drain()

    def _packets(self) -> Iterator[Packet]:
        try:
            for packet in self._container.demux():
                if (start := packet.dts if packet.pts is None else packet.pts) is not None:
                    self._end = max(self._end, (start + (packet.duration or 0)) * packet.time_base)
                if packet.stream is self._stream and packet.size:
                    self._break = packet.pts if packet.is_corrupt else self._break
                    yield packet
        except av.FFmpegError as error:  # what was read is still given
            self._failure = video.describe(error, self._timeout)

    def _cut(self) -> str | None:
        container, size = self._container, self._container.size or 0
        if container.format.name == "mpegts" and size > 0 and all(size % each for each in _TS_PACKET_BYTES):
            return "it is cut off in the middle of a packet"
        if container.duration_estimation_method != "stream" or not self._end:  # no header states a length
            return None
        # FFmpeg shortens a cut AVI's duration to fit, but keeps its count of frames, each at least a tick long.
        stated = max((container.duration or 0) / av.time_base, float(self._seconds(self._stream.frames)))
        if self._end + self._interval + _SHORTFALL_SECONDS < stated:
            return f"it is cut off {stated - self._end:.2f} s before its stated end"
        return None

    def _seconds(self, ticks: int) -> Fraction:
        return ticks * self._stream.time_base
