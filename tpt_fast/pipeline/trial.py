"""No way of running on a GPU is trusted until it has matched the CPU on a small job. Verdicts are kept."""

import functools
import json
import re
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import astuple
from importlib import metadata
from pathlib import Path

import torch

from tpt_fast.models.source import Models, ModelSource
from tpt_fast.models.store import VIT, ModelFiles
from tpt_fast.pipeline.engine import Route
from tpt_fast.runtime.child import run_child
from tpt_fast.runtime.progress import announced
from tpt_fast.storage.atomic import replace_file
from tpt_fast.storage.cache import cache_root, code_key, key_of
from tpt_fast.vision.encoders import Backend

_SECONDS = 1800.0  # TensorRT builds its engine meanwhile
_LIBRARIES = re.compile(r"torch|triton|onnxruntime|tensorrt|nvidia|cuda", re.IGNORECASE)
_PASSING_TROUBLE = re.compile(r"out of memory|memory short|ALLOC_FAILED|allocate|busy|cannot write", re.IGNORECASE)


def gpu_routes(where: torch.device, backend: Backend, precision: str) -> list[Route]:
    """Best first."""
    backends: Sequence[Backend] = ("onnxruntime", "torch") if backend == "auto" else (backend,)
    return [Route(str(where), each, precision, triton) for triton in (True, False) for each in backends]


def first_passing(models: Models, routes: Sequence[Route]) -> tuple[Route | None, str]:
    """And why those before it failed."""
    failures: list[str] = []
    for route in routes:
        failure = next(filter(None, (verdict(source, route) for source in models)), None)
        if failure is None:
            return route, " ".join(failures)
        failures.append(f"{route}: {failure.rstrip('.')}.")
    return None, " ".join(failures)


@functools.cache
def verdict(source: ModelSource, route: Route) -> str | None:
    """What is wrong with running `source` this way, if anything."""
    path = verdict_path(source, route)
    with suppress(OSError, ValueError, KeyError, TypeError):
        return json.loads(path.read_bytes())["failure"]
    if failure := _lacking(route):
        return failure
    ModelFiles(source, [VIT])  # a model that cannot be had is no fault of the card
    with announced(f"Trying {source} on {route}, once ..."):
        # Another process, since a bad kernel can leave the card unusable for this one, or end it.
        failure = run_child("tpt_fast.prepare.trial", [astuple(source), route], _SECONDS)
    failure = failure and failure.splitlines()[-1][-500:]
    if not _PASSING_TROUBLE.search(failure or ""):
        with suppress(OSError):
            replace_file(path, json.dumps({"model": str(source), "route": str(route), "failure": failure}).encode())
    return failure


def verdict_path(source: ModelSource, route: Route) -> Path:
    code = code_key("tpt_fast", "tpt_fast_kernels", "tpt_fast_export")
    return cache_root() / "trials" / f"{key_of(source.key, route[1:], describe_card(route.device), code)}.json"


@functools.cache
def describe_card(device: str) -> list[str]:
    """With its driver, and the libraries that run on it."""
    card, driver = torch.cuda.get_device_properties(device), Path("/proc/driver/nvidia/version")
    libraries = (
        f"{each.name} {each.version}" for each in metadata.distributions() if _LIBRARIES.match(each.name or "")
    )
    return [card.name, driver.read_text() if driver.exists() else "", sys.version, *sorted(libraries)]


def _lacking(route: Route) -> str | None:
    """What shows without the seconds that a trial takes."""
    checks: list[Callable[[], object]] = []
    if route.triton:
        checks.append(lambda: _check_triton(route.device))
    if route.backend != "torch":
        checks.append(lambda: _check_onnxruntime(route.backend))
    try:
        for check in checks:
            check()
    except Exception as error:
        return str(error)
    return None


def _check_triton(device: str) -> None:
    import triton  # noqa: F401

    if torch.cuda.get_device_capability(device) < (8, 0):
        raise RuntimeError("Triton needs compute capability 8.0")


def _check_onnxruntime(backend: Backend) -> None:
    from tpt_fast.vision import ort_encoder

    ort_encoder.check_provider(ort_encoder.TENSORRT if backend == "tensorrt" else ort_encoder.CUDA)
