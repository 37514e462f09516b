"""The command as a service: real cameras, a real broker, real weights."""

import json
import shlex
import subprocess
from contextlib import ExitStack
from itertools import groupby

import numpy as np

from benchmarks.rtsp import Camera, RtspServer
from tests.camera.site.parts import PASSWORD, USER, Mosquitto, payloads, reloader_for, webhook
from tests.support import ROOT, need_program, start_command, wait_until

CONFIG = """
model = "ViT-B-32"
method = "zero-shot"
device = "cpu"
fps = 5
confirm = 2
snapshots = "shots"
input_option = { analyzeduration = 100000 }

[cameras.sofa]
source = "rtsp://viewer:${PASSWORD}@127.0.0.1:${RTSP}/sofa"
labels = ["cat", "coffee"]

[cameras.pad]
source = "rtsp://viewer:${PASSWORD}@127.0.0.1:${RTSP}/pad"
labels = ["rocket", "astronaut"]
roi = { all = [0, 0, 320, 180] }

[mqtt]
url = "mqtt://127.0.0.1:${MQTT}"
username = "${LOGIN}"
password = "${PASSWORD}"

[webhook]
url = "${HOOK}"
"""


def test_no_change_is_lost_when_the_broker_and_a_camera_stop_and_come_back(engine, frames, tmp_path):
    def told(topic):  # after a new connection, the last may be told again
        return [payload for payload, _ in groupby(payloads(messages, f"tpt-fast/{topic}"))]

    def show(picture, label):
        sofa.picture_at = lambda _: picture
        wait_until(lambda: [row.get("label", "") for row in hook.rows if row["source"] == "sofa"][-1] == label)

    (tmp_path / "site.toml").write_text(CONFIG)
    with ExitStack() as stack:
        server = RtspServer(need_program("mediamtx"), tmp_path, PASSWORD)
        server.start()
        stack.callback(server.kill)
        broker, hook = stack.enter_context(Mosquitto(tmp_path, "persistence true")), stack.enter_context(webhook())
        messages = broker.subscribe()
        sofa = Camera(server.port, "sofa", lambda _: frames["cat"])
        pad = Camera(server.port, "pad", lambda _: frames["rocket"])
        stack.callback(lambda: [setattr(each, "stopped", True) for each in (sofa, pad)])
        env = {"RTSP": str(server.port), "MQTT": str(broker.port), "HOOK": f"{hook.url}/S3cr3t"}
        env |= {"LOGIN": USER, "PASSWORD": PASSWORD}
        call = "watch", "--config", tmp_path / "site.toml", "--format", "jsonl"
        process = stack.enter_context(start_command(*call, env=env))
        stack.callback(process.kill)
        wait_until(lambda: told("sofa/availability")[-1:] == told("pad/all/availability")[-1:] == ["online"], 120)

        broker.stop()
        show(frames["coffee"], "coffee")
        show(np.zeros_like(frames["cat"]), None)
        show(frames["cat"], "cat")
        broker.start()
        pad.stopped = True
        wait_until(lambda: told("pad/all/availability")[-1] == "offline")
        pad = Camera(server.port, "pad", lambda _: frames["astronaut"])
        wait_until(lambda: len(told("events")) == len(hook.rows) and hook.rows[-1].get("label") == "astronaut")

        process.kill()
        output, errors = process.communicate()
        wait_until(lambda: told("availability")[-1] == "offline")
        retained = broker.retained()

    assert told("sofa/state") == ["cat", "coffee", "unknown", "cat"]
    assert told("pad/all/state") == ["rocket", "astronaut"]
    assert told("pad/all/availability") == ["offline", "online", "offline", "online"]
    assert [retained[f"tpt-fast/{topic}"] for topic in ("sofa/state", "pad/all/state")] == [b"cat", b"astronaut"]
    assert list(map(json.loads, told("events"))) == hook.rows == list(map(json.loads, output.splitlines()))
    assert len(list(tmp_path.glob("shots/*.jpg"))) == 6
    assert "Nothing gets through to the MQTT broker" in errors
    assert not any(secret in f"{output}{errors}{messages}" for secret in ("q@t", "q%40t", "S3cr3t"))


def test_the_unit_is_sound_and_its_command_reads_the_example(monkeypatch, tmp_path):
    unit = ROOT / "docs/examples/tpt-fast.service"
    done = subprocess.run([need_program("systemd-analyze"), "verify", unit], capture_output=True, text=True)
    assert (done.returncode, unit.name in done.stdout + done.stderr) == (0, False), done.stderr
    (start,) = (line for line in unit.read_text().splitlines() if line.startswith("ExecStart="))
    _, program, command, *words = shlex.split(start.replace("/etc/tpt-fast", shlex.quote(str(unit.parent))))
    for name in ("STATE_DIRECTORY", "CAMERA_PASSWORD", "MQTT_PASSWORD"):
        monkeypatch.setenv(name, str(tmp_path))
    plan = reloader_for(*words).read()
    assert (program, command, list(plan.cameras), plan.form) == ("tpt-fast", "watch", ["drive", "garage"], "jsonl")
