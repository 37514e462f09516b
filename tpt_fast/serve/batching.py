"""One thread that answers waiting pictures in batches."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import NamedTuple

from tpt_fast.classifier import Classifier
from tpt_fast.prediction import Prediction
from tpt_fast.stream import Stream

Predictor = Classifier | Stream


class _Job(NamedTuple):
    predictor: Predictor
    image: bytes
    answer: Future[Prediction]


class Batcher:
    """It never waits: what arrives during one batch makes the next. Pictures stay encoded until their turn."""

    def __init__(self, count_batch: Callable[[int], None]) -> None:
        self._count_batch = count_batch
        self._jobs = dict[Future[Prediction], _Job]()
        self._closed = False
        self._changed = threading.Condition()
        self._thread = threading.Thread(target=self._run, name="tpt-fast-batches", daemon=True)
        self._thread.start()

    def submit(self, predictor: Predictor, image: bytes) -> Future[Prediction]:
        """Cancelling the future before its turn drops the picture."""
        job = _Job(predictor, image, Future())
        job.answer.add_done_callback(self._forget)
        with self._changed:
            self._jobs[job.answer] = job
            self._changed.notify()
        return job.answer

    def close(self) -> None:
        """Returns once all that was submitted is answered."""
        with self._changed:
            self._closed = True
            self._changed.notify()
        self._thread.join()

    def _forget(self, answer: Future[Prediction]) -> None:
        with self._changed:
            self._jobs.pop(answer, None)

    def _run(self) -> None:
        while batch := self._next_batch():
            if wanted := [job for job in batch if job.answer.set_running_or_notify_cancel()]:
                self._answer(wanted)

    def _next_batch(self) -> list[_Job]:
        """The oldest job, and the next ones for the same labels, method and stream."""
        with self._changed:
            self._changed.wait_for(lambda: self._jobs or self._closed)
            jobs = list(self._jobs.values())
            alike = [job for job in jobs if job.predictor is jobs[0].predictor]
            return [self._jobs.pop(job.answer) for job in alike[: jobs[0].predictor.batch_size]] if jobs else []

    def _answer(self, batch: list[_Job]) -> None:
        self._count_batch(len(batch))
        try:
            results = batch[0].predictor.classify_apart([job.image for job in batch])
            for job, result in zip(batch, results, strict=True):
                job.answer.set_exception(result) if isinstance(result, Exception) else job.answer.set_result(result)
        except Exception as error:
            for job in batch:
                if not job.answer.done():
                    job.answer.set_exception(error)
