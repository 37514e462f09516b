import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support import run_python
from tpt_fast.storage import cache


@pytest.fixture
def builds(tmp_path, monkeypatch):
    monkeypatch.setenv("TPT_FAST_CACHE", str(tmp_path))
    return []


def fetch(builds, name="part/entry"):
    def build(folder):
        builds.append(name)
        time.sleep(0.05)
        (folder / "data").write_bytes(b"whole")

    return cache.entry(name, build) / "data"


def test_first_runs_at_once_build_once(builds):
    with ThreadPoolExecutor(4) as pool:
        assert {path.read_bytes() for path in pool.map(fetch, [builds] * 4)} == {b"whole"}
    assert len(builds) == 1


@pytest.mark.parametrize(
    "damage",
    [
        lambda path: path.write_bytes(b"wh"),
        lambda path: (time.sleep(0.02), path.write_bytes(b"whale")),
        lambda path: path.unlink(),
        lambda path: path.with_name("seal.json").write_text("[1"),
    ],
)
def test_a_damaged_entry_is_rebuilt(builds, damage):
    damage(fetch(builds))
    assert fetch(builds).read_bytes() == b"whole"
    assert len(builds) == 2


def test_a_copied_entry_is_kept(builds):
    fetch(builds).touch()
    fetch(builds)
    assert len(builds) == 1


def test_a_killed_build_leaves_nothing_behind(builds, tmp_path):
    script = """
import os
from tpt_fast.storage import cache
cache.entry("part/entry", lambda folder: ((folder / "data").write_text("wh"), os._exit(9)))
"""
    assert run_python("-c", script).returncode == 9
    assert fetch(builds).read_bytes() == b"whole"
    assert len(list(tmp_path.rglob("data"))) == 1


def test_pruning_keeps_the_newest(builds):
    paths = [fetch(builds, f"part/{number}") for number in range(3)]
    cache.prune("part", keep=2)
    assert [path.exists() for path in paths] == [False, True, True]
