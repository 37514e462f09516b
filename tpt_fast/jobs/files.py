"""Picture files as batches, through the feature cache. A file whose features are there is not even decoded."""

import functools
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import closing
from itertools import tee
from typing import NamedTuple

from torch import Tensor

from tpt_fast.errors import ImageError
from tpt_fast.jobs.feature_cache import Entry, FeatureCache
from tpt_fast.jobs.kept_views import Kept, kept_pictures
from tpt_fast.jobs.stamps import file_key
from tpt_fast.pipeline.batches import Batch
from tpt_fast.pipeline.predictor import Predictor
from tpt_fast.vision.decode import Picture, read
from tpt_fast.vision.prefetch import Loaded
from tpt_fast.vision.regions import Region

_LOOK_AHEAD = 128


class _File(NamedTuple):
    source: str
    keys: list[bytes | None]
    """One for each region, from before it is read."""
    is_known: bool
    parts: Sequence[Loaded] | None = None


class Files:
    def __init__(self, predictor: Predictor, regions: Sequence[Region | None], cache: FeatureCache) -> None:
        self._predictor, self._regions, self._cache = predictor, regions, cache
        self._view_size = predictor.view_size(*regions)

    def batches(self, sources: Sequence[str]) -> Iterator[list[Batch]]:
        """As `Predictor.batches`. A batch's new features are written when the next is asked for."""
        if not self._cache.is_on:
            yield from self._predictor.batches(sources, self._regions)
            return
        with closing(self._cache):
            for files in self._groups(sources):
                by_region = list(zip(*self._kept(files), strict=True))
                try:
                    yield [self._batch(parts, place) for place, parts in enumerate(by_region)]
                finally:
                    self._cache.write([part.entry for parts in by_region for part in parts if isinstance(part, Kept)])

    def _groups(self, sources: Sequence[str]) -> Iterator[list[_File]]:
        """Unknown files are decoded ahead. A group holds the pixels of one such batch at most."""
        ahead, planned = tee(self._planned(sources))
        loading = self._predictor.decoded((file.source for file in ahead if not file.is_known), self._regions)
        group, decoded = list[_File](), deque[Sequence[Loaded]]()
        for file in planned:
            if not (file.is_known or decoded):
                decoded += zip(*next(loading), strict=True)
            group.append(file if file.is_known else file._replace(parts=decoded.popleft()))
            if len(group) == self._predictor.batch_size or not (file.is_known or decoded):
                yield group
                group = []
        if group:
            yield group

    def _planned(self, sources: Sequence[str]) -> Iterator[_File]:
        for start in range(0, len(sources), _LOOK_AHEAD):
            named = [(source, self._keys(source)) for source in sources[start : start + _LOOK_AHEAD]]
            known = self._cache.holds([key for _, keys in named for key in keys])
            yield from (_File(source, keys, known.issuperset(keys)) for source, keys in named)

    def _keys(self, source: str) -> list[bytes | None]:
        return [file_key(source, self._view_size, region) for region in self._regions]

    def _kept(self, files: Sequence[_File]) -> list[list[Kept | ImageError]]:
        # A known file is looked at again, as it may have changed or gone since the plan.
        files = [file._replace(keys=self._keys(file.source)) if file.is_known else file for file in files]
        may_be_kept = [key for file in files if file.is_known or file.keys[1:] for key in file.keys]
        entries = self._cache.read(may_be_kept)
        return [self._regions_of(file, [entries.get(key) for key in file.keys]) for file in files]

    def _regions_of(self, file: _File, entries: Sequence[Entry | None]) -> list[Kept | ImageError]:
        parts: Sequence[Loaded | None] | None = file.parts
        if parts is None and not all(entries):
            parts = [part for (part,) in next(self._predictor.decoded([file.source], self._regions))]
        return [
            part if isinstance(part, ImageError) else Kept.of(file.source, key, entry, part)
            for key, entry, part in zip(file.keys, entries, parts or [None] * len(entries), strict=True)
        ]

    def _batch(self, parts: Sequence[Kept | ImageError], region: int) -> Batch:
        kept = [part for part in parts if isinstance(part, Kept)]
        pictures = kept_pictures(self._predictor, kept, functools.partial(self._decoded, region))
        return Batch(pictures, [part.entry.size if isinstance(part, Kept) else part for part in parts])

    def _decoded(self, region: int, files: Sequence[Kept]) -> Iterator[list[Tensor]]:
        remaining = iter(files)
        for parts in self._predictor.decoded([file.source for file in files], self._regions):
            yield [self._as_before(part, next(remaining)) for part in parts[region]]

    def _as_before(self, part: Loaded, file: Kept) -> Tensor:
        """Views are cut by the entry's shape. A GPU decodes a JPEG whole, where the CPU may have reduced it."""
        shape = file.entry.shape
        if isinstance(part, Picture) and part.pixels.shape != shape and self._view_size:
            part = read(file.source, view_size=None if shape[1::-1] == file.entry.size else self._view_size)
        if isinstance(part, ImageError) or part.pixels.shape != shape:
            raise ImageError(f"{file.source} changed while it was being classified")
        return self._predictor.engine.device.upload(part.pixels)
