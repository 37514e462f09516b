"""From the caller's pictures to predictions: what a `Classifier` and its streams share."""

import functools
import operator
import os
import warnings
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import Literal, get_args, overload

import numpy as np
from PIL import Image

from tpt_fast.errors import ImageError, SettingsError
from tpt_fast.labels.label_set import LabelSet
from tpt_fast.labels.names import Labels
from tpt_fast.methods import sees_all_first
from tpt_fast.methods.base import MAX_VIEWS, Answerer, Method
from tpt_fast.pipeline.batches import Batch, in_place, until_an_error
from tpt_fast.pipeline.engine import Engine
from tpt_fast.pipeline.runtime import Runtime
from tpt_fast.pipeline.settings import Settings
from tpt_fast.pipeline.sightings import answer_together, sightings_of
from tpt_fast.pipeline.verdict import Judge
from tpt_fast.prediction import Prediction
from tpt_fast.runtime.progress import progress
from tpt_fast.vision import prefetch
from tpt_fast.vision.card_jpegs import card_jpegs
from tpt_fast.vision.crops import Framing
from tpt_fast.vision.decode import Color, ImageInput, Picture, read
from tpt_fast.vision.decode.arrays import as_tensor
from tpt_fast.vision.encoders import max_batch
from tpt_fast.vision.pictures import DecodedPictures, Eye, GivenViews, Pictures
from tpt_fast.vision.regions import Region, check_region, cut

Errors = Literal["raise", "return"]
Outcome = Prediction | ImageError

_LEAST_BATCH = 8  # views: so that the few pictures that need a second look also make a batch
_ALONE = (
    "together needs all the pictures at once, as a folder or classify_many gives them. One at a time, it answers as "
    "fast does; online learns as it goes"
)


class Predictor(ABC):
    runtime: Runtime
    engines: tuple[Engine, ...]
    eyes: tuple[Eye, ...]
    method: Method
    settings: Settings
    label_set: LabelSet

    @abstractmethod
    def _answerer(self, *, many: bool) -> Answerer:
        """What answers the pictures of one call."""

    @property
    def labels(self) -> Labels:
        return self.label_set.labels

    @property
    def engine(self) -> Engine:
        return self.engines[0]

    @property
    def framing(self) -> Framing:
        return self.eyes[0].framing

    @property
    def models(self) -> tuple[str, ...]:
        return tuple(str(engine.files.source) for engine in self.engines)

    @property
    def backend(self) -> str:
        encoders = dict.fromkeys(engine.vision.name for engine in self.engines)
        return f"{' + '.join(encoders)}, {self.engine.device.kernels.name} kernels"

    @property
    def batch_size(self) -> int:
        """How many pictures are best answered at once."""
        return max(1, max(_LEAST_BATCH, max_batch(self.engine.device)) // self.method.views_at_once)

    @property
    def judge(self) -> Judge:
        return Judge(self.label_set, self.settings, self.models, self.backend)

    def view_size(self, *regions: Region | None) -> int | None:
        """For `read`: None if the method or a region may need every pixel."""
        if self.method.zooms or any(region is not None for region in regions):
            return None
        return max(eye.framing.size for eye in self.eyes)

    def classify(self, image: ImageInput, *, color: Color = "rgb", roi: Region | None = None) -> Prediction:
        """Classify a path, bytes, PIL image, array or tensor.

        Pass `color="bgr"` for an OpenCV frame, and `roi=(left, top, width, height)` for a part of the picture.
        """
        check_region(roi)
        if sees_all_first(self.method):
            warnings.warn(_ALONE, stacklevel=2)
        answer, picture = self._answerer(many=False), cut(self._read(image, color, self.view_size(roi)), roi)
        return self._predict(answer, self._pictures([picture]), [picture.size])[0]

    def classify_views(self, views: Iterable[ImageInput], *, color: Color = "rgb") -> Prediction:
        """Classify one picture from the caller's own views, the clean one first. Each is prepared as view 0 is."""
        given = list(islice(_several(views), MAX_VIEWS + 1))
        if not 1 <= len(given) <= MAX_VIEWS:
            raise SettingsError(f"classify_views takes 1 to {MAX_VIEWS} views")
        pictures = [read(view, color) for view in given]
        return self._predict(self._answerer(many=False), GivenViews(self._pictures(pictures)), [pictures[0].size])[0]

    @overload
    def classify_many(
        self, images: Iterable[ImageInput], *, color: Color = ..., roi: Region | None = ...
    ) -> Iterator[Prediction]: ...

    @overload
    def classify_many(
        self, images: Iterable[ImageInput], *, color: Color = ..., roi: Region | None = ..., errors: Errors
    ) -> Iterator[Prediction | ImageError]: ...

    def classify_many(
        self, images: Iterable[ImageInput], *, color: Color = "rgb", roi: Region | None = None, errors: Errors = "raise"
    ) -> Iterator[Prediction | ImageError]:
        """Predictions in the order of `images`, computed lazily in batches. It reads up to two batches ahead.

        A bad picture raises in its turn, or with `errors="return"` its error takes the place of its prediction.
        The method `together` reads all the pictures before its first answer.
        """
        if errors not in get_args(Errors):
            raise SettingsError(f"errors must be 'raise' or 'return', not {errors!r}")
        check_region(roi)
        batches: Iterable[Batch] = (batch for (batch,) in self.batches(_several(images), [roi], color))
        batches = until_an_error(batches) if errors == "raise" else batches
        answers = (each for (each,) in self.answers(zip(batches), 1, operator.length_hint(images)))
        return _raising(answers) if errors == "raise" else answers

    def classify_apart(self, images: Iterable[ImageInput]) -> Iterator[Outcome]:
        """For a server: as `classify_many`, but `together` does not let strangers' pictures shape each other."""
        return (each for (each,) in self._as_they_come(self.batches(images, [None]), 1))

    def embed(self, images: Iterable[ImageInput], *, color: Color = "rgb", roi: Region | None = None) -> np.ndarray:
        """The first model's unit features of each picture's view 0, as float32 [N, E]. A bad picture raises."""
        check_region(roi)
        rows, count = bytearray(), 0
        with progress("Encoding", operator.length_hint(images)) as advance:
            for (batch,) in self.batches(_several(images), [roi], color):
                for _ in _raising(batch.outcomes):
                    advance()
                with self.engine.device.scope():
                    rows += batch.pictures.features().cpu().numpy().tobytes()
                count += len(batch.pictures)
        with self.engine.device.scope():
            return np.frombuffer(rows, np.float32).reshape(count, -1 if count else self.label_set.plain_text.shape[1])

    def decoded(
        self, images: Iterable[ImageInput], regions: Sequence[Region | None], color: Color = "rgb"
    ) -> Iterator[list[list[prefetch.Loaded]]]:
        """For front ends: batch by batch, each region of the pictures. They are decoded once. None is all of one."""
        reader = functools.partial(self._read, color=color, view_size=self.view_size(*regions))
        device = self.engine.device
        card = card_jpegs(device.where) if device.is_gpu and color == "rgb" else None
        for batch in prefetch.batches(images, reader, device.upload, self.batch_size, card):
            with device.scope():
                parts = [[_cut_if_possible(loaded, region) for loaded in batch] for region in regions]
            yield parts

    def batches(
        self, images: Iterable[ImageInput], regions: Sequence[Region | None], color: Color = "rgb"
    ) -> Iterator[list[Batch]]:
        return ([self._batch(each) for each in parts] for parts in self.decoded(images, regions, color))

    def answers(self, batches: Iterable[Sequence[Batch]], regions: int, total: int) -> Iterator[tuple[Outcome, ...]]:
        """For front ends: each region is a run of its own. `total` is for showing progress, and 0 if unknown."""
        if sees_all_first(self.method):
            return answer_together(self.judge, sightings_of(batches, self.judge), regions, total)
        return self._as_they_come(batches, regions)

    def _as_they_come(self, batches: Iterable[Sequence[Batch]], regions: int) -> Iterator[tuple[Outcome, ...]]:
        answerers = [self._answerer(many=True) for _ in range(regions)]
        for parts in batches:
            yield from zip(*map(self._outcomes, answerers, parts), strict=True)

    def _outcomes(self, answer: Answerer, batch: Batch) -> Iterator[Outcome]:
        sizes = batch.sizes
        return in_place(batch.outcomes, self._predict(answer, batch.pictures, sizes) if sizes else ())

    def _batch(self, parts: Sequence[prefetch.Loaded]) -> Batch:
        good = [part for part in parts if isinstance(part, Picture)]
        return Batch(self._pictures(good), [part.size if isinstance(part, Picture) else part for part in parts])

    def _read(self, image: ImageInput, color: Color, view_size: int | None) -> Picture:
        if self.engine.device.is_gpu and isinstance(image, np.ndarray) and image.dtype == np.uint8 and image.size:
            image = self.engine.device.upload(as_tensor(image))  # the card copies and converts it far sooner
        return read(image, color, view_size)

    def _pictures(self, pictures: Sequence[Picture]) -> DecodedPictures:
        pixels = [self.engine.device.upload(picture.pixels) for picture in pictures]  # any that is there stays
        return DecodedPictures(pixels, self.eyes)

    def _predict(self, answer: Answerer, pictures: Pictures, sizes: Sequence[tuple[int, int]]) -> list[Prediction]:
        with self.engine.device.scope():
            return self.judge(answer(pictures), sizes)


def _raising[Result](outcomes: Iterable[Result | ImageError]) -> Iterator[Result]:
    for outcome in outcomes:
        if isinstance(outcome, ImageError):
            raise outcome
        yield outcome


def _cut_if_possible(loaded: prefetch.Loaded, region: Region | None) -> prefetch.Loaded:
    try:
        return cut(loaded, region) if isinstance(loaded, Picture) else loaded
    except ImageError as error:
        return error


def _several(images: Iterable[ImageInput]) -> Iterable[ImageInput]:
    if isinstance(images, str | bytes | os.PathLike | Image.Image) or getattr(images, "ndim", 4) != 4:
        raise SettingsError("expected several pictures, such as a list or an NxHxWx3 array, and got one")
    return images
