"""The image tower behind one interface, and the choice of what runs it."""

import logging
from typing import Literal, Protocol, TypeAlias, get_args

import torch
from torch import Tensor

from tpt_fast.errors import DeviceError, ModelError, SettingsError
from tpt_fast.models.store import ModelFiles, graph_part
from tpt_fast.runtime.device import Device

Backend: TypeAlias = Literal["auto", "onnxruntime", "tensorrt", "torch"]


class Encoder(Protocol):
    name: str
    """The back end and its precision."""

    def __call__(self, pixels: Tensor) -> Tensor:
        """Normalised pixels [N, 3, S, S] in the device's precision, to fp32 features [N, E] of their natural length."""


def max_batch(device: Device) -> int:
    """On a CPU, larger batches fall out of the cache and are slower."""
    return 128 if device.is_gpu else 4


def likely_graphs(device: Device, backend: Backend) -> list[str]:
    """On a GPU it is not known until a provider has been tried."""
    is_usual = not device.is_gpu and device.precision == "fp32" and backend in ("auto", "onnxruntime")
    return [graph_part("fp32"), graph_part("int8")] if is_usual else []


def load_encoder(files: ModelFiles, device: Device, backend: Backend) -> Encoder:
    if backend not in get_args(Backend):
        raise SettingsError(f"backend must be one of {', '.join(get_args(Backend))}, not {backend!r}")
    if backend != "torch":
        try:
            from tpt_fast.vision.ort_encoder import OrtEncoder

            return OrtEncoder(files, device, device.precision, max_batch(device), tensorrt=backend == "tensorrt")
        except (DeviceError, ImportError) as error:
            if backend != "auto" or not device.is_gpu:
                raise DeviceError(str(error)) from error
            logging.getLogger("tpt_fast").warning("The image tower runs in PyTorch: %s", error)
    return TorchEncoder(files, device)


def load_draft_encoder(files: ModelFiles, device: Device, exact: Encoder) -> Encoder:
    """Cheaper arithmetic for views that only steer: int8 for a ViT on a CPU, and elsewhere the exact encoder."""
    if exact.name != "onnxruntime-cpu fp32" or not files.manifest.image_is_vit:
        return exact
    from tpt_fast.vision.ort_encoder import OrtEncoder

    try:
        return OrtEncoder(files, device, "int8", max_batch(device))
    except ModelError as error:
        logging.getLogger("tpt_fast").warning("Second views run in fp32; fast:int8=false skips this try. %s", error)
        return exact


class TorchEncoder:
    """The module that is exported to ONNX, run in PyTorch: on a GPU, as CUDA graphs."""

    def __init__(self, files: ModelFiles, device: Device) -> None:
        from tpt_fast.models.original import load_original
        from tpt_fast_export.ops import PlainOps
        from tpt_fast_export.tower import inference_tower

        self.name = f"torch-{device.where.type} {device.precision}"
        self._device = device
        tower = inference_tower(load_original(files.original_source()).visual, PlainOps(), device.dtype).to(
            device.where
        )
        self._run = device.replayable(lambda pixels: (tower(pixels),))

    def __call__(self, pixels: Tensor) -> Tensor:
        count = len(pixels)
        spare = (1 << (count - 1).bit_length()) - count
        if spare and self._device.is_gpu:  # one graph for each power of two, not for each batch size
            pixels = torch.cat([pixels, pixels.new_zeros(spare, *pixels.shape[1:])])
        return self._run(pixels)[0][:count]
