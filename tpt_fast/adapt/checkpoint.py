"""A run's work on disk, so that it goes on after a kill. It is deleted when the run has served its purpose."""

import logging
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout
from safetensors import SafetensorError
from safetensors.torch import load, save
from torch import Tensor

from tpt_fast.atomic import replace_file
from tpt_fast.errors import SettingsError

VERSION = 1

_PREFIX = "adapt-"
_LOCK = "adapt.lock"
_MOST_SPARE_BYTES = 4 * 10**9


class Checkpoint:
    """Named groups of tensors, each written whole or not at all."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        used = sum(path.stat().st_size for path in folder.glob("*.safetensors"))
        self._room = min(_MOST_SPARE_BYTES - used, shutil.disk_usage(folder).free // 2)

    def read(self, name: str) -> dict[str, Tensor] | None:
        with suppress(FileNotFoundError, SafetensorError):
            return load((self._folder / f"{name}.safetensors").read_bytes())
        return None

    def write(self, name: str, tensors: Mapping[str, Tensor]) -> None:
        data = save({key: value.cpu().contiguous() for key, value in tensors.items()})
        replace_file(self._folder / f"{name}.safetensors", data)

    def write_if_room(self, name: str, tensors: Mapping[str, Tensor]) -> None:
        """For what can be computed again."""
        self._room -= sum(value.nbytes for value in tensors.values())
        if self._room >= 0:
            self.write(name, tensors)


@contextmanager
def open_checkpoint(folder: Path, key: str) -> Iterator[Checkpoint]:
    """`key` stands for all that the run depends on. The work of a run with another key is deleted."""
    own = folder / f"{_PREFIX}{VERSION}-{key}"
    folder.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(folder / _LOCK).acquire(blocking=False)
    except Timeout:
        raise SettingsError(f"another run is using {folder}") from None
    with lock:
        for other in set(_runs(folder)) - {own}:
            logging.getLogger("tpt_fast").warning("%s is for other pictures or settings: starting anew", folder)
            shutil.rmtree(other)
        own.mkdir(exist_ok=True)
        yield Checkpoint(own)


def remove_checkpoint(folder: Path) -> None:
    """Anything else in the folder stays."""
    for run in _runs(folder):
        shutil.rmtree(run)
    (folder / _LOCK).unlink(missing_ok=True)
    with suppress(OSError):
        folder.rmdir()


def _runs(folder: Path) -> list[Path]:
    return list(folder.glob(f"{_PREFIX}[0-9]-{'[0-9a-f]' * 16}"))
