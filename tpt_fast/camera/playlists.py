"""A live HLS or DASH playlist, which hands over seconds of video at once, and keeps them after its camera stops."""

import time
import zlib
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from itertools import dropwhile

from tpt_fast.camera.decoding import LONGEST_GAP_SECONDS, Packet

_REMEMBERED_PACKETS = 4096  # FFmpeg starts three segments from the end
_MAX_LATENESS_SECONDS = 1.0


class PlaylistPlayer:
    """It outlasts a connection."""

    def __init__(self) -> None:
        self._played = deque[tuple[int | None, int]](maxlen=_REMEMBERED_PACKETS)

    def play(self, packets: Iterable[Packet], wait: Callable[[float], object]) -> Iterator[Packet]:
        """Those that are new, each at its time, or only a segment's last frame would be seen."""
        played, due, last = set(self._played), time.monotonic(), None
        for packet in dropwhile(lambda each: _fingerprint(each) in played, packets):
            step = 0.0 if last is None or packet.dts is None else float((packet.dts - last) * packet.time_base)
            last, now = packet.dts, time.monotonic()
            due = max(due, now - _MAX_LATENESS_SECONDS) + (step if 0 < step < LONGEST_GAP_SECONDS / 2 else 0)
            wait(due - now)
            self._played.append(_fingerprint(packet))
            yield packet

    def forget(self) -> None:
        """A server that was out of reach starts afresh."""
        self._played.clear()


def _fingerprint(packet: Packet) -> tuple[int | None, int]:
    return packet.dts, zlib.crc32(bytes(packet))
