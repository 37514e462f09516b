"""A classifier as a self-contained folder. docs/deployment.md describes the format."""

import json
import logging
import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from PIL import Image
from safetensors.torch import save

from tpt_fast import __version__
from tpt_fast.errors import BundleError, SettingsError
from tpt_fast.labels.label_set import LabelSet
from tpt_fast.labels.names import Label, Labels
from tpt_fast.methods import Method, build_method, method_name
from tpt_fast.models.manifest import LABEL_FEATURES_FILE
from tpt_fast.models.source import ModelSource
from tpt_fast.models.store import ORIGINAL, TEXT, VIT, graph_part
from tpt_fast.pipeline.engine import Engine, cpu_precision
from tpt_fast.pipeline.runtime import Unnamed
from tpt_fast.pipeline.settings import Settings
from tpt_fast.runtime.device import find_device
from tpt_fast.storage import atomic
from tpt_fast.storage.cache import SEAL, checksum, key_of
from tpt_fast.vision.decode import decode

VERSION = 2

_INDEX = "bundle.json"
_MODELS = "model", "second"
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
    folder: Path,
    engines: Sequence[Engine],
    is_named: bool,
    label_sets: Sequence[LabelSet],
    method: Method,
    settings: Settings,
    gpu: bool,
) -> None:
    """`label_sets` hold the same labels, for each way in which they may be framed."""
    with new_destination(folder) as partial:
        for place, engine in enumerate(engines):
            own = [each for labels in label_sets if (each := labels.second if place else labels)]
            _write_model(partial / _MODELS[place], engine, own, method, gpu)
        if settings.coop is not None:
            shutil.copyfile(settings.coop, partial / _COOP)
        index = {
            "version": VERSION,
            "written_by": __version__,
            "models": [
                {"name": str(source), "key": source.key, "adapted_from": source.adapted_from}
                for source in (engine.files.source for engine in engines)
            ],
            "named": is_named,
            "gpu": gpu,
            "labels": _write_labels(label_sets[0].labels, partial),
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
    index = _upgraded(_checked_index(folder))
    folder, settings = folder.resolve(), index["settings"]
    models = tuple(
        ModelSource(model["name"], None, model["key"], str(folder / name), model.get("adapted_from"))
        for model, name in zip(index["models"], _MODELS, strict=False)
    )
    labels = [
        Label(label["name"], label["phrasings"], [folder / name for name in label["examples"]])
        for label in index["labels"]
    ]
    arguments = {
        **settings,
        "coop": settings["coop"] and folder / _COOP,
        "labels": Labels.of(labels),
        "model": models if index["named"] else Unnamed(models),
        "method": build_method(**index["method"]),
        **changes,
    }
    if not index["gpu"] and arguments.get("device", "auto") == "auto" and find_device("auto").type != "cpu":
        logging.getLogger("tpt_fast").warning("%s was exported without --gpu, so it runs on the CPU", folder)
        arguments["device"] = "cpu"
    return arguments


def _upgraded(index: dict[str, Any]) -> dict[str, Any]:
    if index["version"] == 1:
        if "int8" in index["method"]["settings"]:  # its int8 graph was checked only for second views
            index["method"]["settings"]["int8"] = False
        index |= {"models": [index["model"]], "named": True, "gpu": index["model"]["gpu"]}
    return index


def _write_model(folder: Path, engine: Engine, label_sets: Sequence[LabelSet], method: Method, gpu: bool) -> None:
    files, device = engine.files, engine.device
    is_open_to_adapt = gpu and files.manifest.family == "clip"
    on_cpu = device.precision if not device.is_gpu else cpu_precision(files.source, method.prefers_int8)
    names = [TEXT, graph_part("fp32" if on_cpu == "fp16" else on_cpu)]
    names += [graph_part("fp16", on_gpu=True), VIT if files.manifest.image_is_vit else ORIGINAL] * gpu
    names += [ORIGINAL] * bool(is_open_to_adapt or files.source.adapted_from)  # adapted weights exist nowhere else
    names = [name for name in dict.fromkeys(names) if name != VIT or files.can_have(VIT)]  # format 1 has none
    for place, name in enumerate(names):
        (folder / name).mkdir(parents=True)
        for path in files.part(name, *names[place + 1 :]).iterdir():  # copytree would report a full disk as a raw list
            if path.name != SEAL:
                shutil.copyfile(path, folder / name / path.name)
    features = {key: value.cpu() for labels in label_sets for key, value in labels.features.found.items()}
    (folder / LABEL_FEATURES_FILE).write_bytes(save(features))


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
