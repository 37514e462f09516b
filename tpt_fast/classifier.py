"""The public entry point: it joins a model, labels and a method."""

import copy
import os
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import Literal, Self, get_args, overload

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from tpt_fast.device import Precision
from tpt_fast.engine import Engine, load_engine
from tpt_fast.errors import DeviceError, ImageError, SettingsError
from tpt_fast.methods import DEFAULT_METHOD, Method, parse_method
from tpt_fast.methods.base import MAX_VIEWS, Answers
from tpt_fast.results import Prediction
from tpt_fast.text.label_set import LabelSet
from tpt_fast.text.labels import Labels
from tpt_fast.text.prompts import DEFAULT_TEMPLATE, split_template
from tpt_fast.vision import prefetch
from tpt_fast.vision.crops import Fit, Framing
from tpt_fast.vision.decode import Color, ImageInput, decode
from tpt_fast.vision.encoders import Backend, max_batch
from tpt_fast.vision.pictures import DecodedPictures, GivenViews, Pictures
from tpt_fast.vision.regions import Region, check_region, cut

Errors = Literal["raise", "return"]


class Classifier:
    """Classifies pictures among `labels`. It is safe to share between threads.

    Args:
        model: `ViT-B-16`, `ViT-B-32`, `RN50`, an open_clip `NAME:TAG`, `NAME:PATH` for a file of OpenAI's
            weights, or `NAME-gelu:PATH` for weights trained with plain GELU.
        method: a name such as `tpt-kl`, a name with settings such as `tpt:views=16`, or a settings object.
        device: `auto`, `cpu`, `cuda` or `cuda:N`.
        seed: chooses the random crops.
        prompt: the words around each label. Those before it are the context that is tuned.
        coop: a CoOp checkpoint whose context replaces those words.
        fit: how a picture that is not square becomes view 0: `crop`, `pad` or `squash`.
        threshold: the label is None when its score is lower.
        min_cosine: the label is None when its cosine is lower.
        backend: what runs the image tower: `auto`, `onnxruntime`, `tensorrt` or `torch`.
        precision: `fp32`, `fp16`, or `auto` for fp16 on a GPU only.
    """

    def __init__(
        self,
        labels: Iterable[str],
        model: str | Engine = "ViT-B-16",
        method: str | Method = DEFAULT_METHOD,
        device: str = "auto",
        seed: int = 0,
        *,
        prompt: str = DEFAULT_TEMPLATE,
        coop: str | os.PathLike[str] | None = None,
        fit: Fit = "crop",
        threshold: float = 0.0,
        min_cosine: float = -1.0,
        backend: Backend = "auto",
        precision: Precision = "auto",
    ) -> None:
        # Whatever can be refused without the model is, because a first load takes a while.
        names, settings = Labels.of(labels), parse_method(method)
        split_template(prompt)
        if fit not in get_args(Fit):
            raise SettingsError(f"fit must be crop, pad or squash, not {fit!r}")
        if not (0 <= threshold <= 1 and -1 <= min_cosine <= 1):
            raise SettingsError(f"threshold is from 0 to 1 and min_cosine from -1 to 1, not {threshold}, {min_cosine}")
        self.engine = model if isinstance(model, Engine) else load_engine(model, device, backend, precision)
        self._framing = Framing(self.engine.files.manifest.image_size, fit, seed)
        self._prompt, self._coop = prompt, coop
        self._threshold, self._min_cosine = threshold, min_cosine
        self._set_labels(names)
        self._set_method(settings)

    @property
    def labels(self) -> tuple[str, ...]:
        return self._label_set.labels

    def with_labels(self, labels: Iterable[str]) -> Self:
        """A classifier like this one for other labels. The model is shared."""
        other = copy.copy(self)
        other._set_labels(Labels.of(labels))
        other._set_method(self.method)
        return other

    def with_method(self, method: str | Method) -> Self:
        """A classifier like this one with another method. The model and the labels' work are shared."""
        other = copy.copy(self)
        other._set_method(parse_method(method))
        return other

    def classify(self, image: ImageInput, *, color: Color = "rgb", roi: Region | None = None) -> Prediction:
        """Classify a path, bytes, PIL image, array or tensor.

        Pass `color="bgr"` for an OpenCV frame, and `roi=(left, top, width, height)` for a part of the picture.
        """
        return self._predict(self._pictures([self.engine.device.upload(_reader(color, roi)(image))]))[0]

    def classify_views(self, views: Iterable[ImageInput], *, color: Color = "rgb") -> Prediction:
        """Classify one picture from the caller's own views, the clean one first. Each is prepared as view 0 is."""
        given = list(islice(_several(views), MAX_VIEWS + 1))
        if not 1 <= len(given) <= MAX_VIEWS:
            raise SettingsError(f"classify_views takes 1 to {MAX_VIEWS} views")
        pictures = self._pictures([self.engine.device.upload(decode(view, color)) for view in given])
        return self._predict(GivenViews(pictures))[0]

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
        return self._classify_batches(_several(images), _reader(color, roi), errors == "raise")

    def _classify_batches(
        self, images: Iterable[ImageInput], read: prefetch.Reader, strict: bool
    ) -> Iterator[Prediction | ImageError]:
        device = self.engine.device
        size = max(1, max_batch(device) // self.method.views_at_once)
        for batch in prefetch.batches(images, read, device.upload, size):
            good = [loaded for loaded in batch if isinstance(loaded, Tensor)]
            predictions = iter(self._predict(self._pictures(good)) if good else ())
            for loaded in batch:
                if isinstance(loaded, ImageError) and strict:
                    raise loaded
                yield loaded if isinstance(loaded, ImageError) else next(predictions)

    def _set_labels(self, labels: Labels) -> None:
        engine = self.engine
        with engine.device.scope():
            self._label_set = LabelSet(labels, engine.text, engine.files.cache_name, self._prompt, self._coop)

    def _set_method(self, method: Method) -> None:
        engine = self.engine
        with engine.device.scope():
            self._answer = method.prepare(self._label_set)
            encoders = [engine.vision.name, *([engine.load_drafts().name] if method.uses_drafts else [])]
        self.method = method
        self.backend = f"{' + '.join(dict.fromkeys(encoders))}, {engine.device.kernels.name} kernels"

    def _pictures(self, decoded: Sequence[Tensor]) -> DecodedPictures:
        return DecodedPictures(decoded, self.engine.vision, self.engine.load_drafts, self._framing)

    def _predict(self, pictures: Pictures) -> list[Prediction]:
        with self.engine.device.scope():
            return self._predictions(self._answer(pictures))

    def _predictions(self, answers: Answers) -> list[Prediction]:
        cosines = answers.untuned / self._label_set.logit_scale
        table = torch.stack([answers.logits, answers.scores, cosines], dim=1).cpu().numpy()
        if not np.isfinite(table).all():
            raise DeviceError(f"the model gave NaN or infinity on {self.backend}; in fp16, try precision fp32")
        votes = None if answers.view_votes is None else answers.view_votes.cpu().numpy()
        predictions = []
        for row, (logits, scores, cosine) in enumerate(table):
            best = int(logits.argmax())
            accepted = scores[best] >= self._threshold and cosine[best] >= self._min_cosine
            predictions.append(
                Prediction(
                    label=self.labels[best] if accepted else None,
                    index=best if accepted else None,
                    score=float(scores[best]),
                    cosine=float(cosine[best]),
                    tuned=answers.tuned[row],
                    views=answers.views[row],
                    backend=self.backend,
                    labels=self.labels,
                    logits=logits.copy(),
                    scores=scores.copy(),
                    view_votes=None if votes is None else votes[row].copy(),
                )
            )
        return predictions


def _reader(color: Color, roi: Region | None) -> prefetch.Reader:
    check_region(roi)
    return lambda image: cut(decode(image, color), roi)


def _several(images: Iterable[ImageInput]) -> Iterable[ImageInput]:
    if isinstance(images, str | bytes | os.PathLike | Image.Image) or getattr(images, "ndim", 4) != 4:
        raise SettingsError("expected several pictures, such as a list or an NxHxWx3 array, and got one")
    return images
