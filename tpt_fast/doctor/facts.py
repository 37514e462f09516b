"""Looks at the installation. Any part of it may be broken, so every import is tried and not trusted."""

import importlib
import os
import shutil
import subprocess
from collections.abc import Callable
from dataclasses import dataclass, field
from importlib import metadata
from pathlib import Path

from tpt_fast.runtime.extras import EXTRAS, missing_modules
from tpt_fast.storage.cache import cache_root


@dataclass
class Facts:
    """Each `_error` is None when that part works, or was not tried for lack of a GPU."""

    packages: dict[str, str] = field(default_factory=dict)
    torch_error: str | None = None
    torch_cuda: str | None = None
    """The CUDA version that torch was built for."""
    threads: int = 1
    gpu: str | None = None
    """As torch sees it."""
    driver: str | None = None
    """The version of the NVIDIA driver, if it sees a GPU."""
    ort_error: str | None = None
    ort_cuda: str | None = None
    route: str | None = None
    """The first way of running on the GPU that passed its trial."""
    route_failures: str = ""
    is_tried: bool = False
    """A trial needs the model, and nothing is downloaded for it here."""
    torchvision_error: str | None = None
    cache: str = ""
    cache_writable: bool = True
    missing_extras: list[str] = field(default_factory=list)
    bundle: str | None = None
    bundle_error: str | None = None


def gather_facts(bundle: Path | None) -> Facts:
    packages = {(each.name or "").lower().replace("_", "-"): each.version for each in metadata.distributions()}
    facts = Facts(packages, driver=_driver(), cache=str(cache_root()), bundle=str(bundle) if bundle else None)
    existing = next(folder for folder in (cache_root().absolute(), *cache_root().absolute().parents) if folder.exists())
    facts.cache_writable = existing.is_dir() and os.access(existing, os.W_OK)
    facts.missing_extras = [extra for extra in EXTRAS if missing_modules(extra)]
    facts.torch_error = _failure(lambda: _look_at_torch(facts))
    facts.ort_error = _failure(lambda: _look_at_onnxruntime(facts))
    if facts.torch_error:
        return facts
    facts.torchvision_error = _failure(lambda: importlib.import_module("torchvision"))
    facts.bundle_error = _failure(lambda: _look_at_models(facts, bundle))
    return facts


def _look_at_models(facts: Facts, bundle: Path | None) -> None:
    import torch

    from tpt_fast.models.store import is_prepared
    from tpt_fast.pipeline.bundle import read_bundle
    from tpt_fast.pipeline.runtime import Runtime
    from tpt_fast.pipeline.trial import first_passing, gpu_routes

    arguments = read_bundle(bundle, {}) if bundle else {}
    models = [source for source in Runtime(arguments.get("model")).models(as_pair=True) if is_prepared(source)]
    if facts.gpu and models:
        routes = gpu_routes(torch.device("cuda", 0), "auto", "fp16") if "device" not in arguments else []
        route, facts.route_failures = first_passing(tuple(models), routes)
        facts.route, facts.is_tried = route and str(route), True


def _look_at_torch(facts: Facts) -> None:
    import torch

    from tpt_fast.runtime.cpu import usable_threads

    facts.torch_cuda, facts.threads = torch.version.cuda, usable_threads()
    if torch.cuda.is_available():
        facts.gpu = torch.cuda.get_device_name(0)


def _look_at_onnxruntime(facts: Facts) -> None:
    import onnxruntime

    onnxruntime.get_available_providers()  # uninstalling one of two clashing packages leaves an empty module
    facts.ort_cuda = getattr(onnxruntime, "cuda_version", None) or None


def _driver() -> str | None:
    if not shutil.which("nvidia-smi"):
        return None
    try:
        query = ["nvidia-smi", "--query-gpu=driver_version", "--format=csv,noheader"]
        return subprocess.run(query, capture_output=True, text=True, timeout=10, check=True).stdout.split()[0]
    except (OSError, subprocess.SubprocessError, IndexError):
        return None


def _failure(action: Callable[[], object]) -> str | None:
    try:
        action()
    except Exception as error:
        return str(error)[:400] or type(error).__name__
    return None
