"""Folders that are costly to build and safe to delete. Each is written whole or not at all."""

import functools
import json
import os
import shutil
from collections.abc import Callable
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path

import xxhash
from filelock import FileLock

from tpt_fast.storage.atomic import new_folder, remove_lock
from tpt_fast.storage.files import file_stamp

SEAL = "seal.json"


def cache_root() -> Path:
    if chosen := os.environ.get("TPT_FAST_CACHE"):
        return Path(chosen).expanduser()
    import platformdirs

    return platformdirs.user_cache_path("tpt-fast")


def key_of(*parts: object) -> str:
    return xxhash.xxh3_64_hexdigest(json.dumps(parts).encode())


@functools.cache
def code_key(*packages: str) -> str:
    """Stands for these packages' source, so that what other code computed is not taken for theirs."""
    folders = [Path(place) for name in packages for place in getattr(find_spec(name), "submodule_search_locations", ())]
    return key_of([checksum(path) for folder in folders for path in sorted(folder.rglob("*")) if _is_code(path)])


def _is_code(path: Path) -> bool:
    return path.suffix in (".py", ".json", ".txt")  # fitted constants and word lists too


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
        mark_used(folder)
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


def mark_used(folder: Path) -> None:
    with suppress(OSError):  # a read-only cache still serves
        os.utime(folder / SEAL)


def entries(name: str) -> list[Path]:
    """The folders under `name`, the one used last first."""
    dated = []
    for seal in (cache_root() / name).glob(f"[!.]*/{SEAL}"):
        with suppress(FileNotFoundError):  # another process is pruning
            dated.append((seal.stat().st_mtime_ns, seal.parent))
    return [folder for _, folder in sorted(dated, reverse=True)]


def prune(name: str, keep: int, prefix: str = "") -> None:
    """Delete all but the `keep` entries under `name` that were used last, among those with `prefix`."""
    for folder in [each for each in entries(name) if each.name.startswith(prefix)][keep:]:
        shutil.rmtree(folder, ignore_errors=True)
        remove_lock(_lock_of(folder))


def _lock_of(folder: Path) -> Path:
    return folder.with_name(f".{folder.name}.lock")


def _seal(folder: Path) -> None:
    files = {path.name: [*(file_stamp(path) or ()), checksum(path)] for path in folder.iterdir()}
    (folder / SEAL).write_text(json.dumps(files))


def is_whole(folder: Path) -> bool:
    """Only a file that was touched since it was sealed is read again."""
    try:
        files = json.loads((folder / SEAL).read_bytes())
        return bool(files) and all(
            file_stamp(folder / name) == (size, modified) or checksum(folder / name) == digest
            for name, (size, modified, digest) in files.items()
        )
    except (OSError, ValueError, TypeError, AttributeError):
        return False
