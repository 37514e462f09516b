"""`classify`'s rows from a cluster. What workers give is journalled, so an interrupted job goes on where it stopped."""

import base64
import functools
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from tpt_fast.classifier import Classifier
from tpt_fast.errors import ImageError
from tpt_fast.jobs.executor import Executor, for_gathering, job_key
from tpt_fast.jobs.feature_cache import FeatureCache
from tpt_fast.jobs.files import Files
from tpt_fast.jobs.records import RecordFile
from tpt_fast.jobs.rows import Rows, as_rows, boxes_of, rows_of
from tpt_fast.jobs.stamps import strict_stamp
from tpt_fast.methods import DEFAULT_METHOD, has_memory, sees_all_first
from tpt_fast.pipeline.sightings import Sighting, answer_together, sightings_of
from tpt_fast.storage.cache import cache_root, key_of
from tpt_fast.vision.regions import Region

_BYTES = "features", "tiles"


def cluster_rows(
    execute: Executor,
    arguments: dict[str, Any],
    sources: Sequence[str],
    regions: Mapping[str, Region],
    top: int,
    cache_limit: int,
) -> Iterator[Rows]:
    """What `rows_of` gives, from the first source on, however much of it an earlier run had done."""
    paths = [str(Path(source).absolute()) for source in sources]  # workers have another current folder
    job = key_of(job_key(arguments), regions, top, paths, list(map(strict_stamp, paths)))
    path, method = cache_root() / "jobs" / f"{job}.jsonl", arguments.get("method", DEFAULT_METHOD)
    journal, whole = RecordFile(path), has_memory(method)
    done = next((place for place in range(len(paths)) if str(place) not in journal), len(paths))
    first = 0 if whole and done < len(paths) else done  # a memory is built again from the start

    def journalled() -> Iterator[Rows]:
        made = execute(functools.partial(_RowMaker, arguments, regions, top, cache_limit), paths[first:], whole)
        for place in range(len(paths)):
            rows = next(made) if place >= first else None
            yield (journal[key] if (key := str(place)) in journal else journal.add(key, {"rows": rows}))["rows"]
        next(made, None)  # lets the executor finish

    if sees_all_first(method):  # the workers only encode
        judge, sightings = Classifier(**for_gathering(arguments)).judge, (map(_sighting, each) for each in journalled())
        yield from as_rows(sources, answer_together(judge, sightings, len(boxes_of(regions)), len(paths)), regions, top)
    else:
        for rows, source in zip(journalled(), sources, strict=True):
            yield [row | {"source": source} for row in rows]
    path.unlink(missing_ok=True)


class _RowMaker:
    def __init__(self, arguments: dict[str, Any], regions: Mapping[str, Region], top: int, cache_limit: int) -> None:
        self._classifier, self._regions, self._top = Classifier(**arguments), regions, top
        self._cache = FeatureCache(cache_limit)

    def __call__(self, paths: Sequence[str]) -> Iterator[Rows]:
        classifier = self._classifier
        if not sees_all_first(classifier.method):
            return rows_of(classifier, paths, self._regions, self._top, self._cache)
        batches = Files(classifier, boxes_of(self._regions), self._cache).batches(paths)
        return (list(map(_as_row, each)) for each in sightings_of(batches, classifier.judge))


def _as_row(sighting: Sighting | ImageError) -> dict[str, Any]:
    if isinstance(sighting, ImageError):
        return {"error": str(sighting)}
    return sighting._asdict() | {name: base64.b64encode(getattr(sighting, name)).decode() for name in _BYTES}


def _sighting(row: dict[str, Any]) -> Sighting | ImageError:
    if "error" in row:
        return ImageError(row["error"])
    features, tiles = (base64.b64decode(row[name]) for name in _BYTES)
    return Sighting(features, tiles, tuple(row["size"]), row["backend"])
