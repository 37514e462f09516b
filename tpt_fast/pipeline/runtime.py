"""What the caller asked to run on, and the engines that this means for a method."""

import logging
import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import get_args

from tpt_fast.errors import DeviceError, SettingsError
from tpt_fast.labels.names import Labels
from tpt_fast.methods import Method
from tpt_fast.models.source import DEFAULT_PAIR, PAPERS_MODEL, Models, ModelSource, parse_models
from tpt_fast.models.store import ModelFiles
from tpt_fast.models.traits import traits_of
from tpt_fast.pipeline.engine import Engine, Route, cpu_precision, engine_for
from tpt_fast.pipeline.trial import first_passing, gpu_routes
from tpt_fast.runtime.device import Precision, find_device
from tpt_fast.vision.encoders import Backend


@dataclass(frozen=True)
class Unnamed:
    """Models that the user did not name: our methods take the pair, and the others its last."""

    models: Models


type ModelChoice = str | ModelSource | Models | Unnamed | Engine | tuple[Engine, ...] | None


@dataclass(frozen=True)
class Runtime:
    model: ModelChoice = None
    device: str = "auto"
    backend: Backend = "auto"
    precision: Precision = "auto"
    wrap: Callable[[Engine], Engine] | None = None

    def __post_init__(self) -> None:
        for name, choices in (("backend", get_args(Backend)), ("precision", get_args(Precision))):
            if getattr(self, name) not in choices:
                raise SettingsError(f"{name} must be one of {', '.join(choices)}, not {getattr(self, name)!r}")

    @property
    def is_named(self) -> bool:
        return not (self.model is None or isinstance(self.model, Unnamed))

    def models(self, as_pair: bool) -> Models:
        if given := self._given_engines():
            return tuple(engine.files.source for engine in given)[: 1 + as_pair]
        if isinstance(self.model, Unnamed):
            return self.model.models if as_pair else self.model.models[-1:]
        named = self.model or (DEFAULT_PAIR if as_pair else PAPERS_MODEL)
        return parse_models(named)[: 1 + as_pair]  # type: ignore[arg-type]

    def engines(self, models: Models, labels: Labels | None, prefers_int8: bool) -> tuple[Engine, ...]:
        """A second model that cannot read the `labels` is left out."""
        if engines := self._given_engines():
            engines = engines[: len(models)]
        else:
            route = self.gpu_route(models)
            engines = tuple(engine_for(each, route or self._cpu_route(each, prefers_int8)) for each in models)
        engines = (engines[0], *(each for each in engines[1:] if labels is None or _reads(each.files, labels)))
        return tuple(map(self.wrap, engines)) if self.wrap else engines

    def gpu_route(self, models: Models) -> Route | None:
        """The first that passes its trial, or None for the CPU."""
        if self.precision == "int8" and (self.device.startswith("cuda") or self.backend in ("torch", "tensorrt")):
            raise SettingsError("int8 is for ONNX Runtime on a CPU; a GPU runs fp16 or fp32")
        where = find_device("cpu" if self.precision == "int8" and self.device == "auto" else self.device)
        if where.type == "cpu":
            if self.backend == "tensorrt":
                raise DeviceError("TensorRT needs an NVIDIA GPU, and the device is the CPU")
            return None
        precision = "fp16" if self.precision == "auto" else self.precision
        route, failures = first_passing(models, gpu_routes(where, self.backend, precision))
        if route is None and (self.device, self.backend) != ("auto", "auto"):
            raise DeviceError(f"the GPU failed its trial. {failures}")
        if failures:
            logging.getLogger("tpt_fast").warning("Running on %s. %s", route or "the CPU", failures)
        return route

    def _cpu_route(self, source: ModelSource, prefers_int8: bool) -> Route:
        backend: Backend = "onnxruntime" if self.backend == "auto" else self.backend
        if self.precision != "auto":
            return Route("cpu", backend, self.precision)
        return Route("cpu", backend, "fp32" if backend == "torch" else cpu_precision(source, prefers_int8))

    def _given_engines(self) -> tuple[Engine, ...]:
        given: Sequence[object] = self.model if isinstance(self.model, tuple) else [self.model]
        return tuple(each for each in given if isinstance(each, Engine))


def load_engine(
    model: str | ModelSource = PAPERS_MODEL,
    device: str = "auto",
    backend: Backend = "auto",
    precision: Precision = "auto",
) -> Engine:
    """One model. Left to choose, a CPU computes in fp32."""
    runtime = Runtime(model, device, backend, precision)
    return runtime.engines(runtime.models(as_pair=False), None, prefers_int8=False)[0]


def takes_a_pair(method: Method, coop: object) -> bool:
    return method.is_ours and coop is None  # a learnt context fits one model


def _reads(files: ModelFiles, labels: Labels) -> bool:
    letters = filter(str.isalpha, set("".join(text for phrasings in labels.phrasings for text in phrasings)))
    is_latin = all("LATIN" in unicodedata.name(letter, "") for letter in letters)
    return is_latin or traits_of(files.manifest.family).is_multilingual
