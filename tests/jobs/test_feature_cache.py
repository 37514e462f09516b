import os
import signal
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from PIL import Image

from tests.support import LABELS, blotches, start_command
from tpt_fast import Classifier
from tpt_fast.errors import SettingsError
from tpt_fast.jobs import feature_cache, stamps
from tpt_fast.jobs.feature_cache import FeatureCache, size_limit
from tpt_fast.jobs.rows import rows_of
from tpt_fast.storage.cache import cache_root
from tpt_fast.vision import decode

DATABASE = Path("cache/features.sqlite")
REGIONS = {"left": (0, 0, 40, 60), "outside": (500, 0, 9, 9), "right": (40, 0, 50, 60)}


class Runs:
    """Calling it gives the rows, which have to be those of a run with no cache. `views` is how many it encoded."""

    def __init__(self, engine):
        self.engine, self.name, self.views = engine, engine.vision.name, 0

    def __call__(self, files, labels=LABELS, method="zero-shot", regions=(), limit=10**9, **settings):
        def counting(requests):
            self.views += sum(len(request.views) for request in requests)
            return self.engine.vision(requests)

        counting.name = self.name
        classifier = Classifier(labels, self.engine.wrapped(lambda _: counting), method, **settings)
        expected = flat(rows_of(classifier, files, dict(regions), 5, FeatureCache(0)))
        self.views = 0
        assert_same(found := flat(rows_of(classifier, files, dict(regions), 5, FeatureCache(limit))), expected)
        return found


def flat(results):
    return [row for rows in results for row in rows]


def assert_same(found, expected):
    for field in ("source", "roi", "label", "error", "views", "tags"):
        assert [row.get(field) for row in found] == [row.get(field) for row in expected]
    for field in ("score", "cosine"):
        assert [row.get(field, 0) for row in found] == pytest.approx([row.get(field, 0) for row in expected], abs=1e-4)


def pictures(seeds):
    for seed in seeds:
        Image.fromarray(blotches(seed)).save(f"{seed:03}.bmp")
    return [f"{seed:03}.bmp" for seed in seeds]


@pytest.fixture
def run(tiny_engine, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(feature_cache, "cache_root", lambda: tmp_path / "cache")
    return Runs(tiny_engine)


def test_other_labels_and_new_files_encode_only_what_is_new(run):
    files = pictures(range(0, 40, 2))
    run(files, fit="whole")
    assert run.views == 20
    run(files, ["tree", "boat"], "together")
    assert run.views == 0
    run(sorted(files + pictures([3, 5, 21])), fit="whole")
    assert run.views == 3


def test_a_known_file_is_not_decoded(run, monkeypatch):
    files, classifier = pictures(range(3)), Classifier(LABELS, run.engine, "zero-shot")
    expected = run(files)
    monkeypatch.setattr(decode, "_from_stream", None)
    assert flat(rows_of(classifier, files, {}, 5, FeatureCache(10**9))) == expected


@pytest.mark.parametrize(
    ("change", "new_views"),
    [
        ({"tags": True}, 4),
        ({"tags": True, "method": "together"}, 4),
        ({"method": "fast:margin=99"}, 1),
        ({"method": "online"}, None),
        ({"method": "tpt:views=3", "seed": 2}, None),
        ({"fit": "pad"}, 1),
        ({"regions": REGIONS}, 2),
    ],
)
def test_other_views_are_added_and_never_mistaken(run, change, new_views):
    files = [*pictures(range(5)), "missing.png", *pictures(range(5, 11))]
    run(files[::2], fit="squash")
    run(files, fit="squash")
    run(files, **{"fit": "squash"} | change)
    assert new_views is None or run.views == 11 * new_views
    run(files[::-1], **{"fit": "squash"} | change)
    assert run.views == 0


def test_another_encoder_has_its_own_features(run):
    run(files := pictures(range(2)))
    run.name = "another precision"
    run(files)
    assert run.views == 2


@pytest.mark.parametrize("how", ["overwritten", "swapped", "relinked"])
def test_a_changed_file_is_noticed_though_its_size_and_time_are_the_same(run, how):
    first, second = map(Path, pictures(range(2)))
    Path("link.bmp").symlink_to(first)
    for file in (first, second):
        os.utime(file, ns=(5, 5))
    (before,) = run(["link.bmp"])
    if how == "overwritten":
        first.write_bytes(second.read_bytes())
        os.utime(first, ns=(5, 5))
    elif how == "swapped":
        second.replace(first)
    else:
        Path("link.bmp").unlink()
        Path("link.bmp").symlink_to(second)
    (after,) = run(["link.bmp"])
    assert (run.views, after["cosine"] != before["cosine"]) == (1, True)


def test_a_fresh_file_on_a_disk_that_counts_whole_seconds_is_not_trusted(run, monkeypatch):
    (file,) = pictures([0])
    os.utime(file, (1000, 1000))
    clock = iter([1000.5, 1001.5, 1003, 1004])
    monkeypatch.setattr(stamps, "time", type("Clock", (), {"time_ns": lambda: int(next(clock) * 1e9)}))
    assert len({stamps.strict_stamp(file) for _ in range(4)}) == 3


def test_the_bound_holds_and_the_least_recently_used_make_room(run, caplog):
    old, used, new, limit = pictures(range(150)), pictures(range(150, 160)), pictures(range(160, 310)), 110_000
    for files in (used, old, used, new):
        run(files, limit=limit)
        assert DATABASE.stat().st_size <= limit
    assert not caplog.messages
    run(used + new, limit=limit)
    assert run.views == 0
    for _ in range(2):  # too many for it: each file could push out the next one
        run(used + new + old, limit=limit)
    assert 0 < run.views < 150
    assert "is full" in caplog.messages[0]
    assert DATABASE.stat().st_size <= limit


def flip_a_feature():
    with closing(sqlite3.connect(DATABASE)) as database, database:
        ((data,),) = database.execute("SELECT data FROM files WHERE rowid = 1")
        database.execute("UPDATE files SET data = ? WHERE rowid = 1", [data[:-1] + bytes([data[-1] ^ 128])])


@pytest.mark.parametrize(
    "damage",
    [flip_a_feature, lambda: DATABASE.write_bytes(b"junk" * 9999), lambda: os.truncate(DATABASE, 10_000)],
    ids=["a bit", "junk", "cut short"],
)
def test_a_damaged_cache_costs_only_time_and_mends(run, damage):
    run(files := pictures(range(4)))
    damage()
    run(files)
    assert run.views > 0
    run(files)
    assert run.views == 0


def test_a_killed_run_keeps_what_it_had_encoded(tiny_model, tiny_engine, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("labels.txt").write_text("\n".join(LABELS))
    files = [*pictures(range(40)), "waits.bmp"]
    os.mkfifo(files[-1])  # so that the run cannot end first
    call = "--labels", "labels.txt", "--model", tiny_model, "--device", "cpu", "--method", "zero-shot"
    with start_command("classify", *files, *call, "--format", "jsonl") as process:
        assert all(process.stdout.readline() for _ in range(17))
        process.send_signal(signal.SIGKILL)
    assert (cache_root() / DATABASE.name).exists()
    (run := Runs(tiny_engine))(files[:-1])
    assert run.views <= 40 - 16


def test_the_limit_is_a_number_of_megabytes(monkeypatch):
    monkeypatch.setenv("TPT_FAST_FEATURES_MB", "3")
    assert size_limit() == 3_000_000
    monkeypatch.setenv("TPT_FAST_FEATURES_MB", "3 GB")
    with pytest.raises(SettingsError, match="TPT_FAST_FEATURES_MB"):
        size_limit()
