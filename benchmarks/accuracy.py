"""Accuracy on seven sets, through the code behind `tpt-fast eval`, into benchmarks/results/accuracy-STUDY.json.

    TPT_FAST_DATA=... python -m benchmarks.accuracy STUDY

A run goes on from its records, which are kept in the cache. Times are only meaningful on an idle machine.
"""

import argparse
import json
import math
import os
import warnings
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from tpt_fast import read_labels
from tpt_fast.bench.machine import describe_hardware
from tpt_fast.cache import cache_root
from tpt_fast.engine import Engine, load_engine
from tpt_fast.errors import ImageError
from tpt_fast.evaluate import dataset, metrics, run
from tpt_fast.evaluate.records import Record, RecordFile
from tpt_fast.progress import progress

RESULTS = Path(__file__).parent / "results"
SETS = ("flowers102", "pets", "caltech101", "eurosat", "dtd_lowres", "cifar10", "imagenet")

Records = dict[str, dict[str, list[Record]]]  # by set, then by method


class Study(NamedTuple):
    methods: tuple[str, ...]
    sets: tuple[str, ...] = SETS
    limit: int | None = None


STUDIES = {
    "fast": Study(("ensemble", "fast:damping=0", "fast")),
    "all": Study(("ensemble", "fast", "average", "zero", "mta", "tpt", "tpt-kl", "tpt-vote", "c-tpt"), limit=20),
    "shortcuts": Study(
        (
            "fast:margin=100,contenders=102,int8=false",
            "fast:margin=100,int8=false",
            "fast:int8=false",
            "fast",
            "fast:attraction=0",
        ),
        sets=("flowers102",),
        limit=100,
    ),
}


def evaluate_set(name: str, study: Study, engine: Engine) -> dict[str, list[Record]]:
    folder = Path(os.environ["TPT_FAST_DATA"]) / "data" / name
    labels = read_labels(folder / "labels.txt")
    samples = dataset.shuffled(dataset.read_class_folders(folder, labels), seed=0)[: study.limit]
    records: dict[str, list[Record]] = {method: [] for method in (run.BASELINE, *study.methods)}
    record_file = RecordFile(cache_root() / "benchmarks" / f"{name}.jsonl")
    with progress(name, len(samples)) as advance:
        for outcome in run.evaluate(samples, labels, engine, list(records), record_file):
            if isinstance(outcome, ImageError):
                raise outcome
            for method, record in outcome.items():
                records[method].append(record)
            advance()
    return records


def summarise(records: Records, method: str, part: slice) -> dict[str, Any]:
    """Each set counts the same in the means. Calibration error is also given over all pictures together."""
    sets = {name: metrics.summarise(by[method][part], by[run.BASELINE][part]) for name, by in records.items()}
    first = list(next(iter(records.values())))[1]
    changed = [
        a["index"] != b["index"]
        for by in records.values()
        for a, b in zip(by[method][part], by[first][part], strict=True)
    ]
    fields = ("top1", "gain", "calibration_error", "tuned", "views", "ms")
    return {
        **{field: float(np.mean([row[field] for row in sets.values()])) for field in fields},
        "gain_error": math.hypot(*(row["gain_high"] - row["gain"] for row in sets.values())) / len(sets),
        "pooled_calibration_error": 100
        * metrics.calibration_error([record for by in records.values() for record in by[method][part]]),
        "changed_from_first_method": 100 * float(np.mean(changed)),
        "sets": sets,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", choices=STUDIES)
    name = parser.parse_args().study
    study, engine = STUDIES[name], load_engine("ViT-B-16")
    warnings.filterwarnings("ignore", ".*repeats")  # ImageNet's list does
    records = {each: evaluate_set(each, study, engine) for each in study.sets}
    parts = {"all": slice(None)} | ({} if study.limit else {"half 1": slice(0, None, 2), "half 2": slice(1, None, 2)})
    report: dict[str, Any] = {"hardware": describe_hardware(engine.device.where), "model": "ViT-B-16"}
    for part, chosen in parts.items():
        report[part] = {method: summarise(records, method, chosen) for method in (run.BASELINE, *study.methods)}
        for method, row in report[part].items():
            figures = "{top1:.1f}, {gain:+.2f} ± {gain_error:.2f}, ECE {calibration_error:.1f}, {ms:.0f} ms"
            print(
                f"{part}, {method}:",
                *(f"{each['top1']:.1f}" for each in row["sets"].values()),
                "|",
                figures.format_map(row),
            )
    rounded = json.loads(json.dumps(report), parse_float=lambda number: round(float(number), 2))
    (RESULTS / f"accuracy-{name}.json").write_text(json.dumps(rounded, indent=1) + "\n")


if __name__ == "__main__":
    main()
