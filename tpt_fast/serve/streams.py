"""The named streams. A name has one list of lessons, and a memory for each list of labels and method that it uses."""

import logging
import threading
from dataclasses import replace
from pathlib import Path

from cachetools import LRUCache

from tpt_fast.classifier import Classifier
from tpt_fast.errors import SettingsError, StateError
from tpt_fast.labels.names import Labels
from tpt_fast.methods import Method, describe_method
from tpt_fast.pipeline.lessons import Lessons, as_tensors, read_lessons, without
from tpt_fast.storage.cache import key_of
from tpt_fast.storage.files import file_stem
from tpt_fast.storage.state_file import write_state
from tpt_fast.stream import Stream

MAX_STREAMS = 64

type Key = tuple[Labels | None, Method]
"""None stands for the server's own labels."""

_LESSONS, _MEMORY = ".lessons", ".memory"

_log = logging.getLogger("tpt_fast")


class Streams:
    """With a `folder`, each lesson is on disk before it counts, and memories are written by `save`.

    All but `lessons` and `len` may wait for the disk or the model.
    """

    def __init__(self, classifier: Classifier, folder: Path | None) -> None:
        self._folder, self._own = folder, classifier.stream()
        self._streams = LRUCache[tuple[str, Key], Stream](MAX_STREAMS)
        self._unsaved = set[tuple[str, Key]]()
        self._lessons = dict[str, Lessons]()  # by the stem of their file
        self._finding, self._teaching = threading.Lock(), threading.RLock()
        if folder:
            folder.mkdir(parents=True, exist_ok=True)
            for path in folder.glob(f"*{_LESSONS}"):
                self._lessons[path.stem] = read_lessons(path, self._own.identity.model)

    def __len__(self) -> int:
        return len(self._streams)

    def lessons(self, name: str) -> Lessons:
        return self._lessons.get(_stem(name), ())

    def get(self, name: str, key: Key, classifier: Classifier) -> Stream:
        with self._finding:
            stream = self._streams.get((name, key))
        new = stream or self._opened(name, key, classifier)
        with self._finding:
            stream = self._streams.setdefault((name, key), new)
            self._unsaved = {(name, key), *self._unsaved} & self._streams.keys()
        if stream.lessons is not self.lessons(name):
            with self._teaching:
                stream.lessons = self.lessons(name)
        return stream

    def teach(self, name: str, key: Key, classifier: Classifier, image: bytes, label: str | None) -> Lessons:
        with self._teaching:
            if not self.lessons(name) and len(self._lessons) >= MAX_STREAMS:
                raise SettingsError(f"{MAX_STREAMS} streams have lessons, which is the limit: delete one's first")
            (stream := self.get(name, key, classifier)).teach(image, label)
            *earlier, new = stream.lessons
            if stream.models != self._own.models:  # a paper's method sees with CLIP alone
                new = replace(new, features={**self._own.features_by_model(image), **new.features})
            self._keep(name, (*earlier, new))  # if that fails, the stream drops the lesson before its next picture
            return self.lessons(name)

    def unteach(self, name: str, lesson_id: str) -> None:
        with self._teaching:
            self._keep(name, without(self.lessons(name), lesson_id))

    def save(self) -> None:
        """The folder keeps the memories that were used last. A full disk is no reason to stop serving."""
        if self._folder is None:
            return
        with self._finding:
            unsaved, self._unsaved = {each: self._streams[each] for each in self._unsaved}, set()
        for (name, key), stream in unsaved.items():
            try:
                if stream.remembered:
                    stream.save(self._folder / _memory_file(name, key, stream))
            except (OSError, StateError) as error:
                _log.warning("A stream's memory was not saved: %s", error)
        for path in sorted(self._folder.glob(f"*{_MEMORY}"), key=lambda path: -path.stat().st_mtime_ns)[MAX_STREAMS:]:
            path.unlink()

    def _opened(self, name: str, key: Key, classifier: Classifier) -> Stream:
        stream = classifier.stream()
        if self._folder and (path := self._folder / _memory_file(name, key, stream)).exists():
            try:
                stream.restore(path)
            except StateError as error:  # nobody is there to mend it
                _log.warning(
                    "%s. It is kept as %s, and the memory starts empty.", error, path.replace(f"{path}.damaged")
                )
        return stream

    def _keep(self, name: str, lessons: Lessons) -> None:
        if self._folder:
            path = self._folder / f"{_stem(name)}{_LESSONS}"
            try:
                write_state(path, self._own.identity, as_tensors(lessons)) if lessons else path.unlink(missing_ok=True)
            except OSError as error:
                raise StateError(
                    f"the lessons were left as they were, as they cannot be saved: {error.strerror}"
                ) from error
        if lessons:
            self._lessons[_stem(name)] = lessons
        else:
            del self._lessons[_stem(name)]


def _stem(name: str) -> str:
    return f"{file_stem(name)}-{key_of(name)}"


def _memory_file(name: str, key: Key, stream: Stream) -> str:
    """Whatever a memory would be refused for gives another file, so none is overwritten."""
    bound = stream.identity if stream.remembers_labels else stream.identity.model
    return f"{_stem(name)}-{key_of(key[0], describe_method(key[1]), bound)}{_MEMORY}"
