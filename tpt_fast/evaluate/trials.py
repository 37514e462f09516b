"""Runs several methods over the same pictures and the same views."""

import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any, NamedTuple

from tpt_fast.classifier import Classifier
from tpt_fast.errors import ImageError
from tpt_fast.evaluate.dataset import Sample
from tpt_fast.jobs.feature_cache import FeatureCache
from tpt_fast.jobs.records import Record
from tpt_fast.pipeline.engine import Engine
from tpt_fast.prediction import Prediction
from tpt_fast.stream import Stream
from tpt_fast.vision.decode import Picture, read

Outcome = dict[str, Record] | ImageError
"""A picture's record under each method, or why it cannot be read."""


class Trial(NamedTuple):
    sample: Sample
    file: Path
    """The sample's path in full, since a worker has another current folder."""
    methods: Sequence[str]


class TrialRunner:
    """`arguments` are `Classifier`'s. Each call is one stream for each method, which predicts as it goes."""

    def __init__(self, arguments: dict[str, Any], methods: Sequence[str]) -> None:
        self._caches: dict[str, FeatureCache] = {}
        self._engines: dict[int, Engine] = {}
        first = Classifier(**{**arguments, "method": methods[0]}, wrap=self._cached)
        self._classifiers = {method: first.with_method(method) for method in methods}

    def _cached(self, engine: Engine) -> Engine:
        cache = self._caches.setdefault(engine.files.cache_name, FeatureCache(engine))
        return self._engines.setdefault(id(engine.vision), engine.wrapped(cache.around))

    def __call__(self, trials: Iterable[Trial]) -> Iterator[Outcome]:
        streams = {method: classifier.stream() for method, classifier in self._classifiers.items()}
        with ExitStack() as stack:
            for cache in self._caches.values():
                stack.callback(cache.close)
            for sample, file, methods in trials:
                sizes = {method: streams[method].view_size() for method in methods}
                try:
                    readings = {size: _timed_read(file, size) for size in set(sizes.values())}
                except ImageError as error:
                    yield ImageError(f"{sample.path}: {error}")
                    continue
                yield {m: _record(sample, m, *self._timed(streams[m], *readings[size])) for m, size in sizes.items()}

    def _timed(self, stream: Stream, picture: Picture, reading: float) -> tuple[Prediction, float]:
        """The time is what the picture would have taken with no feature cache."""
        start = self._clock()
        return stream.classify(picture), reading + self._clock() - start

    def _clock(self) -> float:
        return time.perf_counter() + sum(cache.seconds_saved for cache in self._caches.values())


def _timed_read(file: Path, view_size: int | None) -> tuple[Picture, float]:
    start = time.perf_counter()
    return read(file, view_size=view_size), time.perf_counter() - start


def _record(sample: Sample, method: str, prediction: Prediction, seconds: float) -> Record:
    votes = prediction.view_votes
    return {
        **prediction.row(sample.path),
        "method": method,
        "glanced": prediction.glanced,
        "truth": sample.label,
        "correct": prediction.labels[prediction.ranking()[0]] == sample.label,
        "in_top5": any(label == sample.label for label, _ in prediction.top(5)),
        "disagreement": None if votes is None else len(set(votes[votes >= 0].tolist())) > 1,
        "seconds": seconds,
    }
