"""A full disk or a kill, in the middle of each kind of write."""

import json
import shutil
import signal
from contextlib import contextmanager
from pathlib import Path

import pytest
from click.testing import CliRunner
from PIL import Image

from tests.adapt.toys import Colours, tinted
from tests.support import LABELS, blotches, run_python
from tpt_fast import Classifier
from tpt_fast.adapt import adapt
from tpt_fast.cli import main
from tpt_fast.jobs import feature_cache
from tpt_fast.storage.atomic import new_folder, replace_file

resource = pytest.importorskip("resource")


@contextmanager
def room_for(size):
    """The kernel refuses to write any file past `size`."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def files_under(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


@pytest.fixture
def run(tiny_model, tiny_engine, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("labels.txt").write_text("\n".join(LABELS))
    Path("site/cat").mkdir(parents=True)
    for number in range(12):
        Image.fromarray(blotches(number)).save(f"site/cat/{number}.png")
    shared = "--labels", "labels.txt", "--model", tiny_model, "--device", "cpu"
    return lambda call: CliRunner().invoke(main, [*call.split(), *shared], catch_exceptions=False)


@pytest.mark.parametrize("call", ["classify site --method ist --state memory", "export --out bundle"])
def test_a_full_disk_is_named_and_changes_no_file(run, call):
    assert run("classify site/cat/0.png --method ist --state memory").exit_code == 0
    assert run("classify site/cat/0.png").exit_code == 0  # so that the model is prepared while there is room
    before = files_under(".")
    with room_for(4000):
        result = run(call)
    assert result.exit_code == 1
    assert "File too large" in result.stderr and "[(" not in result.stderr
    assert files_under(".") == before


def test_eval_goes_on_once_there_is_room(run):
    call = "eval site --method ensemble --format jsonl --out"
    whole = run(f"{call} first")
    with room_for(4000):
        assert run(f"{call} second").exit_code == 1
    assert not Path("second/records.jsonl").read_text().endswith("\n")
    for ours, expected in zip(run(f"{call} second").stdout.splitlines(), whole.stdout.splitlines(), strict=True):
        assert json.loads(ours) | {"ms": 0} == json.loads(expected) | {"ms": 0}


def test_adapt_stops_with_the_cause_and_no_bundle(run):
    with room_for(4000):
        result = run("adapt site --out bundle --passes 1")
    assert (result.exit_code, "File too large" in result.stderr) == (1, True)
    assert not Path("bundle").exists()
    assert not list(Path().rglob("*.safetensors"))


def test_training_and_evaluation_outlast_their_caches(run, tmp_path, monkeypatch, caplog):
    with room_for(50):
        assert adapt(Colours(), tinted(30, seed=0)[0], device="cpu").adapted
    (tmp_path / "no folder").touch()
    monkeypatch.setattr(feature_cache, "cache_root", lambda: tmp_path / "no folder")
    assert run("eval site --method ensemble").exit_code == 0
    assert ["checkpoint" in caplog.messages[0], "feature cache" in caplog.messages[1]] == [True] * len(caplog.messages)


def test_labels_that_cannot_be_cached_still_work(tiny_engine):
    labels = [f"uncached thing {number}" for number in range(100)]
    with room_for(4000):
        cramped = Classifier(labels, tiny_engine, "zero-shot").classify(blotches(0))
    assert cramped.logits.tolist() == Classifier(labels, tiny_engine, "zero-shot").classify(blotches(0)).logits.tolist()


def test_a_first_use_names_the_cache_and_leaves_nothing_in_it(run, tiny_model, tmp_path, monkeypatch):
    monkeypatch.setenv("TPT_FAST_CACHE", "cache")
    model = shutil.copytree(tiny_model.removeprefix("local-dir:"), "model")
    with room_for(10**6):
        result = CliRunner().invoke(
            main, ["classify", "site", "--labels", "labels.txt", "--model", f"local-dir:{model}"]
        )
    assert (result.exit_code, "cannot write the cache" in result.stderr) == (2, True)
    assert not any(files_under("cache").values())


def test_a_kill_leaves_the_old_file_and_no_half_of_a_folder(tmp_path):
    script = """
import os, pathlib, signal, sys
from tpt_fast.storage import atomic
os.fsync = lambda _: os.kill(os.getpid(), signal.SIGKILL)
if sys.argv[1] == "file":
    atomic.replace_file(pathlib.Path("file"), b"new")
with atomic.new_folder(pathlib.Path("folder")) as partial:
    (partial / "part").write_text("new")
"""
    replace_file(tmp_path / "file", b"old")
    for kind in ("file", "folder"):
        assert run_python("-c", script, kind, cwd=tmp_path).returncode == -signal.SIGKILL
    assert [path.read_bytes() for path in tmp_path.glob("[!.]*")] == [b"old"]
    with new_folder(tmp_path / "folder"):
        pass
    replace_file(tmp_path / "file", b"new")
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["file", "folder"]


def test_two_writers_of_one_folder_do_not_mix(tmp_path):
    with pytest.raises(OSError), new_folder(tmp_path / "folder") as slow:
        (slow / "slow").touch()
        with new_folder(tmp_path / "folder") as quick:
            (quick / "quick").touch()
        assert (slow / "slow").exists()
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["folder", "quick"]
