"""What the benchmarks share: the labelled sets, evaluation on them, and the results folder."""

import json
import math
import os
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from tpt_fast import read_labels
from tpt_fast.bench.machine import describe_hardware
from tpt_fast.evaluate import dataset, metrics, run
from tpt_fast.jobs.records import Record, RecordFile
from tpt_fast.runtime.device import find_device
from tpt_fast.storage.cache import cache_root

RESULTS = Path(__file__).parent / "results"
SETS = ("flowers102", "pets", "caltech101", "eurosat", "dtd_lowres", "cifar10", "imagenet")

ByMethod = dict[str, list[Record]]


def data_folder(name: str) -> Path:
    return Path(os.environ["TPT_FAST_DATA"]) / "data" / name


def load_set(name: str) -> tuple[Sequence[str], list[dataset.Sample]]:
    """Its labels, and its pictures shuffled. Those at even places are half 1, and the others half 2."""
    warnings.filterwarnings("ignore", ".*repeats")  # ImageNet's list does
    labels = read_labels(data_folder(name) / "labels.txt")
    return labels, dataset.shuffled(dataset.read_class_folders(data_folder(name), labels), seed=0)


def evaluate(
    name: str, samples: Sequence[dataset.Sample], labels: Sequence[str], methods: Sequence[str], **arguments: Any
) -> ByMethod:
    """Goes on from the records of earlier runs, which are kept in the cache."""
    record_file = RecordFile(cache_root() / "benchmarks" / f"{name}.jsonl")
    records, failures = run.evaluate(samples, {"labels": labels, **arguments}, methods, record_file)
    if failures:
        raise failures[0]
    return records


def summarise(title: str, records: dict[str, ByMethod]) -> dict[str, Any]:
    """Each method's figures on each set, and their means, in which each set counts the same."""
    report = {method: _summary(records, method) for method in next(iter(records.values()))}
    for method, row in report.items():
        figures = "{top1:.1f}, {gain:+.2f} ± {gain_error:.2f}, ECE {calibration_error:.1f}".format_map(row)
        print(
            f"{title}, {method}:", *(f"{each['top1']:.1f}" for each in row["sets"].values()), "|", figures, flush=True
        )
    return report


def contrast(records: dict[str, ByMethod], new: str, old: str) -> dict[str, float]:
    """The mean gain over the sets with its 95% interval, and the per cent of all answers that differ."""
    rows = [metrics.summarise(by[new], by[old]) for by in records.values()]
    changed = [a["index"] != b["index"] for by in records.values() for a, b in zip(by[new], by[old], strict=True)]
    return {
        "gain": float(np.mean([row["gain"] for row in rows])),
        "gain_error": math.hypot(*(row["gain_high"] - row["gain"] for row in rows)) / len(rows),
        "changed": 100 * float(np.mean(changed)),
    }


def save_report(name: str, report: dict[str, Any]) -> None:
    machines = {describe_hardware(find_device("auto")), *report.get("hardware", "").split("; ")}  # of earlier parts too
    whole = {**report, "hardware": "; ".join(sorted(machines - {""}))}
    rounded = json.loads(json.dumps(whole), parse_float=lambda number: round(float(number), 2))
    (RESULTS / f"{name}.json").write_text(json.dumps(rounded, indent=1) + "\n")


def earlier_report(name: str) -> dict[str, Any]:
    """For a run of only some of its parts."""
    path = RESULTS / f"{name}.json"
    return json.loads(path.read_text()) if path.exists() else {}


def _summary(records: dict[str, ByMethod], method: str) -> dict[str, Any]:
    sets = {name: metrics.summarise(by[method], by[run.BASELINE]) for name, by in records.items()}
    pooled = [record for by in records.values() for record in by[method]]
    means = ("top1", "calibration_error", "tuned", "views")
    kept = ("images", "gain", "gain_low", "gain_high", "disagreement", *means)
    return {
        **{field: float(np.mean([row[field] for row in sets.values()])) for field in means},
        **contrast(records, method, run.BASELINE),
        "pooled_calibration_error": 100 * metrics.calibration_error(pooled),
        "sets": {name: {field: row[field] for field in kept} for name, row in sets.items()},
    }
