"""One picture from a warm cache, beside a plain open_clip script, into benchmarks/results/startup.json.

TPT_FAST_DATA=... python -m benchmarks.startup
"""

import statistics
import sys
from pathlib import Path

from benchmarks.data import data_folder, load_set, save_report
from benchmarks.processes import TPT_FAST, Measured

PICTURES = 7


def seconds_and_megabytes(command: list[object]) -> tuple[float, float]:
    with Measured(command) as process:
        list(process.lines())
        return process.seconds, process.peak_mb


def main() -> None:
    labels, runs = data_folder("pets") / "labels.txt", dict[str, list[tuple[float, float]]]()
    for sample in load_set("pets")[1][: 1 + PICTURES]:
        commands: dict[str, list[object]] = {
            "classify": [*TPT_FAST, "classify", sample.path, "--labels", labels],
            "classify, tuned": [*TPT_FAST, "classify", sample.path, "--labels", labels, "--method", "fast:margin=100"],
            "plain": [sys.executable, Path(__file__).with_name("plain_zero_shot.py"), sample.path, labels],
            "import torch": [sys.executable, "-c", "import torch"],
            "help": [*TPT_FAST, "--help"],
        }
        for name, command in commands.items():
            runs.setdefault(name, []).append(seconds_and_megabytes(command))
    report = {
        name: dict(zip(("seconds", "peak_mb"), map(statistics.median, zip(*warm, strict=True)), strict=True))
        for name, (_, *warm) in runs.items()
    }
    print(report)
    save_report("startup", report)


if __name__ == "__main__":
    main()
