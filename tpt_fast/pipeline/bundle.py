"""A classifier as a self-contained folder. docs/deployment.md describes the format."""

import json
import logging
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from PIL import Image
from safetensors.torch import save

from tpt_fast import __version__
from tpt_fast.errors import BundleError, ModelError, SettingsError
from tpt_fast.labels.label_set import LabelSet
from tpt_fast.labels.names import Label, Labels
from tpt_fast.methods import Method, build_method, method_name
from tpt_fast.models.manifest import LABEL_FEATURES_FILE
from tpt_fast.models.source import ModelSource
from tpt_fast.models.store import ORIGINAL, TEXT, ModelFiles, graph_part
from tpt_fast.pipeline.settings import Settings
from tpt_fast.runtime.device import find_device
from tpt_fast.storage import atomic
from tpt_fast.storage.cache import SEAL, checksum, key_of
from tpt_fast.vision.decode import decode

VERSION = 1

_INDEX = "bundle.json"
_MODEL = "model"
_COOP = "coop.pt"


def check_destination(folder: Path) -> None:
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise BundleError(f"{folder} already exists; name a new folder, or delete it first")


@contextmanager
def new_destination(folder: str | os.PathLike[str]) -> Iterator[Path]:
    """Yields a folder to fill, which then becomes `folder`."""
    check_destination(Path(folder))
    with atomic.new_folder(Path(folder).resolve()) as partial:
        yield partial


def write_bundle(
    folder: Path, files: ModelFiles, labels: LabelSet, method: Method, settings: Settings, gpu: bool
) -> None:
    source = files.source
    with new_destination(folder) as partial:
        for part in _model_parts(files, gpu):
            shutil.copytree(part, partial / _MODEL / part.name, copy_function=shutil.copyfile, ignore=lambda *_: [SEAL])
        features = {key: value.cpu() for key, value in labels.encoded.items()}
        (partial / _MODEL / LABEL_FEATURES_FILE).write_bytes(save(features))
        if settings.coop is not None:
            shutil.copyfile(settings.coop, partial / _COOP)
        index = {
            "version": VERSION,
            "written_by": __version__,
            "model": {"name": str(source), "key": source.key, "gpu": gpu, "adapted_from": source.adapted_from},
            "labels": _write_labels(labels.labels, partial),
            "method": {"name": method_name(method), "settings": vars(method)},
            "settings": vars(settings) | {"coop": settings.coop and _COOP},
        }
        stored = sorted(filter(Path.is_file, partial.rglob("*")))
        index["files"] = {path.relative_to(partial).as_posix(): checksum(path) for path in stored}
        (partial / _INDEX).write_text(json.dumps({**index, "checksum": key_of(index)}, indent=1))


def read_bundle(folder: Path, changes: dict[str, Any]) -> dict[str, Any]:
    """`Classifier`'s arguments for the bundle, with `changes` on top. Every file is checked."""
    if "model" in changes:
        raise SettingsError("a bundle holds its own model, so no other can be named beside it")
    index = _checked_index(folder)
    folder, model, settings = folder.resolve(), index["model"], index["settings"]
    labels = [
        Label(label["name"], label["phrasings"], [folder / name for name in label["examples"]])
        for label in index["labels"]
    ]
    arguments = {
        **settings,
        "coop": settings["coop"] and folder / _COOP,
        "labels": Labels.of(labels),
        "model": ModelSource(model["name"], None, model["key"], str(folder / _MODEL), model.get("adapted_from")),
        "method": build_method(**index["method"]),
        **changes,
    }
    if not model["gpu"] and arguments.get("device", "auto") == "auto" and find_device("auto").type != "cpu":
        logging.getLogger("tpt_fast").warning("%s was exported without --gpu, so it runs on the CPU", folder)
        arguments["device"] = "cpu"
    return arguments


def _model_parts(files: ModelFiles, gpu: bool) -> list[Path]:
    names = [TEXT, graph_part("fp32"), *[graph_part("fp16", on_gpu=True)] * gpu]
    if gpu or files.source.adapted_from:  # adapted weights exist nowhere else
        names.append(ORIGINAL)
    parts = [files.part(name, *names[place + 1 :]) for place, name in enumerate(names)]
    if files.manifest.image_is_vit:
        try:
            parts.append(files.part(graph_part("int8")))
        except ModelError as error:
            logging.getLogger("tpt_fast").warning("The bundle's second views will run in fp32. %s", error)
    return parts


def _write_labels(labels: Labels, folder: Path) -> list[dict[str, Any]]:
    def write_example(name: str, example: Any) -> str:
        (folder / name).parent.mkdir(exist_ok=True)
        Image.fromarray(decode(example).cpu().numpy()).save(folder / name, compress_level=3)
        return name

    return [
        {
            "name": name,
            "phrasings": phrasings,
            "examples": [write_example(f"examples/{index}-{n}.png", each) for n, each in enumerate(examples)],
        }
        for index, (name, phrasings, examples) in enumerate(zip(labels, labels.phrasings, labels.examples, strict=True))
    ]


def _checked_index(folder: Path) -> dict[str, Any]:
    advice = "copy the bundle again, or export it again"
    try:
        index = json.loads((folder / _INDEX).read_bytes())
        newer, intact = index["version"] > VERSION, index.pop("checksum", None) == key_of(index)
    except OSError as error:
        raise BundleError(f"{folder} is not a bundle: cannot read {_INDEX}: {error.strerror}") from error
    except (ValueError, KeyError, TypeError) as error:
        raise BundleError(f"{folder / _INDEX} is damaged; {advice}") from error
    if newer:
        raise BundleError(f"{folder} has format {index['version']}, from a later tpt-fast: upgrade to read it")
    if not intact:
        raise BundleError(f"{folder / _INDEX} was changed or damaged; {advice}")
    for name, expected in index["files"].items():
        if not (folder / name).is_file() or checksum(folder / name) != expected:
            raise BundleError(f"{folder / name} is missing or damaged; {advice}")
    return index
