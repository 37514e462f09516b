"""A model's prepared files, built on first use."""

import json
import os
import shutil
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import astuple, replace
from pathlib import Path

from safetensors import safe_open
from torch import Tensor

from tpt_fast.errors import ModelError
from tpt_fast.models.manifest import GRAPH_FILE, LABEL_FEATURES_FILE, TEXT_FILE, Manifest
from tpt_fast.models.source import ModelSource
from tpt_fast.runtime.progress import announced
from tpt_fast.storage import cache

TEXT = "text"
ORIGINAL = "original"
"""The whole model as open_clip reads it."""

_LAYOUT = 2  # raise it whenever `prepare` would write something else


def graph_part(precision: str, on_gpu: bool = False, fused: bool = True) -> str:
    """Its second word says what is fused: nothing in `plain`, attention in `attention`, and norms too in `fused`.

    In fp16 a CPU runs the GPU's graph, which is how that graph is tested.
    """
    operators = "plain" if not fused else "fused" if on_gpu or precision == "fp16" else "attention"
    return f"{precision}-{operators}"


def forget_model(source: ModelSource) -> None:
    shutil.rmtree(cache.cache_root() / _cache_name(source), ignore_errors=True)


def _cache_name(source: ModelSource) -> str:
    return f"models/{source.key}-{_LAYOUT}"


class ModelFiles:
    def __init__(self, source: ModelSource, likely: Sequence[str] = ()) -> None:
        """A first use also prepares the `likely` parts."""
        self.source = source
        self.cache_name = _cache_name(source)
        folder = self.part(TEXT, *likely, *[ORIGINAL] * bool(source.adapted_from))
        self.manifest = Manifest.read(folder)
        self.text_weights = folder / TEXT_FILE

    def image_graph(self, part: str) -> Path:
        return self.part(part) / GRAPH_FILE

    def original_source(self) -> ModelSource:
        """Where PyTorch finds the whole model."""
        if self.source.bundled is None:
            return self.source
        return replace(self.source, architecture=f"local-dir:{self.part(ORIGINAL)}", weights=None)

    def bundled_label_features(self, key: str) -> Tensor | None:
        if self.source.bundled is None:
            return None
        with safe_open(Path(self.source.bundled) / LABEL_FEATURES_FILE, "pt") as stored:
            return stored.get_tensor(key) if key in stored.keys() else None  # noqa: SIM118

    def part(self, name: str, *likely: str) -> Path:
        """Its folder. If that has to be built, so are the `likely` ones, which spares each the same slow start."""
        if self.source.bundled is not None:
            if not (folder := Path(self.source.bundled) / name).is_dir():
                raise ModelError(
                    f"the bundle has no {name} model. It runs in fp32 on a CPU; after `tpt-fast export --gpu`, "
                    "also in fp16, on the torch back end, and under `adapt`"
                )
            return folder
        if not cache.is_whole(folder := cache.cache_root() / self.cache_name / name):
            self._prepare([name, *likely])
        return folder

    def _prepare(self, parts: list[str]) -> None:
        activity = "fetching the weights and preparing them" if self.source.is_published else "preparing the weights"
        activity = activity if TEXT in parts else f"preparing the {parts[0]} model"
        # Another process, so that the exporter's gigabytes, logging and global settings stay out of the host.
        job = json.dumps([astuple(self.source), self.cache_name, parts])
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
