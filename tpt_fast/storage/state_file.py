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

VERSION = 1

_HEADER = "tpt-fast stream"


class Identity(NamedTuple):
    model: str
    labels: list[list[Any]]
    """Each label's name, its phrasings, and how many examples it has."""
    method: str


def write_state(path: Path, identity: Identity, tensors: dict[str, Tensor]) -> None:
    if path.is_file() and path.stat().st_size:
        _read(path)  # only a state is replaced, so a slip in the name costs no other file
    header = {"version": VERSION, **identity._asdict(), "checksum": _checksum(tensors)}
    replace_file(path, save(tensors, {_HEADER: json.dumps(header)}))


def read_state(path: Path, identity: Identity) -> dict[str, Tensor]:
    header, tensors = _read(path)
    for field, what in (("model", "model"), ("labels", "label set"), ("method", f"method, {header.get('method')}")):
        if header.get(field) != getattr(identity, field):
            raise StateError(f"{path} was saved for another {what}")
    if header.get("checksum") != _checksum(tensors):
        raise DamagedStateError(f"{path} is damaged: its checksum does not match")
    return tensors


def _read(path: Path) -> tuple[dict[str, Any], dict[str, Tensor]]:
    try:
        with safe_open(path, "pt") as file:
            header = json.loads(file.metadata()[_HEADER])
            if header["version"] > VERSION:
                raise StateError(f"{path} has format {header['version']}, from a later tpt-fast: upgrade to read it")
            return header, {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except OSError as error:
        raise StateError(f"cannot read {path}: {error}") from error
    except (SafetensorError, KeyError, TypeError, json.JSONDecodeError) as error:
        raise DamagedStateError(f"{path} is not a stream's state, or is damaged") from error


def _checksum(tensors: dict[str, Tensor]) -> str:
    digest = xxhash.xxh3_128()
    for name in sorted(tensors):
        digest.update(tensors[name].numpy().tobytes())
    return digest.hexdigest()
