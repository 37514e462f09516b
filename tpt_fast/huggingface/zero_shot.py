"""The callable that `pipeline` returns."""

import base64
import functools
import os
import urllib.request
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from tpt_fast.classifier import Classifier
from tpt_fast.errors import ImageError, LabelError, SettingsError
from tpt_fast.methods import DEFAULT_METHOD, Fast, Method, parse_method
from tpt_fast.prediction import Prediction
from tpt_fast.text.prompts import DEFAULT_TEMPLATE, split_template
from tpt_fast.vision.decode import ImageInput

TASK = "zero-shot-image-classification"

_THEIR_TEMPLATE = "This is a photo of {}."
_IGNORED = {
    *("batch_size", "num_workers", "dtype", "torch_dtype", "device_map"),
    *("use_fast", "framework", "token", "trust_remote_code"),
}
_OURS = "method", "precision", "backend", "fit", "seed", "coop"
_KEPT_LABEL_LISTS = 8

Ranking = list[dict[str, Any]]


def pipeline(
    task: str = TASK, model: str | None = None, *, device: int | str | torch.device | None = None, **settings: Any
) -> "ZeroShotPipeline":
    """`model` may be Hugging Face's name for OpenAI's CLIP or Google's SigLIP. `settings` are `Classifier`'s."""
    if task != TASK:
        raise SettingsError(f"the only task here is {TASK!r}, not {task!r}")
    if isinstance(device, int):
        device = "cpu" if device < 0 else f"cuda:{device}"
    ours = {name: value for name, value in settings.items() if name not in _IGNORED}
    if unknown := sorted(ours.keys() - _OURS):
        raise SettingsError(
            f"this pipeline has no {', '.join(unknown)}; beside transformers' it takes {', '.join(_OURS)}"
        )
    return ZeroShotPipeline(model, device=str(device or "auto"), **ours)


class ZeroShotPipeline:
    def __init__(self, model: str | None, method: str | Method = DEFAULT_METHOD, **settings: Any) -> None:
        self._model, self._method, self._settings = model, parse_method(method), settings
        self._classifier = functools.lru_cache(_KEPT_LABEL_LISTS)(self._new_classifier)

    def __call__(
        self,
        image: Any = None,
        candidate_labels: Sequence[str] = (),
        *,
        images: Any = None,
        hypothesis_template: str | None = None,
        timeout: float | None = None,
        batch_size: int | None = None,
        num_workers: int | None = None,
        tokenizer_kwargs: dict[str, Any] | None = None,
    ) -> Ranking | list[Ranking] | Iterator[Ranking]:
        """The labels and their scores, best first: for one picture, for a list, or lazily for any other iterable."""
        if isinstance(candidate_labels, str):
            raise LabelError(f"candidate_labels must be a list of names, not the one text {candidate_labels[:40]!r}")
        given, labels = images if image is None else image, tuple(candidate_labels)
        classifier = self._classifier(labels, hypothesis_template)
        is_one = isinstance(given, str | bytes) or not isinstance(given, Iterable) or getattr(given, "ndim", 4) < 4
        if is_one:
            return self._ranking(classifier, classifier.classify(_fetched(given, timeout)), labels)
        predictions = classifier.classify_many(_fetched(each, timeout) for each in given)
        rankings = (self._ranking(classifier, prediction, labels) for prediction in predictions)
        return list(rankings) if isinstance(given, list | tuple) else rankings

    def _new_classifier(self, labels: tuple[str, ...], template: str | None) -> Classifier:
        method = self._method
        template = template or (DEFAULT_TEMPLATE if method.is_ours else _THEIR_TEMPLATE)
        if isinstance(method, Fast) and not split_template(template)[0].strip():  # "{}" has no words to tune
            method = replace(method, damping=0)
        if isinstance(method, Fast) and self._model:  # a glance would move SigLIP's sigmoids
            method = replace(method, glance=0)
        return Classifier(labels, self._model, method, prompt=template, **self._settings)

    def _ranking(self, classifier: Classifier, prediction: Prediction, labels: Sequence[str]) -> Ranking:
        manifest, scores = classifier.engine.files.manifest, prediction.scores
        if self._model and manifest.family != "clip":  # a program written for SigLIP expects its sigmoid
            shifts = np.delete(prediction.logits - manifest.logit_scale * prediction.cosines, prediction.labels.absent)
            logits = prediction.logits - shifts.mean()
            scores = torch.from_numpy(logits + manifest.logit_bias).sigmoid().numpy()
        return [{"score": float(scores[index]), "label": labels[index]} for index in prediction.ranking()]


def _fetched(image: Any, timeout: float | None) -> ImageInput:
    """Text may also be a URL or base64."""
    if not isinstance(image, str) or os.path.exists(image):  # noqa: PTH110
        return image
    if image.startswith(("http://", "https://", "data:image/")):
        try:
            with urllib.request.urlopen(image, timeout=timeout) as response:
                return response.read()
        except OSError as error:
            raise ImageError(f"cannot fetch the picture: {error}") from error
    with suppress(ValueError):
        return base64.b64decode("".join(image.split()), validate=True)
    return image  # reading it says that there is no such file
