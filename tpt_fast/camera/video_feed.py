"""A file, a network stream or a USB camera, decoded on a thread of its own."""

import threading
import time
from collections import deque

import av
import torch

from tpt_fast.camera import video
from tpt_fast.camera.addresses import Address
from tpt_fast.camera.connection import POLL_SECONDS, Connection
from tpt_fast.camera.feeds import Arrival, Frame, Notice
from tpt_fast.camera.playback import Playback
from tpt_fast.camera.playlists import PlaylistPlayer
from tpt_fast.camera.settings import Intake
from tpt_fast.vision.decode import Picture

_FIRST_RETRY_SECONDS = 0.5
_LONGEST_RETRY_SECONDS = 30.0
_MAX_HUNG_CONNECTIONS = 4
_MAX_NOTICES = 100
_FILE_WAIT_SECONDS = 1.0
_REFRESH_SECONDS = 0.1  # how stale a live frame may grow while it waits for its turn
_CLOSE_SECONDS = 0.2


class VideoFeed:
    """One frame waits at most. A live source replaces it with a newer one; a recording waits for its turn."""

    def __init__(self, address: Address, intake: Intake) -> None:
        self._address, self._options, self._fps, self._timeout = address, intake.options, intake.fps, intake.timeout
        self._live = address.scheme != "file"
        self._has_been_live = False
        self._player = PlaylistPlayer()
        self._online: bool | None = None
        self._convertible = True
        self._position = self._due = 0.0
        self._waiting: Arrival | None = None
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
            if self._address.scheme == "file" and not self._live:  # the wait keeps several files' rows in one order
                self._changed.wait_for(lambda: self._waiting or self._notices or self._ended, _FILE_WAIT_SECONDS)
            if self._notices:
                self._changed.notify_all()
                return self._notices.popleft()
            arrival, self._waiting = self._waiting, None
            if arrival:  # a little lateness is made up for
                self._due = max(self._due, time.monotonic() - 0.5 / self._fps) + 1 / self._fps
                self._changed.notify_all()
            return arrival

    def close(self) -> None:
        with self._changed:
            self._closed = True
            self._changed.notify_all()
        self._thread.join(_CLOSE_SECONDS)  # a read from a quiet peer cannot be cut short, and ends at its time-out

    def _run(self) -> None:
        pause, connections = _FIRST_RETRY_SECONDS, list[Connection]()
        while not self._closed:
            connections = [each for each in connections if each.is_alive()]
            if len(connections) < _MAX_HUNG_CONNECTIONS:
                connections.append(Connection(self._address, self._options, self._timeout, self._player))
                start, problem = time.monotonic(), self._use(connections[-1])
                if not self._live:
                    self._finish(problem)
                    return
                if self._online and time.monotonic() - start > self._timeout:
                    pause = _FIRST_RETRY_SECONDS
                self._set_online(False, problem)
            self._rest(pause)
            pause = min(2 * pause, _LONGEST_RETRY_SECONDS)

    def _use(self, connection: Connection) -> str | None:
        """Until the source ends or fails. Only the failure's text leaves here, since the exception holds the URL."""
        try:
            # FFmpeg has the time-out once to connect and once to probe.
            if not connection.settled.wait(2 * self._timeout if self._live else None):
                raise TimeoutError
            if not connection.is_open:
                self._player.forget()
                return connection.problem
            if not connection.is_recording:
                self._live = self._has_been_live = True
                return self._follow(connection)
            if self._has_been_live:  # what a stopped camera leaves behind is not played as news
                return "the stream ended"
            self._live = False
            self._play(connection)
        except Exception as error:
            return video.describe(error, self._timeout)
        finally:
            connection.release()
            connection.join(_CLOSE_SECONDS)
        return None

    def _follow(self, connection: Connection) -> str | None:
        """Packets are decoded when a frame is due, so that those before a key frame need not be."""
        newest, received, passed = None, time.monotonic(), 0
        while not self._closed:
            now, problem = time.monotonic(), connection.problem
            if now >= self._due or problem or connection.is_full or now - received > self._timeout:
                packets, arrived = connection.take()
                passed += len(packets)
                for frame in connection.decoder.decode_to_newest(packets):
                    if frame is not None:
                        newest, received = frame, arrived
                        self._set_online(True)
                    elif self._online:
                        newest = None
                        self._notify(Notice("error", time.time(), "damaged or lost frames are skipped"))
            if problem:
                return problem
            if now - received > self._timeout:
                return video.describe(TimeoutError(), self._timeout)
            if newest is not None and now >= self._due:
                if self._offer(connection, newest, received, max(passed - 1, 0)):
                    newest, passed = None, 0
                self._rest(min(1 / self._fps, _REFRESH_SECONDS) - (time.monotonic() - now))
            else:
                self._rest(min(max(self._due - now, POLL_SECONDS), _REFRESH_SECONDS))
        return None

    def _offer(self, connection: Connection, frame: av.VideoFrame, received: float, dropped: int) -> bool:
        """False if the frame that waited was taken meanwhile, so that none is due."""
        moment = time.time() - (time.monotonic() - received)
        picture = self._convert(connection, frame, moment)
        with self._changed:
            if time.monotonic() < self._due:
                return False
            dropped += self._waiting.dropped + 1 if self._waiting else 0
            self._waiting = Arrival(picture, moment, received, dropped) if picture else None
            return True

    def _play(self, connection: Connection) -> None:
        frame, picture = None, None
        for look in Playback(connection.container, connection.decoder, self._timeout).looks(self._fps):
            if isinstance(look, Notice):
                self._notify(look)
                continue
            is_held, frame, self._position = look.frame is frame, look.frame, look.time
            picture = picture if is_held else self._convert(connection, frame, look.time)
            with self._changed:
                self._changed.wait_for(lambda: self._waiting is None or self._closed)
                if self._closed:
                    return
                if picture:
                    self._waiting = Arrival(picture, look.time, time.monotonic(), look.dropped, is_held)
                    self._changed.notify_all()

    def _convert(self, connection: Connection, frame: av.VideoFrame, moment: float) -> Frame | None:
        was_convertible, self._convertible = self._convertible, False
        try:
            pixels = connection.display.show(frame)
        except (av.FFmpegError, ValueError) as error:
            if was_convertible:
                problem = f"its frames cannot be turned into RGB: {video.describe(error, self._timeout)}"
                self._notify(Notice("error", moment, problem))
            return None
        self._convertible = True
        return Frame(Picture.of(torch.from_numpy(pixels)))

    def _finish(self, problem: str | None) -> None:
        if problem:
            self._notify(Notice("error", self._position, problem))
        with self._changed:
            self._ended = True
            self._changed.notify_all()

    def _set_online(self, online: bool, problem: str | None = None) -> None:
        if self._online != online:
            self._online = online
            self._notify(Notice("online" if online else "offline", time.time(), problem))

    def _notify(self, notice: Notice) -> None:
        """No frame from before a notice comes after it."""
        with self._changed:
            self._changed.wait_for(lambda: self._live or self._closed or not (self._waiting or self._notices))
            self._waiting = None
            self._notices.append(notice)
            self._changed.notify_all()

    def _rest(self, seconds: float) -> None:
        with self._changed:
            self._changed.wait_for(lambda: self._closed, seconds)
