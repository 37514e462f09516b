"""On a real local Ray cluster with two workers."""

import json
import signal
from pathlib import Path

import psutil
import pytest
from click.testing import CliRunner
from PIL import Image

from tests.support import LABELS, blotches, start_command
from tpt_fast.cli import main
from tpt_fast.cluster.executor import share_out
from tpt_fast.cluster.rows import cluster_rows
from tpt_fast.errors import SettingsError
from tpt_fast.storage.cache import cache_root

RAY = "--ray", "local", "--workers", 2


@pytest.fixture
def job(tiny_model, tiny_engine, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("labels.txt").write_text("\n".join(LABELS))
    for seed in range(48):
        folder = Path("set", LABELS[seed % 3])
        folder.mkdir(parents=True, exist_ok=True)
        Image.fromarray(blotches(seed)).save(folder / f"{seed:02}.png")
    Path("set/cat/07.png").write_text("junk")
    return "set", "--labels", "labels.txt", "--model", tiny_model, "--device", "cpu", "--format", "jsonl"


def alone(*arguments):
    return list(map(json.loads, CliRunner().invoke(main, list(map(str, arguments))).stdout.splitlines()))


def assert_same(found, expected):
    assert [(row["source"], row.get("error")) for row in found] == [
        (row["source"], row.get("error")) for row in expected
    ]
    assert [row.get("score", 0) for row in found] == pytest.approx([row.get("score", 0) for row in expected], abs=2e-3)


def test_a_killed_worker_and_a_killed_job_lose_and_repeat_nothing(job):
    call = "classify", *job, "--method", "tpt:views=64,steps=4"
    with start_command(*call, *RAY) as first:
        assert all(first.stdout.readline() for _ in range(5))
        first.send_signal(signal.SIGSTOP)  # or the job might end while we look
        family = psutil.Process(first.pid).children(recursive=True)
        listening = {c.laddr.ip for each in family for c in each.net_connections() if c.status == "LISTEN"}
        commands = [" ".join(each.cmdline()) for each in family]
        first.terminate()
        first.send_signal(signal.SIGCONT)
        first.communicate(timeout=120)
    assert listening <= {"127.0.0.1", "::1", "::ffff:127.0.0.1"}
    assert not any("dashboard.py" in command for command in commands)

    (journal,) = (path for path in (cache_root() / "jobs").iterdir() if str(Path.cwd()) in path.read_text())
    lines = journal.read_text().splitlines()
    assert 5 <= len(lines) < 40
    journal.write_text("\n".join([lines[0].replace('"views": 64', '"views": -1'), *lines[1:]]))

    with start_command(*call, *RAY) as second:
        rows = [json.loads(second.stdout.readline()) for _ in range(len(lines) + 2)]
        second.send_signal(signal.SIGSTOP)
        workers = [
            each for each in psutil.Process(second.pid).children(recursive=True) if "_Actor" in " ".join(each.cmdline())
        ]
        second.send_signal(signal.SIGCONT)
        workers[0].kill()
        rows += map(json.loads, second.stdout)
    assert (second.returncode, len(workers)) == (1, 2)
    assert_same(rows, alone(*call))
    assert [row["views"] for row in rows[:2]] == [-1, 64]
    assert not journal.exists()


def test_together_gathers_what_the_workers_saw_and_goes_on_from_the_journal(job, tiny_model):
    """`eval` takes it through a real cluster below."""
    expected, shares = alone("classify", *job, "--method", "together", "--tags", "--no-cache"), []
    arguments = {"labels": LABELS, "model": tiny_model, "device": "cpu", "method": "together", "tags": True}

    def execute(make_worker, items, whole):
        shares.append((len(items), whole))
        yield from make_worker()(items[:20])
        if len(shares) == 1:
            raise KeyboardInterrupt
        yield from make_worker()(items[20:])

    def rows():
        return [row for (row,) in cluster_rows(execute, arguments, [row["source"] for row in expected], {}, 5, 0)]

    with pytest.raises(KeyboardInterrupt):
        rows()
    assert_same(found := rows(), expected)
    assert [(row.get("tags"), row.get("views")) for row in found] == [
        (row.get("tags"), row.get("views")) for row in expected
    ]
    assert shares == [(49, False), (29, False)]


@pytest.mark.parametrize("method", ["tda", "together"])
def test_eval_is_shared_out_unless_a_method_has_memory(job, method):
    call = "eval", *job, "--method", method
    with start_command(*call, *RAY, "--out", "shared") as process:
        output, errors = process.communicate(timeout=240)
    assert "1 of 49" in errors
    assert [json.loads(line)["top1"] for line in output.splitlines()] == [
        row["top1"] for row in alone(*call, "--out", "alone")
    ]
    assert_same(
        *(list(map(json.loads, Path(out, "records.jsonl").read_text().splitlines())) for out in ("shared", "alone"))
    )


@pytest.mark.parametrize(
    ("resources", "workers", "device", "expected"),
    [
        ({"CPU": 16}, None, "auto", (8, 2, 0)),
        ({"CPU": 1}, None, "auto", (1, 1, 0)),
        ({"CPU": 32, "GPU": 4}, None, "auto", (4, 2, 1)),
        ({"CPU": 32, "GPU": 2}, 5, "cuda", (5, 2, 0.333)),
        ({"CPU": 4, "GPU": 2}, None, "cpu", (2, 2, 0)),
    ],
)
def test_gpus_and_cpus_are_shared_out(resources, workers, device, expected):
    assert share_out(resources, workers, device) == expected


@pytest.mark.parametrize(("workers", "device", "cause"), [(3, "cpu", "a CPU each"), (1, "cuda", "no GPU")])
def test_what_the_cluster_lacks_is_refused(workers, device, cause):
    with pytest.raises(SettingsError, match=cause):
        share_out({"CPU": 2}, workers, device)
