"""`tpt-fast watch` on the three clips, start-up included, into benchmarks/results/clips.json.

TPT_FAST_DATA=... python -m benchmarks.clips [JOB ...]
"""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import av
from PIL import Image

from benchmarks.data import RESULTS, data_folder, save_report

THIRDS = ["--roi", "left=0,0,200,360", "--roi", "middle=220,0,200,360", "--roi", "right=440,0,200,360"]
EXAMPLES = {  # the clip, the second, and how many columns from the left
    "car": ("car-detection", 6, None),
    "road": ("car-detection", 2, None),
    "bottle": ("bottle-detection", 1, 200),
    "gap": ("bottle-detection", 20, 200),
}
JOBS = {
    "cars": ("car-detection", '["car seen from above"]\n["stretch of empty asphalt"]', []),
    "cars by example": ("car-detection", '[car]\nexamples = "car.png"\n["empty road"]\nexamples = "road.png"', []),
    "bottles": ("bottle-detection", '["water bottle"]\n["empty shelf"]', THIRDS),
    "bottles by example": (
        "bottle-detection",
        '[bottle]\nexamples = "bottle.png"\n[gap]\nexamples = "gap.png"',
        THIRDS,
    ),
    "hands": ("bottle-detection", '["hand holding a bottle"]\n["bottles on a table"]', []),
    "highway": ("solidWhiteRight", '[highway]\n["city street"]\n["parking lot"]\n[tunnel]', []),
}


def watch(clip: str, labels: Path, options: list[str]) -> dict[str, Any]:
    command = ["watch", data_folder("video") / f"{clip}.mp4", "--labels", labels, "--every-frame", "--format", "jsonl"]
    start = time.perf_counter()
    output = subprocess.check_output([sys.executable, "-m", "tpt_fast", *map(str, command), *options])
    seconds, rows = time.perf_counter() - start, list(map(json.loads, output.splitlines()))
    changes = [f"{r['since']:.1f} {r.get('roi', '')}: {r['label']}" for r in rows if r["event"] == "change"]
    return {"seconds": seconds, "looks": len(rows), "reused": sum(row["reused"] for row in rows), "changes": changes}


def save_example(path: Path, clip: str, second: float, columns: int | None) -> None:
    with av.open(data_folder("video") / f"{clip}.mp4") as container:
        frame = next(frame for frame in container.decode(video=0) if (frame.time or 0) >= second)
    Image.fromarray(frame.to_ndarray(format="rgb24")[:, :columns]).save(path)


def main() -> None:
    report = json.loads((RESULTS / "clips.json").read_text()) if sys.argv[1:] else {}
    with tempfile.TemporaryDirectory() as folder:
        for name, example in EXAMPLES.items():
            save_example(Path(folder, f"{name}.png"), *example)
        for name in sys.argv[1:] or JOBS:
            clip, labels, options = JOBS[name]
            Path(folder, "labels.toml").write_text(labels)
            report[name] = watch(clip, Path(folder, "labels.toml"), options)
            print(name, report[name], flush=True)
    save_report("clips", report)


if __name__ == "__main__":
    main()
