"""Cameras from Python."""

import os
import threading
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any, Self

import numpy as np

from tpt_fast.camera.events import Event
from tpt_fast.camera.feeds import Boxes
from tpt_fast.camera.keeping import KeptStream
from tpt_fast.camera.rota import Camera, Rota
from tpt_fast.camera.scene import Scene
from tpt_fast.camera.settings import Intake, Rules, Viewpoint
from tpt_fast.camera.sources import Source, name_sources, regions_by_source
from tpt_fast.classifier import Classifier
from tpt_fast.errors import SettingsError
from tpt_fast.labels.names import Label
from tpt_fast.pipeline.lessons import Lessons
from tpt_fast.vision.regions import Region, check_region


class Watch:
    """An iterator of the events of one or more sources, which take turns on one classifier.

    A source is a video file, a URL, a USB camera's number, or an iterable of pictures or `Frame`s.
    One mapping in place of them gives each a name.

    Args:
        fps: how many frames a second are looked at. The caller's own frames all are.
        regions: named parts of the frame, each classified alone. `SOURCE/NAME` belongs to that source only.
        detect: gives the boxes to classify in an RGB frame, in place of `regions`.
        confirm: how many frames must agree before a change is reported.
        min_change: in grey levels; a frame in which nothing changed this much reuses the last answer.
        min_detail: in grey levels; a frame with no edge this strong is black or blocked. With 0, none is `unknown`.
        every_frame: also report the frames that confirm no change.
        state: a folder in which streams' lessons and memories are kept between runs.
        timeout: seconds without a frame after which a live source is offline.
        input_format, input_options: for FFmpeg, such as `{"video_size": "1280x720"}` for a USB camera.
    """

    def __init__(
        self,
        classifier: Classifier,
        *sources: Source | Mapping[str, Source],
        fps: float = Intake.fps,
        regions: Mapping[str, Region] | None = None,
        detect: Callable[[np.ndarray], Boxes] | None = None,
        confirm: int = Rules.confirm,
        min_change: float = Rules.min_change,
        min_detail: float = Rules.min_detail,
        every_frame: bool = False,
        state: str | os.PathLike[str] | None = None,
        timeout: float = Intake.timeout,
        input_format: str | None = None,
        input_options: Mapping[str, str] | None = None,
    ) -> None:
        intake = Intake(fps, timeout, dict(input_options or {}))
        rules = Rules(confirm, min_change, min_detail, None if state is None else Path(state))
        if regions and detect:
            raise SettingsError("give regions or detect, not both")
        given: Any = sources
        is_named = len(given) == 1 and isinstance(given[0], Mapping)
        named = name_sources(given[0].items() if is_named else [(None, each) for each in given], input_format)
        for box in (regions or {}).values():
            check_region(box)
        self._classifier, self._rota = classifier.for_frames(), Rota()
        self._teaching = threading.RLock()  # or a lesson could go to a scene that has just been replaced
        for name, own_regions in regions_by_source(regions or {}, list(named)).items():
            viewpoint = Viewpoint(name, named[name], intake, own_regions, rules)
            self._rota.cameras[name] = Camera(Scene(viewpoint, self._classifier), detect)
        self._all_events = self._rota.events()
        self._events = (event for event in self._all_events if every_frame or not event.is_routine or _is_lone(event))

    def set_labels(self, labels: Iterable[str | Label]) -> None:
        """From the next frame on, and from any thread. Lessons stay, and each region confirms its label afresh."""
        self._classifier = self._classifier.with_labels(labels)
        self._rota.between_frames(self._renew_scenes)

    def teach(self, event: Event, label: str | None) -> str:
        """From the next frame on, the event's region calls such pictures `label`. Any thread may call it.

        With `state`, the lesson is on disk when its id is returned.
        """
        if event.picture is None or event.source not in self._rota.cameras:
            raise SettingsError("only an event of this watch that has a picture can be taught")
        with self._teaching:
            self._renew_scenes()  # for labels that were set a moment ago
            scene = self._rota.cameras[event.source].scene
            kept = scene.kept_for_boxes if _is_lone(event) else scene.kept.get(event.roi, scene.kept_for_boxes)
            return kept.teach(event.picture, label, event.box)

    def unteach(self, lesson_id: str) -> None:
        """As if that lesson had never been given."""
        with self._teaching:
            for kept in self._all_kept():
                if any(lesson.id == lesson_id for lesson in kept.stream.lessons):
                    return kept.unteach(lesson_id)
        raise SettingsError(f"the watch has no lesson {lesson_id!r}")

    @property
    def lessons(self) -> Lessons:
        """Those of all its sources and regions, each with its `id` and `label`."""
        return tuple(lesson for kept in self._all_kept() for lesson in kept.stream.lessons)

    def stop(self) -> None:
        """Ends the iteration after the frame in hand. Another thread or a signal handler may call it."""
        self._rota.stop()

    def close(self) -> None:
        """Releases the sources and saves any state. Iterating to the end does so too."""
        self._all_events.close()

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Event:
        return next(self._events)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _all_kept(self) -> list[KeptStream]:
        return [kept for camera in self._rota.cameras.values() for kept in camera.scene.all_kept]

    def _renew_scenes(self) -> None:
        with self._teaching:
            for camera in self._rota.cameras.values():
                if camera.scene.classifier is not self._classifier:
                    camera.turn_to(Scene(camera.scene.viewpoint, self._classifier, camera.scene))


def _is_lone(event: Event) -> bool:
    """A box with no name has no changes, so each of its frames is news."""
    return event.box is not None and event.roi is None
