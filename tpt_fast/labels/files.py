"""Labels from a file as people save it."""

import glob
import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path

import webencodings

from tpt_fast.errors import LabelError
from tpt_fast.labels.documents import json_labels, toml_labels, yaml_labels
from tpt_fast.labels.lookalikes import refuse_structure
from tpt_fast.labels.names import MAX_LABELS, Label, Labels, clean
from tpt_fast.labels.tables import csv_labels

MAX_FILE_BYTES = 16 * 2**20

_READERS: dict[str, Callable[[str], Iterable[tuple[str, str | Label]]]] = {
    ".csv": csv_labels,
    ".tsv": partial(csv_labels, delimiters="\t"),
    ".json": json_labels,
    ".yaml": yaml_labels,
    ".yml": yaml_labels,
    ".toml": toml_labels,
}


def read_labels(path: str | os.PathLike[str]) -> Labels:
    """CSV, TSV, JSON, YAML or TOML by its suffix, or else one label a line. UTF-8, or UTF-16 with a byte order mark."""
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
    try:
        located = list(_READERS.get(Path(path).suffix.lower(), label_lines)(text))
    except LabelError as error:
        raise LabelError(f"{path}: {error}") from error
    folder = Path(path).absolute().parent
    return Labels.checked(((place, starting_from(folder, label)) for place, label in located), str(path))


def label_lines(text: str) -> Iterator[tuple[str, str]]:
    """One label a line. Text that looks like more than that is refused."""
    numbered = ((f"line {number}", line) for number, line in enumerate(text.splitlines(), 1) if line and clean(line))
    lines = list(islice(numbered, MAX_LABELS + 1))
    refuse_structure(lines)
    yield from lines


def starting_from(folder: Path, label: str | Label) -> str | Label:
    def full_path(example: str) -> Path:
        name = Path(example).expanduser()
        is_pattern = glob.has_magic(example) and not (folder / name).exists()
        return Path(glob.escape(str(folder)) if is_pattern else folder, name)

    return replace(label, examples=[full_path(str(e)) for e in label.examples]) if isinstance(label, Label) else label
