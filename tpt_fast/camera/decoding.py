"""From packets to the frames that can be trusted."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from typing import Any

import av
from av.video.frame import PictureType

from tpt_fast.errors import SourceError

LONGEST_GAP_SECONDS = 10
"""A longer one, where a stream breaks off, lies between two recordings."""

type Packet = av.Packet[Any]


def mark_damage(packets: Iterable[Packet]) -> Iterator[Packet]:
    """Puts `is_corrupt` right. FFmpeg's parsers set it one packet early, and also where whole recordings meet."""
    packets, follows_mark = iter(packets), False
    for first in packets:
        run = [first, *islice(packets, 2 if first.is_corrupt else 0)]
        if len(run) == 3 and _is_seam(*run):
            first.is_corrupt = False
        for packet in run:
            packet.is_corrupt, follows_mark = packet.is_corrupt or follows_mark, packet.is_corrupt
            yield packet


def _is_seam(marked: Packet, last: Packet, first: Packet) -> bool:
    """Whether a key frame starts another recording, or the next part of this one with no frame missing."""
    if not first.is_keyframe or marked.dts is None or last.dts is None or first.dts is None:
        return False
    step = first.dts - last.dts
    if step < 0 or step * first.time_base > LONGEST_GAP_SECONDS:
        return True
    return not last.is_keyframe and step < 1.5 * (last.dts - marked.dts)


class Decoder:
    """Frames build on one another, so after damage it gives none until the next sound key frame."""

    def __init__(self, stream: av.VideoStream) -> None:
        if stream.codec_context is None:
            raise SourceError("FFmpeg has no decoder for its video")
        self._context = stream.codec_context
        # With more threads, H.264's decoder stops marking damaged frames. Few cameras' streams can use them anyway.
        self._context.thread_count = 1
        if self._context.name == "hevc":  # which otherwise drops frames with a lost reference, and says nothing
            self._context.flags |= av.codec.context.Flags.output_corrupt
        self._context.open()
        self._has_begun = self._is_broken = self._keys_stand_alone = False

    def decode(self, packets: Iterable[Packet]) -> Iterator[av.VideoFrame | None]:
        """None stands where a loss begins."""
        for packet in packets:
            self._has_begun |= packet.is_keyframe
            if self._is_broken and (packet.is_corrupt or not packet.is_keyframe):
                continue
            frames, is_sound = ([], False) if packet.is_corrupt else self._frames_of(packet)
            yield from frames
            self._is_broken = not is_sound and self._has_begun  # to join a stream between two key frames is no loss
            if self._is_broken:
                self._context.flush_buffers()
                yield None

    def drain(self) -> list[av.VideoFrame]:
        """The frames that it holds back to put them in order."""
        return self._frames_of(None)[0]

    def decode_to_newest(self, packets: Sequence[Packet]) -> Iterator[av.VideoFrame | None]:
        """As `decode`, but it passes over the packets that the last frame does not build on."""
        keys = [index for index, packet in enumerate(packets) if packet.is_keyframe and not packet.is_corrupt]
        if self._keys_stand_alone and keys and keys[-1] and not any(packet.is_corrupt for packet in packets):
            self._context.flush_buffers()
            packets = packets[keys[-1] :]
        return self.decode(packets)

    def _frames_of(self, packet: "Packet | None") -> tuple[list[av.VideoFrame], bool]:
        """Those before any damage, and whether there was none."""
        with suppress(av.FFmpegError):
            frames = self._context.decode(packet)
            if packet is not None and packet.is_keyframe:
                # Not so if frames are reordered, or if the picture is refreshed strip by strip.
                self._keys_stand_alone = [(f.pts, f.pict_type) for f in frames] == [(packet.pts, PictureType.I)]
            for index, frame in enumerate(frames):
                if frame.is_corrupt or frame.decode_error_flags:
                    return frames[:index], False
            return frames, True
        return [], False
