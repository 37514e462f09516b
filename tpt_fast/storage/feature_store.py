"""Features on disk, found row by row: a list that gains one label encodes only that one."""

import functools
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

import torch
from safetensors.torch import load, save
from torch import Tensor

from tpt_fast.storage import cache

_KEYS, _FEATURES = "keys", "features"
_STORED_LISTS = 32

Encode = Callable[[Sequence[int]], Tensor]


def stored_features(shelf: str, keys: Sequence[str], encode: Encode) -> Tensor:
    """A row for each of `keys`, on the CPU. `encode` is given the places of those that no list under `shelf` has."""
    gather = functools.cache(lambda: _gather(shelf, keys, encode))

    def write(folder: Path) -> None:
        (folder / _FEATURES).write_bytes(save({_FEATURES: gather()}))
        (folder / _KEYS).write_text("\n".join(keys))

    with suppress(OSError):  # a full or read-only disk costs only time
        size = f"{len(str(len(keys)))}-"  # so that many short lists never push out a long and costly one
        features = _read(cache.entry(f"{shelf}/{size}{cache.key_of(keys)}", write))
        cache.prune(shelf, _STORED_LISTS, size)
        return features
    return gather()


def _gather(shelf: str, keys: Sequence[str], encode: Encode) -> Tensor:
    missing, places, parts = list(range(len(keys))), list[int](), []
    for folder in filter(cache.is_whole, cache.entries(shelf)):
        if not missing:
            break
        with suppress(OSError):  # another process has pruned it
            row_of = {key: row for row, key in enumerate((folder / _KEYS).read_text().split())}
            if found := [place for place in missing if keys[place] in row_of]:
                parts.append(_read(folder)[[row_of[keys[place]] for place in found]])
                places, missing = places + found, [place for place in missing if keys[place] not in row_of]
    if missing:
        parts.append(encode(missing).cpu())
    return torch.cat(parts)[torch.tensor(places + missing).argsort()]


def _read(folder: Path) -> Tensor:
    return load((folder / _FEATURES).read_bytes())[_FEATURES]
