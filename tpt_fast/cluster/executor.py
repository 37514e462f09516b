"""Runs a job on a pool of Ray Data actors, each with its own models."""

import logging
import math
import pickle
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from tpt_fast.cluster.connection import connected
from tpt_fast.errors import SettingsError, TptFastError
from tpt_fast.jobs.executor import Worker

_CPUS_A_WORKER = 2
_LARGEST_SHARE = 64  # items in one task: what a lost worker costs
_SHARES_A_WORKER = 4
_MOST_SHARES = 10_000


@dataclass(frozen=True)
class RayExecutor:
    """An `Executor`. Ray restarts a worker that dies, and gives its share out again."""

    address: str
    workers: int | None
    device: str

    def __call__(self, make_worker: Callable[[], Worker], items: Sequence[Any], whole: bool) -> Iterator[Any]:
        if not items:
            return
        with connected(self.address):
            import ray

            workers, cpus, gpus = share_out(ray.cluster_resources(), 1 if whole else self.workers, self.device)
            size = len(items) if whole else _share_size(len(items), workers)
            shares = [{"share": pickle.dumps((at, items[at : at + size]))} for at in range(0, len(items), size)]
            _configure(ray.data.DataContext.get_current())
            results = ray.data.from_items(shares, override_num_blocks=len(shares)).map_batches(
                _Actor,
                fn_constructor_args=(make_worker, max(1, int(cpus))),
                compute=ray.data.ActorPoolStrategy(size=min(workers, len(shares)), max_tasks_in_flight_per_actor=1),
                batch_size=None,
                num_cpus=cpus,
                num_gpus=gpus,
            )
            done = 0
            for batch in results.iter_batches(batch_size=None, prefetch_batches=0):
                for place, result in map(pickle.loads, batch["result"]):
                    if place is None:
                        raise result
                    if place == done:  # a share that was given out again may repeat its first results
                        done += 1
                        yield result


def share_out(resources: dict[str, float], workers: int | None, device: str) -> tuple[int, float, float]:
    """How many workers there are, and the CPUs and GPUs of each."""
    cpus, gpus = resources.get("CPU", 0), 0 if device == "cpu" else int(resources.get("GPU", 0))
    if device.startswith("cuda") and (not gpus or device != "cuda"):
        raise SettingsError("Ray gives each worker its GPU: use device cuda" if gpus else "the Ray cluster has no GPU")
    workers = workers or gpus or max(1, int(cpus // _CPUS_A_WORKER))
    if workers > cpus:
        raise SettingsError(f"{workers} workers need a CPU each, and the Ray cluster has {cpus:g}")
    # A worker has to fit on one machine, so it never asks for more than a small one has.
    return workers, min(_CPUS_A_WORKER, cpus // workers), gpus and math.floor(1000 / math.ceil(workers / gpus)) / 1000


def _share_size(count: int, workers: int) -> int:
    return max(min(_LARGEST_SHARE, math.ceil(count / (workers * _SHARES_A_WORKER))), math.ceil(count / _MOST_SHARES))


def _configure(context: Any) -> None:
    context.execution_options.preserve_order = True
    context.target_max_block_size = 1  # each result travels as soon as it is made
    context.enable_progress_bars = context.print_on_execution_start = False
    context.issue_detectors_config.detectors = []  # they ask the dashboard
    logging.getLogger("ray.data").setLevel(logging.ERROR)


class _Actor:
    def __init__(self, make_worker: Callable[[], Worker], threads: int) -> None:
        import torch

        torch.set_num_threads(threads)  # ONNX Runtime follows it, and Ray's num_cpus limits neither
        self._make_worker = make_worker
        self._worker: Worker | None = None

    def __call__(self, batch: dict[str, Any]) -> Iterator[dict[str, list[bytes]]]:
        try:
            # Not in the constructor: Ray would restart an actor with a mistyped model for ever.
            self._worker = self._worker or self._make_worker()
            for first, items in map(pickle.loads, batch["share"]):
                for numbered in enumerate(self._worker(items), first):
                    yield {"result": [pickle.dumps(numbered)]}
        except (TptFastError, OSError) as error:
            yield {"result": [pickle.dumps((None, error))]}
