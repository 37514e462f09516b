"""Runs several methods over the same pictures and the same views."""

import functools
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from tpt_fast.classifier import Classifier
from tpt_fast.errors import ImageError
from tpt_fast.evaluate.dataset import Sample
from tpt_fast.evaluate.rivals import Rivals
from tpt_fast.evaluate.scoring import record_of
from tpt_fast.evaluate.timing import ChargedViews, Clock
from tpt_fast.jobs.feature_cache import FeatureCache
from tpt_fast.jobs.kept_views import Kept, kept_pictures
from tpt_fast.jobs.records import Record
from tpt_fast.jobs.stamps import file_key
from tpt_fast.methods import sees_all_first
from tpt_fast.pipeline.batches import Batch
from tpt_fast.pipeline.sightings import Sighting, sightings_of
from tpt_fast.prediction import Prediction
from tpt_fast.stream import Stream
from tpt_fast.vision.decode import read
from tpt_fast.vision.encoders import max_batch


class Seen(NamedTuple):
    """By a method that answers only once it has seen all the pictures."""

    sighting: Sighting
    seconds: float


Outcome = dict[str, Record | Seen] | ImageError
"""A picture's record under each method, or why it cannot be read."""


class Trial(NamedTuple):
    sample: Sample
    file: Path
    """The sample's path in full, since a worker has another current folder."""
    methods: Sequence[str]


class TrialRunner:
    """Each call is one stream for each method, which predicts as it goes."""

    def __init__(self, rivals: Rivals, cache_limit: int) -> None:
        self._classifiers = {name: Classifier(**arguments) for name, arguments in rivals.items()}
        self._cache, self._clock = FeatureCache(cache_limit), Clock()

    def __call__(self, trials: Iterable[Trial]) -> Iterator[Outcome]:
        streams = {method: classifier.stream() for method, classifier in self._classifiers.items()}
        with closing(self._cache):
            for sample, file, methods in trials:
                sizes = {method: streams[method].view_size() for method in methods}
                try:
                    readings = {size: self._read(str(file), size) for size in set(sizes.values())}
                except ImageError as error:
                    yield ImageError(f"{sample.path}: {error}")
                    continue
                outcome = {name: self._run(name, streams[name], sample, *readings[sizes[name]]) for name in methods}
                self._cache.write([kept.entry for kept, _ in readings.values()])
                yield outcome

    def _read(self, path: str, view_size: int | None) -> tuple[Kept, float]:
        key, start = file_key(path, view_size, None), self._clock()
        picture, seconds = read(path, view_size=view_size), self._clock() - start
        return Kept.of(path, key, self._cache.read([key]).get(key), picture), seconds

    def _run(self, method: str, stream: Stream, sample: Sample, kept: Kept, reading: float) -> Record | Seen:
        """The time is what the picture would have taken with no feature cache."""
        start, device = self._clock() - reading, stream.engine.device
        views = functools.partial(ChargedViews, self._clock, max_batch(device))
        pictures = kept_pictures(stream, [kept._replace(pixels=device.upload(kept.pixels))], lambda _: (), views)
        batches = [[Batch(pictures, [kept.entry.size])]]
        ((result,),) = (
            sightings_of(batches, stream.judge) if sees_all_first(stream.method) else stream.answers(batches, 1, 1)
        )
        if isinstance(result, Prediction):
            return record_of(sample, method, result, self._clock() - start)
        assert isinstance(result, Sighting)
        return Seen(result, self._clock() - start)
