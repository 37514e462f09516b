import csv
import io
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from PIL import Image

from tests.support import LABELS, run_python
from tpt_fast import Classifier


def rows_of(result):
    return [json.loads(line) for line in result.stdout.splitlines()]


def test_files_folders_and_patterns_keep_their_order(command, photos):
    Path("shots/deep").mkdir(parents=True)
    for label, name in (("cat", "shots/b.PNG"), ("coffee", "shots/deep/a.png"), ("rocket", "odd[1]")):
        shutil.copy(photos[label], name)
    for junk in ("shots/notes.txt", "shots/._b.PNG"):
        Path(junk).write_text("no picture")
    Path("shots/deep/loop").symlink_to("..")
    result = command("classify", "./odd[1]", "shots", "shots/d*/*.png", "--format", "jsonl")
    assert result.exit_code == 0
    assert [(row["source"], row["label"]) for row in rows_of(result)] == [
        ("./odd[1]", "rocket"),
        ("shots/b.PNG", "cat"),
        ("shots/deep/a.png", "coffee"),
        ("shots/deep/a.png", "coffee"),
    ]


def test_a_row_is_the_librarys_answer(command, engine, photos):
    (row,) = rows_of(command("classify", photos["cat"], "--format", "jsonl", "--method", "tpt:views=3", "--seed", 4))
    assert row == Classifier(LABELS, engine, "tpt:views=3", seed=4).classify(photos["cat"]).row(str(photos["cat"]))
    assert list(row) == ["source", "label", "index", "score", "cosine", "top", "tuned", "views", "backend", "models"]


def test_bad_inputs_get_error_rows_and_status_1(command, photos):
    Path("broken.jpg").write_bytes(photos["rocket"].read_bytes()[:3000])
    Path("empty").mkdir()
    result = command("classify", "broken.jpg", photos["cat"], "gone.jpg", "empty", "*.gif", "--format", "jsonl")
    assert result.exit_code == 1
    rows = rows_of(result)
    assert rows.pop(1)["label"] == "cat"
    for row, cause in zip(rows, ("damaged", "No such file", "no pictures", "no picture matches"), strict=True):
        assert list(row) == ["source", "error"]
        assert cause in row["error"]


def test_users_text_stays_text(command, photos):
    Path("labels.txt").write_text('=cat, "tabby"\n<b>[red]{}\n')
    shutil.copy(photos["cat"], name := os.fsdecode(b"\x1b[2J\xff.png"))
    (row,) = csv.DictReader(io.StringIO(command("classify", name, "--format", "csv").stdout))
    assert row["label"] == '\'=cat, "tabby"'
    assert [entry["label"] for entry in json.loads(row["top"])] == ['=cat, "tabby"', "<b>[red]{}"]
    table = command("classify", name).stdout
    assert '=cat, "tabby"' in table and "<b>[red]{}" in table and "\\x1b[2J" in table
    assert rows_of(command("classify", name, "--format", "jsonl"))[0]["source"] == name


def test_the_threshold_gives_none_of_these(command, photos):
    Path("labels.txt").write_text("submarine\ntractor\n")
    (row,) = rows_of(command("classify", photos["cat"], "--threshold", 0.99, "--format", "jsonl"))
    assert (row["label"], row["index"]) == (None, None)
    assert 0.1 < row["cosine"] < 0.25
    assert "(none of these)" in command("classify", photos["cat"], "--min-cosine", 0.25).stdout


@pytest.mark.parametrize(
    ("option", "cause"),
    [(["--labels", "gone.txt"], "gone.txt"), (["--method", "best"], "unknown method"), (["--device", "tpu"], "tpu")],
)
def test_a_wrong_call_has_status_2_and_no_output(command, photos, option, cause):
    result = command("classify", photos["cat"], *option)
    assert (result.exit_code, result.stdout) == (2, "")
    assert cause in result.stderr


def test_a_closed_pipe_ends_quietly(command, photos):
    call = [sys.executable, "-m", "tpt_fast", "classify", "--model", "ViT-B-32", "--labels", "labels.txt"]
    arguments = ["--method", "zero-shot", "--format", "jsonl", *[photos["cat"]] * 200]
    with subprocess.Popen([*call, *arguments], stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert json.loads(process.stdout.readline())["label"] == "cat"
        process.stdout.close()
        assert process.stderr.read() == b""


def test_help_needs_no_torch():
    done = run_python("-X", "importtime", "-m", "tpt_fast", "classify", "--help")
    assert "--labels" in done.stdout
    assert "torch" not in done.stderr


def test_each_region_gets_a_row(command, photos):
    frame = Image.new("RGB", (1280, 720), "grey")
    frame.paste(Image.open(photos["cat"]), (0, 0))
    frame.paste(Image.open(photos["coffee"]), (680, 320))
    frame.save("wide.png")
    regions = "--roi", "sofa=0,0,451,300", "--roi", "680, 320, 900, 900"
    result = command("classify", "wide.png", photos["cat"], *regions, "--format", "jsonl")
    found = [(row["roi"], row.get("label") or row["error"]) for row in rows_of(result)]
    assert found[:3] == [("sofa", "cat"), ("680, 320, 900, 900", "coffee"), ("sofa", "cat")]
    assert "outside the 451x300 picture" in found[3][1]
    assert result.exit_code == 1
    assert "whole pixels" in command("classify", "wide.png", "--roi", "0,0,0.5,1").stderr


def test_a_run_is_one_stream_and_a_state_file_joins_runs(command, photos):
    def scores(*arguments):
        result = command("classify", *arguments, "--method", "online", "--format", "jsonl")
        return [json.loads(line)["top"][1]["score"] for line in result.stdout.splitlines()]

    first, second = photos["coffee"], photos["astronaut"]
    together = scores(first, second)
    assert scores(first, "--state", "memory") + scores(second, "--state", "memory") == pytest.approx(
        together, rel=0.003
    )
    assert scores(second) != pytest.approx(together[1:], rel=0.003)


def test_features_are_kept_unless_that_is_turned_off(command, photos, tmp_path, monkeypatch):
    monkeypatch.setattr("tpt_fast.jobs.feature_cache.cache_root", lambda: tmp_path / "cache")
    call = "classify", *photos.values(), "--method", "together", "--format", "jsonl"
    expected = rows_of(command(*call, "--no-cache"))
    assert [row["label"] for row in expected] == list(photos)
    assert not (tmp_path / "cache").exists()
    assert rows_of(command(*call)) == expected
    monkeypatch.setattr("tpt_fast.vision.decode._from_stream", None)
    assert rows_of(command(*call)) == expected
