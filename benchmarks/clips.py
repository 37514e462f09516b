"""`tpt-fast watch` on the three clips, start-up included, into benchmarks/results/clips.json.

TPT_FAST_DATA=... python -m benchmarks.clips
"""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import av

from benchmarks.data import data_folder, save_report

THIRDS = ["--roi", "left=0,0,200,360", "--roi", "middle=220,0,200,360", "--roi", "right=440,0,200,360"]
JOBS = {
    "cars": ("car-detection", '["car seen from above"]\n["stretch of empty asphalt"]', []),
    "cars by example": ("car-detection", '[car]\nexamples = "75.png"\n["empty road"]\nexamples = "25.png"', []),
    "bottles": ("bottle-detection", '["water bottle"]\n["empty shelf"]', THIRDS),
    "highway": ("solidWhiteRight", '[highway]\n["city street"]\n["parking lot"]\n[tunnel]', []),
}


def watch(clip: str, labels: Path, options: list[str]) -> dict[str, Any]:
    command = ["watch", data_folder("video") / f"{clip}.mp4", "--labels", labels, "--every-frame", "--format", "jsonl"]
    start = time.perf_counter()
    output = subprocess.check_output([sys.executable, "-m", "tpt_fast", *map(str, command), *options])
    seconds, rows = time.perf_counter() - start, list(map(json.loads, output.splitlines()))
    changes = [f"{r['since']:.1f} {r.get('roi', '')}: {r['label']}" for r in rows if r["event"] == "change"]
    return {"seconds": seconds, "looks": len(rows), "reused": sum(row["reused"] for row in rows), "changes": changes}


def main() -> None:
    report = {}
    with tempfile.TemporaryDirectory() as folder, av.open(data_folder("video") / "car-detection.mp4") as container:
        for number, frame in enumerate(container.decode(video=0)):
            if number in (25, 75):
                frame.save(Path(folder, f"{number}.png"))
        for name, (clip, labels, options) in JOBS.items():
            Path(folder, "labels.toml").write_text(labels)
            report[name] = watch(clip, Path(folder, "labels.toml"), options)
            print(name, report[name], flush=True)
    save_report("clips", report)


if __name__ == "__main__":
    main()
