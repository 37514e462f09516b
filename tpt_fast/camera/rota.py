"""The loop in which cameras take turns."""

import logging
import time
from collections import deque
from collections.abc import Callable, Generator, Iterator

import numpy as np

from tpt_fast.camera.addresses import Address
from tpt_fast.camera.events import Event
from tpt_fast.camera.feeds import Arrival, Boxes, CallerFeed, Feed, Notice
from tpt_fast.camera.scene import Scene
from tpt_fast.camera.settings import Viewpoint
from tpt_fast.errors import ImageError
from tpt_fast.vision.decode import read

_IDLE_SECONDS = 0.01
_SAVE_SECONDS = 3600.0  # a full memory is 20 MB, and SD cards wear out

_log = logging.getLogger("tpt_fast")


class Camera:
    """A scene and the feed of its source, which is opened when it is first needed."""

    def __init__(self, scene: Scene, detect: Callable[[np.ndarray], Boxes] | None = None) -> None:
        self.scene, self._detect = scene, detect
        self._feed: Feed | None = None

    @property
    def feed(self) -> Feed:
        self._feed = self._feed or _open(self.scene.viewpoint)
        return self._feed

    def turn_to(self, scene: Scene) -> None:
        """The connection stays, unless the new scene needs another."""
        old, new, self.scene = self.scene.viewpoint, scene.viewpoint, scene
        if (old.source, old.intake) != (new.source, new.intake):
            self.disconnect()

    def disconnect(self) -> None:
        if self._feed:
            self._feed.close()
        self._feed = None

    def handle(self, taken: Arrival | Notice) -> Iterator[Event]:
        name = self.scene.viewpoint.name
        if isinstance(taken, Notice):
            self.scene.interrupt()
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
        yield from self.scene.see(taken, picture, boxes)


class Rota:
    """While it runs, its cameras and their scenes may be changed only `between_frames`."""

    def __init__(self) -> None:
        self.cameras: dict[str, Camera] = {}
        self.is_stopped = False
        self.last_turn = time.monotonic()
        self._chores = deque[Callable[[], object]]()

    def between_frames(self, chore: Callable[[], object]) -> None:
        """From any thread. The loop's own does it before it looks at the next frame."""
        self._chores.append(chore)

    def stop(self) -> None:
        self.is_stopped = True

    def events(self) -> Generator[Event, None, None]:
        """Those of every frame, until all sources have ended."""
        try:
            for event in self._take_turns():
                yield event
                if self.is_stopped:
                    return
        finally:
            self._save()
            for camera in self.cameras.values():
                camera.disconnect()

    def _take_turns(self) -> Iterator[Event]:
        next_save = time.monotonic() + _SAVE_SECONDS
        while [camera for camera in self.cameras.values() if not camera.feed.finished]:
            idle = True
            for name in list(self.cameras):
                if self.is_stopped:
                    return
                camera, self.last_turn = self.cameras.get(name), time.monotonic()
                taken = camera and camera.feed.take()
                while self._chores:  # only now, as the caller's own frames may be long in coming
                    self._chores.popleft()()
                if camera and taken and self.cameras.get(name) is camera:
                    idle = False
                    yield from camera.handle(taken)
            if time.monotonic() > next_save:
                next_save = time.monotonic() + _SAVE_SECONDS
                self._save()
            if idle:
                time.sleep(_IDLE_SECONDS)
        for name, camera in self.cameras.items():
            if camera.scene.is_undecided:
                _log.warning("%s ended before %d frames agreed on a label", name, camera.scene.viewpoint.rules.confirm)

    def _save(self) -> None:
        for camera in self.cameras.values():
            camera.scene.save()


def _open(viewpoint: Viewpoint) -> Feed:
    if not isinstance(viewpoint.source, Address):
        return CallerFeed(viewpoint.source)
    from tpt_fast.camera.video_feed import VideoFeed  # the caller's own frames need no PyAV

    return VideoFeed(viewpoint.source, viewpoint.intake)
