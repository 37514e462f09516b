"""A model's weights on a device, shared by all the classifiers that use them."""

import functools
import threading
from collections.abc import Callable
from dataclasses import dataclass, replace

import torch
from safetensors.torch import load_file

from tpt_fast.models.source import DEFAULT_MODEL, ModelSource
from tpt_fast.models.store import ModelFiles
from tpt_fast.runtime.device import Device, Precision, find_device
from tpt_fast.text.tower import TextTower
from tpt_fast.vision.encoders import Backend, likely_graphs, load_draft_encoder, load_encoder
from tpt_fast.vision.views import Renderer, ViewEncoder, ViewFeatures

_loading = threading.Lock()


@dataclass(frozen=True)
class Engine:
    files: ModelFiles
    device: Device
    text: TextTower
    vision: ViewFeatures
    load_drafts: Callable[[], ViewFeatures]
    """The cheaper encoder, which is loaded only for methods that use it."""

    def wrapped(self, wrap: Callable[[ViewFeatures], ViewFeatures]) -> "Engine":
        """This engine with something around both encoders, such as a timer or a cache."""
        return replace(self, vision=wrap(self.vision), load_drafts=functools.cache(lambda: wrap(self.load_drafts())))


def load_engine(
    model: str | ModelSource = DEFAULT_MODEL,
    device: str = "auto",
    backend: Backend = "auto",
    precision: Precision = "auto",
) -> Engine:
    """The three engines used last stay loaded."""
    where, source = find_device(device), ModelSource.parse(model) if isinstance(model, str) else model
    with _loading:
        return _load(source, where, backend, precision)


@functools.lru_cache(maxsize=3)
def _load(source: ModelSource, where: torch.device, backend: Backend, precision: Precision) -> Engine:
    device = Device(where, precision)
    files = ModelFiles(source, likely_graphs(device, backend))
    manifest = files.manifest
    with device.scope():
        encoder = load_encoder(files, device, backend)
        text = TextTower(load_file(files.text_weights), manifest, device)  # mapped, so unused tokens are never read
        vision = ViewEncoder(Renderer(manifest.image_size, manifest.mean, manifest.std, device), encoder, device)

    @functools.cache
    def load_drafts() -> ViewEncoder:
        return replace(vision, encode=load_draft_encoder(files, device, encoder))

    return Engine(files, device, text, vision, load_drafts)
