"""A model's prepared files, built on first use."""

import shutil
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import astuple, replace
from pathlib import Path

from safetensors import safe_open
from torch import Tensor

from tpt_fast.errors import ModelError, UnfitPartError
from tpt_fast.models.manifest import GRAPH_FILE, LABEL_FEATURES_FILE, REFUSAL_FILE, TEXT_FILE, Manifest, Terms
from tpt_fast.models.source import ModelSource
from tpt_fast.runtime.child import run_child
from tpt_fast.runtime.progress import announced
from tpt_fast.storage import cache
from tpt_fast.storage.files import file_stamp

TEXT = "text"
VIT = "vit"
"""The image tower's weights, for the torch back end."""
ORIGINAL = "original"
"""The whole model as open_clip reads it."""

_KEPT_VERSIONS = 3  # of one model's parts, as several installations may share a cache


def graph_part(precision: str, on_gpu: bool = False, fused: bool = True) -> str:
    """Its second word says what is fused: nothing in `plain`, attention in `attention`, and norms too in `fused`.

    In fp16 a CPU runs the GPU's graph, which is how that graph is tested.
    """
    operators = "plain" if not fused else "fused" if on_gpu or precision == "fp16" else "attention"
    return f"{precision}-{operators}"


def forget_model(source: ModelSource) -> None:
    shutil.rmtree(cache.cache_root() / "models" / source.key, ignore_errors=True)


def cache_name(source: ModelSource) -> str:
    """A bundle's weights may be rounded, so what it computes is kept apart from the model's, and other bundles'."""
    code = cache.code_key("tpt_fast.prepare", "tpt_fast_export")
    if source.bundled is None:
        return f"models/{source.key}/{code}"
    return f"bundles/{cache.key_of(source.key, file_stamp(Path(source.bundled) / TEXT / TEXT_FILE), code)}"


def is_prepared(source: ModelSource) -> bool:
    return source.bundled is not None or cache.is_whole(cache.cache_root() / cache_name(source) / TEXT)


class ModelFiles:
    def __init__(self, source: ModelSource, likely: Sequence[str] = ()) -> None:
        """A first use also prepares the `likely` parts."""
        self.source = source
        self.cache_name = cache_name(source)
        self._terms = None if source.bundled is None else Terms.read(Path(source.bundled))
        self.manifest = Manifest.read(self.part(TEXT, *likely, *[ORIGINAL] * bool(source.adapted_from)))

    def image_graph(self, part: str) -> Path:
        return self.part(part) / GRAPH_FILE

    def can_have(self, part: str) -> bool:
        if self.source.bundled is None:
            return True
        is_unchecked = self._terms is None and part == graph_part("int8")  # format 1's served only second views
        return (Path(self.source.bundled) / part).is_dir() and not is_unchecked

    @property
    def fixed_labels(self) -> str | None:
        return self._terms.fixed_labels if self._terms else None

    def original_source(self) -> ModelSource:
        """Where open_clip finds the whole model."""
        if self.source.bundled is None:
            return self.source
        return replace(self.source, architecture=f"local-dir:{self.part(ORIGINAL)}", weights=None)

    def bundled_features(self, key: str) -> Tensor | None:
        if self.source.bundled is None:
            return None
        with safe_open(Path(self.source.bundled) / LABEL_FEATURES_FILE, "pt") as stored:
            return stored.get_tensor(key) if key in stored.keys() else None  # noqa: SIM118

    def part(self, name: str, *likely: str) -> Path:
        """Its folder. If that has to be built, so are the `likely` ones, which spares each the same slow start."""
        if not self.can_have(name):
            raise ModelError(f"the bundle holds only what it was exported to run. {_advice(name)}")
        if self.source.bundled is not None:
            return Path(self.source.bundled) / name
        if not cache.is_whole(folder := cache.cache_root() / self.cache_name / name):
            self._prepare([name, *likely])
        with suppress(FileNotFoundError):
            raise UnfitPartError((folder / REFUSAL_FILE).read_text())
        return folder

    def _prepare(self, parts: list[str]) -> None:
        activity = "fetching the weights and preparing them" if self.source.is_published else "preparing the weights"
        activity = activity if TEXT in parts else f"preparing the {parts[0]} model"
        with announced(f"First use of {self.source}: {activity} ..."):
            failure = run_child("tpt_fast.prepare", [astuple(self.source), self.cache_name, parts])
        if failure:
            raise ModelError(f"{activity} failed: {failure}" if failure.startswith("it ") else failure)
        versions = (cache.cache_root() / self.cache_name).parent.iterdir()
        for outdated in sorted(versions, key=lambda folder: -folder.stat().st_mtime)[_KEPT_VERSIONS:]:
            shutil.rmtree(outdated, ignore_errors=True)


def _advice(missing_part: str) -> str:
    precision, _, operators = missing_part.partition("-")
    if operators == "plain":
        return "TensorRT does not run from a bundle"
    if operators == "attention":
        return f"For {precision}, make one from the model with `tpt-fast export --precision {precision}`"
    if precision == "fp32":
        return "On a GPU, ONNX Runtime runs a bundle in fp16; for fp32, take the torch back end"
    return "For fp16, the torch back end or `adapt`, make one from the model with `tpt-fast export --gpu`"
