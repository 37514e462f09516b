"""The public entry point: it joins a model, labels and a method."""

import copy
import os
import warnings
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

from tpt_fast.labels.label_set import LabelSet
from tpt_fast.labels.names import Label, Labels
from tpt_fast.methods import DEFAULT_METHOD, Method, has_memory, parse_method
from tpt_fast.methods.base import Answerer
from tpt_fast.methods.memory import Memory, MemoryMethod, NoMemory
from tpt_fast.models.source import DEFAULT_MODEL, ModelSource
from tpt_fast.pipeline.bundle import read_bundle, write_bundle
from tpt_fast.pipeline.engine import Engine, load_engine
from tpt_fast.pipeline.example_features import encode_examples
from tpt_fast.pipeline.predictor import Predictor
from tpt_fast.pipeline.settings import Settings
from tpt_fast.runtime.device import Precision
from tpt_fast.stream import Stream
from tpt_fast.text.prompts import DEFAULT_TEMPLATE
from tpt_fast.vision.crops import Fit
from tpt_fast.vision.encoders import Backend


class Classifier(Predictor):
    """Classifies pictures among `labels`. It is safe to share between threads.

    Args:
        model: `ViT-B-16`, `ViT-B-32`, `RN50`, an open_clip `NAME:TAG`, `NAME:PATH` for a file of OpenAI's
            weights, or `NAME-gelu:PATH` for weights trained with plain GELU.
        method: a name such as `tpt-kl`, a name with settings such as `tpt:views=16`, or a settings object.
        device: `auto`, `cpu`, `cuda` or `cuda:N`.
        seed: chooses the random crops.
        prompt: the words around each label. Those before it are the context that is tuned.
        coop: a CoOp checkpoint whose context replaces those words.
        fit: how a picture that is not square becomes view 0: `crop`, `pad` or `squash`. Left out, pictures are
            cropped, and the frames of a `Watch` are squashed.
        threshold: the label is None when its score is lower.
        min_cosine: the label is None when its cosine is lower.
        backend: what runs the image tower: `auto`, `onnxruntime`, `tensorrt` or `torch`.
        precision: `fp32`, `fp16`, or `auto` for fp16 on a GPU only.
    """

    def __init__(
        self,
        labels: Iterable[str | Label],
        model: str | ModelSource | Engine = DEFAULT_MODEL,
        method: str | Method = DEFAULT_METHOD,
        device: str = "auto",
        seed: int = 0,
        *,
        prompt: str = DEFAULT_TEMPLATE,
        coop: str | os.PathLike[str] | None = None,
        fit: Fit | None = None,
        threshold: float = 0.0,
        min_cosine: float = -1.0,
        backend: Backend = "auto",
        precision: Precision = "auto",
    ) -> None:
        # Whatever can be refused without the model is, because a first load takes a while.
        names, recipe = Labels.of(labels), parse_method(method)
        self.settings = Settings(seed, prompt, coop, fit, threshold, min_cosine)
        self.engine = model if isinstance(model, Engine) else load_engine(model, device, backend, precision)
        self._set_labels(names)
        self._set_method(recipe)

    @classmethod
    def load(cls, bundle: str | os.PathLike[str], **changes: Any) -> Self:
        """The classifier in a bundle. It needs no network and no cache. `changes` are the constructor's arguments."""
        return cls(**read_bundle(Path(bundle), changes))

    def export(self, bundle: str | os.PathLike[str], *, gpu: bool | None = None) -> None:
        """Writes a new folder for `load`. With `gpu`, which is the default on one, it also runs on GPUs."""
        on_gpu = self.engine.device.is_gpu if gpu is None else gpu
        write_bundle(Path(bundle), self.engine.files, self.label_set, self.method, self.settings, on_gpu)

    def stream(self) -> Stream:
        """An empty memory for one source of pictures. `online`, `ist` and `tda` learn from what it has seen."""
        return Stream(self, self._new_memory)

    def with_labels(self, labels: Iterable[str | Label]) -> Self:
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

    def with_fit(self, fit: Fit) -> Self:
        """A classifier like this one that frames pictures another way."""
        other = copy.copy(self)
        other.settings = replace(self.settings, fit=fit)
        return other if self.label_set.examples is None else other.with_labels(self.labels)

    def _new_memory(self) -> Memory:
        if not isinstance(self.method, MemoryMethod):
            return NoMemory(self._answer)
        with self.engine.device.scope():
            return self.method.new_memory(self.label_set)

    def _answerer(self, *, many: bool) -> Answerer:
        if not many and has_memory(self.method):
            warnings.warn(
                "this method learns from earlier pictures only in a stream: use classifier.stream()", stacklevel=3
            )
        return self._new_memory() if many else self._answer

    def _set_labels(self, labels: Labels) -> None:
        engine, settings = self.engine, self.settings
        with engine.device.scope():
            examples = encode_examples(labels, engine, self.framing.fit, self._pictures)
            self.label_set = LabelSet(labels, engine.text, engine.files, settings.prompt, settings.coop, examples)

    def _set_method(self, method: Method) -> None:
        engine = self.engine
        with engine.device.scope():
            self._answer = method.prepare(self.label_set)
            encoders = [engine.vision.name, *([engine.load_drafts().name] if method.uses_drafts else [])]
        self.method = method
        self.backend = f"{' + '.join(dict.fromkeys(encoders))}, {engine.device.kernels.name} kernels"
