"""What the feature cache costs a first run and saves a second, into benchmarks/results/reruns.json.

    TPT_FAST_DATA=... python -m benchmarks.reruns

Runs with and without it take turns on fresh copies of the same pictures. Two runs differ by more than it costs, so
its own time is also taken alone, around an encoder that does nothing.
"""

import shutil
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from torch import Tensor

from benchmarks.data import load_set, save_report
from tpt_fast import Classifier
from tpt_fast.jobs.feature_cache import FeatureCache, size_limit
from tpt_fast.jobs.rows import rows_of
from tpt_fast.vision.views import Request, ViewFeatures

PICTURES, TURNS = 96, 5
LABEL_COUNTS = 10, 100


class Idle:
    def __init__(self, encode: ViewFeatures) -> None:
        self.name, self._encode = f"idle {encode.name}", encode
        self._features: Tensor | None = None

    def __call__(self, requests: Sequence[Request]) -> Tensor:
        self._features = self._encode(requests)[:1] if self._features is None else self._features
        return self._features.repeat(sum(len(request.views) for request in requests), 1)


def timed(classifier: Classifier, paths: Sequence[str], limit: int) -> tuple[float, list[Any]]:
    """Milliseconds a picture, and the rows."""
    start, rows = time.perf_counter(), list(rows_of(classifier, paths, {}, 5, FeatureCache(limit)))
    return 1000 * (time.perf_counter() - start) / len(paths), rows


def turn(classifier: Classifier, other: Classifier, originals: Sequence[str]) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as folder:
        paths = [shutil.copy(path, str(Path(folder, f"{number}.jpg"))) for number, path in enumerate(originals)]
        (off, plain), (first, kept), (again, found) = (timed(classifier, paths, n) for n in (0, *[size_limit()] * 2))
        changed = sum(not a == b == c for a, b, c in zip(plain, kept, found, strict=True))
        other_labels = timed(other, paths, size_limit())[0]
    return {"off_ms": off, "first_ms": first, "again_ms": again, "other_labels_ms": other_labels, "changed": changed}


def medians(classifier: Classifier, others: Sequence[str], paths: Sequence[str], turns: int) -> dict[str, float]:
    other = classifier.with_labels(others)
    timed(classifier, paths[:16], 0)
    rows = [turn(classifier, other, paths) for _ in range(turns)]
    typical = {field: float(np.median([row[field] for row in rows])) for field in rows[0]}
    return typical | {"changed": max(row["changed"] for row in rows)}


def main() -> None:
    (labels, samples), report = load_set("caltech101"), dict[str, Any]()
    for count in LABEL_COUNTS:
        present = labels[:count]
        paths = ([sample.path for sample in samples if sample.label in present] * 2)[:PICTURES]
        others = [*present[1:], "giraffe"]
        real = medians(Classifier(present), others, paths, TURNS)
        idle = Classifier(present, method="fast:damping=0", wrap=lambda engine: engine.wrapped(Idle))
        alone = medians(idle, others, paths * 4, 2 * TURNS)
        own_ms = alone["first_ms"] - alone["off_ms"]
        report[f"{count} labels"] = real | {"own_ms": own_ms, "own_per_cent": 100 * own_ms / real["off_ms"]}
        print(count, report[f"{count} labels"], flush=True)
    save_report("reruns", report)


if __name__ == "__main__":
    main()
