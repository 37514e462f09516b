"""Files and folders that appear whole or not at all."""

import itertools
import os
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout


def replace_file(path: Path, data: bytes) -> None:
    with scratch_beside(path.resolve()) as folder:
        partial = folder / path.name
        partial.write_bytes(data)
        _flush(partial)
        partial.replace(path.resolve())


@contextmanager
def new_folder(path: Path) -> Iterator[Path]:
    """Yields a folder to fill, which then becomes `path`."""
    with scratch_beside(path) as folder:
        yield folder
        for file in filter(Path.is_file, folder.rglob("*")):
            _flush(file)
        folder.rename(path)


@contextmanager
def scratch_beside(path: Path) -> Iterator[Path]:
    """An empty hidden folder. It takes the place of one that a killed writer left, and never of a live writer's."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with ExitStack() as stack:
        for number in itertools.count():
            folder = path.with_name(f".{path.name[:40]}.partial.{number}")
            with suppress(Timeout):
                stack.enter_context(FileLock(lock := Path(f"{folder}.lock"), blocking=False))
                break
        stack.callback(remove_lock, lock)
        stack.callback(shutil.rmtree, folder, ignore_errors=True)
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        yield folder


def remove_lock(path: Path) -> None:
    with suppress(OSError):  # Windows removes it on release instead
        path.unlink()


def _flush(path: Path) -> None:
    with path.open("r+b") as file:
        os.fsync(file.fileno())
