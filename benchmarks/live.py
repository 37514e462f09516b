"""Four live RTSP sources, more than the machine can keep up with, into benchmarks/results/live.json.

    TPT_FAST_DATA=... python -m benchmarks.live [MINUTES]

It needs mediamtx on the PATH. Each frame carries its time as a bar code, so its age counts from the camera.
"""

import json
import sys
import tempfile
import time
from collections import defaultdict
from functools import partial
from pathlib import Path
from typing import Any

import av
import numpy as np
import psutil

from benchmarks.data import data_folder, save_report
from benchmarks.rtsp import Camera, RtspServer
from tpt_fast import Classifier
from tpt_fast.camera import Watch

LABELS = ["car seen from above", "stretch of empty asphalt", "water bottle", "highway"]
CLIPS = ("car-detection", "bottle-detection", "solidWhiteRight", "solidWhiteRight")
RATE, BITS, BAR = 10, 20, 16
WINDOW_SECONDS = 120


def stamped(frames: list[np.ndarray], number: int) -> np.ndarray:
    """With the time in hundredths of a second along its top."""
    bits = int(100 * time.time()) >> np.arange(BITS) & 1
    frame = frames[number % len(frames)].copy()
    frame[:BAR] = np.repeat(255 * bits, BAR)[None, :, None]
    return frame


def age_of(picture: np.ndarray) -> float:
    bits = picture[BAR // 2, BAR // 2 :: BAR].mean(-1) > 128
    return (int(100 * time.time()) - int(bits @ 2 ** np.arange(BITS))) % 2**BITS / 100


def frames_of(clip: str) -> list[np.ndarray]:
    with av.open(data_folder("video") / f"{clip}.mp4") as container:
        frames = (frame for number, frame in enumerate(container.decode(video=0)) if number % 3 == 0)
        return [frame.to_ndarray(format="rgb24", width=BITS * BAR, height=180) for frame in frames]


def watch_for(minutes: float, urls: dict[str, str], classifier: Classifier) -> list[dict[str, Any]]:
    windows, ages, outages = list[dict[str, Any]](), defaultdict(list), 0
    with Watch(classifier, urls, every_frame=True) as watch:
        start = time.monotonic()
        for event in watch:
            outages += event.kind == "offline"
            if event.picture is not None:
                ages[event.source].append(age_of(event.picture))
            if time.monotonic() - start >= (len(windows) + 1) * WINDOW_SECONDS:
                median, worst = np.percentile(np.concatenate(list(ages.values())), [50, 100]).tolist()
                counts = {name: len(ages[name]) for name in urls}
                resident = psutil.Process().memory_info().rss / 1e6
                windows.append(
                    {"frames": counts, "median_age": median, "max_age": worst, "outages": outages, "mb": resident}
                )
                print(json.dumps(windows[-1]), flush=True)
                ages, outages = defaultdict(list), 0
            if len(windows) * WINDOW_SECONDS >= 60 * minutes:
                break
    return windows


def main() -> None:
    minutes, classifier = float(sys.argv[1]) if sys.argv[1:] else 20, Classifier(LABELS, method="online")
    clips = list(map(frames_of, CLIPS))
    with tempfile.TemporaryDirectory() as folder:
        server = RtspServer("mediamtx", Path(folder), "secret")
        server.start()
        try:
            cameras = [
                Camera(server.port, f"camera{n}", partial(stamped, frames), RATE) for n, frames in enumerate(clips)
            ]
            time.sleep(2)
            windows = watch_for(minutes, {camera.path: server.url(camera.path) for camera in cameras}, classifier)
        finally:
            server.kill()
    save_report("live", {"backend": classifier.backend, "window_seconds": WINDOW_SECONDS, "windows": windows})


if __name__ == "__main__":
    main()
