"""Labels, checked and cleaned."""

import collections
import os
import unicodedata
import warnings
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

from tpt_fast.errors import ImageError, LabelError
from tpt_fast.labels.absence import absent_among, folded
from tpt_fast.storage.files import pictures_in

if TYPE_CHECKING:
    from tpt_fast.vision.decode import ImageInput

MAX_LABELS = 20_000
MAX_EXAMPLES = 1_000


@dataclass(frozen=True)
class Label:
    """A label that is more than its name."""

    name: str
    phrasings: Sequence[str] = ()
    """What the model reads in place of the name."""
    examples: Sequence["ImageInput"] = ()
    """Pictures, folders or patterns, framed like the pictures that will be classified. Arrays are RGB."""


class Labels(tuple[str, ...]):
    """Clean names that remember where they came from, for error messages."""

    phrasings: list[tuple[str, ...]]
    """What the model reads for each label: its name, unless it was given others."""
    examples: list[tuple["ImageInput", ...]]
    absent: tuple[int, ...]
    """The places of those that stand for absence, such as `no car` beside `car`."""
    _origins: list[str]

    @classmethod
    def of(cls, labels: Iterable[str | Label]) -> "Labels":
        if isinstance(labels, Labels):
            return labels
        if isinstance(labels, str | bytes | os.PathLike | dict) or not isinstance(labels, Iterable):
            raise LabelError("labels must be a list of names or Label objects; use read_labels(path) for a file")
        return cls.checked(((f"label {number}", label) for number, label in enumerate(labels, 1)), None)

    @classmethod
    def checked(cls, located: Iterable[tuple[str, str | Label]], path: str | None) -> "Labels":
        """Each label comes with its place, such as `line 3`, in the list or in the file at `path`."""
        given = list(islice(located, MAX_LABELS + 1))
        source = path or "the list"
        origins = [f"{path}, {place}" if path else place for place, _ in given]
        entries = [_checked_label(label, origin) for origin, (_, label) in zip(origins, given, strict=True)]
        if sum(len(entry.phrasings) for entry in entries) > MAX_LABELS:
            raise LabelError(f"{source} is over the limit of {MAX_LABELS:,} labels, each phrasing counted")
        if sum(len(entry.examples) for entry in entries) > MAX_EXAMPLES:
            raise LabelError(f"{source} is over the limit of {MAX_EXAMPLES:,} example pictures")
        if not entries:
            raise LabelError(f"{source} has no labels{'; write one a line' if path else ''}")
        labels = cls(entry.name for entry in entries)
        labels.phrasings = [tuple(entry.phrasings) for entry in entries]
        labels.examples = [tuple(entry.examples) for entry in entries]
        labels._origins = origins
        labels.absent = absent_among(labels, labels.phrasings, source)
        if len(labels.absent) == len(labels):
            raise LabelError(f"{source} says only what is not there: add a label for what may be in the picture")
        as_read = collections.Counter(map(folded, labels))
        if repeated := [name for name, count in as_read.items() if count > 1]:
            shown = ", ".join(map(repr, repeated[:5]))
            warnings.warn(f"{source} repeats {shown}; each copy keeps its index and they share the score", stacklevel=4)
        return labels

    def origin(self, index: int) -> str:
        return self._origins[index]


def clean(name: str) -> str:
    # Joined files hold byte order marks, and text pasted from the web holds zero-width spaces.
    visible = name.replace("\ufeff", "").replace("\u200b", "")
    return " ".join(unicodedata.normalize("NFC", visible).split())


def _checked_label(label: str | Label, origin: str) -> Label:
    entry = label if isinstance(label, Label) else Label(label)
    for field in ("phrasings", "examples"):
        if not isinstance(getattr(entry, field), list | tuple):
            raise LabelError(f"{origin}: {field} must be a list, as in {field} = [...]")
    name, *phrasings = (_checked_text(text, origin) for text in (entry.name, *entry.phrasings))
    return Label(name, phrasings or [name], [each for example in entry.examples for each in _pictures(example, origin)])


def _pictures(example: "ImageInput", origin: str) -> Sequence["ImageInput"]:
    try:
        return list(map(Path, pictures_in(example))) if isinstance(example, str | os.PathLike) else [example]
    except ImageError as error:
        raise LabelError(f"{origin}: {error}") from error


def _checked_text(text: str, origin: str) -> str:
    if not isinstance(text, str) or not (cleaned := clean(text)):
        raise LabelError(f"{origin} must be text that is not empty, not {text!r}")
    if not cleaned.isprintable() and any(unicodedata.category(character) in ("Cc", "Cs") for character in cleaned):
        raise LabelError(f"{origin} holds a control character; if it comes from a file, save the file as UTF-8")
    return cleaned
