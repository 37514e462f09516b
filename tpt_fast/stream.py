"""One source's memory, and the lessons that it was taught."""

import copy
import os
import secrets
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from torch import Tensor

from tpt_fast.errors import SettingsError, StateError
from tpt_fast.labels.names import Label
from tpt_fast.methods import method_name
from tpt_fast.methods.base import Answerer, Evidence
from tpt_fast.methods.memory import Memory, MemoryMethod, NoMemory, check_finite
from tpt_fast.models.source import describe_models
from tpt_fast.pipeline import lessons as teaching
from tpt_fast.pipeline.lessons import MAX_LESSONS, Lesson, Lessons
from tpt_fast.pipeline.predictor import Predictor
from tpt_fast.pipeline.runtime import takes_a_pair
from tpt_fast.pipeline.states import check_memory, check_model
from tpt_fast.pipeline.tiles import with_tiles
from tpt_fast.portable import Contents, write_portable
from tpt_fast.storage.state_file import Identity, read_state, write_state
from tpt_fast.vision.decode import Color, ImageInput
from tpt_fast.vision.pictures import Pictures
from tpt_fast.vision.regions import Region, check_region, cut


class Stream(Predictor):
    """Classifies as its `Classifier` does, and learns from its own pictures and lessons alone. Threads take turns."""

    def __init__(
        self, classifier: Predictor, untaught: Answerer, relabel: Callable[[Iterable[str | Label]], "Stream"]
    ) -> None:
        self.runtime, self.engines, self.eyes = classifier.runtime, classifier.engines, classifier.eyes
        self.method, self.settings = classifier.method, classifier.settings
        self.label_set = copy.copy(classifier.label_set)  # lessons change its examples
        self.label_set.second = copy.copy(self.label_set.second)
        self._untaught, self._relabel = untaught, relabel
        self._lessons: Lessons = ()
        self._lock, self._saving = threading.Lock(), threading.Lock()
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
    def lessons(self) -> Lessons:
        """Oldest first, each with its `id` and `label`. Those whose label is not in the list wait for its return."""
        return self._lessons

    @lessons.setter
    def lessons(self, lessons: Lessons) -> None:
        with self._turn():
            self._learn(lessons)

    @property
    def identity(self) -> Identity:
        """What a saved state has to match."""
        source, labels = self.engine.files.source, self.labels
        described = zip(labels, labels.phrasings, labels.examples, strict=True)
        # A pair that was chosen stays on record, even if this method or these labels leave its second model out.
        chosen = self.runtime.models(self.runtime.is_named or takes_a_pair(self.method, self.settings.coop))
        return Identity(
            model=source.key,
            labels=[[name, list(phrasings), len(examples)] for name, phrasings, examples in described],
            method=method_name(self.method),
            model_name=describe_models(chosen),
            wording=self.label_set.wording.key,
            fit=self.framing.fit,
        )

    def teach(self, image: ImageInput, label: str | None, *, color: Color = "rgb", roi: Region | None = None) -> str:
        """From the next picture on, this one and those like it get `label`, or with None no label. Returns an id."""
        name = teaching.name_in(self.label_set, label)
        lesson = Lesson(secrets.token_hex(6), name, self.features_by_model(image, color, roi))
        with self._turn():
            if len(self._lessons) >= MAX_LESSONS:
                raise SettingsError(f"a stream holds {MAX_LESSONS:,} lessons at most: unteach one first")
            self._learn((*self._lessons, lesson))
        return lesson.id

    def features_by_model(
        self, image: ImageInput, color: Color = "rgb", roi: Region | None = None
    ) -> dict[str, Tensor]:
        """As a lesson holds them."""
        check_region(roi)
        pictures, features = self._pictures([cut(self._read(image, color, self.view_size(roi)), roi)]), {}
        with self.engine.device.scope():
            for engine in self.engines:
                features[engine.files.source.key], pictures = pictures.features()[0, 0].cpu(), pictures.second()
                check_finite(features[engine.files.source.key])
        return features

    def unteach(self, lesson_id: str) -> None:
        """As if that lesson had never been given."""
        with self._turn():
            self._learn(teaching.without(self._lessons, lesson_id))

    def with_labels(self, labels: Iterable[str | Label]) -> "Stream":
        """A stream for other labels, with a copy of the lessons, and of the memory unless that holds labels."""
        other, (identity, memory, lessons) = self._relabel(labels), self._state()
        with suppress(StateError):
            other._take(identity, memory, ())
        other.lessons = lessons
        return other

    def reset(self) -> None:
        """Forget everything, lessons too."""
        self._take(None, {}, ())

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the memory and the lessons to one file, whole or not at all."""
        with self._saving:  # or an older state could land after a newer one
            identity, memory, lessons = self._state()
            write_state(Path(path), identity, memory | teaching.as_tensors(lessons))

    def export(self, path: str | os.PathLike[str]) -> Contents:
        """Writes a new NAME.onnx with the lessons so far, and returns what it holds and leaves out."""
        with self._turn():  # it takes seconds, during which the stream may go on answering and learning
            now = copy.copy(self)
            now.label_set = copy.copy(self.label_set)
        return write_portable(Path(path), now, self.runtime.precision, now.lessons)

    def restore(self, path: str | os.PathLike[str]) -> None:
        """Replaces the memory and the lessons with saved ones. A file that is refused leaves them as they were."""
        saved, tensors = read_state(Path(path))
        check_model(Path(path), saved, self.identity)
        lessons, memory = teaching.split_tensors(tensors)
        try:
            self._take(saved, memory, lessons)
        except StateError as error:
            raise StateError(f"{path}: {error}") from error

    def _state(self) -> tuple[Identity, dict[str, Tensor], Lessons]:
        with self._turn():
            identity, memory = self._carried or (self.identity, self._memory.state())
            return (
                identity,
                {name: value.to("cpu", copy=True).contiguous() for name, value in memory.items()},
                self._lessons,
            )

    def _take(self, saved: Identity | None, state: dict[str, Tensor], lessons: Lessons) -> None:
        """A method without memory carries another's along, so that going back to that one loses nothing."""
        with self._turn():
            memory, carried = self._new_memory(), None
            if saved and state and isinstance(memory, NoMemory):
                carried = saved, {name: value.clone() for name, value in state.items()}
            elif saved and state:
                check_memory(saved, self.identity, self.remembers_labels)
                memory.restore({name: value.to(self.engine.device.where, copy=True) for name, value in state.items()})
            self._memory, self._carried = memory, carried
            self._learn(lessons)

    def _new_memory(self) -> Memory:
        if isinstance(self.method, MemoryMethod):
            return self.method.new_memory(self.label_set)
        return NoMemory(self.method.prepare(self.label_set) if self._lessons else self._untaught)

    def _learn(self, lessons: Lessons) -> None:
        if lessons or self._lessons:
            label_sets = [each for each in (self.label_set, self.label_set.second) if each is not None]
            learnt = [each.learn(teaching.shown_by(lessons, each)) for each in label_sets]
            for each, examples in zip(label_sets, learnt, strict=True):
                each.examples = examples
        self._lessons = lessons
        if isinstance(self._memory, NoMemory):  # a CUDA graph would go on reading the old examples
            self._memory = self._new_memory()

    def _answerer(self, *, many: bool) -> Answerer:
        return with_tiles(self._answer) if self.settings.tags else self._answer

    def _answer(self, pictures: Pictures) -> Evidence:
        with self._lock:
            return self._memory(pictures)

    @contextmanager
    def _turn(self) -> Iterator[None]:
        with self.engine.device.scope(), self._lock:  # in the order in which `_predict` takes them
            yield
