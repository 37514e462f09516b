"""Runs several methods over the same pictures and the same views."""

import time
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from torch import Tensor

from tpt_fast.cache import checksum, key_of
from tpt_fast.classifier import Classifier
from tpt_fast.engine import Engine
from tpt_fast.errors import ImageError
from tpt_fast.evaluate.dataset import Sample
from tpt_fast.evaluate.feature_cache import FeatureCache
from tpt_fast.evaluate.records import Record, RecordFile
from tpt_fast.results import Prediction
from tpt_fast.vision.decode import decode

BASELINE = "zero-shot"


def evaluate(
    samples: Sequence[Sample],
    labels: Sequence[str],
    engine: Engine,
    methods: Sequence[str],
    records: RecordFile,
    **settings: Any,
) -> Iterator[dict[str, Record] | ImageError]:
    """For each sample, its record under each method, or why it cannot be read. `settings` go to `Classifier`."""
    with closing(FeatureCache(engine)) as cache:
        first = Classifier(labels, engine.wrapped(cache.around), BASELINE, **settings)
        classifiers = {method: first.with_method(method) for method in methods}
        coop = settings.get("coop")
        setup = _code_key(), engine.files.source.key, labels, sorted(settings.items()), coop and checksum(Path(coop))
        setups = {name: key_of(setup, name, repr(each.method), each.backend) for name, each in classifiers.items()}
        for sample in samples:
            keys = {method: key_of(setups[method], sample, _stamp(sample.path)) for method in methods}
            found = {method: record for method in methods if (record := records.find(keys[method]))}
            if missing := [method for method in methods if method not in found]:
                start = time.perf_counter()
                try:
                    picture = decode(sample.path)
                except ImageError as error:
                    yield ImageError(f"{sample.path}: {error}")
                    continue
                decoding = time.perf_counter() - start
                for method in missing:
                    prediction, seconds = _timed(classifiers[method], picture, cache)
                    found[method] = records.add(keys[method], _record(sample, method, prediction, decoding + seconds))
            yield found


def _timed(classifier: Classifier, picture: Tensor, cache: FeatureCache) -> tuple[Prediction, float]:
    """The time is what the picture would have taken with no feature cache."""
    start, cache.seconds_saved = time.perf_counter(), 0.0
    return classifier.classify(picture), time.perf_counter() - start + cache.seconds_saved


def _record(sample: Sample, method: str, prediction: Prediction, seconds: float) -> Record:
    votes = prediction.view_votes
    return {
        **prediction.row(sample.path),
        "method": method,
        "truth": sample.label,
        "correct": prediction.label == sample.label,
        "in_top5": any(label == sample.label for label, _ in prediction.top(5)),
        "disagreement": None if votes is None else len(set(votes[votes >= 0].tolist())) > 1,
        "seconds": seconds,
    }


def _code_key() -> str:
    """Records that other code made are not reused."""
    return key_of(*map(checksum, sorted(Path(__file__).parent.parent.rglob("*.py"))))


def _stamp(path: str) -> tuple[int, int] | None:
    with suppress(OSError):  # decoding reports it
        status = Path(path).stat()
        return status.st_size, status.st_mtime_ns
    return None
