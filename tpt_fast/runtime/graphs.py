"""Functions of a batch, replayed as CUDA graphs."""

import functools
import gc
import threading
from collections import OrderedDict
from collections.abc import Callable
from contextlib import ExitStack
from typing import NamedTuple

import torch
from torch import Tensor

type BatchFunction = Callable[..., tuple[Tensor, ...]]
"""Its arguments and results all have a row for each picture or view, and rows do not affect each other."""

capture_lock = threading.Lock()
"""Held by work on other threads that may synchronise the whole card, which would break a capture."""

_MAX_GRAPHS = 24
_WARM_UP_RUNS = 2


def padded_size(count: int) -> int:
    """1, 2, 4, 8, 16, then multiples of 16. Each batch size costs a graph or a plan, so there are few."""
    return 1 << (count - 1).bit_length() if count <= 16 else count + -count % 16


def padded(batch: Tensor) -> Tensor:
    spare = padded_size(len(batch)) - len(batch)
    return torch.cat([batch, batch[:1].expand(spare, *batch.shape[1:])]) if spare else batch


class _Captured(NamedTuple):
    graph: torch.cuda.CUDAGraph
    arguments: tuple[Tensor, ...]
    results: tuple[Tensor, ...]


class Replayed:
    """`function` must never wait for the device. Call it inside the device's `scope`."""

    def __init__(self, function: BatchFunction, where: torch.device) -> None:
        self._function, self._where = function, where
        self._graphs = OrderedDict[tuple[object, ...], _Captured]()

    def __call__(self, *batches: Tensor) -> tuple[Tensor, ...]:
        count = len(batches[0])
        key = padded_size(count), *(batch.shape[1:] for batch in batches)
        if key not in self._graphs:
            if len(self._graphs) == _MAX_GRAPHS:
                self._graphs.popitem(last=False)
            self._graphs[key] = self._capture(tuple(padded(batch).to(self._where, copy=True) for batch in batches))
        self._graphs.move_to_end(key)
        graph, arguments, results = self._graphs[key]
        for argument, batch in zip(arguments, batches, strict=True):
            argument[:count].copy_(batch, non_blocking=True)
        graph.replay()
        return tuple(result[:count].clone() for result in results)

    def _capture(self, arguments: tuple[Tensor, ...]) -> _Captured:
        for _ in range(_WARM_UP_RUNS):  # compiling and library set-up cannot be captured
            self._function(*arguments)
        with capture_lock, ExitStack() as stack:
            graph, (stream, anchor) = torch.cuda.CUDAGraph(), _capturing_place(self._where)
            if gc.isenabled():  # collecting another graph would break this capture
                gc.disable()
                stack.callback(gc.enable)
            stack.enter_context(torch.cuda.graph(graph, anchor.pool(), stream, capture_error_mode="thread_local"))
            return _Captured(graph, arguments, self._function(*arguments))


@functools.cache
def _capturing_place(where: torch.device) -> tuple[torch.cuda.Stream, torch.cuda.CUDAGraph]:
    """A stream that only captures, and a graph that keeps one pool of memory alive for all of a card's graphs.

    cuBLAS's workspace for that stream then lies in the pool, so no graph is harmed when torch frees it. Sharing the
    pool is safe, since graphs take turns and each replay's results are copied at once.
    """
    stream, anchor = torch.cuda.Stream(where, priority=-1), torch.cuda.CUDAGraph()
    with torch.cuda.graph(anchor, stream=stream, capture_error_mode="thread_local"):
        torch.zeros(1, device=where)
    return stream, anchor


def in_batches(function: BatchFunction, most: int) -> BatchFunction:
    """`function` on at most `most` rows at a time, and at least one. The size is one that needs no padding."""
    size = 1 << max(0, most.bit_length() - 1)

    def run(*batches: Tensor) -> tuple[Tensor, ...]:
        if len(batches[0]) <= size:
            return function(*batches)
        parts = map(function, *(batch.split(size) for batch in batches))
        return tuple(map(torch.cat, zip(*parts, strict=True)))

    return run
