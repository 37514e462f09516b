"""One evaluation: it reuses the records that still hold, and has the rest made."""

import functools
import time
from collections.abc import Collection, Iterator, Sequence
from itertools import accumulate
from pathlib import Path
from typing import Any

from tpt_fast.classifier import Classifier
from tpt_fast.errors import ImageError
from tpt_fast.evaluate.dataset import Sample
from tpt_fast.evaluate.rivals import BASELINE, Rivals, rivals_of
from tpt_fast.evaluate.scoring import record_of, slim
from tpt_fast.evaluate.trials import Outcome, Seen, Trial, TrialRunner
from tpt_fast.jobs.executor import Executor, for_gathering, in_this_process, job_key
from tpt_fast.jobs.feature_cache import size_limit
from tpt_fast.jobs.records import Record, RecordFile
from tpt_fast.jobs.stamps import strict_stamp
from tpt_fast.methods import has_memory, sees_all_first
from tpt_fast.pipeline.sightings import Sightings
from tpt_fast.prediction import Prediction
from tpt_fast.runtime.progress import progress
from tpt_fast.storage.cache import key_of

__all__ = ["BASELINE", "evaluate"]


def evaluate(
    samples: Sequence[Sample],
    arguments: dict[str, Any],
    methods: Sequence[str],
    records: RecordFile,
    execute: Executor = in_this_process,
    keeps_features: bool = True,
) -> tuple[dict[str, list[Record]], list[ImageError]]:
    """Each row's records, the baseline's first, and why any picture has none. `arguments` are `Classifier`'s."""
    rivals, stamps = rivals_of(arguments, methods), [(sample, strict_stamp(sample.path)) for sample in samples]
    keys = {name: _keys(key_of(job_key(own), name), stamps, own["method"]) for name, own in rivals.items()}
    scored = [place for place, sample in enumerate(samples) if sample.scored]
    needed = {
        name: _needed({place for place in scored if keys[name][place] not in records}, len(samples), own["method"])
        for name, own in rivals.items()
    }
    failures, waiting = dict[int, ImageError](), dict[str, _Waiting]()

    def keep(name: str, place: int, record: Record) -> None:
        if samples[place].scored and keys[name][place] not in records:
            records.add(keys[name][place], record)

    for place, outcome in _outcomes(samples, rivals, needed, execute, size_limit() if keeps_features else 0):
        if isinstance(outcome, ImageError):
            failures[place] = outcome
            continue
        for name, made in outcome.items():
            if isinstance(made, Seen):
                waiting[name] = waiting.get(name) or _Waiting(rivals[name])
                waiting[name].add(place, made)
            else:
                keep(name, place, made)
    for name, run in waiting.items():
        for place, prediction, seconds in run.answers():
            keep(name, place, record_of(samples[place], name, prediction, seconds))
    answered = [place for place in scored if place not in failures]
    by_name = {name: [slim(records[own[place]]) for place in answered] for name, own in keys.items()}
    return by_name, [failures[place] for place in scored if place in failures]


def _outcomes(
    samples: Sequence[Sample], rivals: Rivals, needed: dict[str, Collection[int]], execute: Executor, cache_limit: int
) -> Iterator[tuple[int, Outcome]]:
    trials = {
        place: Trial(sample, Path(sample.path).absolute(), names)
        for place, sample in enumerate(samples)
        if (names := [name for name in rivals if place in needed[name]])
    }
    running = {name: own for name, own in rivals.items() if needed[name]}
    whole = any(has_memory(own["method"]) for own in running.values())
    outcomes = execute(functools.partial(TrialRunner, running, cache_limit), list(trials.values()), whole)
    with progress("Evaluating", len(trials)) as advance:
        for numbered in zip(trials, outcomes, strict=True):
            yield numbered
            advance()


class _Waiting:
    """The pictures that `together` has seen."""

    def __init__(self, arguments: dict[str, Any]) -> None:
        self._sightings, self._seconds = Sightings(Classifier(**for_gathering(arguments)).judge), dict[int, float]()

    def add(self, place: int, seen: Seen) -> None:
        self._sightings.add(seen.sighting)
        self._seconds[place] = seen.seconds

    def answers(self) -> Iterator[tuple[int, Prediction, float]]:
        """The work that they share comes before the first answer, and each is charged its part."""
        start, share = time.perf_counter(), None
        for (place, seconds), prediction in zip(self._seconds.items(), self._sightings.answers(), strict=True):
            share = share or (time.perf_counter() - start) / len(self._seconds)
            assert isinstance(prediction, Prediction)
            yield place, prediction, seconds + share


def _keys(setup: str, stamps: Sequence[Any], method: str) -> list[str]:
    """An answer from memory depends on every picture before it too, and one of `together`'s on all the others."""
    if has_memory(method):
        return list(accumulate(stamps, key_of, initial=setup))[1:]
    setup = key_of(setup, sorted(map(key_of, stamps))) if sees_all_first(method) else setup
    return [key_of(setup, each) for each in stamps]


def _needed(lacking: set[int], count: int, method: str) -> Collection[int]:
    """The pictures that a method has to see, to answer those at the `lacking` places."""
    if has_memory(method):
        return range(max(lacking, default=-1) + 1)
    return range(count) if lacking and sees_all_first(method) else lacking
