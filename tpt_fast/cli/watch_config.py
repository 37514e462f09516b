"""The options of `watch`, as the keys of a site's file. The command's own list says which there are."""

import json
import os
from collections.abc import Collection
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from typing import Any

import click

from tpt_fast.camera.addresses import Address, hide_secrets, parse_address
from tpt_fast.errors import SettingsError, SourceError
from tpt_fast.labels.documents import json_labels
from tpt_fast.labels.files import starting_from
from tpt_fast.labels.names import Labels
from tpt_fast.site.config import Table


@dataclass(frozen=True)
class Options:
    """A value for each option, under the name by which the command takes it."""

    command: click.Command
    values: dict[str, Any]
    given: frozenset[str]
    """The others are defaults."""
    origins: dict[str, tuple[Table, str]] = field(default_factory=dict)
    """The table and key of those from a file."""

    def blamed(self, name: str) -> AbstractContextManager[None]:
        table, key = self.origins.get(name, (None, None))
        return table.blamed(key) if table else nullcontext()

    def under(self, table: Table, other_keys: Collection[str], without: Collection[str]) -> "Options":
        """With the table's on top. It may hold `other_keys` too, and none of the options named in `without`."""
        options = [each for each in self.command.params if isinstance(each, click.Option) and each.name not in without]
        known = {_key_of(option): option for option in options}
        spellings = known | {key.replace("_", "-"): option for key, option in known.items()}
        spellings |= {str(option.name): option for option in options if option.multiple}  # regions, beside roi
        table.allow_only({*known, *other_keys, *(key for key in table.values if key in spellings)})
        values, origins = dict[str, Any](), dict[str, tuple[Table, str]]()
        for key in (key for key in table.values if key not in other_keys):
            name = str(spellings[key].name)
            if name in origins:
                raise table.fault(key, f"it is the same as {origins[name][1]}, which is given too")
            values[name], origins[name] = self._read(table, key, spellings[key]), (table, key)
        return Options(self.command, self.values | values, self.given.union(values), self.origins | origins)

    def _read(self, table: Table, key: str, option: click.Option) -> Any:
        value = table.values[key]
        if option.name == "labels" and isinstance(value, list | dict):
            return _listed_labels(table, key)
        typed = table.get(key, bool) if option.is_bool_flag else _as_typed(table, key, option)
        with table.blamed(key):
            try:
                context = click.Context(self.command)
                converted = option.type_cast_value(context, typed)
                return option.callback(context, option, converted) if option.callback else converted
            except click.BadParameter as error:
                raise SettingsError(error.message) from error


def read_source(table: Table, input_format: str | None) -> Address:
    given = table.values.get("source")
    text = str(given) if type(given) is int else table.get("source", str)
    try:
        return parse_address(table.beside(text) if os.path.isfile(table.beside(text)) else text, input_format)  # noqa: PTH113
    except SourceError as error:
        raise table.fault("source", str(error).replace(hide_secrets(text), hide_secrets(str(given)), 1)) from None


def _key_of(option: click.Option) -> str:
    return max(option.opts, key=len).lstrip("-").replace("-", "_")


def _as_typed(table: Table, key: str, option: click.Option) -> str | list[str]:
    """What would follow the option on a command line. A table's entries are NAME=VALUE, and a list in it has commas."""

    def word(value: Any) -> str:
        if isinstance(value, list) and option.multiple:
            return ",".join(map(word, value))
        if not isinstance(value, str | int | float):
            raise table.fault(key, "it must be text in quotes, or a number")
        return table.filled(key, value) if isinstance(value, str) else json.dumps(value)

    value = table.values[key]
    if not option.multiple:
        is_path = isinstance(option.type, click.Path) or option.metavar == "FILE"
        return str(table.beside(table.get(key, str))) if is_path else word(value)
    if isinstance(value, dict):
        return [f"{name}={word(each)}" for name, each in value.items()]
    is_several = isinstance(value, list) and not any(isinstance(each, int | float) for each in value)
    return list(map(word, value if is_several else [value]))


def _listed_labels(table: Table, key: str) -> Labels:
    """As in a JSON file of labels. They are plain text, so ${NAME} stays as it is."""
    folder = table.file.path.absolute().parent
    with table.blamed(key):
        located = json_labels(json.dumps(table.values[key], default=str))
        return Labels.checked(((place, starting_from(folder, label)) for place, label in located), None)
