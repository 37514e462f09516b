"""Which recent frames are kept to teach from."""

from types import SimpleNamespace

import numpy as np

from tests.support import blotches
from tpt_fast.camera import Event
from tpt_fast.site.web.album import MAX_SHOTS, Album

STILL = blotches(0)


def show(album, time, picture, label="empty", kind="frame", confirmed="empty"):
    answer = SimpleNamespace(label=label, score=0.9)
    album.consider(Event(kind, "a", time, prediction=answer, confirmed=confirmed, picture=picture.copy()))


def visited(colour, left=30, size=24):
    picture = STILL.copy()
    picture[20 : 20 + size, left : left + size] = colour
    return picture


def test_a_missed_event_is_kept_and_noise_is_not():
    album, random = Album(10**6), np.random.default_rng(0)
    show(album, 0, STILL, confirmed=None)
    show(album, 1, STILL, kind="change")
    show(album, 20, visited(0))
    show(album, 30, visited(255), "car")
    for time in range(40, 140):
        show(album, time, (0.95 * STILL + random.normal(0, 3, STILL.shape)).clip(0, 255).astype(np.uint8))
    assert [(each.time, each.kind) for each in album.shots] == [(1, "change"), (20, "unchanged"), (30, "unconfirmed")]


def test_neither_a_long_commotion_nor_a_ticking_clock_pushes_out_the_events_before():
    album = Album(10**6)
    for time in range(0, 400, 100):
        show(album, time, visited(255 * (time % 200 // 100), time // 6))
    for step in range(18):
        show(album, 500 + step / 2, blotches(1 + step))
    for step in range(300):
        ticking = STILL.copy()
        ticking[:2, 3 * (step % 30) : 3 * (step % 30) + 3] = 255 * (step // 30 % 2)
        show(album, 600 + step, ticking)
    times = [each.time for each in album.shots]
    assert (len(times), times[:4]) == (MAX_SHOTS, [0, 100, 200, 300])
    assert any(500 <= time < 600 for time in times)


def test_a_busy_label_leaves_room_for_the_small_events_of_a_quiet_one():
    album = Album(10**6)
    for number in range(5):
        show(album, 60 * number, visited(0, 15 * number, 8))
    for number in range(20):
        show(album, 600 + 60 * number, blotches(1 + number), "car")
    assert [each.label for each in album.shots] == ["empty"] * 5 + ["car"] * 7


def test_old_frames_make_way_in_the_end():
    album = Album(10**6)
    for number in range(MAX_SHOTS):
        show(album, 60 * number, blotches(1 + number))
    for number in range(6):
        show(album, 10**6 + 60 * number, visited(0, 12 * number))
    assert sum(each.time >= 10**6 for each in album.shots) == 6


def test_its_bytes_are_bounded_and_large_frames_are_reduced():
    album, random = Album(600_000), np.random.default_rng(0)
    for number in range(8):
        grain = random.integers(0, 90, (1080, 1920, 3), np.uint8)
        show(album, 60 * number, blotches(number, (1920, 1080)) // 2 + grain)
    assert 2 < len(album.shots) < 8
    assert sum(len(each.jpeg) for each in album.shots) <= 600_000
