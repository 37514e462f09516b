"""The image tower on ONNX Runtime, reading and writing torch's buffers."""

import ctypes
import importlib
import os
import sys
import threading
import weakref
from contextlib import nullcontext, redirect_stdout, suppress
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import torch
from torch import Tensor

from tpt_fast.errors import DeviceError
from tpt_fast.models.store import ModelFiles, graph_part
from tpt_fast.runtime.device import Device
from tpt_fast.runtime.graphs import padded
from tpt_fast.runtime.progress import announced
from tpt_fast.storage.cache import cache_root

CPU, CUDA, TENSORRT = "CPUExecutionProvider", "CUDAExecutionProvider", "TensorrtExecutionProvider"

_NAMES = {CPU: "onnxruntime-cpu", CUDA: "onnxruntime-cuda", TENSORRT: "tensorrt"}
_ELEMENT_TYPES = {torch.float32: np.float32, torch.float16: np.float16}
_FLASH, _EFFICIENT, _MATH = 1, 2, 16  # attention kernels; cuDNN's would plan anew for each batch size and thread

Providers = list[tuple[str, dict[str, str]]]


class OrtEncoder:
    """Its session opens on first use, so a second model that is never asked costs neither time nor memory."""

    def __init__(self, files: ModelFiles, device: Device, max_batch: int, tensorrt: bool = False) -> None:
        self._files, self._device = files, device
        self._providers = choose_providers(files, device, max_batch, tensorrt)
        self._part = graph_part(device.precision, device.is_gpu, fused=not tensorrt)  # it does its own fusing
        self.name = f"{_NAMES[self._providers[0][0]]} {device.precision}"
        check_provider(self._providers[0][0])
        files.image_graph(self._part)
        self._opened: onnxruntime.InferenceSession | None = None
        _encoders.add(self)
        self._opening = threading.Lock()
        self._options = onnxruntime.RunOptions()
        # On a GPU the stream is torch's too, so nothing needs to wait.
        self._options.add_run_config_entry("disable_synchronize_execution_providers", "1")

    def __call__(self, pixels: Tensor) -> Tensor:
        session, count = self._session(), len(pixels)
        # On a GPU, few batch sizes keep the arena and the plans bounded. A binding takes no strides.
        pixels = (padded(pixels) if self._device.is_gpu else pixels).contiguous()
        features = pixels.new_empty(len(pixels), session.get_outputs()[0].shape[1], dtype=torch.float32)
        binding = session.io_binding()
        binding.bind_input("pixels", *_describe(pixels))
        binding.bind_output("features", *_describe(features))
        session.run_with_iobinding(binding, self._options)
        return features[:count]

    def _session(self) -> onnxruntime.InferenceSession:
        with self._opening:
            if self._opened is None:
                is_slow = self._providers[0][0] == TENSORRT
                with (
                    announced("Loading the TensorRT engine; a first build takes minutes.") if is_slow else nullcontext()
                ):
                    session = open_session(self._files.image_graph(self._part), self._providers, self._device.threads)
                self._opened = session
            return self._opened

    def abandon_session(self) -> None:
        """Its threads do not survive a fork, and closing it would wait for them for ever."""
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(self._opened))
        self._opened, self._opening = None, threading.Lock()


_encoders = weakref.WeakSet[OrtEncoder]()


def _abandon_sessions() -> None:
    for encoder in _encoders:
        encoder.abandon_session()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_abandon_sessions)


def choose_providers(files: ModelFiles, device: Device, max_batch: int, tensorrt: bool) -> Providers:
    if device.stream is None:
        return [(CPU, {})]
    shared = {"device_id": str(device.where.index), "user_compute_stream": str(device.stream.cuda_stream)}
    tuning = {"sdpa_kernel": str(_FLASH | _EFFICIENT | _MATH), "cudnn_conv_algo_search": "HEURISTIC", "use_tf32": "0"}
    cuda = CUDA, shared | tuning
    if not tensorrt:
        return [cuda]
    size = files.manifest.image_size
    batches = {"min": 1, "opt": 64, "max": max_batch}
    engines = cache_root() / files.cache_name / f"tensorrt-{device.precision}"
    engines.mkdir(parents=True, exist_ok=True)
    options = {
        **shared,
        **{f"trt_profile_{bound}_shapes": f"pixels:{batch}x3x{size}x{size}" for bound, batch in batches.items()},
        "trt_fp16_enable": str(device.precision == "fp16"),
        "trt_engine_cache_enable": "True",
        "trt_engine_cache_path": str(engines),
    }
    return [(TENSORRT, options), cuda]


def check_provider(provider: str) -> None:
    if provider not in onnxruntime.get_available_providers():
        raise _unavailable(provider, "this build does not have it")
    if provider == TENSORRT:
        with suppress(ImportError):  # pip puts the libraries off the loader's path, and this package loads them
            importlib.import_module("tensorrt_libs")


def open_session(model: Path, providers: Providers, threads: int) -> onnxruntime.InferenceSession:
    wanted = providers[0][0]
    onnxruntime.disable_telemetry_events()  # for a host that imported it before we could set ORT_DISABLE_TELEMETRY
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    options.intra_op_num_threads = threads
    options.add_session_config_entry("session.force_spinning_stop", "1")  # spinning after a run starves torch
    options.enable_mem_pattern = False  # it keeps a block for each batch size
    try:
        with redirect_stdout(sys.stderr) if wanted != CPU else nullcontext():  # provider trouble is printed
            session = onnxruntime.InferenceSession(
                model, options, providers=providers, enable_fallback=False, disabled_optimizers=["SkipLayerNormFusion"]
            )
    except Exception as error:
        raise _unavailable(wanted, str(error)) from error
    if session.get_providers()[0] != wanted:
        raise _unavailable(wanted, "its libraries did not load")
    return session


def _describe(tensor: Tensor) -> tuple[Any, ...]:
    where = tensor.device
    return where.type, where.index or 0, _ELEMENT_TYPES[tensor.dtype], tuple(tensor.shape), tensor.data_ptr()


def _unavailable(provider: str, reason: str) -> DeviceError:
    cuda = (torch.version.cuda or "13").partition(".")[0]
    package = "onnxruntime-gpu" if provider == CPU else f"onnxruntime-gpu built for CUDA {cuda}"
    extra = f", and TensorRT 10: pip install 'tensorrt-cu{cuda}<11'" if provider == TENSORRT else ""
    return DeviceError(
        f"ONNX Runtime cannot start {provider} ({reason[:300]}). "
        f"Install {package} with no other onnxruntime package beside it{extra}."
    )
