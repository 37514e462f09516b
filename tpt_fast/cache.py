"""Folders that are costly to build and safe to delete. Each is written whole or not at all."""

import json
import os
import shutil
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import xxhash
from filelock import FileLock

from tpt_fast.atomic import new_folder

SEAL = "seal.json"


def cache_root() -> Path:
    if chosen := os.environ.get("TPT_FAST_CACHE"):
        return Path(chosen).expanduser()
    import platformdirs

    return platformdirs.user_cache_path("tpt-fast")


def key_of(*parts: object) -> str:
    return xxhash.xxh3_64_hexdigest(json.dumps(parts).encode())


def checksum(path: Path) -> str:
    digest = xxhash.xxh3_128()
    with path.open("rb") as file:
        while block := file.read(2**22):
            digest.update(block)
    return digest.hexdigest()


def entry(name: str, build: Callable[[Path], None]) -> Path:
    """The folder `name`. If it is missing or damaged, `build` fills a new one, in one process at a time."""
    folder = cache_root() / name
    if is_whole(folder):
        return folder
    folder.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(_lock_of(folder)):
        if is_whole(folder):
            return folder
        shutil.rmtree(folder, ignore_errors=True)
        with new_folder(folder) as partial:
            build(partial)
            _seal(partial)
    return folder


def prune(name: str, keep: int) -> None:
    """Delete all but the newest `keep` entries under `name`."""
    with suppress(FileNotFoundError):  # another process is pruning too
        seals = sorted((cache_root() / name).glob(f"[!.]*/{SEAL}"), key=os.path.getmtime, reverse=True)
        for seal in seals[keep:]:
            shutil.rmtree(seal.parent)
            _lock_of(seal.parent).unlink(missing_ok=True)


def _lock_of(folder: Path) -> Path:
    return folder.with_name(f".{folder.name}.lock")


def _seal(folder: Path) -> None:
    files = {path.name: [*_stamp(path), checksum(path)] for path in folder.iterdir()}
    (folder / SEAL).write_text(json.dumps(files))


def _stamp(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_size, status.st_mtime_ns


def is_whole(folder: Path) -> bool:
    """Only a file that was touched since it was sealed is read again."""
    try:
        files = json.loads((folder / SEAL).read_bytes())
        return bool(files) and all(
            _stamp(folder / name) == (size, modified) or checksum(folder / name) == digest
            for name, (size, modified, digest) in files.items()
        )
    except (OSError, ValueError, TypeError, AttributeError):
        return False
