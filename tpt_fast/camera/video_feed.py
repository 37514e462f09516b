"""A file, a network stream or a USB camera, decoded on a thread of its own."""

import threading
import time
from collections import deque
from collections.abc import Mapping
from typing import NamedTuple

import av

from tpt_fast.camera import video
from tpt_fast.camera.addresses import Address
from tpt_fast.camera.feeds import Arrival, Frame, Notice

_FIRST_RETRY_SECONDS = 0.5
_LONGEST_RETRY_SECONDS = 30.0
_MAX_NOTICES = 100
_FILE_WAIT_SECONDS = 1.0
_CLOSE_SECONDS = 0.2


class _Decoded(NamedTuple):
    frame: av.VideoFrame
    time: float
    received: float
    dropped: int


class VideoFeed:
    """One frame waits at most. A live source replaces it with each newer one; a recording waits for its turn."""

    def __init__(self, address: Address, options: Mapping[str, str], fps: float, timeout: float) -> None:
        self._address, self._options, self._fps, self._timeout = address, options, fps, timeout
        self._live = address.scheme != "file"
        self._online: bool | None = None
        self._convertible = True
        self._position = 0.0
        self._due = 0.0
        self._waiting: _Decoded | None = None
        self._notices = deque[Notice](maxlen=_MAX_NOTICES)
        self._ended = self._closed = False
        self._changed = threading.Condition()
        self._thread = threading.Thread(target=self._run, name="tpt-fast-video", daemon=True)
        self._thread.start()

    @property
    def finished(self) -> bool:
        return self._ended and self._waiting is None and not self._notices

    def take(self) -> Arrival | Notice | None:
        with self._changed:
            if self._address.scheme == "file":  # worth waiting for, as it keeps several files' rows in one order
                self._changed.wait_for(lambda: self._waiting or self._ended, _FILE_WAIT_SECONDS)
            if self._notices:
                return self._notices.popleft()
            now = time.monotonic()
            if self._waiting is None or (self._live and now < self._due):
                return None
            self._due = max(self._due, now - 0.5 / self._fps) + 1 / self._fps  # a little lateness is made up for
            decoded, self._waiting = self._waiting, None
            self._changed.notify_all()
        return self._convert(decoded)

    def _convert(self, decoded: _Decoded) -> Arrival | Notice | None:
        was_convertible, self._convertible = self._convertible, False
        try:
            picture = video.upright_rgb(decoded.frame)
        except (av.FFmpegError, ValueError) as error:
            problem = f"its frames cannot be turned into RGB: {video.describe(error, self._timeout)}"
            return Notice("error", decoded.time, problem) if was_convertible else None
        self._convertible = True
        return Arrival(Frame(picture), *decoded[1:])

    def close(self) -> None:
        with self._changed:
            self._closed = True
            self._changed.notify_all()
        self._thread.join(_CLOSE_SECONDS)  # a read from a quiet peer cannot be cut short, and ends at its time-out

    def _run(self) -> None:
        pause = _FIRST_RETRY_SECONDS
        while not self._closed:
            start, problem = time.monotonic(), self._read()
            with self._changed:
                if not self._live:
                    self._finish(problem)
                    return
                if self._online and time.monotonic() - start > self._timeout:
                    pause = _FIRST_RETRY_SECONDS
                self._waiting = None
                self._set_online(False, problem or "the stream ended")
                self._changed.wait_for(lambda: self._closed, pause)
            pause = min(2 * pause, _LONGEST_RETRY_SECONDS)

    def _read(self) -> str | None:
        """Until the source ends or fails. Only the failure's text leaves here, since the exception holds the URL."""
        try:
            with video.open_video(self._address, self._options, self._timeout) as container:
                self._live = not video.is_recording(self._address, container)
                (self._follow if self._live else self._play)(container)
        except Exception as error:
            return video.describe(error, self._timeout)
        return None

    def _follow(self, container: video.Container) -> None:
        for frame in video.live_frames(container, self._timeout, lambda: self._closed):
            with self._changed:
                self._set_online(True)
                dropped = self._waiting.dropped + 1 if self._waiting else 0
                self._waiting = _Decoded(frame, time.time(), time.monotonic(), dropped)

    def _play(self, container: video.Container) -> None:
        for moment, frame, dropped in video.sample(video.recorded_frames(container), self._fps):
            with self._changed:
                self._changed.wait_for(lambda: self._waiting is None or self._closed)
                if self._closed:
                    return
                self._waiting, self._position = _Decoded(frame, moment, time.monotonic(), dropped), moment
                self._changed.notify_all()

    def _finish(self, problem: str | None) -> None:
        if problem:
            self._changed.wait_for(lambda: self._waiting is None or self._closed)
            self._notices.append(Notice("error", self._position, problem))
        self._ended = True
        self._changed.notify_all()

    def _set_online(self, online: bool, problem: str | None = None) -> None:
        if self._online != online:
            self._online = online
            self._notices.append(Notice("online" if online else "offline", time.time(), problem))
