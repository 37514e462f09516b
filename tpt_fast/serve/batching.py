"""One thread that answers waiting pictures in batches."""

import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from typing import NamedTuple

from tpt_fast.pipeline.predictor import Predictor
from tpt_fast.prediction import Prediction


class _Job(NamedTuple):
    predictor: Predictor
    image: bytes
    answer: Future[Prediction]


class Batcher:
    """It never waits: what arrives during one batch makes the next. Pictures stay encoded until their turn."""

    def __init__(self, count_batch: Callable[[int], None]) -> None:
        self._count_batch = count_batch
        self._jobs = deque[_Job]()
        self._closed = False
        self._changed = threading.Condition()
        self._thread = threading.Thread(target=self._run, name="tpt-fast-batches", daemon=True)
        self._thread.start()

    def submit(self, predictor: Predictor, image: bytes) -> Future[Prediction]:
        job = _Job(predictor, image, Future())
        job.answer.set_running_or_notify_cancel()  # so that a request that gives up cannot cancel it under us
        with self._changed:
            self._jobs.append(job)
            self._changed.notify()
        return job.answer

    def close(self) -> None:
        """Returns once all that was submitted is answered."""
        with self._changed:
            self._closed = True
            self._changed.notify()
        self._thread.join()

    def _run(self) -> None:
        while batch := self._next_batch():
            self._answer(batch)

    def _next_batch(self) -> list[_Job]:
        """The oldest job, and the next ones for the same labels, method and stream."""
        with self._changed:
            self._changed.wait_for(lambda: self._jobs or self._closed)
            batch, rest = list[_Job](), deque[_Job]()
            for job in self._jobs:
                fits = job.predictor is self._jobs[0].predictor and len(batch) < job.predictor.batch_size
                (batch if fits else rest).append(job)
            self._jobs = rest
            return batch

    def _answer(self, batch: list[_Job]) -> None:
        self._count_batch(len(batch))
        try:
            results = batch[0].predictor.classify_many([job.image for job in batch], errors="return")
            for job, result in zip(batch, results, strict=True):
                job.answer.set_exception(result) if isinstance(result, Exception) else job.answer.set_result(result)
        except Exception as error:
            for job in batch:
                if not job.answer.done():
                    job.answer.set_exception(error)
