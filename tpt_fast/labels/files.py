"""Labels from a file as people save it."""

import glob
import os
import re
import tomllib
from collections.abc import Iterator
from pathlib import Path

import webencodings

from tpt_fast.errors import ImageError, LabelError
from tpt_fast.labels.names import MAX_LABELS, Label, Labels, clean
from tpt_fast.storage.files import pictures_in

MAX_FILE_BYTES = 16 * 2**20

_FIELDS = "phrasings", "examples"
_QUOTE_NAMES = 'A name with spaces or dots needs quotes: ["empty road"]'


def read_labels(path: str | os.PathLike[str]) -> Labels:
    """One label a line, or in a `.toml` file one table a label. UTF-8, or UTF-16 with a byte order mark."""
    try:
        with Path(path).open("rb") as file:
            data = file.read(MAX_FILE_BYTES + 1)
        if len(data) > MAX_FILE_BYTES:
            raise LabelError(f"{path} is over {MAX_FILE_BYTES >> 20} MB; the limit is {MAX_LABELS:,} labels")
        text, _ = webencodings.decode(data, "utf-8", errors="strict")
    except OSError as error:
        raise LabelError(f"cannot read {path}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise LabelError(f"{path} is not UTF-8 text; save it as UTF-8") from error
    is_toml = Path(path).suffix.lower() == ".toml"
    if not is_toml and re.match(r'\s*(\{\\rtf|[\[{]\s*")', text):
        raise LabelError(
            f"{path} looks like rich text, JSON or TOML. Save plain text with one label a line; TOML needs a .toml name"
        )
    return Labels.checked(_tables(text, Path(path)) if is_toml else label_lines(text), str(path))


def label_lines(text: str) -> Iterator[tuple[str, str]]:
    return ((f"line {number}", line) for number, line in enumerate(text.splitlines(), 1) if line and clean(line))


def _tables(text: str, path: Path) -> Iterator[tuple[str, Label]]:
    try:
        tables = tomllib.loads("\n".join(text.splitlines()))
    except tomllib.TOMLDecodeError as error:
        hint = "Write paths with / and not \\" if "\\" in text else _QUOTE_NAMES
        raise LabelError(f"{path} is not TOML: {error}. {hint}") from error
    for name, table in tables.items():
        place = f"label {name!r}"
        if not isinstance(table, dict) or set(table) - set(_FIELDS):
            found = min(set(table) - set(_FIELDS)) if isinstance(table, dict) else name
            raise LabelError(
                f'{path}, {place}: write ["NAME"], and under it only phrasings = [...] and examples = [...], '
                f"not {found!r}. {_QUOTE_NAMES}"
            )
        phrasings, examples = ([v] if isinstance(v := table.get(key, []), str) else v for key in _FIELDS)
        if not isinstance(examples, list) or not all(isinstance(example, str) for example in examples):
            raise LabelError(f"{path}, {place}: examples must be a list of paths")
        try:
            pictures = [picture for example in examples for picture in _pictures(path.absolute().parent, example)]
        except ImageError as error:
            raise LabelError(f"{path}, {place}: {error}") from error
        yield place, Label(name, phrasings, pictures)


def _pictures(folder: Path, example: str) -> Iterator[Path]:
    """A file, a folder or a pattern."""
    name = Path(example).expanduser()
    is_pattern = glob.has_magic(example) and not (folder / name).exists()
    return map(Path, pictures_in(Path(glob.escape(str(folder)) if is_pattern else folder, name)))
