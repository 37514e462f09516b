"""What `together` keeps of each picture until it has seen them all. Any process may make these, and one answers."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import torch
from torch import Tensor

from tpt_fast.errors import ImageError
from tpt_fast.methods.base import Evidence
from tpt_fast.methods.together import Gathering, advisers
from tpt_fast.pipeline.batches import Batch, Size, in_place
from tpt_fast.pipeline.tiles import TILES, add_tiles, tiles_of
from tpt_fast.pipeline.verdict import Judge, findings
from tpt_fast.prediction import Prediction
from tpt_fast.runtime.progress import progress

_MANY = 200  # pictures: from here on, the work is worth every thread


class Sighting(NamedTuple):
    features: bytes
    """Each model's unit features of view 0, end to end in fp32."""
    tiles: bytes
    """For tags, the tiles' in fp16. In fp32 they would take more memory than all the rest."""
    size: Size
    backend: str


def sightings_of(batches: Iterable[Sequence[Batch]], judge: Judge) -> Iterator[tuple[Sighting | ImageError, ...]]:
    """For each input, one for each region."""
    for parts in batches:
        yield from zip(*(in_place(batch.outcomes, _seen(batch, judge)) for batch in parts), strict=True)


def answer_together(
    judge: Judge, inputs: Iterable[Iterable[Sighting | ImageError]], regions: int, total: int
) -> Iterator[tuple[Prediction | ImageError, ...]]:
    runs = [Sightings(judge) for _ in range(regions)]
    with progress("Looking at the pictures", total) as advance:
        for sightings in inputs:
            for run, sighting in zip(runs, sightings, strict=True):
                run.add(sighting)
            advance()
    yield from zip(*(run.answers() for run in runs), strict=True)


def _seen(batch: Batch, judge: Judge) -> Iterator[Sighting]:
    pictures = batch.pictures
    with judge.label_set.device.scope():
        views = [pictures, pictures.second()][: len(advisers(judge.label_set))]
        rows = torch.cat([each.features()[:, 0] for each in views], dim=1).cpu().numpy()
        tiles = (tiles_of(pictures) if judge.settings.tags else torch.empty(len(rows), 0)).half().cpu().numpy()
    for row, own, size in zip(rows, tiles, batch.sizes, strict=True):
        yield Sighting(row.tobytes(), own.tobytes(), size, judge.backend)


class Sightings:
    """Of one run."""

    def __init__(self, judge: Judge) -> None:
        self._judge, self._labels = judge, judge.label_set
        self._features, self._tiles = bytearray(), bytearray()  # each grows in place, and is then the tensor itself
        self._outcomes: list[Size | ImageError] = []
        self._sizes: list[Size] = []
        self._backend = judge.backend

    def add(self, sighting: Sighting | ImageError) -> None:
        if isinstance(sighting, ImageError):
            self._outcomes.append(_without_frames(sighting))
            return
        self._features += sighting.features
        self._tiles += sighting.tiles
        self._outcomes.append(sighting.size)
        self._sizes.append(sighting.size)
        self._backend = sighting.backend

    def answers(self) -> Iterator[Prediction | ImageError]:
        return in_place(self._outcomes, self._predictions())

    def _predictions(self) -> Iterator[Prediction]:
        judge, labels = self._judge._replace(backend=self._backend), self._labels
        with self._working():
            table = torch.frombuffer(self._features, dtype=torch.float32).view(len(self._sizes), -1)
            widths = [each.best_text.shape[1] for each in advisers(labels)]
            gathering = Gathering(labels, table.to(labels.device.where).split(widths, dim=1))
            gathering.settle(self._fitting(gathering) if judge.settings.reject or labels.labels.absent else None)
        for part in gathering.parts:
            with self._working():  # never held while the caller has its turn
                predictions = judge(self._evidence(gathering, part), self._sizes[part])
            yield from predictions

    def _fitting(self, gathering: Gathering) -> Tensor:
        """[N]: whether some label is in the picture. The others would crowd the label that is nearest to them."""
        presences = (findings(self._labels, self._evidence(gathering, part)).presence for part in gathering.parts)
        return torch.cat([((each >= 0.5) & ~self._labels.is_absence).any(1) for each in presences])

    def _evidence(self, gathering: Gathering, part: slice) -> Evidence:
        evidence = gathering.evidence(part)
        if not self._tiles:
            return evidence
        tiles = torch.frombuffer(self._tiles, dtype=torch.float16).view(len(self._sizes), TILES, -1)
        return add_tiles(evidence, tiles[part].to(evidence.features))

    @contextmanager
    def _working(self) -> Iterator[None]:
        with self._labels.device.scope(), self._labels.device.all_threads(len(self._sizes) > _MANY):
            yield


def _without_frames(error: ImageError) -> ImageError:
    """A traceback would keep a damaged file's bytes and pixels until the end of the run."""
    error.__cause__ = error.__context__ = None
    return error.with_traceback(None)
