"""One source's memory."""

import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from tpt_fast.errors import StateError
from tpt_fast.methods import method_name
from tpt_fast.methods.base import Answerer, Evidence
from tpt_fast.methods.memory import Memory, MemoryMethod
from tpt_fast.pipeline.predictor import Predictor
from tpt_fast.pipeline.states import check_identity
from tpt_fast.storage.state_file import Identity, read_state, write_state
from tpt_fast.vision.pictures import Pictures


class Stream(Predictor):
    """Classifies as its `Classifier` does, and learns from its own past pictures alone. Threads take turns."""

    def __init__(self, classifier: Predictor, new_memory: Callable[[], Memory]) -> None:
        self.engines, self.eyes, self.label_set = classifier.engines, classifier.eyes, classifier.label_set
        self.method, self.settings = classifier.method, classifier.settings
        self._new_memory = new_memory
        self._lock = threading.Lock()
        self.reset()

    @property
    def remembered(self) -> int:
        """How many entries the memory holds."""
        return len(self._memory)

    @property
    def remembers_labels(self) -> bool:
        """If not, its state outlives any change of the labels, the prompt or the fit."""
        return isinstance(self.method, MemoryMethod) and self.method.remembers_labels

    @property
    def identity(self) -> Identity:
        """What a saved state has to match."""
        source, labels = self.engine.files.source, self.labels
        described = zip(labels, labels.phrasings, labels.examples, strict=True)
        return Identity(
            model=source.key,
            labels=[[name, list(phrasings), len(examples)] for name, phrasings, examples in described],
            method=method_name(self.method),
            model_name="+".join(self.models),
            wording=self.label_set.wording.key,
            fit=self.framing.fit,
        )

    def reset(self) -> None:
        """Forget everything."""
        with self._turn():
            self._memory = self._new_memory()

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the memory to one file, whole or not at all."""
        with self._turn():
            tensors = {name: value.to("cpu", copy=True).contiguous() for name, value in self._memory.state().items()}
        write_state(Path(path), self.identity, tensors)

    def restore(self, path: str | os.PathLike[str]) -> None:
        """Replaces the memory with a saved one. A file that is refused leaves it as it was."""
        saved, tensors = read_state(Path(path))
        check_identity(Path(path), saved, self.identity, self.remembers_labels)
        with self._turn():
            memory = self._new_memory()
            try:
                memory.restore({name: value.to(self.engine.device.where, copy=True) for name, value in tensors.items()})
            except StateError as error:
                raise StateError(f"{path}: {error}") from error
            self._memory = memory

    def _answerer(self, *, many: bool) -> Answerer:
        return self._answer

    def _answer(self, pictures: Pictures) -> Evidence:
        with self._lock:
            return self._memory(pictures)

    @contextmanager
    def _turn(self) -> Iterator[None]:
        with self.engine.device.scope(), self._lock:  # in the order in which `_predict` takes them
            yield
