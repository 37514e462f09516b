import json

import pytest

from tpt_fast.bench import plain
from tpt_fast.bench.inputs import made_up_labels

SMALL = "--labels", 3, "--method", "tpt-kl:views=2", "--size", "320x240", "--images", 2, "--seconds", 0


def test_the_report_names_the_job_and_compares(command):
    report = json.loads(command("bench", *SMALL, "--compare", "--format", "jsonl").stdout)
    assert [report[key] for key in ("labels", "views", "plain_views", "images", "tuned_share")] == [3, 2, 2, 2, 1]
    assert report["backend"] == "onnxruntime-cpu fp32, torch kernels"
    assert report["speedup"] == pytest.approx(report["plain_ms"] / report["mean_ms"])
    assert list(report["stage_ms"]) == ["decode", "views", "image_tower", "text"]
    assert list(report["startup_s"]) == ["imports", "model", "labels", "first_image"]
    assert report["stage_ms"]["image_tower"] > 0 and report["peak_memory_mb"] > 100


def test_a_baseline_that_would_not_fit_is_not_run(command, monkeypatch):
    monkeypatch.setattr(plain, "bytes_free", lambda device: 10**9)
    table = command("bench", *SMALL, "--compare").stdout
    assert "not run: plain TPT needs about 2 GB here, and 1 GB are free" in table
    assert "p95" in table and "speed-up" not in table


@pytest.mark.parametrize("option", [("--labels", 1), ("--labels", 20_001), ("--size", "big"), ("gone/*.jpg",)])
def test_wrong_calls(command, option):
    assert command("bench", *option).exit_code == 2


def test_there_are_enough_made_up_labels():
    assert len(set(made_up_labels(20_000))) == 20_000
