"""Views with nothing to see, and those that only look so."""

from itertools import cycle, islice

import av
import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFilter

from tests.camera.clips import NO_REORDERING, write_clip
from tests.support import LABELS
from tpt_fast import Classifier
from tpt_fast.camera import Frame, Watch
from tpt_fast.camera.sight import Sight


def grainy(picture, seed, strength=3):
    noise = np.random.default_rng(seed).normal(0, strength, (*picture.shape[:2], 1))
    return (picture + noise).clip(0, 255).astype(np.uint8)


def flat(colour):
    return np.full((180, 320, 3), colour, np.uint8)


def with_clock(picture, second=0):
    image = Image.fromarray(picture)
    ImageDraw.Draw(image).text((4, 3), f"2031-05-04 12:00:{second:02}", "white")
    return np.asarray(image)


def judged(pictures, regions=(), held=False):
    """At two looks a second, what it says whenever that changes, and when."""
    sight = Sight(3, 30)
    said = [sight.blindness(picture, number / 2, held, regions) for number, picture in enumerate(pictures)]
    return [(number / 2, each) for number, each in enumerate(said) if not number or each != said[number - 1]]


@pytest.mark.parametrize("strength", [0, 2, 5])
@pytest.mark.parametrize("caption", [np.asarray, with_clock])
def test_a_cover_with_its_glow_its_noise_and_the_cameras_clock(frames, strength, caption):
    glow = np.linspace(0.4, 1, 320)[:, None] * np.ones((180, 1, 3))
    hand = np.asarray(Image.fromarray(frames["cat"]).filter(ImageFilter.GaussianBlur(50)))
    covers = [flat(0), flat(16), glow * 20, flat(255), flat((0, 0, 255)), glow * (190, 60, 40), hand]
    found = [judged([caption(grainy(cover, 0, strength))])[0][1] for cover in covers]
    assert found == ["black"] * 3 + ["blocked"] * 4


@pytest.mark.parametrize(("light", "strength"), [(1, 3), (0.15, 8), (0.08, 3), (0.04, 0)])
def test_a_night_is_not_black(frames, light, strength):
    for picture in frames.values():
        assert judged(grainy(light * picture, seed, strength) for seed in range(4)) == [(0, None)]


def test_one_lamp_is_enough_and_at_the_edge_a_region_makes_it_count():
    middle, corner = flat(0), flat(0)
    middle[90:94, 50:54] = corner[5:9, 50:54] = 255
    assert [judged([middle]), judged([corner]), judged([corner], [(40, 0, 30, 20)])] == [
        [(0, None)],
        [(0, "black")],
        [(0, None)],
    ]


def test_a_picture_that_stops_is_frozen_even_under_a_running_clock(frames):
    live = [grainy(frames["cat"], seed) for seed in range(20)]
    pictures = [*live, *[live[-1]] * 70, *live]
    assert judged(with_clock(each, n // 2) for n, each in enumerate(pictures)) == [
        (0, None),
        (39.5, "frozen"),
        (46.5, None),
    ]


def test_what_stands_still_is_not_frozen(frames):
    live = [grainy(frames["cat"], seed) for seed in range(30)]
    thrifty_encoder = [*live, *(picture for picture in live[:3] for _ in range(50))]
    slides = [picture for picture in frames.values() for _ in range(70)]
    for pictures in (islice(cycle(live), 150), thrifty_encoder, slides, [*live, *[frames["coffee"]] * 70]):
        assert judged(pictures) == [(0, None)]


@pytest.mark.parametrize("has_grain", [True, False])
def test_through_an_encoder_only_a_sensors_picture_freezes(frames, tmp_path, has_grain):
    small = frames["cat"][::2, ::2].copy()
    start = [grainy(small, seed, 6 * has_grain) for seed in range(40)]
    settings = {"preset": "ultrafast", "tune": "zerolatency"}
    with av.open(write_clip(tmp_path / "a.mkv", start + start[-1:] * 260, rate=4, settings=settings)) as container:
        said = judged(frame.to_ndarray(format="rgb24") for frame in islice(container.decode(video=0), 0, None, 2))
    assert [each for _, each in said] == [None, "frozen"][: 1 + has_grain]


def test_the_frame_that_a_recording_holds_is_not_frozen(quick, frames, tmp_path):
    live = [grainy(frames["cat"], seed, 6) for seed in range(21)]
    path = write_clip(tmp_path / "a.mkv", live, ticks=[*range(20), 200], rate=4, settings=NO_REORDERING)
    assert [event.kind for event in Watch(quick, path)] == ["change"]


def test_unknown_takes_the_labels_place_once_it_is_confirmed(classifier, frames):
    cat, black = frames["cat"], flat(0)
    pictures = [cat] * 3 + [black] * 2 + [cat] + [black] * 3 + [flat(200), cat, black] + [cat] * 3
    given = [Frame(picture, time) for time, picture in enumerate(pictures)]
    watcher = classifier.with_method("zero-shot")
    first, unknown, again = (event.row() for event in Watch(watcher, given))
    assert unknown | {"age": 0} == {
        **{"event": "unknown", "source": "frames 1", "time": 8, "label": None, "reason": "black"},
        **{"previous": "cat", "since": 6, "age": 0, "dropped": 0, "reused": False},
    }
    assert [(row["label"], row["previous"], row["time"]) for row in (first, again)] == [
        ("cat", None, 2),
        ("cat", None, 14),
    ]
    assert {event.kind for event in Watch(watcher, [black], confirm=1, min_detail=0)} == {"change"}


def test_a_bare_region_is_judged_and_a_black_frame_is_not_remembered(tiny_engine, frames, tmp_path):
    online = Classifier(LABELS, tiny_engine, "online:int8=false")
    regions = {"wall": (0, 0, 320, 180)}
    (event,) = Watch(online, [np.hstack([flat(200), frames["cat"]])], regions=regions, confirm=1)
    assert event.kind == "change"
    events = Watch(online, [flat(0)] * 4, regions=regions, every_frame=True, state=tmp_path)
    assert [(event.kind, event.since is not None) for event in events] == [("unknown", n == 2) for n in range(4)]
    assert not list(tmp_path.iterdir())
