"""The public entry point: it joins a model, labels and a method."""

import copy
import os
import warnings
from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

from tpt_fast.errors import SettingsError
from tpt_fast.labels.names import Label, Labels
from tpt_fast.methods import DEFAULT_METHOD, Method, has_memory, parse_method
from tpt_fast.methods.base import Answerer
from tpt_fast.methods.memory import Memory, MemoryMethod, NoMemory
from tpt_fast.pipeline.bundle import read_bundle, write_bundle
from tpt_fast.pipeline.engine import Engine
from tpt_fast.pipeline.fixed_labels import check_job
from tpt_fast.pipeline.label_sets import build_label_set, for_method
from tpt_fast.pipeline.predictor import Predictor
from tpt_fast.pipeline.runtime import ModelChoice, Runtime, takes_a_pair
from tpt_fast.pipeline.settings import Settings
from tpt_fast.pipeline.tiles import with_tiles
from tpt_fast.portable import is_portable
from tpt_fast.runtime.device import Precision
from tpt_fast.stream import Stream
from tpt_fast.text.prompts import DEFAULT_TEMPLATE
from tpt_fast.vision.crops import Fit
from tpt_fast.vision.encoders import Backend


class Classifier(Predictor):
    """Classifies pictures among `labels`. It is safe to share between threads.

    Args:
        model: `ViT-B-16-SigLIP2`, `ViT-B-16`, another open_clip `NAME` or `NAME:TAG`, `NAME:PATH` for a file, or a
            pair `A+B`. Left out, our methods take SigLIP2 and CLIP, and the papers' take ViT-B-16.
        method: a name such as `tpt-kl`, a name with settings such as `tpt:views=16`, or a settings object.
        device: `auto`, `cpu`, `cuda` or `cuda:N`.
        seed: chooses the random crops.
        prompt: the words around each label. Those before it are the context that is tuned.
        coop: a CoOp checkpoint whose context replaces those words.
        fit: how a picture becomes view 0: `whole`, `crop`, `pad` or `squash`. Left out, our methods take `whole`,
            and the papers' the model's own.
        threshold: the label is None when its score is lower.
        min_cosine: the label is None when its cosine is lower.
        reject: the label is None when no label is in the picture. A single label is always such a question.
        tags: also look at four tiles, for `presence` and `tags`, and put the tags in result rows.
        backend: what runs the image tower: `auto`, `onnxruntime`, `tensorrt` or `torch`.
        precision: `fp32`, `fp16`, `int8`, or `auto`: fp16 on a GPU, and on a CPU int8 for our methods.
        wrap: for front ends: it is put around each engine.
    """

    def __init__(
        self,
        labels: Iterable[str | Label],
        model: ModelChoice = None,
        method: str | Method = DEFAULT_METHOD,
        device: str = "auto",
        seed: int = 0,
        *,
        prompt: str = DEFAULT_TEMPLATE,
        coop: str | os.PathLike[str] | None = None,
        fit: Fit | None = None,
        threshold: float = 0.0,
        min_cosine: float = -1.0,
        reject: bool = False,
        tags: bool = False,
        backend: Backend = "auto",
        precision: Precision = "auto",
        wrap: Callable[[Engine], Engine] | None = None,
    ) -> None:
        # Whatever can be refused without the model is, because a first load takes a while.
        names, recipe = Labels.of(labels), parse_method(method)
        self.settings = Settings(seed, prompt, coop, fit, threshold, min_cosine, reject, tags)
        self.runtime = Runtime(model, device, backend, precision, wrap)
        self._basis: object = None  # what the label set was made from
        self._set(names, recipe)
        if self.label_set.is_half_a_pair:  # its text tower takes no step, and is the larger
            self.engine.reader.release()

    @classmethod
    def load(cls, bundle: str | os.PathLike[str], **changes: Any) -> Self:
        """The classifier in a bundle. It needs no network and no cache. `changes` are the constructor's arguments."""
        return cls(**read_bundle(Path(bundle), changes))

    def export(self, bundle: str | os.PathLike[str], *, gpu: bool | None = None, fixed_labels: bool = False) -> None:
        """Writes a new folder for `load`. With `gpu`, which is the default on one, it also runs on GPUs.

        With `fixed_labels` it is half the size, takes no other labels, and runs on a CPU.
        A name that ends in .onnx gets one portable file instead, as from `Stream.export`. Its labels are always fixed.
        """
        if is_portable(bundle):
            if gpu:
                raise SettingsError("a portable file is for CPUs: leave gpu out, or export a bundle")
            self.stream().export(bundle)
            return
        label_sets = [self.label_set, self.for_frames().label_set]
        sources = self.runtime.models(takes_a_pair(self.method, self.settings.coop))
        engines = self.runtime.engines(sources, None, self.method.prefers_int8)
        is_named = self.runtime.is_named
        write_bundle(Path(bundle), engines, is_named, label_sets, self.method, self.settings, gpu, fixed_labels)

    def stream(self) -> Stream:
        """For one source of pictures. It can be taught, and `online`, `ist` and `tda` learn from what it has seen."""
        return Stream(self, self._answer, lambda labels: self.with_labels(labels).stream())

    def with_labels(self, labels: Iterable[str | Label], method: str | Method | None = None) -> Self:
        """A classifier like this one for other labels, and perhaps another method. The model is shared."""
        other = copy.copy(self)
        other._set(Labels.of(labels), parse_method(method or self.method))
        return other

    def with_method(self, method: str | Method) -> Self:
        """A classifier like this one with another method. The models and the labels' work are shared if they fit it."""
        return self.with_labels(self.labels, method)

    def with_fit(self, fit: Fit) -> Self:
        """A classifier like this one that frames pictures another way."""
        other = copy.copy(self)
        other.settings = replace(self.settings, fit=fit)
        return other.with_labels(self.labels)

    def with_model(self, model: ModelChoice) -> Self:
        other = copy.copy(self)
        other.runtime = replace(self.runtime, model=model)
        return other.with_labels(self.labels)

    def for_frames(self) -> Self:
        """For a camera, where nothing at the edge may be cut off unless the user asks for it."""
        return self.with_fit("squash") if self.settings.fit is None and self.framing.fit == "crop" else self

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
        answer = self._new_memory() if many else self._answer
        return with_tiles(answer) if self.settings.tags else answer

    def _set(self, labels: Labels, method: Method) -> None:
        settings = self.settings
        sources = self.runtime.models(takes_a_pair(method, settings.coop))
        self.engines = self.runtime.engines(sources, labels, method.prefers_int8)
        check_job(self.engines, len(sources), labels, method)
        fit = settings.fit or ("whole" if method.is_ours else None)
        self.eyes = tuple(engine.eye(fit, settings.seed) for engine in self.engines)
        basis = id(labels), sources, [engine.reader for engine in self.engines], any(labels.examples) and fit
        with self.engine.device.scope():
            if basis != self._basis:
                self.label_set, self._basis = build_label_set(labels, self.engines, self.eyes, settings), basis
                self.label_set.is_half_a_pair = len(sources) > 1
            self.label_set = for_method(self.label_set, method)
            self._answer, self.method = method.prepare(self.label_set), method
            _ = self.label_set.background  # now, while the text tower may still be loaded
