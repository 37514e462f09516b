"""What a method with memory is."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass

from torch import Tensor

from tpt_fast.errors import DeviceError, StateError
from tpt_fast.labels.label_set import LabelSet
from tpt_fast.methods.base import Answerer, Evidence, Method
from tpt_fast.vision.pictures import Pictures

MAX_ENTRIES = 100_000


class Memory(ABC):
    """One stream's past, of bounded size."""

    @abstractmethod
    def __call__(self, pictures: Pictures) -> Evidence:
        """Evidence each picture from those before it, and remembers it."""

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def state(self) -> dict[str, Tensor]:
        """Users keep these on disk: a change to them needs a new version in `state_file`, and a migration."""

    @abstractmethod
    def restore(self, state: Mapping[str, Tensor]) -> None:
        """Fills a new memory."""


@dataclass(frozen=True, kw_only=True)
class MemoryMethod(Method):
    @property
    def remembers_labels(self) -> bool:
        """Whether its memory holds anything that depends on the labels, their wording or the fit."""
        return True

    @abstractmethod
    def new_memory(self, labels: LabelSet) -> Memory: ...

    def prepare(self, labels: LabelSet) -> Answerer:
        """Outside a stream, there is no past."""
        self.new_memory(labels)
        return lambda pictures: self.new_memory(labels)(pictures)


class NoMemory(Memory):
    """For a method that takes each picture alone."""

    def __init__(self, answer: Answerer) -> None:
        self._answer = answer

    def __call__(self, pictures: Pictures) -> Evidence:
        return self._answer(pictures)

    def __len__(self) -> int:
        return 0

    def state(self) -> dict[str, Tensor]:
        return {}

    def restore(self, state: Mapping[str, Tensor]) -> None:
        pass


def check_finite(features: Tensor) -> None:
    """One bad feature in a memory would spoil every later answer."""
    if not features.isfinite().all():
        raise DeviceError("the model gave NaN or infinity; in fp16, try precision fp32")


def check_room(setting: str, needed: int, room: int) -> None:
    if needed > room:
        raise StateError(f"it needs a method with {setting}={needed} or more, and this one has {room}")
