"""A safetensors file as a mapping that costs nothing until a tensor is asked for."""

from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

from safetensors import safe_open
from torch import Tensor


class StoredTensors(Mapping[str, Tensor]):
    """Each tensor maps the file anew, so the pages of one that is converted and dropped do not stay in memory."""

    def __init__(self, find: Callable[[], Path]) -> None:
        self._find = find

    def __getitem__(self, name: str) -> Tensor:
        with safe_open(self._find(), "pt") as file:
            return file.get_tensor(name)

    def __iter__(self) -> Iterator[str]:
        with safe_open(self._find(), "pt") as file:
            return iter(file.keys())

    def __len__(self) -> int:
        return len(list(iter(self)))
