"""The image tower on ONNX Runtime, reading and writing torch's buffers."""

import functools
import os
import sys
from contextlib import nullcontext, redirect_stdout
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import torch
from torch import Tensor

from tpt_fast.errors import DeviceError
from tpt_fast.models.store import ModelFiles, graph_part
from tpt_fast.runtime.device import Device
from tpt_fast.runtime.progress import announced
from tpt_fast.storage.cache import cache_root

_CPU, _CUDA, _TENSORRT = "CPUExecutionProvider", "CUDAExecutionProvider", "TensorrtExecutionProvider"
_NAMES = {_CPU: "onnxruntime-cpu", _CUDA: "onnxruntime-cuda", _TENSORRT: "tensorrt"}
_ELEMENT_TYPES = {torch.float32: np.float32, torch.float16: np.float16}

Providers = list[tuple[str, dict[str, str]]]


class OrtEncoder:
    def __init__(
        self, files: ModelFiles, device: Device, precision: str, max_batch: int, tensorrt: bool = False
    ) -> None:
        providers = choose_providers(files, device, max_batch, tensorrt)
        self.name = f"{_NAMES[providers[0][0]]} {precision}"
        if device.is_gpu:
            check_provider(providers[0][0], device.where.index)
        graph = files.image_graph(graph_part(precision, device.is_gpu, fused=not tensorrt))  # it does its own fusing
        with announced("Loading the TensorRT engine; building it first takes minutes.") if tensorrt else nullcontext():
            self._session = _open(graph, providers)
        self._width = self._session.get_outputs()[0].shape[1]
        self._options = onnxruntime.RunOptions()
        # On a GPU the stream is torch's too, so nothing needs to wait.
        self._options.add_run_config_entry("disable_synchronize_execution_providers", "1")

    def __call__(self, pixels: Tensor) -> Tensor:
        pixels = pixels.contiguous()  # a binding takes no strides
        features = pixels.new_empty(len(pixels), self._width, dtype=torch.float32)
        binding = self._session.io_binding()
        binding.bind_input("pixels", *_describe(pixels))
        binding.bind_output("features", *_describe(features))
        self._session.run_with_iobinding(binding, self._options)
        return features


def choose_providers(files: ModelFiles, device: Device, max_batch: int, tensorrt: bool) -> Providers:
    if device.stream is None:
        if tensorrt:
            raise DeviceError("TensorRT needs an NVIDIA GPU, and the device is the CPU")
        return [(_CPU, {})]
    shared = {"device_id": str(device.where.index), "user_compute_stream": str(device.stream.cuda_stream)}
    tuning = {"arena_extend_strategy": "kSameAsRequested", "cudnn_conv_algo_search": "HEURISTIC", "use_tf32": "0"}
    cuda = _CUDA, shared | tuning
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
    return [(_TENSORRT, options), cuda]


def _describe(tensor: Tensor) -> tuple[Any, ...]:
    where = tensor.device
    return where.type, where.index or 0, _ELEMENT_TYPES[tensor.dtype], tuple(tensor.shape), tensor.data_ptr()


@functools.cache
def check_provider(provider: str, device_index: int) -> None:
    """Runs a one-node graph, so that a broken provider is found before a model is exported for it."""
    if provider not in onnxruntime.get_available_providers():
        raise _unavailable(provider, "this build does not have it")
    import onnx
    from onnx import helper

    x, y = (helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [2, 2]) for name in "xy")
    graph = helper.make_graph([helper.make_node("MatMul", ["x", "x"], ["y"])], "probe", [x], [y])
    model = helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", 20)])
    session = _open(model.SerializeToString(), [(provider, {"device_id": str(device_index)})])
    try:
        session.run(None, {"x": np.eye(2, dtype=np.float32)})
    except Exception as error:
        raise _unavailable(provider, str(error)) from error


def _open(model: Path | bytes, providers: Providers) -> onnxruntime.InferenceSession:
    wanted = providers[0][0]
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    options.intra_op_num_threads = torch.get_num_threads()
    options.add_session_config_entry("session.force_spinning_stop", "1")  # spinning after a run starves torch
    options.enable_mem_pattern = False  # it keeps a block for each batch size
    try:
        with redirect_stdout(sys.stderr) if wanted != _CPU else nullcontext():  # provider trouble is printed
            source = model if isinstance(model, bytes) else os.fspath(model)
            session = onnxruntime.InferenceSession(
                source, options, providers=providers, enable_fallback=False, disabled_optimizers=["SkipLayerNormFusion"]
            )
    except Exception as error:
        raise _unavailable(wanted, str(error)) from error
    if session.get_providers()[0] != wanted:
        raise _unavailable(wanted, "its libraries did not load")
    return session


def _unavailable(provider: str, reason: str) -> DeviceError:
    package = "onnxruntime-gpu" if provider == _CPU else f"onnxruntime-gpu built for CUDA {torch.version.cuda}"
    extra = ", and TensorRT" if provider == _TENSORRT else ""
    return DeviceError(
        f"ONNX Runtime cannot start {provider} ({reason[:300]}). "
        f"Install {package} with no other onnxruntime package beside it{extra}."
    )
