"""From records to the figures of one method."""

import math
from array import array
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from tpt_fast.jobs.records import Record

CALIBRATION_BINS = 15

_Z_95 = 1.96
_THRESHOLDS = 0.5, 0.7, 0.9
_WEAKEST = 5


class ScoreBin(NamedTuple):
    share: float
    score: float
    accuracy: float


def summarise(all_records: Sequence[Record], all_baseline: Sequence[Record]) -> dict[str, Any]:
    """Shares are in per cent. The baseline's records are of the same pictures, in the same order. Some have a label."""
    records, baseline = labelled(all_records), labelled(all_baseline)
    correct, scores = _column(records, "correct"), _column(records, "score")
    _, classes = np.unique([record["truth"] for record in records], return_inverse=True)
    gain, error = (0.0, 0.0) if records == baseline else paired_difference(correct, _column(baseline, "correct"))
    votes = [record["disagreement"] for record in records if record["disagreement"] is not None]
    return {
        "method": records[0]["method"],
        "images": len(records),
        "top1": 100 * float(correct.mean()),
        "top5": 100 * float(_column(records, "in_top5").mean()),
        "mean_recall": 100 * float((np.bincount(classes, correct) / np.bincount(classes)).mean()),
        "gain": 100 * gain,
        "gain_low": 100 * (gain - error),
        "gain_high": 100 * (gain + error),
        "calibration_error": 100 * calibration_error(records),
        "disagreement": 100 * float(np.mean(votes)) if votes else None,
        "tuned": 100 * float(_column(records, "tuned").mean()),
        "views": float(_column(records, "views").mean()),
        "ms": 1000 * float(_column(records, "seconds").mean()),
        "glanced": 100 * float(_column(records, "glanced").mean()),
        "second_opinions": 100 * float(np.mean([len(record["models"]) > 1 for record in records])),
        "model": "+".join(max((record["models"] for record in records), key=len)),
        "backend": records[0]["backend"],
        **_rejection(all_records),
        **_tagging(all_records),
        "weakest_labels": _weakest_labels(records),
        "thresholds": [
            {"threshold": least, "answered": 100 * float(kept.mean()), "top1": 100 * float(correct[kept].mean())}
            for least in _THRESHOLDS
            if (kept := scores >= least).any()
        ],
    }


def labelled(records: Sequence[Record]) -> list[Record]:
    """Those of pictures that fit some label."""
    return [record for record in records if record["truths"]]


def _rejection(records: Sequence[Record]) -> dict[str, Any]:
    fits, rejected = _column(records, "fits") > 0, _column(records, "rejected")
    return {
        "unfit_images": int((~fits).sum()),
        "kept": _per_cent(1 - rejected[fits]),
        "rejected": _per_cent(rejected[~fits]),
    }


def _tagging(records: Sequence[Record]) -> dict[str, Any]:
    """Over all pictures, and for mAP over the labels that are in at least one."""
    tagged = [record for record in records if "chances" in record]
    counts = Counter(label for record in tagged if record["fits"] for label in record["truths"])
    columns = defaultdict[str, array](lambda: array("f"))
    for record in tagged:
        for label, chance in zip(*record["chances"], strict=True):
            columns[label].extend((chance, label in record["truths"]))
    tables = {label: np.reshape(columns[label], (-1, 2)).T for label in {*columns, *counts}}
    are_right = np.concatenate([[], *(is_there[chances >= 0.5] for chances, is_there in tables.values())])
    precisions = [average_precision(tables[label][0], tables[label][1], count) for label, count in counts.items()]
    return {
        "tags_map": _per_cent(precisions),
        "tags_precision": _per_cent(are_right),
        "tags_recall": 100 * float(are_right.sum()) / counts.total() if counts else None,
    }


def average_precision(chances: np.ndarray, is_there: np.ndarray, positives: int) -> float:
    """Not interpolated, and equal chances count as one step. Positives that are not listed were never found."""
    _, steps, sizes = np.unique(-chances, return_inverse=True, return_counts=True)
    found = np.bincount(steps, is_there, len(sizes))
    return float((found * found.cumsum() / sizes.cumsum()).sum() / positives)


def _per_cent(values: np.ndarray | Sequence[float]) -> float | None:
    return 100 * float(np.mean(values)) if len(values) else None


def _weakest_labels(records: Sequence[Record]) -> list[dict[str, Any]]:
    """Those with the most wrong answers."""
    images, mistakes = Counter(record["truth"] for record in records), defaultdict[str, Counter[str | None]](Counter)
    for record in records:
        if not record["correct"]:
            mistakes[record["truth"]][record["label"]] += 1
    worst = sorted(mistakes.items(), key=lambda item: -item[1].total())[:_WEAKEST]
    return [
        {
            "label": label,
            "images": images[label],
            "right": images[label] - wrong.total(),
            "taken_for": wrong.most_common(1)[0][0],
        }
        for label, wrong in worst
    ]


def paired_difference(correct: np.ndarray, baseline: np.ndarray) -> tuple[float, float]:
    """The difference in accuracy, and the half width of its 95% interval.

    Half a picture is added to each of the four outcomes (Agresti and Min, 2005), or a small sample on which two
    methods happen to agree would claim certainty.
    """
    wins, losses = (correct > baseline).sum() + 0.5, (correct < baseline).sum() + 0.5
    count = len(correct) + 2
    return float(correct.mean() - baseline.mean()), _Z_95 * math.sqrt(
        wins + losses - (wins - losses) ** 2 / count
    ) / count


def score_bins(records: Sequence[Record]) -> list[ScoreBin]:
    scores, correct = _column(records, "score"), _column(records, "correct")
    places = np.minimum((scores * CALIBRATION_BINS).astype(int), CALIBRATION_BINS - 1)
    members = (places == place for place in np.unique(places))
    return [ScoreBin(inside.mean(), scores[inside].mean(), correct[inside].mean()) for inside in members]


def calibration_error(records: Sequence[Record]) -> float:
    return float(sum(share * abs(score - accuracy) for share, score, accuracy in score_bins(records)))


def _column(records: Sequence[Record], field: str) -> np.ndarray:
    return np.array([record[field] for record in records], dtype=float)
