"""A record for each piece of a long job: a JSON Lines file that only grows, so a killed run can go on."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeAlias

Record: TypeAlias = dict[str, Any]

VERSION = 1


class RecordFile:
    """Each record has a `key` that stands for all it depends on. Those of other settings stay in the file, unused."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._records: dict[str, Record] = {}
        path.parent.mkdir(parents=True, exist_ok=True)
        data = path.read_bytes() if path.exists() else b""
        for line in data.splitlines():
            with suppress(ValueError, KeyError, TypeError):  # a kill can cut the last line short
                record = json.loads(line)
                if record["version"] == VERSION:
                    self._records[record["key"]] = record
        if data and not data.endswith(b"\n"):
            self._append("")

    def find(self, key: str) -> Record | None:
        return self._records.get(key)

    def add(self, key: str, fields: Record) -> Record:
        record = self._records[key] = {**fields, "key": key, "version": VERSION}
        self._append(json.dumps(record))
        return record

    def _append(self, line: str) -> None:
        with self._path.open("a", encoding="ascii") as file:
            file.write(line + "\n")
