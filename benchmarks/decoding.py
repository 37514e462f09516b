"""What eight 1080p RTSP cameras cost before the model sees a frame, into benchmarks/results/decoding.json.

    python -m benchmarks.decoding [SECONDS]

It needs mediamtx on the PATH. The scene is a still photo with sensor noise, which something crosses for one second
in twelve. The model is a stand-in that costs nothing, and the server and the cameras are other processes.
"""

import multiprocessing
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from types import SimpleNamespace
from typing import Any, Self, cast

import av
import numpy as np
import psutil
import skimage.data

from benchmarks.data import save_report
from benchmarks.rtsp import RtspServer, replay
from tpt_fast.camera import Watch

CAMERAS, LOOKS_A_SECOND = 8, 2
WIDTH, HEIGHT, RATE = 1920, 1080, 25
CLIP_SECONDS, SETTLING_SECONDS = 12, 8
STREAMS = {  # the codec, bits a second, and seconds between key frames
    "H.264, a key frame every 2 s": ("h264", 4_000_000, 2),
    "H.264, a key frame every second": ("h264", 4_000_000, 1),
    "H.265, a key frame every 2 s": ("hevc", 2_000_000, 2),
}
TUNING = {
    "h264": {"preset": "veryfast", "sc_threshold": "0"},
    "hevc": {"preset": "ultrafast", "x265-params": "log-level=none:scenecut=0:open-gop=0"},
}


def planes_of(photo: np.ndarray) -> np.ndarray:
    """At the cameras' size, and with detail to match."""
    planes = av.VideoFrame.from_ndarray(photo, format="rgb24").to_ndarray(width=WIDTH, height=HEIGHT, format="yuv420p")
    return planes + np.random.default_rng(0).normal(0, 4, planes.shape).astype(np.int16)


def crossed_scene() -> Iterator[np.ndarray]:
    still = planes_of(skimage.data.coffee())
    for number in range(CLIP_SECONDS * RATE):
        planes = still.copy()
        if 0 <= (step := number - 5 * RATE - 8) < RATE:
            planes[500:700, 300 + 30 * step : 420 + 30 * step] = 235
        yield planes


def write_scene(path: Path, scene: Iterable[np.ndarray], codec: str, bit_rate: int, key_seconds: int) -> None:
    """With a sensor's noise."""
    random = np.random.default_rng(1)
    noise = random.normal(0, 2.5, (3 * HEIGHT, WIDTH)).round().astype(np.int16)
    with av.open(path, "w") as container:
        options = {"g": str(key_seconds * RATE), "bf": "0", "threads": "1", "b": str(bit_rate), **TUNING[codec]}
        stream: Any = container.add_stream(codec, rate=RATE, options=options)
        stream.codec_context.width, stream.codec_context.height = WIDTH, HEIGHT
        for planes in scene:
            pixels = (planes + noise[random.integers(len(planes)) :][: len(planes)]).clip(0, 255).astype(np.uint8)
            container.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, format="yuv420p")))
        container.mux(stream.encode())


class FreeModel:
    """A classifier and its stream, whose answer is always the same and sure."""

    def for_frames(self) -> Self:
        return self

    def stream(self) -> Self:
        return self

    def classify(self, _: object) -> SimpleNamespace:
        return SimpleNamespace(label="still", index=None, top=lambda _: [("still", 1.0), ("other", 0.0)])


def measure(urls: list[str], seconds: float) -> dict[str, float]:
    counts, ages, before = Counter[str](), [], psutil.Process().memory_info().rss
    with Watch(cast(Any, FreeModel()), *urls, fps=LOOKS_A_SECOND, every_frame=True) as watch:
        settled = time.monotonic() + SETTLING_SECONDS
        next(event for event in watch if time.monotonic() > settled)
        start, cpu_start = time.monotonic(), time.process_time()
        for event in watch:
            counts["problems" if event.error else "reused" if event.reused else "classified"] += 1
            ages.append(event.age or 0)
            if time.monotonic() - start > seconds:
                break
        return {
            "cpu_seconds_a_second": (time.process_time() - cpu_start) / (time.monotonic() - start),
            "median_age": float(np.median(ages)),
            "mb": (psutil.Process().memory_info().rss - before) / 1e6,
            **counts,
        }


def main() -> None:
    seconds, report = float(sys.argv[1]) if sys.argv[1:] else 36, {}
    processes = multiprocessing.get_context("spawn")
    with tempfile.TemporaryDirectory() as folder:
        server, clip = RtspServer("mediamtx", Path(folder), "secret"), Path(folder, "scene.mkv")
        server.start()
        try:
            for number, (name, settings) in enumerate(STREAMS.items()):
                write_scene(clip, crossed_scene(), *settings)
                paths = [f"scene{number}camera{camera}" for camera in range(CAMERAS)]
                targets = [f"rtsp://127.0.0.1:{server.port}/{path}" for path in paths]
                with processes.Pool(2) as pool:  # a fresh process for each, so that memory counts from the same start
                    pool.apply_async(replay, (clip, targets, time.monotonic()))
                    report[name] = pool.apply(measure, (list(map(server.url, paths)), seconds))
                print(name, report[name], flush=True)
        finally:
            server.kill()
    save_report("decoding", {"seconds": seconds, "streams": report})


if __name__ == "__main__":
    main()
