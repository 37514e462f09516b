"""Accuracy against time, and the reliability diagram."""

import io
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from tpt_fast.evaluate.metrics import calibration_error, score_bins
from tpt_fast.jobs.records import Record
from tpt_fast.storage.atomic import replace_file


def new_chart(title: str, x_label: str, y_label: str) -> tuple[Figure, Axes]:
    figure = Figure(figsize=(8, 4.5), dpi=110, layout="constrained")
    axes = figure.subplots()
    axes.set_title(title, parse_math=False)
    axes.set(xlabel=x_label, ylabel=y_label, axisbelow=True)
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.25)
    return figure, axes


def draw_accuracy_against_time(summaries: Sequence[Mapping[str, Any]], title: str, path: Path) -> None:
    figure, axes = new_chart(title, "time an image (ms)", "top-1 over zero-shot (points, 95% interval)")
    axes.axhline(0, color="grey", linewidth=0.8)
    for row in summaries:
        error = row["gain_high"] - row["gain"]
        axes.errorbar(row["ms"], row["gain"], error, fmt="o", capsize=3, label=f"{row['method']}: {row['top1']:.1f}%")
    times = [row["ms"] for row in summaries]
    if max(times) > 10 * min(times):
        axes.set_xscale("log")
    else:
        axes.set_xlim(0, 1.1 * max(times))
    figure.legend(loc="outside right center", frameon=False)
    _save(figure, path)


def draw_reliability(records: Mapping[str, Sequence[Record]], title: str, path: Path) -> None:
    figure, axes = new_chart(title, "score", "share of answers that are right")
    axes.plot([0, 1], [0, 1], color="grey", linewidth=0.8)
    for method, rows in records.items():
        shares, scores, accuracies = zip(*score_bins(rows), strict=True)
        (line,) = axes.plot(scores, accuracies, label=f"{method}: error {100 * calibration_error(rows):.1f}")
        axes.scatter(scores, accuracies, [300 * share for share in shares], color=line.get_color())
    figure.legend(loc="outside right center", frameon=False)
    _save(figure, path)


def _save(figure: Figure, path: Path) -> None:
    figure.savefig(data := io.BytesIO(), format="png")
    replace_file(path, data.getvalue())
