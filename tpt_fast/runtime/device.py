"""Where and in which precision the work runs."""

import functools
import re
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from typing import Literal

import torch
from torch import Tensor

from tpt_fast.errors import DeviceError
from tpt_fast.runtime import cpu
from tpt_fast.runtime.graphs import BatchFunction, Replayed
from tpt_fast_kernels import ROUGH_TWINS, TWINS, triton_kernels

Precision = Literal["auto", "fp32", "fp16", "int8"]

DTYPES = {"fp32": torch.float32, "fp16": torch.float16, "int8": torch.float32}
"""Of an image tower's input."""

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

    def __init__(self, where: torch.device, precision: str, triton: bool = False) -> None:
        self.where, self.precision = where, precision
        self.is_gpu = where.type == "cuda"
        self.dtype = DTYPES[precision]
        self.text_dtype = torch.bfloat16 if precision == "int8" and cpu.has_bf16() else self.dtype
        self.kernels = triton_kernels() if triton else ROUGH_TWINS if precision == "int8" else TWINS
        self.threads = cpu.usable_threads()
        self.stream = _stream(where, "work") if self.is_gpu else None
        self._upload_stream = _stream(where, "uploads") if self.is_gpu else None

    @contextmanager
    def scope(self) -> Iterator[None]:
        """Shields our work from the host's autograd and autocast modes. On a GPU it admits one thread at a time.

        On a CPU torch gets one thread. Its others would spin after every small operation, on the cores that ONNX
        Runtime or a busy neighbour needs. Work that is large enough asks for `all_threads`.
        """
        with ExitStack() as stack:
            stack.enter_context(torch.inference_mode(False))
            stack.enter_context(torch.no_grad())
            stack.enter_context(torch.autocast("cuda" if self.is_gpu else "cpu", enabled=False))
            if self.is_gpu:
                stack.enter_context(_gpu_lock)
                stack.enter_context(torch.cuda.device(self.where))
                stack.enter_context(torch.cuda.stream(self.stream))
            else:
                stack.enter_context(cpu.torch_threads(1))
            yield

    def all_threads(self, worthwhile: bool = True) -> AbstractContextManager[None]:
        return cpu.torch_threads(self.threads) if worthwhile and not self.is_gpu else nullcontext()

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

    def replayable(self, function: BatchFunction) -> BatchFunction:
        """On a GPU, `function` as a CUDA graph for each of a few batch sizes. It must never wait for the device."""
        return Replayed(function, self.where) if self.is_gpu else function


@functools.cache
def _stream(where: torch.device, purpose: str) -> torch.cuda.Stream:
    """One for all the models on a card."""
    return torch.cuda.Stream(where)
