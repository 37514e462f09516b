"""Finds or builds the classifier that a request asks for, and has it answer. Only the event loop's thread calls it."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager
from pathlib import Path

from fastapi import HTTPException

from tpt_fast.classifier import Classifier
from tpt_fast.errors import SettingsError
from tpt_fast.labels.names import Labels
from tpt_fast.methods import METHODS, Method, has_memory
from tpt_fast.pipeline.lessons import Lessons
from tpt_fast.prediction import Prediction
from tpt_fast.serve.batching import Batcher, Predictor
from tpt_fast.serve.explanation import least_views
from tpt_fast.serve.streams import Key, Streams
from tpt_fast.serve.worker import Builds, Worker

_MAX_ENTRIES = 10_000
_MANY_LABELS = 200
_QUICK_CLASSIFIERS = 32
_SLOW_CLASSIFIERS = 2  # an exact recipe keeps up to 1 GB for its labels


class Slots:
    def __init__(self, count: int) -> None:
        self.count, self.taken = count, 0

    @contextmanager
    def one(self) -> Iterator[None]:
        if self.taken >= self.count:
            raise HTTPException(503, "the queue is full; try again shortly", {"Retry-After": "1"})
        self.taken += 1
        try:
            yield
        finally:
            self.taken -= 1


class _Lane:
    """Work of one weight. Building labels and answering pictures each have a thread, so neither waits for the other."""

    def __init__(self, classifiers: int, slots: int, count_batch: Callable[[int], None]) -> None:
        self.slots = Slots(slots)
        self.builder = Worker("labels")
        self.classifiers = Builds[Classifier](self.builder, classifiers)
        self.batcher = Batcher(count_batch)


class Service:
    """Requests for many labels, many views or odd settings have their own lane, and at most half of the queue."""

    def __init__(
        self, classifier: Classifier, state: Path | None, queue: int, count_batch: Callable[[int], None]
    ) -> None:
        self.classifier, self.streams = classifier, Streams(classifier, state)
        self._quick = _Lane(_QUICK_CLASSIFIERS, queue, count_batch)
        self._slow = _Lane(_SLOW_CLASSIFIERS, max(1, queue // 2), count_batch)
        self._teacher = Worker("lessons")

    async def classify(
        self, image: bytes, labels: Labels | None, method: Method | None, stream: str | None
    ) -> tuple[Prediction, Predictor]:
        """None stands for the server's own labels or method. Cancelling the call drops work that only it waits for."""
        async with self._prepared(labels, method) as (lane, key, classifier):
            predictor: Predictor = classifier
            if stream and (has_memory(key[1]) or self.streams.lessons(stream)):
                predictor = await asyncio.to_thread(self.streams.get, stream, key, classifier)
            elif has_memory(key[1]):  # it has one of its own, so that strangers never shape each other's answers
                predictor = await asyncio.to_thread(classifier.stream)  # it may wait for the GPU
            return await asyncio.wrap_future(lane.batcher.submit(predictor, image)), predictor

    async def teach(
        self, image: bytes, labels: Labels | None, method: Method | None, stream: str, label: str | None
    ) -> Lessons:
        """The stream's lessons, with the new one last."""
        async with self._prepared(labels, method) as (_, key, classifier):
            return await self._teacher.run(lambda: self.streams.teach(stream, key, classifier, image, label))

    async def unteach(self, stream: str, lesson_id: str) -> None:
        await self._teacher.run(lambda: self.streams.unteach(stream, lesson_id))

    def close(self) -> None:
        for lane in (self._quick, self._slow):
            lane.builder.close()
            lane.batcher.close()
        self._teacher.close()
        self.streams.save()

    @asynccontextmanager
    async def _prepared(
        self, labels: Labels | None, method: Method | None
    ) -> AsyncIterator[tuple[_Lane, Key, Classifier]]:
        """It holds a place in the lane."""
        key = None if labels == self.classifier.labels else labels, method or self.classifier.method
        if key[1] != self.classifier.method and any(
            getattr(method, size, 0) > _MAX_ENTRIES for size in ("memory", "queue")
        ):
            raise SettingsError(f"a request may ask for a memory or queue of {_MAX_ENTRIES:,} entries at most")
        is_own = key == (None, self.classifier.method)
        lane = self._quick if is_own or self._is_light(*key) else self._slow
        with lane.slots.one():
            yield lane, key, self.classifier if is_own else await self._built(lane, key)

    def _is_light(self, labels: Labels | None, method: Method) -> bool:
        is_known = method == self.classifier.method or method in METHODS.values()
        to_encode = sum(map(len, [*labels.phrasings, *labels.examples])) if labels else 0
        return is_known and least_views(method) == 1 and to_encode <= _MANY_LABELS

    async def _built(self, lane: _Lane, key: Key) -> Classifier:
        labels, method = key

        return await lane.classifiers.get(
            key, lambda: self.classifier.with_labels(labels or self.classifier.labels, method)
        )
