"""A person's corrections: pictures' features, each with the name of its label."""

import json
import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import torch
from torch import Tensor

from tpt_fast.errors import LabelError, SettingsError
from tpt_fast.labels.absence import folded
from tpt_fast.labels.examples import Shown
from tpt_fast.labels.label_set import LabelSet
from tpt_fast.labels.names import clean
from tpt_fast.storage.state_file import read_state

MAX_LESSONS = 1_000

_LIST = "lessons"


@dataclass(frozen=True)
class Lesson:
    id: str
    label: str | None
    """None is "none of these"."""
    features: Mapping[str, Tensor] = field(repr=False, compare=False)
    """[E] on the CPU, by the key of each model that saw the picture."""


type Lessons = tuple[Lesson, ...]


def name_in(labels: LabelSet, label: str | None) -> str | None:
    """The label as the list spells it."""
    if label is None:
        return None
    if not isinstance(label, str) or (column := _column(clean(label), _columns(labels))) is None:
        shown = ", ".join(map(repr, labels.labels[:8])) + ", ..." * (len(labels) > 8)
        raise LabelError(f"{label!r} is not among the labels: {shown}")
    return labels.labels[column]


def without(lessons: Lessons, lesson_id: str) -> Lessons:
    if len(rest := tuple(each for each in lessons if each.id != lesson_id)) == len(lessons):
        raise SettingsError(f"the stream has no lesson {lesson_id!r}")
    return rest


def shown_by(lessons: Lessons, labels: LabelSet) -> Shown | None:
    """Those whose label is in the list, and that its model saw."""
    model, columns = labels.model_key, _columns(labels) if lessons else {}
    seen = [(each.features[model], _column(each.label, columns)) for each in lessons if model in each.features]
    if not (active := [(features, column) for features, column in seen if column is not None]):
        return None
    features, owners = zip(*active, strict=True)
    return Shown(torch.stack(features).to(labels.device.where), torch.tensor(owners, device=labels.device.where))


def as_tensors(lessons: Lessons) -> dict[str, Tensor]:
    """For a state file, whose checksum then covers the names too. docs/streams.md describes them."""
    if not lessons:
        return {}
    listed = json.dumps([{"id": each.id, "label": each.label, "models": list(each.features)} for each in lessons])
    models = {model for each in lessons for model in each.features}
    return {_LIST: torch.frombuffer(bytearray(listed.encode()), dtype=torch.uint8)} | {
        f"{_LIST}.{model}": torch.stack([each.features[model] for each in lessons if model in each.features])
        for model in models
    }


def split_tensors(tensors: Mapping[str, Tensor]) -> tuple[Lessons, dict[str, Tensor]]:
    """A state's lessons, and its method's memory."""
    listed: Sequence[dict] = json.loads(tensors[_LIST].numpy().tobytes()) if _LIST in tensors else []
    rows = {name: iter(value.clone()) for name, value in tensors.items() if name.partition(".")[0] == _LIST}
    lessons = tuple(
        Lesson(each["id"], each["label"], {model: next(rows[f"{_LIST}.{model}"]) for model in each["models"]})
        for each in listed
    )
    return lessons, {name: value for name, value in tensors.items() if name not in rows}


def read_lessons(path: Path, model_key: str) -> Lessons:
    """Those of a state file, whatever it was saved for."""
    lessons, _ = split_tensors(read_state(path)[1])
    if idle := sum(model_key not in each.features for each in lessons):
        logging.getLogger("tpt_fast").warning("%d lesson(s) in %s are for another model, and wait for it", idle, path)
    return lessons


def _columns(labels: LabelSet) -> dict[str | None, int]:
    """By name as typed, and as the model reads it. Of several that match, the first counts."""
    places = list(enumerate(labels.labels))[::-1]
    return {None: labels.none_column} | {folded(name): n for n, name in places} | {name: n for n, name in places}


def _column(label: str | None, columns: Mapping[str | None, int]) -> int | None:
    return columns.get(label, columns.get(folded(label)) if label else None)
