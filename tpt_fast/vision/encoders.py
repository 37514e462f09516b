"""The image tower behind one interface, and what runs it."""

import json
from typing import Literal, Protocol

from safetensors import safe_open
from safetensors.torch import load_file
from torch import Tensor, nn

from tpt_fast.models.manifest import VIT_FILE
from tpt_fast.models.store import VIT, ModelFiles, graph_part
from tpt_fast.runtime.device import Device
from tpt_fast_export.ops import Layer, PlainOps
from tpt_fast_export.vit import Shape, ViT, WholeTower, ready_weights
from tpt_fast_kernels import Kernels
from tpt_fast_kernels.specs import Norm

Backend = Literal["auto", "onnxruntime", "tensorrt", "torch"]


class Encoder(Protocol):
    name: str
    """The back end and its precision."""

    def __call__(self, pixels: Tensor) -> Tensor:
        """Normalised pixels [N, 3, S, S] in the device's precision, to fp32 features [N, E] of their natural length."""


def max_batch(device: Device) -> int:
    """On a CPU, larger batches fall out of the cache and are slower."""
    return 128 if device.is_gpu else 4


def image_part(backend: Backend, precision: str, on_gpu: bool) -> str:
    return VIT if backend == "torch" else graph_part(precision, on_gpu, fused=backend != "tensorrt")


def load_encoder(files: ModelFiles, device: Device, backend: Backend) -> Encoder:
    if backend == "torch":
        return TorchEncoder(files, device)
    from tpt_fast.vision.ort_encoder import OrtEncoder

    return OrtEncoder(files, device, max_batch(device), tensorrt=backend == "tensorrt")


class TorchEncoder:
    """The module that is exported to ONNX, run in PyTorch: on a GPU, as CUDA graphs."""

    def __init__(self, files: ModelFiles, device: Device) -> None:
        self.name = f"torch-{device.where.type} {device.precision}"
        self._device, tower = device, _load_tower(files, device)
        self._run = device.replayable(lambda pixels: (tower(pixels),))

    def __call__(self, pixels: Tensor) -> Tensor:
        with self._device.all_threads():
            return self._run(pixels)[0]


class KernelOps(PlainOps):
    def __init__(self, kernels: Kernels) -> None:
        self._kernels = kernels

    def add_norm(self, residual: Tensor, x: Tensor, layer: Layer, norm: Layer, eps: float) -> tuple[Tensor, Tensor]:
        return self._kernels.add_norm(residual, x @ layer.weight.T, layer.bias, Norm(*norm[1:], eps), x.dtype)


def _load_tower(files: ModelFiles, device: Device) -> nn.Module:
    if files.manifest.image_is_vit and files.can_have(VIT):
        with safe_open(path := files.part(VIT) / VIT_FILE, "pt") as file:
            shape = Shape(*json.loads(file.metadata()["shape"]))
        return ViT(*ready_weights(shape, load_file(path), device.where, device.dtype), KernelOps(device.kernels))
    from tpt_fast.models.original import load_original

    return WholeTower(load_original(files.original_source()).visual).to(device.where, device.dtype)
