"""Eight 1080p RTSP cameras through `tpt-fast watch --config`, into benchmarks/results/live.json.

    python -m benchmarks.live [MINUTES]

It needs mediamtx on the PATH. Each camera has labels of its own and shows a still photo with sensor noise, in whose
place a cat moves for one second in twelve. Halfway through, one camera's labels are edited.
A viewer of the site's page fetches three cameras' frames every second.

A row's delay runs from its frame's arrival to the reading of the row here. A visit's runs from the cat's entry at the
camera to the reading of the `change`, so it includes the frames that confirm it.
"""

import json
import multiprocessing
import os
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, suppress
from itertools import groupby, takewhile
from pathlib import Path
from typing import Any

import httpx
import numpy as np
import psutil
import skimage.data

from benchmarks.data import save_report
from benchmarks.decoding import CAMERAS, LOOKS_A_SECOND, RATE, STREAMS, planes_of, write_scene
from benchmarks.rtsp import RtspServer, replay

STREAM = "H.264, a key frame every 2 s"
CLIP_SECONDS, VISIT_SECONDS = 36, 3
OTHERS = "dog", "bicycle", "parcel", "open door", "car", "person", "bird", "empty shelf"
WINDOWS, SETTLING_SECONDS = 10, 10
CAMERAS_IN_VIEW = 3

Row = dict[str, Any]


def visited_scene() -> Iterator[np.ndarray]:
    """The visit comes first."""
    still, cat = planes_of(skimage.data.coffee()), planes_of(skimage.data.chelsea())
    luma = 2 * len(cat) // 3
    for number in range(CLIP_SECONDS * RATE):
        yield np.vstack([np.roll(cat[:luma], 4 * number, 1), cat[luma:]]) if number < VISIT_SECONDS * RATE else still


def write_site(folder: Path, server: RtspServer, page_port: int) -> Path:
    lines = [f"fps = {LOOKS_A_SECOND}", "every_frame = true", 'format = "jsonl"', 'snapshots = "snapshots"']
    for number in range(CAMERAS):
        (folder / f"{number}.txt").write_text(f"cup of coffee\ncat\n{OTHERS[number]}\n")
        lines += [f"[cameras.{number}]", f'source = "{server.url(str(number), "${PASSWORD}")}"']
        lines += [f'labels = "{number}.txt"']
    lines += ["[page]", f"port = {page_port}"]
    (folder / "site.toml").write_text("\n".join(lines))
    return folder / "site.toml"


def view_page(port: int) -> None:
    with httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False) as client:
        while True:
            with suppress(httpx.TransportError):  # the model is still loading
                for camera in client.get("/cameras").json()["cameras"][:CAMERAS_IN_VIEW]:
                    client.get("/frame", params={"camera": camera["name"]})
            time.sleep(1)


def measured(lines: Iterable[str], process: psutil.Process, replay_start: float) -> Iterator[Row]:
    for row in map(json.loads, lines):
        now, clip_offset = time.monotonic(), int(row["source"]) * CLIP_SECONDS / CAMERAS
        yield row | {
            "read": now,
            "delay": time.time() - row["time"],
            "since_visit": (now - replay_start + clip_offset) % CLIP_SECONDS,
            "mb": process.memory_info().rss / 1e6,
            "cpu": sum(process.cpu_times()[:2]),
        }


def summary(rows: list[Row]) -> Row:
    looks, seconds = [row for row in rows if "age" in row], rows[-1]["read"] - rows[0]["read"]
    visits = [row["since_visit"] for row in looks if row.get("previous") and row["label"] == "cat"]
    return {
        "median_delay": float(np.median([row["delay"] for row in looks])),
        "worst_delay": max(row["delay"] for row in looks),
        "longest_silence": float(np.diff([row["read"] for row in rows]).max()),
        "looks_a_second_and_camera": len(looks) / seconds / CAMERAS,
        "share_classified": float(np.mean([not row["reused"] for row in looks])),
        "visits_found": len(visits),
        "visits_made": round(CAMERAS * seconds / CLIP_SECONDS),
        "median_visit_delay": float(np.median(visits)) if visits else None,
        "problems": sum(row["event"] in ("offline", "error", "unknown") for row in rows),
        "median_mb": float(np.median([row["mb"] for row in rows])),
        "most_mb": max(row["mb"] for row in rows),
        "cpu_seconds_a_second": (rows[-1]["cpu"] - rows[0]["cpu"]) / seconds,
    }


def follow(rows: Iterator[Row], seconds: float, labels: Path) -> Row:
    start = next(rows)["read"] + SETTLING_SECONDS
    timed = (row for row in takewhile(lambda row: row["read"] < start + seconds, rows) if row["read"] >= start)
    windows, whole = [], list[Row]()
    for number, group in groupby(timed, lambda row: int((row["read"] - start) / seconds * WINDOWS)):
        if number == WINDOWS // 2:  # a label that no cache holds
            labels.write_text(f"{labels.read_text()}parcel number {time.time_ns()}\n")
        whole += (window := list(group))
        windows.append(summary(window))
        print(json.dumps(windows[-1]), flush=True)
    if len(windows) < WINDOWS:
        raise RuntimeError("the watch ended early")
    return {"backend": next(row["backend"] for row in whole if "backend" in row), **summary(whole), "windows": windows}


def main() -> None:
    minutes = float(sys.argv[1]) if sys.argv[1:] else 20
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    threading.Thread(target=view_page, args=[port], daemon=True).start()
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        write_scene(folder / "scene.mkv", visited_scene(), *STREAMS[STREAM])
        server = RtspServer("mediamtx", folder, "secret")
        server.start()
        stack.callback(server.kill)
        cameras = stack.enter_context(multiprocessing.get_context("spawn").Pool(1))
        cameras.apply(abs, (0,))  # so that it has started
        targets, start = [f"rtsp://127.0.0.1:{server.port}/{number}" for number in range(CAMERAS)], time.monotonic()
        cameras.apply_async(replay, (folder / "scene.mkv", targets, start))
        command = [sys.executable, "-m", "tpt_fast", "watch", "--config", str(write_site(folder, server, port))]
        environment = os.environ | {"PASSWORD": "secret"}
        watch = stack.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment))
        stack.callback(watch.communicate)
        stack.callback(watch.terminate)
        rows = measured(watch.stdout or (), psutil.Process(watch.pid), start)
        report = follow(rows, 60 * minutes, folder / "0.txt")
    print(json.dumps({key: value for key, value in report.items() if key != "windows"}))
    save_report("live", {"minutes": minutes, "stream": STREAM, **report})


if __name__ == "__main__":
    main()
