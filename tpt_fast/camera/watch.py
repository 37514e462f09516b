"""The loop behind `tpt-fast watch`."""

import logging
import math
import os
import time
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, Self

import numpy as np

from tpt_fast.camera.addresses import Address
from tpt_fast.camera.events import Event
from tpt_fast.camera.feeds import Arrival, Boxes, CallerFeed, Feed, Notice
from tpt_fast.camera.scene import Rules, Scene
from tpt_fast.camera.sources import CheckedSource, Source, identity_of, name_sources, regions_by_source
from tpt_fast.classifier import Classifier
from tpt_fast.errors import ImageError, SettingsError
from tpt_fast.labels.names import Label
from tpt_fast.vision.decode import read
from tpt_fast.vision.regions import Region, check_region

_IDLE_SECONDS = 0.01
_SAVE_SECONDS = 3600.0  # a full memory is 20 MB, and SD cards wear out

_log = logging.getLogger("tpt_fast")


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
        every_frame: also report the frames that confirm no change.
        state: a folder in which streams' memories are kept between runs.
        timeout: seconds without a frame after which a live source is offline.
        input_format, input_options: for FFmpeg, such as `{"video_size": "1280x720"}` for a USB camera.
    """

    def __init__(
        self,
        classifier: Classifier,
        *sources: Source | Mapping[str, Source],
        fps: float = 4.0,
        regions: Mapping[str, Region] | None = None,
        detect: Callable[[np.ndarray], Boxes] | None = None,
        confirm: int = 3,
        min_change: float = 12.0,
        every_frame: bool = False,
        state: str | os.PathLike[str] | None = None,
        timeout: float = 10.0,
        input_format: str | None = None,
        input_options: Mapping[str, str] | None = None,
    ) -> None:
        if not (0 < fps < math.inf and 0 < timeout < math.inf and confirm >= 1 and min_change >= 0):
            raise SettingsError("fps and timeout must be above 0, confirm at least 1, and min_change at least 0")
        if regions and detect:
            raise SettingsError("give regions or detect, not both")
        given: Any = sources
        is_named = len(given) == 1 and isinstance(given[0], Mapping)
        self._sources = name_sources(given[0].items() if is_named else [(None, each) for each in given], input_format)
        for box in (regions or {}).values():
            check_region(box)
        self._regions = regions_by_source(regions or {}, list(self._sources))
        self._classifier = classifier.for_frames()
        self._rules = Rules(confirm, min_change, None if state is None else Path(state))
        if self._rules.state:
            self._rules.state.mkdir(parents=True, exist_ok=True)
        self._detect, self._every_frame = detect, every_frame
        self._video_settings = dict(input_options or {}), fps, timeout
        self._scenes = {name: self._new_scene(name) for name in self._sources}
        self._stopped = False
        self._events = self._run()

    def set_labels(self, labels: Iterable[str | Label]) -> None:
        """From the next frame on, and from any thread. Each region then confirms its label afresh."""
        self._classifier = self._classifier.with_labels(labels)

    def stop(self) -> None:
        """Ends the iteration after the frame in hand. Another thread or a signal handler may call it."""
        self._stopped = True

    def close(self) -> None:
        """Releases the sources and saves any state. Iterating to the end does so too."""
        self._events.close()

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Event:
        return next(self._events)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _run(self) -> Generator[Event, None, None]:
        feeds = {name: self._open(source) for name, source in self._sources.items()}
        try:
            yield from self._take_turns(feeds)
        finally:
            self._save()
            for feed in feeds.values():
                feed.close()

    def _take_turns(self, feeds: Mapping[str, Feed]) -> Iterator[Event]:
        next_save = time.monotonic() + _SAVE_SECONDS
        while not all(feed.finished for feed in feeds.values()):
            idle = True
            for name, feed in feeds.items():
                if self._stopped:
                    return
                if taken := feed.take():
                    idle = False
                    yield from self._handle(name, taken)
            if time.monotonic() > next_save:
                next_save = time.monotonic() + _SAVE_SECONDS
                self._save()
            if idle:
                time.sleep(_IDLE_SECONDS)
        for name in (name for name, scene in self._scenes.items() if scene.is_undecided):
            _log.warning("%s ended before %d frames agreed on a label", name, self._rules.confirm)

    def _handle(self, name: str, taken: Arrival | Notice) -> Iterator[Event]:
        if self._scenes[name].classifier is not self._classifier:
            self._scenes[name].save()
            self._scenes[name] = self._new_scene(name)
        if isinstance(taken, Notice):
            self._scenes[name].interrupt()
            yield Event(taken.kind, name, taken.time, error=taken.error)
            return
        try:
            picture = read(taken.frame.image, taken.frame.color)
        except ImageError as error:
            yield Event("error", name, taken.time, error=str(error))
            return
        boxes = taken.frame.boxes
        if boxes is None and self._detect:
            boxes = self._detect(picture.pixels.cpu().numpy())
        for event in self._scenes[name].see(taken, picture, boxes):
            is_lone_box = event.box is not None and event.roi is None
            if event.kind != "frame" or self._every_frame or is_lone_box:
                yield event
            if self._stopped:
                return

    def _open(self, source: CheckedSource) -> Feed:
        if not isinstance(source, Address):
            return CallerFeed(source)
        from tpt_fast.camera.video_feed import VideoFeed  # the caller's own frames need no PyAV

        return VideoFeed(source, *self._video_settings)

    def _new_scene(self, name: str) -> Scene:
        identity = identity_of(name, self._sources[name])
        return Scene(name, identity, self._classifier, self._regions[name], self._rules)

    def _save(self) -> None:
        for scene in self._scenes.values():
            scene.save()
