"""From the caller's pictures to predictions: what a `Classifier` and its streams share."""

import functools
import os
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice, takewhile
from typing import Literal, get_args, overload

import numpy as np
from PIL import Image

from tpt_fast.errors import ImageError, SettingsError
from tpt_fast.labels.label_set import LabelSet
from tpt_fast.labels.names import Labels
from tpt_fast.methods.base import MAX_VIEWS, Answerer, Method
from tpt_fast.pipeline.engine import Engine
from tpt_fast.pipeline.settings import Settings
from tpt_fast.pipeline.verdict import Judge
from tpt_fast.prediction import Prediction
from tpt_fast.vision import prefetch
from tpt_fast.vision.card_jpegs import card_jpegs
from tpt_fast.vision.crops import Framing
from tpt_fast.vision.decode import Color, ImageInput, Picture, read
from tpt_fast.vision.decode.arrays import as_tensor
from tpt_fast.vision.encoders import max_batch
from tpt_fast.vision.pictures import DecodedPictures, Eye, GivenViews, Pictures
from tpt_fast.vision.regions import Region, check_region, cut

Errors = Literal["raise", "return"]

_LEAST_BATCH = 8  # views: so that the few pictures that need a second look also make a batch


class Predictor(ABC):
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
        """
        if errors not in get_args(Errors):
            raise SettingsError(f"errors must be 'raise' or 'return', not {errors!r}")
        check_region(roi)
        return (outcome for (outcome,) in self.classify_regions(_several(images), [roi], color, errors == "raise"))

    def classify_regions(
        self, images: Iterable[ImageInput], regions: Sequence[Region | None], color: Color = "rgb", strict: bool = False
    ) -> Iterator[tuple[Prediction | ImageError, ...]]:
        """For front ends: each picture is decoded once, and each region is a run of its own. None is all of it."""
        answerers = [self._answerer(many=True) for _ in regions]
        reader = functools.partial(self._read, color=color, view_size=self.view_size(*regions))
        device = self.engine.device
        card = card_jpegs(device.where) if device.is_gpu and color == "rgb" else None
        for batch in prefetch.batches(images, reader, device.upload, self.batch_size, card):
            runs = (self._outcomes(answer, batch, box, strict) for answer, box in zip(answerers, regions, strict=True))
            yield from zip(*runs, strict=True)

    def _outcomes(
        self, answer: Answerer, batch: list[prefetch.Loaded], region: Region | None, strict: bool
    ) -> Iterator[Prediction | ImageError]:
        with self.engine.device.scope():
            parts = [_cut_if_possible(loaded, region) for loaded in batch]
        # A stream must not remember pictures whose answers will never be given.
        reached = takewhile(lambda part: isinstance(part, Picture), parts) if strict else parts
        good = [part for part in reached if isinstance(part, Picture)]
        predictions = iter(self._predict(answer, self._pictures(good), [part.size for part in good]) if good else ())
        for part in parts:
            if isinstance(part, ImageError) and strict:
                raise part
            yield part if isinstance(part, ImageError) else next(predictions)

    def _read(self, image: ImageInput, color: Color, view_size: int | None) -> Picture:
        if self.engine.device.is_gpu and isinstance(image, np.ndarray) and image.dtype == np.uint8 and image.size:
            image = self.engine.device.upload(as_tensor(image))  # the card copies and converts it far sooner
        return read(image, color, view_size)

    def _pictures(self, pictures: Sequence[Picture]) -> DecodedPictures:
        pixels = [self.engine.device.upload(picture.pixels) for picture in pictures]  # any that is there stays
        return DecodedPictures(pixels, self.eyes)

    def _predict(self, answer: Answerer, pictures: Pictures, sizes: Sequence[tuple[int, int]]) -> list[Prediction]:
        with self.engine.device.scope():
            return Judge(self.label_set, self.settings, self.models, self.backend)(answer(pictures), sizes)


def _cut_if_possible(loaded: prefetch.Loaded, region: Region | None) -> prefetch.Loaded:
    try:
        return cut(loaded, region) if isinstance(loaded, Picture) else loaded
    except ImageError as error:
        return error


def _several(images: Iterable[ImageInput]) -> Iterable[ImageInput]:
    if isinstance(images, str | bytes | os.PathLike | Image.Image) or getattr(images, "ndim", 4) != 4:
        raise SettingsError("expected several pictures, such as a list or an NxHxWx3 array, and got one")
    return images
