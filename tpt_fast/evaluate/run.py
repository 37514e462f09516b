"""One evaluation: it reuses the records that still hold, and has the rest made."""

import functools
from collections.abc import Iterator, Sequence
from itertools import accumulate
from pathlib import Path
from typing import Any

from tpt_fast.errors import ImageError
from tpt_fast.evaluate.dataset import Sample
from tpt_fast.evaluate.trials import Outcome, Trial, TrialRunner
from tpt_fast.jobs.executor import Executor, in_this_process, job_key
from tpt_fast.jobs.records import Record, RecordFile
from tpt_fast.methods import has_memory
from tpt_fast.runtime.progress import progress
from tpt_fast.storage.cache import key_of
from tpt_fast.storage.files import file_stamp

BASELINE = "zero-shot"

# All that the figures need. Whole records of 100,000 pictures would take a gigabyte.
_KEPT_FIELDS = (
    *("method", "backend", "truth", "label", "index", "score", "correct", "in_top5"),
    *("disagreement", "tuned", "views", "glanced", "models", "seconds"),
)


def evaluate(
    samples: Sequence[Sample],
    arguments: dict[str, Any],
    methods: Sequence[str],
    records: RecordFile,
    execute: Executor = in_this_process,
) -> tuple[dict[str, list[Record]], list[ImageError]]:
    """Each method's records, the baseline's first, and why any picture has none. `arguments` are `Classifier`'s."""
    by_method: dict[str, list[Record]] = {method: [] for method in (BASELINE, *methods)}
    failures = []
    with progress("Evaluating", sum(sample.scored for sample in samples)) as advance:
        for outcome in _outcomes(samples, arguments, list(by_method), records, execute):
            if isinstance(outcome, ImageError):
                failures.append(outcome)
            else:
                for method, record in outcome.items():
                    by_method[method].append({field: record[field] for field in _KEPT_FIELDS})
            advance()
    return by_method, failures


def _outcomes(
    samples: Sequence[Sample], arguments: dict[str, Any], methods: Sequence[str], records: RecordFile, execute: Executor
) -> Iterator[Outcome]:
    setup, stamps = job_key(arguments), [(sample, file_stamp(sample.path)) for sample in samples]
    keys = {method: _keys(key_of(setup, method), stamps, has_memory(method)) for method in methods}
    lacking = {
        method: {place for place, sample in enumerate(samples) if sample.scored and keys[method][place] not in records}
        for method in methods
    }
    # A memory is built again by going through all the pictures before the last one that lacks its record.
    needed = {m: range(max(places, default=-1) + 1) if has_memory(m) else places for m, places in lacking.items()}
    trials = [
        Trial(sample, Path(sample.path).absolute(), [m for m in methods if place in needed[m]])
        for place, sample in enumerate(samples)
    ]
    runner = functools.partial(TrialRunner, arguments, methods)
    outcomes = execute(runner, [trial for trial in trials if trial.methods], any(map(has_memory, methods)))
    for place, trial in enumerate(trials):
        made = next(outcomes) if trial.methods else {}
        if not trial.sample.scored:
            continue
        if isinstance(made, ImageError):
            yield made
        else:
            yield {m: records.find(keys[m][place]) or records.add(keys[m][place], made[m]) for m in methods}
    next(outcomes, None)  # lets the executor finish


def _keys(setup: str, stamps: Sequence[Any], chained: bool) -> list[str]:
    """An answer from memory depends on every picture before it too."""
    return list(accumulate(stamps, key_of, initial=setup))[1:] if chained else [key_of(setup, each) for each in stamps]
