"""Live sources, against a real RTSP server."""

import json
import signal
import time
from itertools import islice

import numpy as np
import pytest

from benchmarks.rtsp import Camera, RtspServer
from tests.support import LABELS, blotches, need_program, start_command
from tpt_fast import Classifier
from tpt_fast.camera import Watch

PASSWORD = "p@ss#1?& $"


@pytest.fixture
def server(tmp_path):
    running = RtspServer(need_program("mediamtx"), tmp_path, PASSWORD)
    running.start()
    yield running
    running.kill()


@pytest.fixture
def camera(server, frames):
    publishing = Camera(server.port, "gate", lambda _: frames["cat"])
    yield publishing
    publishing.stopped = True


def until(watch, kind):
    return next(event for event in watch if event.kind == kind)


def test_a_kill_a_restart_and_a_stall(classifier, server, camera, frames):
    with Watch(classifier, server.url("gate"), fps=10, timeout=3) as watch:
        first = until(watch, "change")
        assert (first.label, first.source) == ("cat", f"rtsp://127.0.0.1:{server.port}/gate")
        assert first.time == pytest.approx(time.time(), abs=60)

        server.kill()
        assert next(watch).kind == "offline"
        camera.picture_at = lambda _: frames["coffee"]
        server.start()
        assert next(watch).kind == "online"
        changed = until(watch, "change")
        assert (changed.previous, changed.label) == ("cat", "coffee")

        camera.stalled = True
        assert until(watch, "offline").error == "no frame for 3 s"
        camera.stalled = False
        assert next(watch).kind == "online"


def test_a_slow_reader_gets_the_newest_frame_and_no_source_starves(tiny_engine, server):
    def numbered(number):
        return np.full((64, 64, 3), number % 250, np.uint8)

    cameras = [Camera(server.port, "counter", numbered, 30), Camera(server.port, "other", blotches)]
    urls = {name: server.url(name) for name in ("counter", "other")}
    with Watch(Classifier(LABELS, tiny_engine, "zero-shot"), urls, fps=1000, every_frame=True) as watch:
        online = (event for event in watch if event.kind == "online")
        assert {event.source for event in islice(online, 2)} == set(urls)
        events = [time.sleep(0.3) or next(watch) for _ in range(8)]
    for each in cameras:
        each.stopped = True
    counted = [event for event in events if event.source == "counter"]
    assert 3 <= len(counted) <= 5
    step = (int(counted[-1].picture.mean()) - int(counted[-2].picture.mean())) % 250
    assert step > 5
    assert counted[-1].dropped + 1 == pytest.approx(step, abs=2)


def test_the_command_hides_passwords_and_saves_its_state_on_sigterm(server, camera, tmp_path):
    (tmp_path / "labels.txt").write_text("\n".join(LABELS))
    sources = server.url("gate"), f"intruder={server.url('gate', 'wrong#p@ss')}"
    options = (
        "--labels",
        "labels.txt",
        "--model",
        "ViT-B-32",
        "--method",
        "online",
        "--state",
        "state",
        "--format",
        "jsonl",
    )
    with start_command("watch", *sources, *options, "--snapshots", "shots", cwd=tmp_path) as process:
        try:
            rows = []
            while not (any("401" in row.get("error", "") for row in rows) and any("label" in row for row in rows)):
                rows.append(json.loads(process.stdout.readline()))
            process.send_signal(signal.SIGTERM)
            rest, errors = process.communicate(timeout=60)
        finally:
            process.kill()
    assert process.returncode == 0
    files = list(tmp_path.glob("s*/*"))
    assert sorted(path.suffix for path in files) == [".jpg", ".state"]
    for text in (json.dumps(rows), rest, errors, *map(str, files), *(path.read_text("latin-1") for path in files)):
        assert not any(secret in text for secret in ("p@ss", "p%40ss", "p_ss"))
