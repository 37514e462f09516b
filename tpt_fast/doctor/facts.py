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
    ort_gpu_error: str | None = None
    triton_error: str | None = None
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
    if facts.gpu and not facts.ort_error:
        from tpt_fast.vision.ort_encoder import check_provider

        facts.ort_gpu_error = _failure(lambda: check_provider("CUDAExecutionProvider", 0))
    if bundle:
        from tpt_fast.pipeline.bundle import read_bundle

        facts.bundle_error = _failure(lambda: read_bundle(bundle, {}))
    return facts


def _look_at_torch(facts: Facts) -> None:
    import torch

    from tpt_fast_kernels import kernels_for

    facts.torch_cuda, facts.threads = torch.version.cuda, torch.get_num_threads()
    if torch.cuda.is_available():
        facts.gpu = torch.cuda.get_device_name(0)
        facts.triton_error = kernels_for(torch.device("cuda", 0))[1]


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
