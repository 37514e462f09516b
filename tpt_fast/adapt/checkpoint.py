"""A run's work on disk, so that it goes on after a kill. It is deleted when the run has served its purpose."""

import logging
import os
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import torch
import xxhash
from filelock import FileLock, Timeout
from safetensors import SafetensorError
from safetensors.torch import load, save
from torch import Tensor

from tpt_fast.adapt.network import Network
from tpt_fast.adapt.training import Training
from tpt_fast.errors import ImageError, SettingsError
from tpt_fast.storage.atomic import remove_lock, replace_file
from tpt_fast.storage.cache import key_of
from tpt_fast.storage.files import file_stamp
from tpt_fast.vision.decode import ImageInput, decode, pixel_key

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
        self._has_failed = False

    def read(self, name: str) -> dict[str, Tensor] | None:
        with suppress(FileNotFoundError, SafetensorError):
            return load((self._folder / f"{name}.safetensors").read_bytes())
        return None

    def write(self, name: str, tensors: Mapping[str, Tensor]) -> None:
        """A full disk is no reason to throw the training away."""
        data = save({key: value.cpu().contiguous() for key, value in tensors.items()})
        try:
            replace_file(self._folder / f"{name}.safetensors", data)
        except OSError as error:
            if not self._has_failed:
                logging.getLogger("tpt_fast").warning("The checkpoint is not being kept up: %s", error)
            self._has_failed, self._room = True, 0

    def write_if_room(self, name: str, tensors: Mapping[str, Tensor]) -> None:
        """For what can be computed again."""
        self._room -= sum(value.nbytes for value in tensors.values())
        if self._room >= 0:
            self.write(name, tensors)


def run_key(network: Network, pictures: Sequence[ImageInput], training: Training) -> str:
    """Stands for all that a run depends on."""

    def digest(values: Tensor) -> str:
        return xxhash.xxh3_64_hexdigest(values.cpu().contiguous().flatten().view(torch.uint8).numpy().data)

    def identity(picture: ImageInput) -> object:
        if isinstance(picture, str | os.PathLike):
            return os.path.realpath(picture), file_stamp(picture)
        try:
            return pixel_key(decode(picture))
        except ImageError:
            return None

    tensors = [(digest(value), value.requires_grad) for value in (*network.parameters(), *network.buffers())]
    shape = type(network).__name__, network.size, network.fit, list(network.mean), list(network.std)
    return key_of(shape, tensors, vars(training), list(map(identity, pictures)))


@contextmanager
def open_checkpoint(folder: Path, key: str) -> Iterator[Checkpoint]:
    """The work of a run with another key is deleted."""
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
    remove_lock(folder / _LOCK)
    with suppress(OSError):
        folder.rmdir()


def _runs(folder: Path) -> list[Path]:
    return list(folder.glob(f"{_PREFIX}[0-9]-{'[0-9a-f]' * 16}"))
