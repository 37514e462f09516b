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

from tpt_fast import __version__
from tpt_fast.errors import BundleError, SettingsError
from tpt_fast.labels.label_set import LabelSet
from tpt_fast.labels.names import Label, Labels
from tpt_fast.methods import Method, ZeroShot, build_method, method_name
from tpt_fast.models.manifest import Terms
from tpt_fast.models.source import ModelSource
from tpt_fast.pipeline.bundled_model import write_model
from tpt_fast.pipeline.engine import Engine
from tpt_fast.pipeline.fixed_labels import check_options, labels_key
from tpt_fast.pipeline.label_sets import for_method
from tpt_fast.pipeline.runtime import Unnamed
from tpt_fast.pipeline.settings import Settings
from tpt_fast.runtime.device import find_device
from tpt_fast.storage import atomic
from tpt_fast.storage.cache import checksum, key_of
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
    gpu: bool | None,
    fixed_labels: bool = False,
) -> None:
    """`label_sets` hold the same labels, for each way in which they may be framed. Fixed labels stay so."""
    fixed_labels = fixed_labels or engines[0].files.fixed_labels is not None
    check_options(gpu, fixed_labels)
    gpu = engines[0].device.is_gpu and not fixed_labels if gpu is None else gpu
    terms = Terms(labels_key(label_sets[0].labels) if fixed_labels else None)
    with new_destination(folder) as partial:
        for place, engine in enumerate(engines):
            own = [each for labels in label_sets if (each := labels.second if place else labels)]
            if fixed_labels and place == (0 if is_named else len(engines) - 1):  # it gives `eval` its baseline
                own += [for_method(labels, ZeroShot()) for labels in own[:1]]
            write_model(partial / _MODELS[place], engine, own, method, terms, gpu)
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
        index |= {"models": [index["model"]], "named": True, "gpu": index["model"]["gpu"]}
    return index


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
