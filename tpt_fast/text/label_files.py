"""Labels from a file as people save it."""

import os
import tomllib
from collections.abc import Iterator
from pathlib import Path

import webencodings

from tpt_fast.errors import LabelError
from tpt_fast.text.labels import MAX_LABELS, Label, Labels, clean

MAX_FILE_BYTES = 16 * 2**20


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
    return Labels.checked(_tables(text, Path(path)) if is_toml else label_lines(text), str(path))


def label_lines(text: str) -> Iterator[tuple[str, str]]:
    return ((f"line {number}", line) for number, line in enumerate(text.splitlines(), 1) if clean(line))


def _tables(text: str, path: Path) -> Iterator[tuple[str, Label]]:
    try:
        tables = tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        raise LabelError(f'{path} is not TOML: {error}. A name with spaces needs quotes: ["empty road"]') from error
    for name, table in tables.items():
        place = f"label {name!r}"
        if not isinstance(table, dict) or set(table) - {"phrasings", "examples"}:
            raise LabelError(
                f'{path}, {place}: write ["NAME"], and under it only phrasings = [...] and examples = [...]'
            )
        phrasings, examples = (
            [v] if isinstance(v := table.get(key, []), str) else v for key in ("phrasings", "examples")
        )
        if not isinstance(examples, list) or not all(isinstance(example, str) for example in examples):
            raise LabelError(f"{path}, {place}: examples must be a list of paths")
        yield (
            place,
            Label(name, phrasings, [path.absolute().parent / Path(example).expanduser() for example in examples]),
        )
