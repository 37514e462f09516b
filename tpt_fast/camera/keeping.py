"""A region's stream, and what a watch keeps of it: the memory now and then, and each lesson at once."""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from tpt_fast.camera.settings import Viewpoint
from tpt_fast.camera.states import lessons_path, state_path, thumbnail_path
from tpt_fast.classifier import Classifier
from tpt_fast.errors import DamagedStateError, StateError
from tpt_fast.pipeline.lessons import Lessons, as_tensors, read_lessons
from tpt_fast.prediction import Prediction
from tpt_fast.storage.atomic import replace_file
from tpt_fast.storage.files import file_stem
from tpt_fast.storage.state_file import write_state
from tpt_fast.stream import Stream
from tpt_fast.vision.decode import ImageInput, Picture
from tpt_fast.vision.regions import Region

_log = logging.getLogger("tpt_fast")


class KeptStream:
    """Lessons have a file of their own, which outlasts any change of the labels, the method or the region's box.

    It goes on from the stream `before`, which the same region had under other settings.
    """

    def __init__(
        self,
        viewpoint: Viewpoint,
        name: str | None,
        box: Region | None,
        classifier: Classifier,
        before: "KeptStream | None" = None,
    ) -> None:
        self.box, self._folder = box, viewpoint.rules.state
        if before and not self._folder and before.box == box and _can_relabel(before.stream, classifier):
            self.stream: Stream = before.stream.with_labels(classifier.labels)
        else:
            self.stream = classifier.stream()
        self._saved_lessons: Lessons = ()
        self._has_learnt, self._lock = False, threading.RLock()
        if self._folder:
            stem = file_stem(viewpoint.name, name)
            view = viewpoint.identity, name, [float(value) for value in box] if box else None
            self._memory_path = state_path(self._folder, stem, view, self.stream)
            self._lessons_path = lessons_path(self._folder, stem, view)
            self._restore()
            if before and before._folder and before._folder != self._folder:
                _copy_thumbnails(before.stream.lessons, before._folder, self._folder)
        self.stream.lessons = tuple(dict.fromkeys(self._saved_lessons + (before.stream.lessons if before else ())))
        self.save()

    def classify(self, picture: Picture) -> Prediction:
        self._has_learnt = True
        return self.stream.classify(picture)

    def teach(self, image: ImageInput, label: str | None, roi: Region | None = None) -> str:
        with self._saved_or_undone():
            return self.stream.teach(image, label, roi=roi)

    def unteach(self, lesson_id: str) -> None:
        with self._saved_or_undone():
            self.stream.unteach(lesson_id)

    def save(self) -> None:
        """A full disk is no reason to stop watching."""
        try:
            self._save_lessons()
            if self._folder and self._has_learnt and self.stream.remembered:
                self.stream.save(self._memory_path)
            self._has_learnt = False
        except (OSError, StateError) as error:
            _log.warning("A stream's state was not saved: %s", error)

    def _restore(self) -> None:
        if self._memory_path.exists():
            with set_aside_if_damaged(self._memory_path):
                self.stream.restore(self._memory_path)
        if self._lessons_path.exists():
            with set_aside_if_damaged(self._lessons_path):
                self._saved_lessons = read_lessons(self._lessons_path, self.stream.identity.model)

    @contextmanager
    def _saved_or_undone(self) -> Iterator[None]:
        with self._lock:
            before = self.stream.lessons
            yield
            try:
                self._save_lessons()
            except (OSError, StateError) as error:
                self.stream.lessons = before
                raise StateError(f"the lessons were left as they were, as they cannot be saved: {error}") from error

    def _save_lessons(self) -> None:
        with self._lock:
            lessons = self.stream.lessons
            if self._folder and lessons != self._saved_lessons:
                if lessons:
                    write_state(self._lessons_path, self.stream.identity, as_tensors(lessons))
                else:
                    self._lessons_path.unlink(missing_ok=True)
                self._saved_lessons = lessons


@contextmanager
def set_aside_if_damaged(path: Path) -> Iterator[None]:
    """Around the reading of a file in the state folder, where nobody is there to mend it."""
    try:
        yield
    except DamagedStateError as error:
        _log.warning("%s. It is kept as %s, and the watch starts without it.", error, path.replace(f"{path}.damaged"))


def _copy_thumbnails(lessons: Lessons, source: Path, target: Path) -> None:
    for lesson in lessons:
        with suppress(OSError):  # one that was taught from Python has none
            replace_file(thumbnail_path(target, lesson.id), thumbnail_path(source, lesson.id).read_bytes())


def _can_relabel(stream: Stream, classifier: Classifier) -> bool:
    """Whether it has a memory to carry over, and would be the classifier's own but for the labels."""
    ours, theirs = ((each.method, each.settings, each.models, each.backend) for each in (stream, classifier))
    return bool(stream.remembered) and not stream.remembers_labels and ours == theirs
