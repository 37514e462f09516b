"""A model's weights on a device, shared by all the classifiers that use them."""

import functools
import threading
from dataclasses import dataclass

import torch

from tpt_fast.device import Device, Precision, find_device
from tpt_fast.models.source import ModelSource
from tpt_fast.models.store import ModelFiles
from tpt_fast.text.tower import TextTower
from tpt_fast.vision.encoders import Backend, load_encoder
from tpt_fast.vision.views import Renderer, ViewEncoder, ViewFeatures

_loading = threading.Lock()


@dataclass(frozen=True)
class Engine:
    files: ModelFiles
    device: Device
    text: TextTower
    vision: ViewFeatures
    backend: str
    """What runs the image tower, in which precision, and with which kernels."""


def load_engine(model: str, device: str = "auto", backend: Backend = "auto", precision: Precision = "auto") -> Engine:
    """The three engines used last stay loaded."""
    where, source = find_device(device), ModelSource.parse(model)
    with _loading:
        return _load(source, where, backend, precision)


def unload_engines() -> None:
    """Lets go of the loaded weights. Classifiers that still exist keep theirs."""
    _load.cache_clear()


@functools.lru_cache(maxsize=3)
def _load(source: ModelSource, where: torch.device, backend: Backend, precision: Precision) -> Engine:
    device = Device(where, precision)
    files = ModelFiles(source)
    with device.scope():
        encoder = load_encoder(files, device, backend)
        text = TextTower(files.text_weights, files.manifest, device)
        vision = ViewEncoder(Renderer(files.manifest, device), encoder, device)
    return Engine(files, device, text, vision, f"{encoder.name} {device.precision}, {device.kernels.name} kernels")
