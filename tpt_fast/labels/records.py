"""Labels from records, which are a table's rows or a document's objects. Every value is text, as it was typed."""

import re
import warnings
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from tpt_fast.errors import LabelError
from tpt_fast.labels.names import MAX_LABELS, Label, clean

Record = Mapping[str, Any]
Located = list[tuple[str, Label]]

RICH_FIELDS = "phrasings", "examples"

# Fields are compared in lower case and without punctuation. The first group that a record has holds its name.
_NAME_FIELDS = (
    {"displayname"},
    {"name", "names", "classname", "classnames", "labelname", "labelnames", "categoryname"},
    {"label", "labels", "class", "classes"},
    {"category", "categories"},
)
_NUMBER_FIELDS = ("index", "idx", "classindex", "classidx", "labelindex", "classid", "labelid", "categoryid", "id")


def is_name_field(field: str) -> bool:
    return any(_key(field) in group for group in _NAME_FIELDS)


def is_number(value: Any) -> bool:
    return isinstance(value, str) and bool(re.fullmatch(r"\s*\d{1,18}(\.0+)?\s*", value))


def check_count(count: int) -> None:
    if count > MAX_LABELS:
        raise LabelError(f"it is over the limit of {MAX_LABELS:,} labels")


def labels_of(located: Sequence[tuple[str, Record]]) -> Located:
    """In the order of their numbers, if they have any. Fields that mean nothing to us are passed over."""
    check_count(len(located))
    if not located:
        return []
    places, records = [place for place, _ in located], [{_key(k): v for k, v in row.items()} for _, row in located]
    numeric = [field for field in records[0] if all(is_number(record.get(field)) for record in records)]
    name = _name_field(records[0], numeric)
    labels = [(place, _label(place, record, name)) for place, record in zip(places, records, strict=True)]
    candidates = (*_NUMBER_FIELDS, *filter(is_name_field, numeric))  # `label` often holds the number
    number = next((field for field in candidates if field in numeric and field != name), None)
    return _by_number(labels, [int(record[number].split(".")[0]) for record in records]) if number else labels


def _key(field: str) -> str:
    return re.sub(r"[\W_]", "", field).lower()


def _name_field(fields: Iterable[str], numeric: Sequence[str]) -> str:
    named = [[field for field in fields if field in group] for group in _NAME_FIELDS]
    display, names, labels, categories = (
        worded if any(worded := [[f for f in group if f not in numeric] for group in named]) else named
    )
    candidates = display or names + labels or categories
    if len(candidates) != 1:
        found = ", ".join(map(repr, candidates or list(fields)[:9]))
        raise LabelError(f"cannot tell which field holds the labels: call it alone `name` or `label`. Found {found}")
    return candidates[0]


def _label(place: str, record: Record, name_field: str) -> Label:
    if not isinstance(name := record.get(name_field), str):
        raise LabelError(f"{place} must have text as its {name_field}")
    lists = []
    for field in RICH_FIELDS:
        value = record.get(field, [])
        texts = ([value] if clean(value) else []) if isinstance(value, str) else value
        if not isinstance(texts, list) or not all(isinstance(text, str) for text in texts):
            raise LabelError(f"{place}: {field} must be a list of {'paths' if field == 'examples' else 'texts'}")
        lists.append(texts)
    return Label(name, *lists)


def _by_number(labels: Located, numbers: list[int]) -> Located:
    by_number = dict[int, tuple[str, Label]]()
    for number, label in zip(numbers, labels, strict=True):
        if by_number.setdefault(number, label) is not label:
            raise LabelError(f"{by_number[number][0]} and {label[0]} have the same number, {number}")
    if max(numbers) >= len(numbers):
        warnings.warn(
            f"the labels' numbers run from {min(numbers)} to {max(numbers)}, "
            f"but a result's index is a label's place among them, from 0 to {len(numbers) - 1}",
            stacklevel=2,
        )
    return [by_number[number] for number in sorted(numbers)]
