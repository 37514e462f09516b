"""From the command line of `watch`, and the file that it may name, to one plan."""

import functools
import os
import re
from collections.abc import Callable, Mapping
from contextlib import nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from click.core import ParameterSource

from tpt_fast.camera.settings import Intake, Rules, Viewpoint
from tpt_fast.camera.sources import CheckedSource, name_sources, regions_by_source
from tpt_fast.cli.options import classifier_arguments, for_states
from tpt_fast.cli.watch_config import Options, read_source
from tpt_fast.errors import SettingsError
from tpt_fast.labels.files import read_labels
from tpt_fast.labels.names import Labels
from tpt_fast.site.config import ConfigFile, Table
from tpt_fast.site.plan import CameraPlan, Recipe, SitePlan
from tpt_fast.site.reloading import NoteFile
from tpt_fast.site.tables import read_mqtt, read_page, read_webhook
from tpt_fast.storage.cache import key_of
from tpt_fast.storage.files import file_stem

if TYPE_CHECKING:
    from tpt_fast.classifier import Classifier

_TABLES: dict[str, Callable[[Table], Any]] = {"webhook": read_webhook, "mqtt": read_mqtt, "page": read_page}


@dataclass(frozen=True)
class _Entry:
    source: CheckedSource
    options: Options
    table: Table | None = None


def read_plan(context: click.Context, note: NoteFile) -> SitePlan:
    values = dict(context.params)
    sources, config = values.pop("sources"), values.pop("config")
    given = frozenset(name for name in values if context.get_parameter_source(name) is not ParameterSource.DEFAULT)
    typed = Options(context.command, values, given)
    if config is None:
        input_format = typed.values["input_format"]
        named = name_sources((_split_name(text, input_format) for text in sources), input_format)
        entries = {name: _Entry(source, typed) for name, source in named.items()}
        return SitePlan(_cameras(entries, note), typed.values["form"])
    note(config)
    top = ConfigFile(config).top
    defaults = _typed_on_top(typed, typed.under(top, ["cameras", *_TABLES], without=["config"]))
    if not top.values.get("cameras"):
        raise top.fault(None, 'it has no camera. Add [cameras.NAME], and under it source = "rtsp://..."')
    cameras, entries = top.table("cameras"), {}
    for name in cameras.values:
        if not name.strip() or not isinstance(cameras.values[name], dict):
            raise cameras.fault(name, "each camera is a table with a name, as in [cameras.gate]")
        table = cameras.table(name)
        options = defaults.under(table, ["source"], without=["config", "form"])
        entries[name] = _Entry(read_source(table, options.values["input_format"]), _with_state(options, top), table)
    tables = {key: read(top.table(key)) for key, read in _TABLES.items() if key in top.values}
    return SitePlan(_cameras(entries, note), defaults.values["form"], **tables)


def _typed_on_top(typed: Options, filed: Options) -> Options:
    values = filed.values | {name: typed.values[name] for name in typed.given}
    origins = {name: origin for name, origin in filed.origins.items() if name not in typed.given}
    return Options(filed.command, values, filed.given, origins)


def _with_state(options: Options, top: Table) -> Options:
    """What is taught on the page needs a place, and still counts once the page is turned off."""
    folder = top.beside(f"{top.file.path.stem}-state")
    if options.values["state"] or not ("page" in top.values or folder.is_dir()):
        return options
    if not (folder.is_dir() or os.access(folder.parent, os.W_OK)):
        raise top.fault("page", f'corrections cannot be kept in {folder}. At the top, write state = "A FOLDER"')
    return replace(options, values=options.values | {"state": folder})


def _split_name(text: str, input_format: str | None) -> tuple[str | None, str]:
    # FFmpeg's own device names hold an equals sign too: video=Integrated Camera.
    pattern = r"([\w-]+)=(\w+://.+|/.+)" if input_format else r"([\w-]+)=(.+)"
    given = None if os.path.isfile(text) else re.fullmatch(pattern, text)  # noqa: PTH113
    return (given[1], given[2]) if given else (None, text)


def _cameras(entries: Mapping[str, _Entry], note: NoteFile) -> dict[str, CameraPlan]:
    @functools.cache
    def labels_in(path: str) -> Labels:
        note(Path(path))
        return read_labels(path)

    cameras = {}
    for name, entry in entries.items():
        left = dict(entry.options.values)  # what the camera does not take is for its classifier
        del left["form"], left["input_format"]
        with entry.options.blamed("regions"):
            regions = regions_by_source(left.pop("regions"), list(entries))[name]
        with entry.options.blamed("labels"):
            left["labels"] = labels_in(left["labels"]) if isinstance(left["labels"], str) else left["labels"]
        with entry.table.blamed() if entry.table else nullcontext():
            intake = Intake(*map(left.pop, ("fps", "timeout", "input_options")))
            rules = Rules(*map(left.pop, ("confirm", "min_change", "min_detail", "state")))
            if entry.table and left["labels"] is None and left["bundle"] is None:
                raise SettingsError('labels is missing. Write labels = ["car", "no car"], or name a labels file')
        output = {key: left.pop(key) for key in ("every_frame", "top", "snapshots", "snapshots_mb", "annotate")}
        viewpoint = Viewpoint(name, entry.source, intake, regions, rules)
        cameras[name] = CameraPlan(viewpoint, _recipe(viewpoint, entry, left, note), **output)
    return cameras


def _recipe(viewpoint: Viewpoint, entry: _Entry, settings: dict[str, Any], note: NoteFile) -> Recipe:
    options, state = entry.options, viewpoint.rules.state
    # A file's cameras may differ in their models, so each goes by its own saved states.
    saved = f"{file_stem(viewpoint.name)}-*.state" if entry.table else "*.state"

    def classifier() -> "Classifier":
        arguments = classifier_arguments(settings)
        if state:
            arguments = for_states(arguments, state.glob(saved))

        from tpt_fast.classifier import Classifier

        return Classifier(**arguments).for_frames()

    def build() -> "Classifier":
        with entry.table.blamed() if entry.table else nullcontext(), click.Context(options.command) as context:
            for name in options.values:  # which tells a bundle what it may not overrule
                is_given = name in options.given
                context.set_parameter_source(name, ParameterSource.COMMANDLINE if is_given else ParameterSource.DEFAULT)
            try:
                return classifier()
            except click.UsageError as error:
                raise SettingsError(error.message) from error

    files = [each.name for each in options.command.params if isinstance(each.type, click.Path)]
    stamps = [note(Path(settings[name])) for name in files if settings.get(name)]
    overruled = settings["bundle"] and sorted(options.given.intersection(settings))
    words = repr([sorted((settings | {"labels": None}).items()), overruled, state and (state, saved)])
    return Recipe(key_of(words, stamps, settings["labels"] and _content_of(settings["labels"], note)), build)


def _content_of(labels: Labels, note: NoteFile) -> object:
    examples = [[Path(str(example)) for example in group] for group in labels.examples]
    for folder in {example.parent for group in examples for example in group}:  # which a new picture alters
        note(folder)
    return labels, labels.phrasings, [[(str(example), note(example)) for example in group] for group in examples]
