"""The result rows of picture files."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from tpt_fast.errors import ImageError
from tpt_fast.jobs.feature_cache import FeatureCache
from tpt_fast.jobs.files import Files
from tpt_fast.pipeline.predictor import Outcome, Predictor
from tpt_fast.vision.regions import Region

type Rows = list[dict[str, Any]]
"""Of one source: a row for each region, or one for the whole picture."""


def rows_of(
    predictor: Predictor, sources: Sequence[str], regions: Mapping[str, Region], top: int, cache: FeatureCache
) -> Iterator[Rows]:
    boxes = boxes_of(regions)
    answers = predictor.answers(Files(predictor, boxes, cache).batches(sources), len(boxes), len(sources))
    return as_rows(sources, answers, regions, top)


def as_rows(
    sources: Sequence[str], answers: Iterable[Sequence[Outcome]], regions: Mapping[str, Region], top: int
) -> Iterator[Rows]:
    for source, results in zip(sources, answers, strict=True):
        yield [
            start | ({"error": str(result)} if isinstance(result, ImageError) else result.row(source, top))
            for start, result in zip(row_starts(source, regions), results, strict=True)
        ]


def boxes_of(regions: Mapping[str, Region]) -> Sequence[Region | None]:
    return [*regions.values()] or [None]


def row_starts(source: str, regions: Mapping[str, Region]) -> Rows:
    return [{"source": source, "roi": name} for name in regions] or [{"source": source}]
