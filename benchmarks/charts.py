"""Draws docs/speed.png, the default beside its rivals, from the committed results.

python -m benchmarks.charts
"""

import json
from pathlib import Path

from matplotlib.figure import Figure

from benchmarks.data import RESULTS

JOBS = "ten caltech101 classes", "flowers102"
OURS = "tpt-fast"


def main() -> None:
    race = json.loads((RESULTS / "race.json").read_text())
    figure = Figure(figsize=(9, 2.6), dpi=110, layout="constrained")
    figure.suptitle("From a file to an answer on two CPU cores; the others are zero-shot SigLIP2")
    for axes, job in zip(figure.subplots(1, 2, sharey=True), JOBS, strict=True):
        rows = race[job]["runners"]
        times = [row["alone_ms"] for row in rows.values()]
        bars = axes.barh(list(rows), times, color=["#3b6ea5" if name == OURS else "#b0b7c0" for name in rows])
        axes.bar_label(
            bars, [f"{row['alone_ms']:.0f} ms, {row['top1']:.1f}% right" for row in rows.values()], padding=4
        )
        axes.set(title=job, xlim=(0, 1.75 * max(times)), ylim=(len(rows) - 0.5, -0.5), xticks=[])
        axes.spines[["top", "right", "bottom"]].set_visible(False)
    figure.savefig(Path(__file__).parent.parent / "docs/speed.png")


if __name__ == "__main__":
    main()
