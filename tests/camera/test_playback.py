"""Recordings that are damaged, cut, or hold a frame for long."""

import numpy as np
import pytest

from tests.camera.clips import NO_REORDERING, packet_spans, panning, write_clip
from tpt_fast.camera import Watch

TS_PACKET = 188


def read(classifier, path, fps=10):
    events = list(Watch(classifier, path, fps=fps, every_frame=True))
    return {round(e.time, 2): e.picture for e in events if e.prediction}, [e for e in events if e.error]


@pytest.mark.parametrize("codec", ["h264", "hevc"])
@pytest.mark.parametrize("settings", [NO_REORDERING, {}], ids=["in order", "reordered"])
@pytest.mark.parametrize("damaged", ["key frame", "other frame"])
def test_no_frame_counts_from_lost_packets_to_the_next_key_frame(quick, frames, tmp_path, codec, settings, damaged):
    path = write_clip(tmp_path / "road.ts", panning(frames["coffee"], 30), codec, settings=settings)
    whole, errors = read(quick, path)
    assert (len(whole), errors) == (30, [])

    data, spans = path.read_bytes(), packet_spans(path)
    start, size = max(spans[7:12] if damaged == "key frame" else spans[11:15], key=lambda span: span[1])
    hole = start + TS_PACKET * (size // TS_PACKET // 2)
    path.write_bytes(data[:hole] + data[hole + TS_PACKET :])
    seen, (error,) = read(quick, path)
    assert "damaged or lost frames were skipped up to 2.00 s" in error.error
    assert 0.2 < error.time < 1.4
    assert [time for time in seen if time > error.time] == [time for time in whole if time >= 2]
    assert all(np.array_equal(picture, whole[time]) for time, picture in seen.items())


def test_damage_that_only_the_decoder_notices(quick, frames, tmp_path):
    path = write_clip(tmp_path / "disk.mp4", panning(frames["coffee"], 30), settings=NO_REORDERING)
    data, (start, size) = bytearray(path.read_bytes()), packet_spans(path)[10]
    data[start + size // 2 : start + size] = b"\xff" * (size - size // 2)
    path.write_bytes(data)
    seen, errors = read(quick, path, fps=2)
    assert (list(seen), len(errors)) == ([0, 0.5, 2, 2.5], 1)


@pytest.mark.parametrize("second_start", [0, 20, 500], ids=["again from 0", "runs on", "later"])
def test_a_seam_between_recordings_is_no_loss(quick, frames, tmp_path, second_start):
    parts = [
        write_clip(
            tmp_path / "part.ts", [frames["cat"]] * 20, ticks=range(start, start + 20), settings=NO_REORDERING
        ).read_bytes()
        for start in (0, second_start)
    ]
    (tmp_path / "joined.ts").write_bytes(b"".join(parts))
    seen, errors = read(quick, tmp_path / "joined.ts")
    assert (list(seen), errors) == ([tick / 10 for tick in range(40)], [])


@pytest.mark.parametrize(
    ("name", "codec", "past_a_frame"),
    [
        ("a.avi", "mjpeg", -8),
        ("a.avi", "h264", 40),
        ("a.mkv", "h264", 40),
        ("a.flv", "h264", 0),
        ("a.mp4", "h264", 0),
        ("a.ts", "hevc", 100),
    ],
)
def test_a_cut_file_gives_what_it_holds_and_one_error(quick, frames, tmp_path, name, codec, past_a_frame):
    options = {"movflags": "faststart"} if name == "a.mp4" else {}
    path = write_clip(tmp_path / name, panning(frames["coffee"], 30), codec, options=options)
    seen, errors = read(quick, path, fps=2)
    assert (list(seen), errors) == ([0, 0.5, 1, 1.5, 2, 2.5], [])

    path.write_bytes(path.read_bytes()[: packet_spans(path)[20][0] + past_a_frame])
    seen, (error,) = read(quick, path, fps=2)
    assert list(seen)[:4] == [0, 0.5, 1, 1.5]
    assert "cut off" in error.error


@pytest.mark.parametrize("suffix", ["mkv", "mp4", "ts"])
def test_a_held_frame_counts_for_as_long_as_it_stands(classifier, frames, tmp_path, suffix):
    shots = [frames[name] for name in ("cat", "rocket", "cat", "coffee", "cat")]
    path = write_clip(tmp_path / f"screen.{suffix}", shots, ticks=[0, 10, 11, 20, 170], settings=NO_REORDERING)
    events = list(Watch(classifier.with_method("zero-shot"), path, every_frame=True))
    assert [(e.label, e.since, e.time) for e in events if e.kind == "change"] == [("cat", 0, 0.5), ("coffee", 2, 2.5)]
    assert [e.time for e in events if e.label == "coffee"] == [2 + count / 4 for count in range(60)]
    assert [e.time for e in events if e.label == "coffee" and not e.reused] == [2, 12]


def test_the_last_frame_stands_until_the_sound_ends(quick, frames, tmp_path):
    seen, errors = read(quick, write_clip(tmp_path / "talk.mkv", [frames["cat"]] * 2, sound=3), fps=1)
    assert (list(seen), errors) == ([0, 1.1, 2.1], [])


def test_a_high_fps_repeats_no_frame_of_an_ordinary_video_and_a_hold_has_a_limit(quick, frames, tmp_path):
    assert len(read(quick, write_clip(tmp_path / "a.mp4", [frames["cat"]] * 5), fps=1000)[0]) == 5
    year = write_clip(tmp_path / "year.mkv", [frames["cat"]] * 2, ticks=[0, 3 * 10**8], settings=NO_REORDERING)
    assert list(read(quick, year, fps=0.005)[0]) == [0, 200, 400, 3 * 10**7]
