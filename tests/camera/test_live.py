"""Playlists and devices, and what a live source need not decode."""

import errno
import os
import time
from contextlib import contextmanager
from types import SimpleNamespace

import av
import numpy as np
import pytest

from tests.camera.clips import NO_REORDERING, panning, served, write_clip
from tests.support import wait_until
from tpt_fast.camera import Watch
from tpt_fast.camera.decoding import Decoder
from tpt_fast.camera.playlists import PlaylistPlayer

END = "#EXT-X-ENDLIST\n"
PROMPTLY = {"every_frame": True, "min_detail": 0, "timeout": 1, "input_options": {"analyzeduration": "100000"}}


def until(watch, kind):
    """The events before the first of this kind, and that one."""
    events = [next(watch)]
    while events[-1].kind != kind:
        events.append(next(watch))
    return events


def playlist(folder, greys):
    """Of half a second for each grey level."""
    pictures = [np.full((48, 64, 3), grey, np.uint8) for grey in greys for _ in range(5)]
    options = {"hls_time": "0.5", "hls_flags": "omit_endlist"}
    return write_clip(folder / "live.m3u8", pictures, settings={"g": "5", **NO_REORDERING}, options=options)


def greys(events):
    return list(dict.fromkeys(round(event.picture.mean(), -1) for event in events if event.prediction))


def test_a_live_playlist_that_goes_down_is_offline_and_is_tried_again(quick, tmp_path):
    path = playlist(tmp_path, [50, 100])
    with served(tmp_path) as address, Watch(quick, f"{address}/live.m3u8", **PROMPTLY) as watch:
        until(watch, "online")
        path.unlink()
        until(watch, "offline")
        playlist(tmp_path, [200] * 4)
        assert next(watch).kind == "online"
        assert greys(until(watch, "frame")) == [200]


def test_a_playlists_frames_come_at_their_own_pace(tmp_path, monkeypatch):
    with av.open(str(playlist(tmp_path, [50, 100]).with_name("live0.ts"))) as container:
        clock = [0.0]
        monkeypatch.setattr("tpt_fast.camera.playlists.time", SimpleNamespace(monotonic=lambda: sum(clock)))
        packets = (packet for packet in container.demux() if packet.size)
        assert [round(sum(clock), 3) for _ in PlaylistPlayer().play(packets, clock.append)] == [0, 0.1, 0.2, 0.3, 0.4]


@pytest.mark.parametrize("ending", ["", END], ids=["stale", "finished"])
def test_what_a_stopped_camera_leaves_in_its_playlist_is_not_played_again(quick, tmp_path, monkeypatch, ending):
    path, attempts, real_open = playlist(tmp_path, [50, 100]), [], av.open

    def open_counted(target, *arguments, **options):
        if str(target).startswith("http"):
            attempts.append(target)
            if len(attempts) == 3:
                playlist(tmp_path, [200] * 4)
        return real_open(target, *arguments, **options)

    monkeypatch.setattr(av, "open", open_counted)
    with served(tmp_path) as address, Watch(quick, f"{address}/live.m3u8", **PROMPTLY) as watch:
        until(watch, "online")
        path.write_text(path.read_text() + ending)
        until(watch, "offline")
        assert greys(until(watch, "frame")) == [200]


def test_a_finished_playlist_is_a_recording(quick, tmp_path):
    path = playlist(tmp_path, [50, 100, 150])
    path.write_text(path.read_text() + END)
    with served(tmp_path) as address:
        assert [e.time for e in Watch(quick, f"{address}/live.m3u8", fps=2, every_frame=True)] == [0, 0.5, 1]


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="it needs a named pipe")
def test_a_device_whose_read_hangs_goes_offline(quick, tmp_path):
    """FFmpeg's time-out cannot end a read from a pipe, or from a camera's driver."""
    os.mkfifo(tmp_path / "camera")
    settings = {"input_format": "rawvideo", "input_options": {"video_size": "32x32", "pixel_format": "gray"}}
    with (
        (tmp_path / "camera").open("r+b", 0) as pipe,
        Watch(quick, tmp_path / "camera", timeout=1, **settings) as watch,
    ):
        pipe.write(bytes(32 * 32 * 4))
        assert next(watch).kind == "online"
        assert until(watch, "offline")[-1].error == "no frame for 1 s"


class Device:
    """FFmpeg's capture formats, as their sources have it: the rate is checked, and a read with no frame fails at once
    or, if it may, blocks."""

    def __init__(self, monkeypatch, form, rates=None):
        self.is_stalled, self.opened, self._is_busy = False, [], False
        self._form, self._rates, self._open = form, rates, av.open
        monkeypatch.setattr(av, "open", self.open)

    def __getattr__(self, name):
        return getattr(self._container, name)

    def open(self, target, format, options, timeout):
        assert format == self._form
        if self._is_busy or (self._rates and options.get("framerate", "29.97") not in self._rates):
            raise av.error.OSError(errno.EIO, "Input/output error")
        self._container = self._open(
            "testsrc=size=64x48", format="lavfi", options={"fflags": options.get("fflags", "0")}
        )
        self._is_busy = True
        self.opened.append(target)
        return self

    def demux(self):
        while self.is_stalled and not self._container.flags & av.container.Flags.non_block.value:
            time.sleep(0.01)
        if not self.is_stalled:
            yield next(self._container.demux())
        raise av.error.BlockingIOError(errno.EAGAIN, "Resource temporarily unavailable")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._container.close()
        self._is_busy = False


@contextmanager
def camera_zero(monkeypatch, platform, classifier, **options):
    with monkeypatch.context() as patch:
        patch.setattr("sys.platform", platform)
        watch = Watch(classifier, 0, **options)
    with watch:
        yield watch


def test_a_stalled_usb_camera_is_closed_and_opened_again(quick, monkeypatch):
    device = Device(monkeypatch, "v4l2")
    with camera_zero(monkeypatch, "linux", quick, timeout=1) as watch:
        assert next(watch).kind == "online"
        device.is_stalled = True
        assert until(watch, "offline")[-1].error == "no frame for 1 s"
        wait_until(lambda: len(device.opened) > 1, 10)
        device.is_stalled = False
        assert next(watch).kind == "online"
    assert set(device.opened) == {"/dev/video0"}


@pytest.mark.parametrize(
    ("rate", "options", "kind"),
    [("30", {}, "online"), ("25", {}, "online"), ("29.97", {}, "online"), ("30", {"framerate": "12"}, "offline")],
)
def test_a_macs_camera_opens_at_a_rate_that_it_has_unless_one_is_given(quick, monkeypatch, rate, options, kind):
    Device(monkeypatch, "avfoundation", [rate])
    with camera_zero(monkeypatch, "darwin", quick, input_options=options) as watch:
        assert next(watch).kind == kind


@pytest.mark.parametrize(
    ("name", "codec", "settings", "decoded"),
    [
        ("a.mkv", "h264", NO_REORDERING, [1, 7, 5, 2, 7, 6, 3]),
        ("a.mkv", "hevc", NO_REORDERING, [1, 7, 5, 2, 7, 6, 3]),
        ("a.avi", "mjpeg", {}, [1] * 7),
        ("a.mkv", "h264", {}, None),
    ],
)
def test_frames_that_nobody_will_see_are_not_decoded(frames, tmp_path, name, codec, settings, decoded):
    path = write_clip(tmp_path / name, panning(frames["coffee"], 43), codec, settings=settings)
    with av.open(str(path)) as container:
        expected = {frame.pts: frame.to_ndarray() for frame in container.decode(video=0)}
    with av.open(str(path)) as container:
        decoder, packets = Decoder(container.streams.video[0]), [each for each in container.demux() if each.size]
        batches = [packets[:1], *(packets[start : start + 7] for start in range(1, 43, 7))]
        results = [list(decoder.decode_to_newest(batch)) for batch in batches]
        assert all(np.array_equal(frame.to_ndarray(), expected[frame.pts]) for result in results for frame in result)
        if decoded:
            assert [result[-1].pts for result in results] == [batch[-1].pts for batch in batches]
            assert list(map(len, results)) == decoded
        else:
            assert sum(map(len, results)) + len(decoder.drain()) == 43
