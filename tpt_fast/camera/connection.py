"""One attempt at a source. It has a thread of its own, since FFmpeg's reads from devices and pipes can hang."""

import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, suppress

from tpt_fast.camera import video
from tpt_fast.camera.addresses import Address
from tpt_fast.camera.decoding import Decoder, Packet, mark_damage
from tpt_fast.camera.display import Display
from tpt_fast.camera.playlists import PlaylistPlayer

POLL_SECONDS = 0.01

_MAX_WAITING_BYTES, _MAX_WAITING_PACKETS = 32 * 2**20, 64


class Connection(threading.Thread):
    """It keeps a live source's packets until they are asked for. A recording it only holds open."""

    container: video.Container
    decoder: Decoder
    display: Display

    def __init__(self, address: Address, options: Mapping[str, str], timeout: float, player: PlaylistPlayer) -> None:
        super().__init__(name="tpt-fast-connection", daemon=True)
        self.is_open = self.is_recording = False
        self.settled = threading.Event()
        """Set once it is open, or has failed."""
        self.problem: str | None = None
        """Why no more packets will come. It is only text, since PyAV's exceptions hold the URL."""
        self._address, self._options, self._timeout, self._player = address, options, timeout, player
        self._packets: list[Packet] = []
        self._bytes, self._arrived = 0, 0.0
        self._lock, self._released = threading.Lock(), threading.Event()
        self.start()

    @property
    def is_full(self) -> bool:
        return self._bytes > _MAX_WAITING_BYTES or len(self._packets) >= _MAX_WAITING_PACKETS

    def take(self) -> tuple[list[Packet], float]:
        """The packets since the last call, and when the newest came, on the monotonic clock."""
        with self._lock:
            packets, self._packets, self._bytes = self._packets, [], 0
            return packets, self._arrived

    def release(self) -> None:
        """No packet or frame may outlive this, as a device's lie in its own memory."""
        self._released.set()

    def run(self) -> None:
        with ExitStack() as stack:
            try:
                self.container = stack.enter_context(video.open_video(self._address, self._options, self._timeout))
                stream = video.video_stream(self.container)
                self.decoder, self.display = Decoder(stream), Display(stream)
                self.is_recording = video.is_recording(self._address, self.container)
                self.is_open = True
                self.settled.set()
                if not self.is_recording:
                    self._collect()
                    self.problem = "the stream ended"
            except Exception as error:
                self.problem = video.describe(error, self._timeout)
            self.settled.set()
            self._released.wait()
            self.take()

    def _collect(self) -> None:
        packets = mark_damage(self._read())
        for packet in self._player.play(packets, self._released.wait) if video.is_playlist(self.container) else packets:
            with self._lock:
                self._packets.append(packet)
                self._bytes, self._arrived = self._bytes + packet.size, time.monotonic()
            while self.is_full and not self._released.wait(POLL_SECONDS):
                pass

    def _read(self) -> Iterator[Packet]:
        stream = video.video_stream(self.container)
        while not self._released.is_set():
            with suppress(BlockingIOError):  # a device has no frame yet
                for packet in self.container.demux():  # all streams, or sound alone would keep it from returning
                    if self._released.is_set():
                        return
                    if packet.stream is stream and packet.size:
                        yield packet
                return
            time.sleep(POLL_SECONDS)
