"""Label names, from a list or from a file as people save it."""

import collections
import os
import unicodedata
import warnings
from collections.abc import Iterable
from itertools import islice
from pathlib import Path

from tpt_fast.errors import LabelError

MAX_LABELS = 20_000
MAX_FILE_BYTES = 16 * 2**20


class Labels(tuple[str, ...]):
    """Two or more clean names that remember where they came from, for error messages."""

    _path: str | None
    _numbers: list[int]

    @classmethod
    def of(cls, names: Iterable[str]) -> "Labels":
        if isinstance(names, Labels):
            return names
        if isinstance(names, str | bytes | os.PathLike) or not isinstance(names, Iterable):
            raise LabelError("labels must be a list of names; use read_labels(path) for a file")
        return cls._checked(enumerate(names, 1), None)

    @classmethod
    def _checked(cls, numbered: Iterable[tuple[int, str]], path: str | None) -> "Labels":
        entries = list(islice(numbered, MAX_LABELS + 1))
        source = path or "the list"
        if len(entries) > MAX_LABELS:
            raise LabelError(f"{source} is over the limit of {MAX_LABELS:,} labels")
        for number, name in entries:
            if not isinstance(name, str) or not _clean(name):
                raise LabelError(f"label {number} must be text that is not empty, not {name!r}")
        if len(entries) < 2:
            raise LabelError(
                f"{source} has {len(entries)} label(s), and at least two are needed{', one a line' if path else ''}: "
                "a lone label always scores 1. Add one for what else may be in the picture."
            )
        labels = cls(_clean(name) for _, name in entries)
        labels._path, labels._numbers = path, [number for number, _ in entries]
        for index, name in enumerate(labels):
            if any(unicodedata.category(character) in ("Cc", "Cs") for character in name):
                hint = "; save the file as UTF-8" if path else ""
                raise LabelError(f"{labels.origin(index)} holds a control character{hint}")
        as_read = collections.Counter(name.lower().replace("_", " ") for name in labels)  # as the model reads them
        if repeated := [name for name, count in as_read.items() if count > 1]:
            shown = ", ".join(map(repr, repeated[:5]))
            warnings.warn(f"{source} repeats {shown}; each copy keeps its index and they share the score", stacklevel=4)
        return labels

    def origin(self, index: int) -> str:
        number = self._numbers[index]
        return f"{self._path}, line {number}" if self._path else f"label {number}"


def read_labels(path: str | os.PathLike[str]) -> Labels:
    """One label a line, in UTF-8 or in UTF-16 with a byte order mark. Blank lines are skipped."""
    import webencodings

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
    lines = ((number, line) for number, line in enumerate(text.splitlines(), 1) if _clean(line))
    return Labels._checked(lines, str(path))


def _clean(name: str) -> str:
    # Joined files hold byte order marks, and text pasted from the web holds zero-width spaces.
    visible = name.replace("\ufeff", "").replace("\u200b", "")
    return " ".join(unicodedata.normalize("NFC", visible).split())
