"""A model's prepared files, built on first use."""

import json
import os
import shutil
import subprocess
import sys
from dataclasses import astuple, replace
from pathlib import Path

from safetensors import safe_open
from torch import Tensor

from tpt_fast import cache
from tpt_fast.errors import ModelError
from tpt_fast.models.manifest import GRAPH_FILE, LABEL_FEATURES_FILE, TEXT_FILE, Manifest
from tpt_fast.models.source import ModelSource
from tpt_fast.progress import announced

_LAYOUT = 2  # raise it whenever `prepare` would write something else


def graph_operators(precision: str, on_gpu: bool) -> str:
    """In fp16 a CPU runs the GPU's graph, which is how that graph is tested."""
    return "fused" if on_gpu or precision == "fp16" else "attention"


def forget_model(source: ModelSource) -> None:
    shutil.rmtree(cache.cache_root() / _cache_name(source), ignore_errors=True)


def _cache_name(source: ModelSource) -> str:
    return f"models/{source.key}-{_LAYOUT}"


class ModelFiles:
    def __init__(self, source: ModelSource) -> None:
        self.source = source
        self.cache_name = _cache_name(source)
        folder = self._part("text", "fetching the weights")
        self.manifest = Manifest.read(folder)
        self.text_weights = folder / TEXT_FILE

    def image_graph(self, precision: str, operators: str) -> Path:
        """`operators` says what is fused: nothing in `plain`, attention in `attention`, and norms too in `fused`."""
        return self._part(f"{precision}-{operators}", f"exporting the image tower in {precision}") / GRAPH_FILE

    def original_folder(self) -> Path:
        """The whole model as open_clip reads it."""
        return self._part("original", "saving the weights")

    def original_source(self) -> ModelSource:
        """Where PyTorch finds the whole model."""
        if self.source.bundled is None:
            return self.source
        return replace(self.source, architecture=f"local-dir:{self.original_folder()}", weights=None)

    def bundled_label_features(self, key: str) -> Tensor | None:
        if self.source.bundled is None:
            return None
        with safe_open(Path(self.source.bundled) / LABEL_FEATURES_FILE, "pt") as stored:
            return stored.get_tensor(key) if key in stored.keys() else None  # noqa: SIM118

    def _part(self, part: str, activity: str) -> Path:
        if self.source.bundled is None:
            return self._cached_part(part, activity)
        if not (folder := Path(self.source.bundled) / part).is_dir():
            raise ModelError(
                f"the bundle has no {part} model. It runs in fp32 on a CPU; after `tpt-fast export --gpu`, "
                "also in fp16, on the torch back end, and under `adapt`"
            )
        return folder

    def _cached_part(self, part: str, activity: str) -> Path:
        def build(folder: Path) -> None:
            # Another process, so that the exporter's gigabytes, logging and global settings stay out of the host.
            job = json.dumps([astuple(self.source), part, str(folder)])
            with announced(f"First use of {self.source}: {activity} ..."):
                done = subprocess.run(
                    [sys.executable, "-P", "-m", "tpt_fast.models.prepare", job],
                    env={**os.environ, "PYTHONPATH": os.pathsep.join(filter(None, sys.path))},
                    stdin=subprocess.DEVNULL,
                    capture_output=True,
                    text=True,
                    errors="replace",
                )
            if done.returncode:
                raise ModelError(done.stderr.strip()[-2000:] or f"{activity} was killed; is memory short?")

        try:
            return cache.entry(f"{self.cache_name}/{part}", build)
        except OSError as error:
            raise ModelError(f"cannot write the cache: {error}; set TPT_FAST_CACHE to a writable folder") from error
