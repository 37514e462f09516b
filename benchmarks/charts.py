"""Draws docs/speed.png, a bar for each optimisation, from the committed results.

python -m benchmarks.charts
"""

import json
from pathlib import Path

from benchmarks.data import RESULTS
from tpt_fast.evaluate.charts import new_chart

SHORTCUTS = {
    "fast:margin=100,contenders=102,int8=false": "2 views, and templates",
    "fast:margin=100,int8=false": "tune only 8 contending labels",
    "fast:int8=false": "look again only at close calls",
    "fast": "second view in int8: fast",
}


def main() -> None:
    speed, times, shortcuts = (
        json.loads((RESULTS / f"{name}.json").read_text()) for name in ("cpu", "accuracy-times", "accuracy-shortcuts")
    )
    plain_ms = speed["fast-flowers102"]["plain_ms"]
    exact_ms = times["all"]["tpt-kl"]["ms"]
    bars = [("plain TPT", plain_ms, ""), ("ONNX Runtime, packed text: tpt-kl", exact_ms, "")]
    for method, name in SHORTCUTS.items():
        row = shortcuts["all"][method]
        bars.append((name, row["ms"], f"; top-1 {row['gain']:+.1f} ± {row['gain_error']:.1f}"))

    title = "Each step adds to those above it (flowers102, ViT-B-16, two CPU cores)"
    figure, axes = new_chart("", "times as fast as plain TPT; top-1 is against zero-shot, with its 95% interval", "")
    figure.suptitle(title)
    drawn = axes.barh([name for name, _, _ in bars], [plain_ms / ms for _, ms, _ in bars], color="#3b6ea5")
    axes.bar_label(drawn, [f"{plain_ms / ms:.3g}x, {ms / 1000:.3g} s{note}" for _, ms, note in bars], padding=4)
    axes.set_xlim(0, 1.8 * max(plain_ms / ms for _, ms, _ in bars))
    axes.invert_yaxis()
    axes.grid(visible=False, axis="y")
    figure.set_figheight(3.4)
    figure.savefig(Path(__file__).parent.parent / "docs/speed.png")


if __name__ == "__main__":
    main()
