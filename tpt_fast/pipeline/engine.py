"""A model's weights on a device, shared by all the classifiers that use them."""

import functools
import logging
import threading
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import torch

from tpt_fast.errors import UnfitPartError
from tpt_fast.models.source import ModelSource
from tpt_fast.models.store import ModelFiles, graph_part
from tpt_fast.runtime.device import Device
from tpt_fast.text.reader import Reader
from tpt_fast.vision.crops import Fit, Framing
from tpt_fast.vision.encoders import Backend, image_part, load_encoder
from tpt_fast.vision.pictures import Eye
from tpt_fast.vision.views import Renderer, ViewEncoder, ViewFeatures

_loading = threading.Lock()


class Route(NamedTuple):
    """One way to run a model, with nothing left to choose."""

    device: str
    backend: Backend
    precision: str
    triton: bool = False

    def __str__(self) -> str:
        place = "" if self.backend == "tensorrt" else f"-{self.device.partition(':')[0]}"
        return f"{self.backend}{place} {self.precision}, {'triton' if self.triton else 'torch'} kernels"


@dataclass(frozen=True)
class Engine:
    files: ModelFiles
    device: Device
    reader: Reader
    vision: ViewFeatures

    def wrapped(self, wrap: Callable[[ViewFeatures], ViewFeatures]) -> "Engine":
        """This engine with something around its encoder, such as a timer or a cache."""
        return replace(self, vision=wrap(self.vision))

    def eye(self, fit: Fit | None, seed: int) -> Eye:
        """With no `fit`, the model's own."""
        manifest = self.files.manifest
        if fit == "whole" and manifest.family != "siglip2":  # a frame around small pictures helps SigLIP2, and not CLIP
            fit = "squash"
        framing = Framing(manifest.image_size, fit or manifest.fit, seed, manifest.bicubic)
        return Eye(self.vision, framing, manifest.takes_half_size and self.device.precision == "int8")


def engine_for(source: ModelSource, route: Route) -> Engine:
    """The four engines used last stay loaded."""
    with _loading:
        return _load(source, route)


def cpu_precision(source: ModelSource, prefers_int8: bool) -> str:
    """For ONNX Runtime on a CPU: the preferred one if the model, or its bundle, has it."""
    preferred, other = ("int8", "fp32") if prefers_int8 else ("fp32", "int8")
    files = ModelFiles(source, [graph_part(preferred)])
    if not files.manifest.image_is_vit:
        return "fp32"
    if not files.can_have(graph_part(preferred)):
        return other
    try:
        files.part(graph_part(preferred))
    except UnfitPartError as error:
        if not prefers_int8:
            raise
        logging.getLogger("tpt_fast").warning("It runs in fp32, as int8 failed its check. %s", error)
        return other
    return preferred


@functools.lru_cache(maxsize=4)
def _load(source: ModelSource, route: Route) -> Engine:
    device = Device(torch.device(route.device), route.precision, route.triton)
    files = ModelFiles(source, [image_part(route.backend, route.precision, device.is_gpu)])
    manifest = files.manifest
    with device.scope():
        render = Renderer(manifest.image_size, manifest.mean, manifest.std, device)
        vision = ViewEncoder(render, load_encoder(files, device, route.backend), device)
    return Engine(files, device, Reader(files, device), vision)
