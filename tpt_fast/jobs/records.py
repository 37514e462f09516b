"""A record for each piece of a long job: a JSON Lines file that only grows, so a killed run can go on."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any

type Record = dict[str, Any]

VERSION = 1


class RecordFile:
    """Each record has a `key` that stands for all it depends on. Those of other settings stay in the file, unused."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._offsets: dict[str, int] = {}
        path.parent.mkdir(parents=True, exist_ok=True)
        offset, line = 0, b"\n"
        with suppress(FileNotFoundError), path.open("rb") as file:
            for line in file:
                with suppress(ValueError, KeyError, TypeError):  # a kill can cut the last line short
                    record = json.loads(line)
                    if record["version"] == VERSION:
                        self._offsets[record["key"]] = offset
                offset += len(line)
        if not line.endswith(b"\n"):
            self._append(b"\n")

    def __contains__(self, key: str) -> bool:
        return key in self._offsets

    def __getitem__(self, key: str) -> Record:
        with self._path.open("rb") as file:
            file.seek(self._offsets[key])
            return json.loads(file.readline())

    def add(self, key: str, fields: Record) -> Record:
        record = {**fields, "key": key, "version": VERSION}
        self._offsets[key] = self._append(f"{json.dumps(record)}\n".encode())
        return record

    def _append(self, data: bytes) -> int:
        """Where it starts. That is asked afterwards, since another run may be appending too."""
        with self._path.open("ab") as file:
            file.write(data)
            file.flush()
            return file.tell() - len(data)
