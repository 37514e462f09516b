"""Labels from JSON, YAML and TOML."""

import json
import tomllib
from collections.abc import Iterable
from typing import Any

from tpt_fast.errors import LabelError
from tpt_fast.labels.names import MAX_LABELS
from tpt_fast.labels.records import RICH_FIELDS, Located, Record, check_count, is_number, labels_of

_HOLDERS = ("names", "labels", "classes", "class_names", "categories", "id2label")  # of YOLO, COCO and Hugging Face
_DEEPEST = 50
_MOST_YAML_EVENTS = 25 * MAX_LABELS
_QUOTE_NAMES = 'A name with spaces or dots needs quotes: ["empty road"]'


def json_labels(text: str) -> Located:
    try:
        return _labels_in(json.loads(text, parse_int=str, parse_float=str, object_pairs_hook=_mapping))
    except (json.JSONDecodeError, RecursionError) as error:
        raise LabelError(f"it is not JSON: {error}") from error


def yaml_labels(text: str) -> Located:
    import yaml

    # A base loader leaves every value text, where another makes False of `no` and 8 of `010`.
    class Loader(getattr(yaml, "CBaseLoader", yaml.BaseLoader)):  # type: ignore[misc]
        def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[str, Any]:
            return _mapping((self.construct_scalar(key), self.construct_object(value)) for key, value in node.value)

    try:
        depth = 0
        for count, event in enumerate(yaml.parse(text, Loader)):  # loading is slow, and recurses in C
            depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
            if depth > _DEEPEST or count > _MOST_YAML_EVENTS:
                raise LabelError(f"it holds too much for a list of labels; the limit is {MAX_LABELS:,}")
        return _labels_in(yaml.load(text, Loader) or [])
    except yaml.YAMLError as error:
        raise LabelError(f"it is not YAML: {' '.join(str(error).split())}") from error


def toml_labels(text: str) -> Located:
    try:
        tables = tomllib.loads("\n".join(text.splitlines()))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        hint = "Write paths with / and not \\" if "\\" in text else _QUOTE_NAMES
        raise LabelError(f"it is not TOML: {error}. {hint}") from error
    for name, table in tables.items():
        if not _is_rich(table):
            found = min(set(table) - set(RICH_FIELDS)) if isinstance(table, dict) else name
            raise LabelError(
                f'label {name!r}: write ["NAME"], and under it only phrasings = [...] and examples = [...], '
                f"not {found!r}. {_QUOTE_NAMES}"
            )
    return labels_of([(f"label {name!r}", {**table, "name": name}) for name, table in tables.items()])


def _mapping(pairs: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    """Both libraries would keep only the last value of a repeated key."""
    mapping = dict[str, Any]()
    for key, value in pairs:
        if key in mapping:
            raise LabelError(f"the key {key!r} is given twice")
        mapping[key] = value
    return mapping


def _labels_in(document: Any) -> Located:
    if isinstance(document, dict):
        holders = [document.get(key) for key in _HOLDERS]
        document = next((each for each in holders if isinstance(each, list | dict) and not _is_rich(each)), document)
    if not isinstance(document, list | dict):
        raise LabelError("it holds no list of labels; in YAML, begin each label's line with `- `")
    check_count(len(document))
    if isinstance(document, list):
        records = (item if isinstance(item, dict) else {"name": item} for item in document)
        return labels_of([(f"item {number}", record) for number, record in enumerate(records, 1)])
    return labels_of([(f"label {key!r}", _entry(key, value)) for key, value in document.items()])


def _entry(key: str, value: Any) -> Record:
    if _is_rich(value) or (value in (None, "") and not is_number(key)):
        return {**(value or {}), "name": key}
    if is_number(key) and isinstance(value, str | dict):
        return {"index": key, **(value if isinstance(value, dict) else {"name": value})}
    if is_number(value):
        return {"index": value, "name": key}
    raise LabelError(
        f"cannot tell whether {key!r} is a label. Write a list of names, alone or under `names`; numbers with their "
        "names; or names, each with only `phrasings` and `examples` under it"
    )


def _is_rich(value: Any) -> bool:
    return isinstance(value, dict) and set(value) <= set(RICH_FIELDS)
