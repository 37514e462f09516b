"""Labelled pictures, from class folders or from a CoOp split file."""

import filecmp
import json
import os
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import xxhash

from tpt_fast.errors import LabelError, SettingsError
from tpt_fast.labels.names import Labels
from tpt_fast.storage.files import file_stamp, pictures_under

NO_CLASS = "none"
"""The class of pictures that fit no label, unless a label has that name."""


class Sample(NamedTuple):
    path: str
    name: str
    """The path below the data set's folder."""
    truths: tuple[str, ...]
    """The labels that are in the picture: usually one."""
    scored: bool = True

    @property
    def label(self) -> str:
        """The name of its class."""
        return "+".join(self.truths) or NO_CLASS


def read_class_folders(folder: Path, labels: Sequence[str]) -> list[Sample]:
    """From `folder/<class>/...`. A class is a label, several as in `cat+dog`, or `none`."""
    entries = []
    for path, problem in pictures_under(str(folder)):
        if problem:
            raise SettingsError(f"cannot list {path}: {problem}")
        name = Path(path).relative_to(folder)
        if len(name.parts) == 1:
            raise LabelError(f"{path} has no class: move it into a folder that is named after its label")
        entries.append((name.as_posix(), name.parts[0]))
    if not entries:
        raise SettingsError(f"{folder} holds no pictures; it needs one folder for each class")
    return _samples(folder, entries, labels, "class folder")


def read_split(folder: Path, split: Path, labels: Sequence[str]) -> list[Sample]:
    """The `test` part of a CoOp split file, whose rows are [path below `folder`, class number, class name]."""
    try:
        entries = [(str(path), str(name)) for path, _, name in json.loads(split.read_bytes())["test"]]
    except (ValueError, KeyError, TypeError) as error:
        raise SettingsError(
            f"{split} is not a CoOp split: expected JSON with 'test': [[path, number, name]]"
        ) from error
    if not entries:
        raise SettingsError(f"the test part of {split} is empty")
    return _samples(folder, entries, labels, "class")


def without_examples(samples: Sequence[Sample], labels: Labels) -> list[Sample]:
    """A label's own example is always answered right, and says nothing about other pictures."""
    examples = [Path(each) for group in labels.examples for each in group if isinstance(each, str | os.PathLike)]
    by_size = defaultdict[int, list[Path]](list)
    for example in filter(Path.is_file, examples):
        by_size[example.stat().st_size].append(example)

    def is_example(path: str) -> bool:
        alike = by_size.get(stamp[0], []) if by_size and (stamp := file_stamp(path)) else []
        return any(filecmp.cmp(path, example, shallow=False) for example in alike)

    return [sample for sample in samples if not is_example(sample.path)]


def shuffled(samples: Sequence[Sample], seed: int) -> list[Sample]:
    """A random order that is the same on any machine, and that adding pictures does not disturb."""
    return sorted(samples, key=lambda sample: random_rank(sample.name, seed))


def random_rank(name: str, seed: int) -> int:
    return xxhash.xxh3_64_intdigest(f"{seed} {name}".encode(errors="replace"))


def _samples(folder: Path, entries: list[tuple[str, str]], labels: Sequence[str], kind: str) -> list[Sample]:
    """Classes are matched by name, never by position."""
    by_loose_name: dict[str, set[str]] = {}
    for label in labels:
        by_loose_name.setdefault(_loose(label), set()).add(label)

    def label_of(name: str) -> str | None:
        candidates = by_loose_name.get(_loose(name), set())
        return name if name in candidates else min(candidates) if len(candidates) == 1 else None

    def truths_of(name: str) -> tuple[str, ...] | None:
        if _loose(name) == NO_CLASS and NO_CLASS not in by_loose_name:
            return ()
        parts = [label] if (label := label_of(name)) else [label_of(part.strip()) for part in name.split("+")]
        return tuple(sorted(set(filter(None, parts)))) if all(parts) else None

    names = sorted({name for _, name in entries})
    matched = {name: truths for name in names if (truths := truths_of(name)) is not None}
    if unknown := [name for name in names if name not in matched]:
        more = f" and {len(unknown) - 5} more" if len(unknown) > 5 else ""
        shown = ", ".join(map(repr, unknown[:5]))
        raise LabelError(
            f"no single label matches the {kind} {shown}{more}: add it to the labels, move it away, "
            f"or put it under {NO_CLASS!r} if its pictures fit no label"
        )
    return [Sample(str(folder / path), path, matched[name]) for path, name in entries]


def _loose(name: str) -> str:
    """A folder's name cannot hold a slash, and often has underscores for spaces."""
    return " ".join(unicodedata.normalize("NFC", name).casefold().replace("_", " ").replace("/", " ").split())
