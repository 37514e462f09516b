"""The command line as it was typed: no value is dropped, and none is rewritten."""

import collections
import os
from typing import Any

import click

from tpt_fast.storage.files import is_pattern
from tpt_fast.storage.folders import expand

_EXPANDED_BY_THE_COMMAND = "pictures"  # this argument's patterns also choose files by suffix, on any system


class Commands(click.Group):
    def main(self, *arguments: Any, **settings: Any) -> Any:
        # On Windows click would expand every word, and make `$` of a password's `$$`.
        return super().main(*arguments, **settings, windows_expand_args=False)

    def resolve_command(self, context: click.Context, words: list[str]) -> tuple[str | None, Any, list[str]]:
        name, command, words = super().resolve_command(context, words)
        if command is None or context.resilient_parsing:
            return name, command, words
        own = command.context_class(command, context, name)
        values, _, given = command.make_parser(own).parse_args(list(words))
        for option, count in collections.Counter(given).items():
            if count > 1 and _holds_one_choice(option):
                spelling = " / ".join(option.opts + option.secondary_opts)
                raise click.UsageError(f"{spelling} is given {count} times, and takes one value", own)
        return name, command, _as_a_shell_would(words, command, values) if os.name == "nt" else words


def _holds_one_choice(option: click.Parameter) -> bool:
    return (
        isinstance(option, click.Option) and not option.multiple and bool(option.secondary_opts or not option.is_flag)
    )


def _as_a_shell_would(words: list[str], command: click.Command, values: dict[str, Any]) -> list[str]:
    """Windows leaves `~` and patterns to the program. An option's value is never taken for a pattern."""
    names = [each.name for each in command.params if isinstance(each, click.Argument) and each.nargs == -1]
    paths = {path for name in names if name and name != _EXPANDED_BY_THE_COMMAND for path in _typed(values.get(name))}
    expanded = []
    for word in words:
        path = os.path.expanduser(word) if word[:2] in ("~", "~/", "~\\") else word  # noqa: PTH111
        expanded += (word in paths and is_pattern(path) and expand(path)) or [path]
    return expanded


def _typed(value: Any) -> tuple[str, ...]:
    return value if isinstance(value, tuple) else ()
