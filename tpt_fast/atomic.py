"""Files and folders that appear whole or not at all."""

import glob
import os
import secrets
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_ABANDONED_SECONDS = 600  # until then, it may be another writer's


def replace_file(path: Path, data: bytes) -> None:
    with _staged(path.resolve(), _ABANDONED_SECONDS) as folder:
        partial = folder / path.name
        partial.write_bytes(data)
        _flush(partial)
        partial.replace(path.resolve())


@contextmanager
def new_folder(path: Path) -> Iterator[Path]:
    """Yields a folder to fill, which then becomes `path`."""
    with _staged(path, 0) as folder:
        yield folder
        for file in filter(Path.is_file, folder.rglob("*")):
            _flush(file)
        folder.rename(path)


@contextmanager
def _staged(path: Path, abandoned_after: float) -> Iterator[Path]:
    """A folder beside `path`. It takes the place of any that a killed writer left."""
    prefix = f".{path.name}.partial."
    path.parent.mkdir(parents=True, exist_ok=True)
    for stale in path.parent.glob(f"{glob.escape(prefix)}*"):
        with suppress(FileNotFoundError):
            if not abandoned_after or time.time() - stale.stat().st_mtime > abandoned_after:
                shutil.rmtree(stale, ignore_errors=True)
    folder = path.with_name(prefix + secrets.token_hex(4))
    folder.mkdir()
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def _flush(path: Path) -> None:
    with path.open("r+b") as file:
        os.fsync(file.fileno())
