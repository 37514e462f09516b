"""A stream's memory on disk: a safetensors file whose header says what it belongs to."""

import json
from pathlib import Path
from typing import Any, NamedTuple

import xxhash
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from tpt_fast.errors import DamagedStateError, StateError
from tpt_fast.storage.atomic import replace_file

VERSION = 2

_HEADER = "tpt-fast stream"


class Identity(NamedTuple):
    model: str
    """The key of the model whose features it holds."""
    labels: list[list[Any]]
    """Each label's name, its phrasings, and how many examples it has."""
    method: str
    model_name: str | None = None
    """As `--model` takes it, with any second model. Format 1 has neither this nor what follows."""
    wording: str | None = None
    fit: str | None = None


def write_state(path: Path, identity: Identity, tensors: dict[str, Tensor]) -> None:
    if path.is_file() and path.stat().st_size:
        _read(path)  # only a state is replaced, so a slip in the name costs no other file
    header = {"version": VERSION, **identity._asdict(), "checksum": _checksum(tensors)}
    replace_file(path, save(tensors, {_HEADER: json.dumps(header)}))


def read_identity(path: Path) -> Identity:
    return _read(path)[0]


def read_state(path: Path) -> tuple[Identity, dict[str, Tensor]]:
    identity, checksum, tensors = _read(path)
    if checksum != _checksum(tensors):
        raise DamagedStateError(f"{path} is damaged: its checksum does not match")
    return identity, tensors


def _read(path: Path) -> tuple[Identity, str, dict[str, Tensor]]:
    try:
        with safe_open(path, "pt") as file:
            header = json.loads(file.metadata()[_HEADER])
            if header["version"] > VERSION:
                raise StateError(f"{path} has format {header['version']}, from a later tpt-fast: upgrade to read it")
            identity = Identity(**{field: header[field] for field in Identity._fields if field in header})
            return identity, header["checksum"], {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except OSError as error:
        raise StateError(f"cannot read {path}: {error}") from error
    except (SafetensorError, KeyError, TypeError, json.JSONDecodeError) as error:
        raise DamagedStateError(f"{path} is not a stream's state, or is damaged") from error


def _checksum(tensors: dict[str, Tensor]) -> str:
    digest = xxhash.xxh3_128()
    for name in sorted(tensors):
        digest.update(tensors[name].numpy().tobytes())
    return digest.hexdigest()
