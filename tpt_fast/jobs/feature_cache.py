"""Files' view features in one database of bounded size, so that a second run encodes only what is new."""

import json
import logging
import os
import sqlite3
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import accumulate, pairwise
from typing import Any

import xxhash

from tpt_fast.errors import SettingsError
from tpt_fast.storage.cache import cache_root

LIMIT_VARIABLE, DEFAULT_MB = "TPT_FAST_FEATURES_MB", 2000

# No wait for the disk: a kill loses nothing, and what a power cut damages fails its checksum.
_SETUP = """
    PRAGMA page_size = 8192; PRAGMA auto_vacuum = FULL; PRAGMA synchronous = OFF; PRAGMA journal_mode = TRUNCATE;
    CREATE TABLE IF NOT EXISTS files (key BLOB UNIQUE, used INTEGER, data BLOB);
    CREATE INDEX IF NOT EXISTS by_age ON files (used);
"""
_EVICT = "DELETE FROM files WHERE rowid IN (SELECT rowid FROM files WHERE used < ? ORDER BY used LIMIT 16)"
_SIZES = "page_count", "freelist_count", "page_size"

_log = logging.getLogger("tpt_fast")


@dataclass
class Entry:
    """What is known of one region of one file."""

    key: bytes | None
    size: tuple[int, int]
    shape: tuple[int, ...]
    """Of its decoded pixels."""
    views: dict[str, bytes] = field(default_factory=dict)
    is_changed: bool = False


def size_limit() -> int:
    """In bytes."""
    text = os.environ.get(LIMIT_VARIABLE, "").strip() or str(DEFAULT_MB)
    if not text.isdecimal():
        raise SettingsError(f"{LIMIT_VARIABLE} must be a whole number of megabytes, or 0 for no cache, not {text!r}")
    return int(text) * 10**6


class FeatureCache:
    """For one run. A full, read-only or damaged cache costs only time.

    What was used longest ago makes room, but never what this run has used, and a run's last files go before its first.
    So a folder that is too large keeps its start, where each file would otherwise push out one that is needed next.
    """

    def __init__(self, limit: int) -> None:
        self.is_on, self._limit, self._is_writing = limit > 0, limit, limit > 0
        self._path, self._age = cache_root() / "features.sqlite", time.time_ns()
        self._database: sqlite3.Connection | None = None
        self._has_warned = False

    def close(self) -> None:
        """It opens again if it is used again."""
        if self._database:
            self._database.close()
        self._database = None

    def holds(self, keys: Sequence[bytes | None]) -> set[bytes]:
        return {key for (key,) in self._select("key", keys)}

    def read(self, keys: Sequence[bytes | None]) -> dict[bytes | None, Entry]:
        entries = [entry for row in self._select("key, data", keys) if (entry := _unpacked(*row))]
        if entries:
            self._age -= 1
            rows = [(self._age, entry.key) for entry in entries]
            self._transact(lambda database: database.executemany("UPDATE files SET used = ? WHERE key = ?", rows))
        return {entry.key: entry for entry in entries}

    def write(self, entries: Sequence[Entry]) -> None:
        """Those that have changed."""

        def insert(database: sqlite3.Connection) -> sqlite3.Cursor:
            self._age -= 1
            rows = [(entry.key, self._age, _packed(entry)) for entry in changed]
            cursor = database.executemany("INSERT OR REPLACE INTO files VALUES (?, ?, ?)", rows)
            while self._is_writing and _bytes_in(database) > self._limit:
                if not database.execute(_EVICT, [self._age]).rowcount:
                    database.rollback()
                    self._is_writing = False
                    _log.warning("The feature cache is full, and keeps no more of this run. See %s", LIMIT_VARIABLE)
            return cursor

        if self._is_writing and (changed := [entry for entry in entries if entry.key and entry.is_changed]):
            self._transact(insert)

    def _select(self, columns: str, keys: Sequence[bytes | None]) -> list[Any]:
        query = f"SELECT {columns} FROM files WHERE key IN ({', '.join('?' * len(keys))})"
        return self._transact(lambda database: database.execute(query, keys)) if self.is_on and keys else []

    def _transact(self, work: Callable[[sqlite3.Connection], sqlite3.Cursor]) -> list[Any]:
        try:
            if self._database is None:
                self._path.parent.mkdir(parents=True, exist_ok=True)
                self._database = sqlite3.connect(self._path, timeout=10, check_same_thread=False)
                self._database.executescript(_SETUP)
            with self._database:
                return work(self._database).fetchall()
        except (sqlite3.Error, OSError) as error:
            self.close()
            self._report(error)
            return []

    def _report(self, error: Exception) -> None:
        code = getattr(error, "sqlite_errorcode", 0) & 0xFF
        is_damaged = code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)
        if is_damaged:
            with suppress(OSError):
                self._path.unlink()
        if code == sqlite3.SQLITE_BUSY:  # or every batch would wait
            self.is_on = self._is_writing = False
        if not self._has_warned:
            sequel = "it starts afresh" if is_damaged else "going on without it"
            _log.warning("The feature cache %s failed (%s); %s", self._path, error, sequel)
        self._has_warned = True


def _bytes_in(database: sqlite3.Connection) -> int:
    pages, free, size = (database.execute(f"PRAGMA {name}").fetchone()[0] for name in _SIZES)
    return (pages - free) * size


def _packed(entry: Entry) -> bytes:
    header = json.dumps([entry.size, entry.shape, {name: len(data) for name, data in entry.views.items()}])
    body = b"".join([header.encode(), b"\n", *entry.views.values()])
    return _checksum(entry.key or b"", body) + body


def _unpacked(key: bytes, data: object) -> Entry | None:
    if not isinstance(data, bytes) or data[:8] != _checksum(key, data[8:]):
        return None
    header, _, features = data[8:].partition(b"\n")
    size, shape, lengths = json.loads(header)
    parts = (features[start:end] for start, end in pairwise(accumulate(lengths.values(), initial=0)))
    return Entry(key, tuple(size), tuple(shape), dict(zip(lengths, parts, strict=True)))


def _checksum(key: bytes, body: bytes) -> bytes:
    return xxhash.xxh3_64_digest(body, seed=int.from_bytes(key[:8]))
