"""The result rows of picture files."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from tpt_fast.errors import ImageError
from tpt_fast.pipeline.predictor import Predictor
from tpt_fast.vision.regions import Region


def rows_of(
    predictor: Predictor, sources: Sequence[str], regions: Mapping[str, Region], top: int
) -> Iterator[list[dict[str, Any]]]:
    """For each source, a row for each region, or one for the whole picture."""
    boxes: Sequence[Region | None] = list(regions.values()) or (None,)
    for source, results in zip(sources, predictor.classify_regions(sources, boxes), strict=True):
        yield [
            start | ({"error": str(result)} if isinstance(result, ImageError) else result.row(source, top))
            for start, result in zip(row_starts(source, regions), results, strict=True)
        ]


def row_starts(source: str, regions: Mapping[str, Region]) -> list[dict[str, Any]]:
    return [{"source": source, "roi": name} for name in regions] or [{"source": source}]
