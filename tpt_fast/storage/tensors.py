"""Safetensors files, read as mappings that cost nothing until a tensor is asked for."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

from safetensors import safe_open
from safetensors.torch import save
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

    def __contains__(self, name: object) -> bool:
        return name in set(iter(self))  # without reading the tensor

    @property
    def metadata(self) -> dict[str, str] | None:
        with safe_open(self._find(), "pt") as file:
            return file.metadata()

    @property
    def shapes(self) -> dict[str, Sequence[int]]:
        with safe_open(self._find(), "pt") as file:
            return {name: file.get_slice(name).get_shape() for name in file.keys()}  # noqa: SIM118


def shapes_of(tensors: Mapping[str, Tensor]) -> dict[str, Sequence[int]]:
    """A file's are in its header, so no tensor is mapped."""
    if isinstance(tensors, StoredTensors):
        return tensors.shapes
    return {name: each.shape for name, each in tensors.items()}


def write_tensors(path: Path, tensors: dict[str, Tensor], metadata: dict[str, str] | None = None) -> None:
    path.write_bytes(save(tensors, metadata))  # `save_file` would not report a full disk as an OSError
