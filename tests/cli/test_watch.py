import csv
import io
import json
from pathlib import Path

import av
import numpy as np
import pytest
from PIL import Image

from tests.camera.site.parts import webhook
from tests.support import ROOT, run_python, write_video


@pytest.fixture(autouse=True)
def clip(command, photos):
    pictures = [np.asarray(Image.open(photos[name]).resize((320, 180))) for name in ("cat", "coffee")]
    return write_video("clip.mp4", [pictures[0]] * 4 + [pictures[1]] * 4, rate=4)


def test_rows_snapshots_and_an_annotated_video(command):
    result = command(
        "watch",
        "clip.mp4",
        "--roi",
        "=cup=10,0,301,171",
        "--snapshots",
        "shots",
        "--annotate",
        "out.mp4",
        "--format",
        "csv",
    )
    rows = list(csv.DictReader(io.StringIO(result.stdout)))
    assert [(r["event"], r["roi"], r["label"], r["previous"], r["time"]) for r in rows] == [
        ("change", "'=cup", "cat", "", "0.5"),
        ("change", "'=cup", "coffee", "cat", "1.5"),
    ]
    assert [Image.open(row["snapshot"]).size for row in rows] == [(301, 171)] * 2
    with av.open("out.mp4") as drawn, av.open("clip.mp4") as plain:
        pairs = list(zip(drawn.decode(video=0), plain.decode(video=0), strict=True))
    assert [a.time for a, _ in pairs] == pytest.approx([b.time for _, b in pairs])
    difference = np.abs(np.subtract(*(frame.to_ndarray(format="rgb24").astype(int) for frame in pairs[0])))
    assert difference[:15, 10:80].mean() > 5 * difference[60:150, 60:250].mean()


def test_every_frame_named_sources_and_the_table(command):
    rows = list(
        map(
            json.loads,
            command("watch", "a=clip.mp4", "b=clip.mp4", "--every-frame", "--format", "jsonl").stdout.splitlines(),
        )
    )
    assert [row["source"] for row in rows] == ["a", "b"] * 8
    assert [row["event"] for row in rows[::2]] == ["frame", "frame", "change", "frame"] * 2
    assert all(row["age"] >= 0 and "cosine" in row for row in rows)
    assert command("watch", "clip.mp4").stdout.splitlines()[2].split()[:3] == ["0:01.50", "clip.mp4", "coffee"]


def test_an_unknown_view_in_each_output_and_the_limit_on_snapshots(command, photos):
    cat = np.asarray(Image.open(photos["cat"]).resize((320, 180)))
    write_video("dark.mp4", ([cat] * 3 + [0 * cat] * 3) * 3, rate=4)
    options = "--method", "zero-shot", "--snapshots", "shots", "--snapshots-mb", 0.03, "--annotate", "out.mp4"
    rows = list(csv.DictReader(io.StringIO(command("watch", "dark.mp4", *options, "--format", "csv").stdout)))
    told = [(row["event"], row["label"], row["reason"], row["previous"]) for row in rows]
    assert told == [("change", "cat", "", ""), ("unknown", "", "black", "cat")] * 3
    assert sum(path.stat().st_size for path in Path("shots").iterdir()) <= 30_000
    assert [Path(row["snapshot"]).exists() for row in (rows[0], *rows[-2:])] == [False, True, True]
    with av.open("out.mp4") as drawn:
        assert sum(frame.to_ndarray().max() > 200 for frame in drawn.decode(video=0)) == 18
    assert "(unknown: black)" in command("watch", "dark.mp4", "--method", "zero-shot").stdout


def test_a_config_of_recordings_ends_once_its_rows_are_delivered(command):
    with webhook() as server:
        cameras = '[cameras.a]\nsource = "clip.mp4"\n[cameras.b]\nsource = "clip.mp4"\nlabels = ["pet", "drink"]'
        Path("site.toml").write_text(f'method = "zero-shot"\n{cameras}\n[webhook]\nurl = "{server.url}"')
        result = command("watch", "--config", "site.toml", "--format", "jsonl")
    assert [row["label"] for row in server.rows] == ["cat", "pet", "coffee", "drink"]
    assert (result.exit_code, list(map(json.loads, result.stdout.splitlines()))) == (0, server.rows)


def test_a_title_that_is_no_utf_8_is_no_obstacle(command):
    Path("old.mp4").write_bytes(Path("clip.mp4").read_bytes().replace(b"Lavf", b"L\xe9vf"))
    assert "coffee" in command("watch", "old.mp4").stdout


def test_exit_statuses_and_no_file_is_overwritten(command):
    before = Path("clip.mp4").read_bytes()
    assert command("watch", "clip.mp4", "--annotate", "clip.mp4").exit_code == 2
    assert Path("clip.mp4").read_bytes() == before
    assert command("watch", "gone.mp4").exit_code == 2
    Path("junk.mp4").write_text("junk")
    result = command("watch", "junk.mp4", "clip.mp4")
    assert result.exit_code == 1
    assert "error: Invalid data" in result.stdout
    assert "coffee" in result.stdout


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("gone.mp4 --labels labels.txt", "gone.mp4 is not a file"),
        ("clip.mp4 --labels gone.txt", "gone.txt"),
        ("--config labels.txt", "labels.txt is not TOML"),
        ("clip.mp4 --config labels.txt", "either one or more SOURCEs, or a --config"),
        ("clip.mp4 --labels labels.txt --roi yard/gate=0,0,9,9", "names no source"),
    ],
)
def test_a_slip_is_refused_without_the_wait_for_torch(arguments, cause):
    script = "import sys; sys.modules['torch'] = None; from tpt_fast.cli import main; main()"
    done = run_python("-c", script, "watch", *arguments.split())
    assert (done.returncode, cause in done.stderr) == (2, True), done.stderr


@pytest.mark.parametrize("example", ["opencv_loop", "detector_boxes"])
def test_the_examples(example):
    done = run_python(ROOT / f"docs/examples/{example}.py", "clip.mp4", ROOT / "docs/examples/labels.txt", "ViT-B-32")
    assert done.returncode == 0, done.stderr
    assert "cup of coffee" in done.stdout
