"""One picture's record: a prediction beside the truth."""

import sys
from array import array

import numpy as np

from tpt_fast.evaluate.dataset import Sample
from tpt_fast.jobs.records import Record
from tpt_fast.prediction import Prediction

_MOST_CHANCES = 100

_FOR_FIGURES = (
    *("method", "backend", "truth", "truths", "label", "index", "score", "correct", "in_top5", "fits", "rejected"),
    *("disagreement", "tuned", "views", "glanced", "models", "seconds"),
)


def record_of(sample: Sample, method: str, prediction: Prediction, seconds: float) -> Record:
    labels, votes = prediction.labels, prediction.view_votes
    absent = {labels[index] for index in labels.absent}
    said_no = len(labels) == 1 and prediction.label is None
    best = [] if said_no else [label for label, _ in prediction.top(5)]
    return {
        **prediction.row(sample.path),
        "method": method,
        "glanced": prediction.glanced,
        "truth": sample.label,
        "truths": list(sample.truths),
        "correct": not set(best[:1]).isdisjoint(sample.truths),
        "in_top5": not set(best).isdisjoint(sample.truths),
        "fits": not absent.issuperset(sample.truths),
        "rejected": prediction.label is None or prediction.label in absent,
        **({"chances": _chances(prediction)} if prediction.lists_tags else {}),
        "disagreement": None if votes is None else len(set(votes[votes >= 0].tolist())) > 1,
        "seconds": seconds,
    }


def slim(record: Record) -> Record:
    """All that the figures need. Whole records of 100,000 pictures would take a gigabyte."""
    kept = {field: record[field] for field in _FOR_FIGURES}
    if chances := record.get("chances"):
        kept["chances"] = tuple(map(sys.intern, chances)), array("f", chances.values())
    return kept


def _chances(prediction: Prediction) -> dict[str, float]:
    """The presence of the likeliest labels that can be seen."""
    labels, presence = prediction.labels, prediction.presence
    likeliest = np.argsort(-presence, kind="stable")[:_MOST_CHANCES].tolist()
    return {labels[index]: float(f"{presence[index]:.7g}") for index in likeliest if index not in labels.absent}
