"""`classify`'s rows from a cluster. They are journalled, so that an interrupted job goes on where it stopped."""

import functools
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from tpt_fast.classifier import Classifier
from tpt_fast.jobs.executor import Executor, job_key
from tpt_fast.jobs.records import RecordFile
from tpt_fast.jobs.rows import rows_of
from tpt_fast.methods import DEFAULT_METHOD, has_memory
from tpt_fast.storage.cache import cache_root, key_of
from tpt_fast.storage.files import file_stamp
from tpt_fast.vision.regions import Region

Rows = list[dict[str, Any]]


def cluster_rows(
    execute: Executor, arguments: dict[str, Any], sources: Sequence[str], regions: Mapping[str, Region], top: int
) -> Iterator[Rows]:
    """What `rows_of` gives, from the first source on, however much of it an earlier run had done."""
    paths = [str(Path(source).absolute()) for source in sources]  # workers have another current folder
    job = key_of(job_key(arguments), regions, top, paths, list(map(file_stamp, paths)))
    path = cache_root() / "jobs" / f"{job}.jsonl"
    journal, whole = RecordFile(path), has_memory(arguments.get("method", DEFAULT_METHOD))
    done = next((place for place in range(len(paths)) if str(place) not in journal), len(paths))
    first = 0 if whole and done < len(paths) else done  # a memory is built again from the start
    made = execute(functools.partial(_RowMaker, arguments, regions, top), paths[first:], whole)
    for place, source in enumerate(sources):
        rows = next(made) if place >= first else None
        record = journal.find(str(place)) or journal.add(str(place), {"rows": rows})
        yield [row | {"source": source} for row in record["rows"]]
    next(made, None)  # lets the executor finish
    path.unlink(missing_ok=True)


class _RowMaker:
    def __init__(self, arguments: dict[str, Any], regions: Mapping[str, Region], top: int) -> None:
        self._classifier, self._regions, self._top = Classifier(**arguments), regions, top

    def __call__(self, paths: Sequence[str]) -> Iterator[Rows]:
        return rows_of(self._classifier, paths, self._regions, self._top)
