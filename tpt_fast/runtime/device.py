"""Where and in which precision the work runs."""

import logging
import re
import threading
from collections import OrderedDict
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Literal, TypeAlias

import torch
from torch import Tensor

from tpt_fast.errors import DeviceError, SettingsError
from tpt_fast_kernels import kernels_for

Precision: TypeAlias = Literal["auto", "fp32", "fp16"]
TensorFunction: TypeAlias = Callable[[Tensor], tuple[Tensor, ...]]

DTYPES = {"fp32": torch.float32, "fp16": torch.float16}

_MAX_GRAPHS = 8
_WARM_UP_RUNS = 2

# One for the process: capturing a graph synchronises the whole card, which would break another thread's capture.
_gpu_lock = threading.RLock()


def find_device(name: str) -> torch.device:
    if not re.fullmatch(r"auto|cpu|cuda(:\d+)?", name):
        raise DeviceError(f"unknown device {name!r}: use auto, cpu, cuda or cuda:N")
    if name == "cpu" or (name == "auto" and not torch.cuda.is_available()):
        return torch.device("cpu")
    if not torch.backends.cuda.is_built():
        raise DeviceError("this torch has no CUDA: install a CUDA build from https://pytorch.org, or use device cpu")
    if not torch.cuda.is_available():
        raise DeviceError(
            f"torch sees no GPU: install an NVIDIA driver that supports CUDA {torch.version.cuda}, or use device cpu"
        )
    index = int(name.partition(":")[2] or torch.cuda.current_device())
    if index >= torch.cuda.device_count():
        raise DeviceError(f"there is no {name}: torch sees {torch.cuda.device_count()} GPU(s)")
    return torch.device("cuda", index)


class Device:
    """A CPU, or a GPU with the one stream that all our work on it shares."""

    def __init__(self, where: torch.device, precision: Precision = "auto") -> None:
        if precision not in ("auto", *DTYPES):
            raise SettingsError(f"precision must be auto, fp32 or fp16, not {precision!r}")
        self.where = where
        self.is_gpu = where.type == "cuda"
        self.precision: str = precision if precision != "auto" else "fp16" if self.is_gpu else "fp32"
        self.dtype = DTYPES[self.precision]
        self.kernels, obstacle = kernels_for(where)
        if obstacle:
            logging.getLogger("tpt_fast").warning("Using the slower PyTorch kernels: %s", obstacle)
        self.stream = torch.cuda.Stream(where) if self.is_gpu else None
        self._upload_stream = torch.cuda.Stream(where) if self.is_gpu else None

    @contextmanager
    def scope(self) -> Iterator[None]:
        """Shields our work from the host's autograd and autocast modes. On a GPU it admits one thread at a time."""
        with ExitStack() as stack:
            stack.enter_context(torch.inference_mode(False))
            stack.enter_context(torch.no_grad())
            stack.enter_context(torch.autocast("cuda" if self.is_gpu else "cpu", enabled=False))
            if self.is_gpu:
                stack.enter_context(_gpu_lock)
                stack.enter_context(torch.cuda.device(self.where))
                stack.enter_context(torch.cuda.stream(self.stream))
            yield

    @contextmanager
    def giving_way(self) -> Iterator[None]:
        """Around long work that needs no GPU, inside a `scope`: other threads may use the card meanwhile."""
        with ExitStack() as stack:
            with suppress(RuntimeError):  # this thread does not hold it
                _gpu_lock.release()
                stack.callback(_gpu_lock.acquire)
            yield

    def upload(self, picture: Tensor) -> Tensor:
        """The picture on this device, ready for use. It travels on its own stream, beside any running work."""
        if self.stream is None or self._upload_stream is None:
            return picture.to(self.where)
        if picture.device != self.where:
            with torch.cuda.stream(self._upload_stream):
                picture = (picture if picture.is_cuda else picture.pin_memory()).to(self.where, non_blocking=True)
            self._upload_stream.synchronize()
        picture.record_stream(self.stream)
        return picture

    def synchronize(self) -> None:
        if self.stream is not None:
            self.stream.synchronize()

    def replayable(self, function: TensorFunction) -> TensorFunction:
        """On a GPU, `function` as one CUDA graph for each input shape. It must never wait for the device."""
        return _CudaGraphs(function, self.stream) if self.stream is not None else function


class _CudaGraphs:
    def __init__(self, function: TensorFunction, stream: torch.cuda.Stream) -> None:
        self._function = function
        self._stream = stream
        self._pool = torch.cuda.graph_pool_handle()  # safe to share, since each replay's results are copied at once
        self._graphs: OrderedDict[torch.Size, tuple[torch.cuda.CUDAGraph, Tensor, tuple[Tensor, ...]]] = OrderedDict()

    def __call__(self, value: Tensor) -> tuple[Tensor, ...]:
        if value.shape not in self._graphs:
            if len(self._graphs) == _MAX_GRAPHS:
                self._graphs.popitem(last=False)
            self._graphs[value.shape] = self._capture(value.clone())
        self._graphs.move_to_end(value.shape)
        graph, argument, results = self._graphs[value.shape]
        argument.copy_(value)
        graph.replay()
        return tuple(result.clone() for result in results)

    def _capture(self, argument: Tensor) -> tuple[torch.cuda.CUDAGraph, Tensor, tuple[Tensor, ...]]:
        for _ in range(_WARM_UP_RUNS):  # compiling and library set-up cannot be captured
            self._function(argument)
        graph = torch.cuda.CUDAGraph()
        # Deleting a graph frees its stream's cuBLAS workspace, so each must capture a workspace of its own.
        torch._C._cuda_clearCublasWorkspaces()
        try:
            # A backward pass runs on its forward pass's stream, so the capture has to use that stream too.
            with torch.cuda.graph(graph, self._pool, self._stream, capture_error_mode="thread_local"):
                results = self._function(argument)
        finally:
            torch._C._cuda_clearCublasWorkspaces()
        return graph, argument, results
