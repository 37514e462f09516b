"""The loop, on the caller's frames and on files."""

import av
import numpy as np
import pytest
from PIL import Image

from tests.camera.clips import served
from tests.support import LABELS, blotches, write_video
from tpt_fast import Classifier, Label
from tpt_fast.camera import Frame, Watch
from tpt_fast.camera.display import Display
from tpt_fast.errors import SettingsError, SourceError
from tpt_fast.storage.cache import key_of
from tpt_fast.storage.files import file_stem


def story(events):
    return [(event.label, event.previous, event.since, event.time) for event in events]


@pytest.fixture(scope="module")
def clip(frames, tmp_path_factory):
    """A cat that a rocket hides for a moment, and then coffee."""
    shots = ["cat"] * 12 + ["rocket"] * 3 + ["cat"] * 5 + ["coffee"] * 12
    path = tmp_path_factory.mktemp("clips") / "12:30 clip.mp4"
    return write_video(path, [frames[name] for name in shots], options={"movflags": "faststart"})


def test_a_file_gives_fixed_frames_and_confirmed_changes(classifier, clip):
    events = list(Watch(classifier, clip, every_frame=True))
    assert [event.time for event in events] == [0, 0.3, 0.5, 0.8, 1, 1.3, 1.5, 1.8, 2, 2.3, 2.5, 2.8, 3]
    assert [event.dropped for event in events[:3]] == [0, 2, 1]
    assert [event.time for event in events if not event.reused] == [0, 0.3, 0.5, 1.3, 1.5, 2, 2.3, 2.5]
    assert story(Watch(classifier, clip)) == [("cat", None, 0, 0.5), ("coffee", "cat", 2, 2.5)]


def test_a_recording_behind_http_is_read_as_a_file(classifier, clip):
    with served(clip.parent) as address:
        assert story(Watch(classifier, f"{address}/12:30%20clip.mp4")) == story(Watch(classifier, clip))


def test_joined_recordings_run_on_and_one_of_unknown_duration_ends(classifier, frames, tmp_path):
    part = write_video(tmp_path / "part.ts", [frames["cat"]] * 30).read_bytes()
    (tmp_path / "joined.ts").write_bytes(part * 2)
    with served(tmp_path) as address:
        times = [event.time for event in Watch(classifier, f"{address}/joined.ts", fps=1, every_frame=True)]
    assert times == [0, 1, 2, 3, 4, 5]


def test_frames_that_cannot_be_converted_stop_no_other_source(classifier, clip, frames, tmp_path, monkeypatch):
    def fussy(display, frame, show=Display.show):
        if frame.width == 64:
            raise av.error.OSError(95, "Operation not supported")
        return show(display, frame)

    monkeypatch.setattr(Display, "show", fussy)
    odd = write_video(tmp_path / "odd.mp4", [frames["cat"][:64, :64].copy()] * 9)
    assert [event.label or event.kind for event in Watch(classifier, odd, clip)] == ["error", "cat", "coffee"]


def test_a_damaged_file_gives_what_it_holds_and_an_error_and_the_others_go_on(classifier, clip, tmp_path):
    (tmp_path / "cut.mp4").write_bytes(clip.read_bytes()[:-3000])
    (tmp_path / "text.mp4").write_text("hello")
    events = list(Watch(classifier, {"cut": tmp_path / "cut.mp4", "text": tmp_path / "text.mp4", "whole": clip}))
    found = {name: [e.label or e.kind for e in events if e.source == name] for name in ("cut", "text", "whole")}
    assert found == {"cut": ["cat", "error"], "text": ["error"], "whole": ["cat", "coffee"]}


def test_a_phone_video_is_turned_upright(classifier, frames, tmp_path):
    with av.open(tmp_path / "phone.mp4", "w") as container:
        stream = container.add_stream("h264", rate=4, width=180, height=320)
        stream.set_display_rotation(-90)
        container.mux(stream.encode(av.VideoFrame.from_ndarray(np.rot90(frames["cat"]).copy(), format="rgb24")))
        container.mux(stream.encode())
    (event,) = Watch(classifier, tmp_path / "phone.mp4", confirm=1)
    assert np.abs(event.picture.astype(int) - frames["cat"]).mean() < 8


def test_the_edge_of_a_wide_frame_counts_and_regions_stand_alone(classifier, frames):
    wall = np.full((180, 600, 3), 200, np.uint8)
    watcher = classifier.with_labels(["cat", "blank grey wall"])
    wide = np.hstack([wall, frames["cat"]])
    assert watcher.with_fit("crop").classify(wide[:, :-100]).label == "blank grey wall"
    assert next(Watch(watcher, [wide[:, :-100]], confirm=1)).label == "cat"

    regions = {"left": (0, 0, 320, 180), "a/right": (320, 0, 320, 180), "b/outside": (700, 0, 9, 9)}
    pair = [np.hstack([frames["rocket"], frames[name]]) for name in ("cat", "coffee")]
    events = Watch(classifier, {"a": pair, "b": pair}, regions=regions, confirm=1)
    assert [(e.source, e.roi, e.label or e.kind) for e in events] == [
        ("a", "left", "rocket"),
        ("a", "right", "cat"),
        ("b", "left", "rocket"),
        ("b", "outside", "error"),
        ("a", "right", "coffee"),
    ]


def test_a_detectors_boxes(classifier, frames):
    both, left, right = np.hstack([frames["rocket"], frames["cat"]]), (-5, 0, 325, 180), (320.4, 0, 320, 180)
    lone = Watch(classifier, [both] * 2, detect=lambda _: np.array([left, right, (5, 5, 0, 0)]))
    assert [(event.kind, event.label) for event in lone] == [("frame", "rocket"), ("frame", "cat"), ("error", None)] * 2
    tracked = [Frame(both[..., ::-1], time, {7: right, **({8: left} if time else {})}, "bgr") for time in range(4)]
    assert [(e.roi, e.label, e.time) for e in Watch(classifier, tracked)] == [("7", "cat", 2), ("8", "rocket", 3)]


def test_labels_change_on_the_way_and_stop_ends_an_endless_source(classifier, frames):
    watch, seen = Watch(classifier, iter(lambda: Frame(frames["cat"]), None)), []
    for event in watch:
        seen.append(event.label)
        watch.set_labels(["kitten", "bus"]) if len(seen) == 1 else watch.stop()
    assert seen == ["cat", "kitten"]


def test_each_source_keeps_its_own_state_between_runs(tiny_engine, tmp_path):
    online = Classifier(LABELS, tiny_engine, "online:int8=false,duplicate=1")
    pictures = [blotches(seed) for seed in range(9)]

    def logits(sources, state=None):
        events = Watch(online, sources, every_frame=True, state=state)
        return [event.prediction.logits for event in events if event.source == "../a"]

    parts = [logits({"../a": pictures[:5], "b": pictures[::-1]}, tmp_path), logits({"../a": pictures[5:]}, tmp_path)]
    np.testing.assert_allclose(np.concatenate(parts), logits({"../a": pictures}), atol=1e-3)
    (first, _) = sorted(tmp_path.glob("*.state"))
    first.write_text("damaged")
    np.testing.assert_allclose(logits({"../a": pictures[:5]}, tmp_path), parts[0], atol=1e-3)
    assert first.with_suffix(".state.damaged").read_text() == "damaged"


def test_states_of_the_first_release_are_found_and_lose_the_secret_in_their_names(tiny_engine, frames, tmp_path):
    online, state = Classifier(LABELS, tiny_engine, "online:int8=false,duplicate=1", fit="squash"), tmp_path / "state"
    write_video(tmp_path / "cam.mp4", [frames["rocket"]])
    state.mkdir()
    with served(tmp_path) as address:
        urls = [f"{address.replace('//', '//admin:pw@')}/cam.mp4?channel={n}&passcode=S3cr3t" for n in (1, 2)]
        for count, url in enumerate(urls, 2):
            stream, shown = online.stream(), url.replace(":pw@", ":***@")
            list(stream.classify_many(map(blotches, range(count))))
            stream.save(state / f"{file_stem(shown)}-{key_of(shown, None, None, stream.identity[:3])}.state")
        rows = [
            event.row() for event in Watch(online.with_labels(["new", *LABELS]), *urls[::-1], state=state, confirm=1)
        ]
    assert sorted(row["source"] for row in rows) == [f"{address}/cam.mp4#1", f"{address}/cam.mp4#2"]
    files = sorted(state.iterdir())
    assert "S3cr3t" not in f"{rows}{files}"
    assert [stream.restore(path) or stream.remembered for path in files] == [4, 3]


def test_options_reach_a_device(classifier):
    with Watch(
        classifier, "color=red:size=64x48,realtime", input_format="lavfi", input_options={"fflags": "nobuffer"}
    ) as watch:
        assert (next(watch).kind, next(watch).picture.shape) == ("online", (48, 64, 3))


def test_refusals(classifier, clip, frames):
    for sources, options, error, cause in [
        (["gone.mp4"], {}, SourceError, "gone.mp4 is not a file"),
        ([clip, clip], {}, SourceError, "both called"),
        ([frames["cat"]], {}, SourceError, "iterable of frames"),
        ([clip], {"fps": 0}, SettingsError, "fps"),
        ([clip], {"regions": {"yard/gate": (0, 0, 9, 9)}}, SettingsError, "names no source"),
    ]:
        with pytest.raises(error, match=cause):
            Watch(classifier, *sources, **options)


def test_three_cars_pass_once_each_label_has_an_example(shared, engine):
    path = shared / "data/video/car-detection.mp4"
    with av.open(path) as container:
        road, car = (
            Image.fromarray(f.to_ndarray(format="rgb24"))
            for n, f in enumerate(container.decode(video=0))
            if n in (25, 75)
        )
    watcher = Classifier([Label("car", examples=[car]), Label("empty road", examples=[road])], engine)
    events = list(Watch(watcher, path))
    assert [event.label for event in events] == ["empty road", "car"] * 3 + ["empty road"]
    passes = [(4.3, 8.6), (14.3, 19.3), (25.2, 28)]
    assert all(start <= e.since < e.time <= end for e, (start, end) in zip(events[1::2], passes, strict=True))
