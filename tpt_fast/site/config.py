"""A TOML file whose faults are named by line and table, and whose secrets come from the environment."""

import difflib
import json
import os
import re
import tomllib
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import quote

import webencodings

from tpt_fast.camera.addresses import hide_secrets
from tpt_fast.errors import SettingsError, TptFastError

MAX_BYTES = 2**20

_VARIABLE = re.compile(r"\$(\$?)\{([^{}]*)(\}?)")
_SHORTEST_SECRET = 3  # shorter values, such as a channel's number, are part of many a message
_KINDS = {str: "text in quotes", int: "a whole number", float: "a number", bool: "true or false", dict: "a table"}


class ConfigFile:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.variables: dict[str, str] = {}
        """Those that were read so far."""
        try:
            with path.open("rb") as file:
                data = file.read(MAX_BYTES + 1)
            if len(data) > MAX_BYTES:
                raise SettingsError(f"{path} is over the limit of {MAX_BYTES >> 20} MB")
            self._text, _ = webencodings.decode(data, "utf-8", errors="strict")
            self.top = Table(self, (), tomllib.loads(self._text))
        except OSError as error:
            raise SettingsError(f"cannot read {path}: {error.strerror}") from error
        except UnicodeDecodeError:
            raise SettingsError(f"{path} is not UTF-8 text; save it as UTF-8") from None
        except (tomllib.TOMLDecodeError, RecursionError) as error:
            hint = "Text needs double quotes, paths take / and not \\, and a key or table is given once"
            raise SettingsError(f"{path} is not TOML: {error}. {hint}") from None

    def line_of(self, keys: tuple[str, ...]) -> int | None:
        """The parser keeps no places, so each mention of the key is renamed in turn until the right one moves."""
        *tables, key = keys
        for mention in re.finditer(rf"(?<![\w-]){re.escape(key)}(?=[\"']?[ \t]*[=.\]])", self._text):
            with suppress(tomllib.TOMLDecodeError, KeyError, TypeError):
                found = tomllib.loads(f"{self._text[: mention.end()]}-moved{self._text[mention.end() :]}")
                for table in tables:
                    found = found[table]
                if f"{key}-moved" in found:
                    return self._text.count("\n", 0, mention.start()) + 1
        return None

    def without_secrets(self, message: str) -> str:
        spellings = {
            spelling: f"${{{name}}}"
            for name, value in self.variables.items()
            for spelling in (value, repr(value)[1:-1], _escaped(value), hide_secrets(value))
            if len(spelling) >= _SHORTEST_SECRET
        }
        longest_first = "|".join(map(re.escape, sorted(spellings, key=len, reverse=True)))
        return re.sub(longest_first, lambda found: spellings[found[0]], message) if spellings else message


@dataclass(frozen=True)
class Table:
    file: ConfigFile
    keys: tuple[str, ...]
    values: dict[str, Any]

    def fault(self, key: str | None, message: str) -> SettingsError:
        """Of one key, or with None of the table."""
        keys = self.keys if key is None else (*self.keys, key)
        line = self.file.line_of(keys) if keys else None
        table = ".".join(each if re.fullmatch(r"[\w-]+", each, re.A) else json.dumps(each) for each in self.keys)
        subject = " ".join(filter(None, [table and f"[{table}]", key]))
        place = ", ".join(filter(None, [str(self.file.path), f"line {line}" if line else None, subject]))
        return SettingsError(f"{place}: {self.file.without_secrets(message)}")

    @contextmanager
    def blamed(self, key: str | None = None) -> Iterator[None]:
        """For a refusal in here, which may quote a secret and so is not kept as the cause."""
        try:
            yield
        except TptFastError as error:
            raise self.fault(key, str(error)) from None

    def allow_only(self, known: Collection[str]) -> None:
        for key in self.values:
            if key not in known:
                close = difflib.get_close_matches(key.lower(), known, 1)
                advice = f"Did you mean {close[0]}?" if close else f"There are: {', '.join(sorted(known))}"
                raise self.fault(key, f"there is no such key here. {advice}")

    def table(self, key: str) -> "Table":
        return Table(self.file, (*self.keys, key), self.get(key, dict))

    def get[Value: (str, int, float, bool, dict[str, Any])](self, key: str, kind: type[Value]) -> Value:
        if key not in self.values:
            raise self.fault(None, f"{key} is missing")
        value = self.values[key]
        if type(value) is not kind and (type(value), kind) != (int, float):
            raise self.fault(key, f"it must be {_KINDS[kind]}")
        return self.filled(key, value) if isinstance(value, str) else value  # type: ignore[return-value]

    def beside(self, text: str) -> Path:
        """Paths start from the file's folder, wherever the program was started."""
        return self.file.path.parent / os.path.expanduser(text)  # noqa: PTH111, as `Path` raises for an unknown user

    def filled(self, key: str, text: str) -> str:
        """With each ${NAME} replaced. In a URL's login or query, no character of the value has a meaning."""

        def value_of(mention: re.Match[str]) -> str:
            is_literal, name, is_closed = mention.groups()
            if is_literal:
                return mention[0][1:]
            if not (is_closed and name.isidentifier()):
                raise self.fault(key, "write ${NAME} for a variable of the environment, and $${ for a plain ${")
            if name not in os.environ:
                raise self.fault(key, f"the environment has no variable {name}")
            value = self.file.variables[name] = os.environ[name]
            before, after = text[: mention.start()], text[mention.end() :]
            is_login = re.fullmatch(r"\w+://[^/]*", before) and re.match(r"[^/]*@", after)
            return _escaped(value) if is_login or re.fullmatch(r"\w+://.*\?.*=", before) else value

        if "\0" in text:
            raise self.fault(key, "it holds a null character")
        return _VARIABLE.sub(value_of, text)


def _escaped(value: str) -> str:
    return quote(os.fsencode(value), safe=":")
