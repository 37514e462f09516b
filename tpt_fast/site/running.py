"""A site at work."""

import ctypes
import sys
import threading
import time
from collections import Counter
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from tpt_fast.camera.events import Event
from tpt_fast.camera.rota import Camera, Rota
from tpt_fast.camera.scene import Scene
from tpt_fast.classifier import Classifier
from tpt_fast.site.board import Board
from tpt_fast.site.dispatch import Dispatch
from tpt_fast.site.drawn import draw_region, with_drawn_regions
from tpt_fast.site.outbox import Receiver
from tpt_fast.site.plan import Recipe, SitePlan
from tpt_fast.site.recorder import Recorder
from tpt_fast.vision.regions import Region


class Listener(Protocol):
    """It is called on the cameras' thread, so it must be quick."""

    def arrange(self, plan: SitePlan, scenes: Mapping[str, Scene]) -> None:
        """When it subscribes, and whenever a new plan takes effect."""

    def hear(self, event: Event, row: Mapping[str, Any] | None) -> None:
        """Every frame's event comes here. Only those that the user asked for have a row."""


class _Prepared(NamedTuple):
    plan: SitePlan
    classifiers: dict[Recipe, Classifier]
    receivers: dict[str, Receiver]


class Site:
    """One thread calls `run`. Any other may read its attributes, and change it through `apply` and `call`."""

    plan: SitePlan
    scenes: Mapping[str, Scene]
    """By camera. Their viewpoints hold the regions that were drawn, beside the plan's."""

    def __init__(self, plan: SitePlan) -> None:
        self.board = Board()
        self.dispatch = Dispatch(self.board)
        self.counts = Counter[tuple[str, str]]()
        """By camera and by kind of event, or `reused` or `dropped`."""
        self._rota, self._listeners = Rota(), list[Listener]()
        self._classifiers: dict[Recipe, Classifier] = {}
        self._recorder = Recorder({}, ())
        self._applying, self._calling = threading.Lock(), threading.Lock()
        self._calls: set[Future[Any]] | None = set()
        Recorder(plan.cameras, ())  # refuses a wrong path before the wait for the model
        self._switch_to(self._prepare(plan))

    @property
    def seconds_held_up(self) -> float:
        """Since the last camera's turn began."""
        return time.monotonic() - self._rota.last_turn

    def subscribe(self, listener: Listener) -> None:
        """Before `run`."""
        listener.arrange(self.plan, self.scenes)
        self._listeners.append(listener)

    def run(self) -> None:
        """Until `stop`, or until every source has ended. Then states are saved, and what waits gets its last try."""
        with ExitStack() as stack:
            stack.callback(self.dispatch.close, lambda: self._rota.is_stopped)
            stack.callback(lambda: self._recorder.close())
            stack.callback(self._cancel_calls)
            for event in stack.enter_context(closing(self._rota.events())):
                self._pass_on(event)

    def stop(self) -> None:
        """A signal handler may call it."""
        self._rota.stop()

    def apply(self, plan: SitePlan) -> bool:
        """From another thread, on which any new labels are encoded. If it raises, the old plan goes on.

        Only what differs starts anew. The result says whether anything did.
        """
        with self._applying:
            if plan == self.plan:
                return False
            prepared = self._prepare(plan)
            self.call(lambda: self._switch_to(prepared)).result()
            return True

    def call[Result](self, work: Callable[[], Result]) -> Future[Result]:
        """On the cameras' thread, between two frames. The future is cancelled if the site ends first."""
        future = Future[Result]()

        def do() -> None:
            if future.set_running_or_notify_cancel():
                try:
                    future.set_result(work())
                except Exception as error:
                    future.set_exception(error)

        with self._calling:
            if self._calls is None:
                future.cancel()
            else:
                self._calls = {future, *(each for each in self._calls if not each.done())}
                self._rota.between_frames(do)
        return future

    def draw(self, camera: str, name: str, box: Region | None) -> None:
        """Within a `call`. It adds or moves a region, or with None removes it, and keeps that under `state`."""
        draw_region(self.plan.cameras[camera].viewpoint, name, box)
        self._switch_to(self._prepared)

    def _cancel_calls(self) -> None:
        with self._calling:
            calls, self._calls = self._calls or (), None
        for future in calls:
            future.cancel()

    def _prepare(self, plan: SitePlan) -> _Prepared:
        recipes = dict.fromkeys(camera.recipe for camera in plan.cameras.values())
        classifiers = {recipe: self._classifiers.get(recipe) or recipe.build() for recipe in recipes}
        _give_back_memory()
        labels = (label for classifier in classifiers.values() for label in classifier.labels)
        return _Prepared(plan, classifiers, self.dispatch.receivers_for(plan, labels))

    def _switch_to(self, prepared: _Prepared) -> None:
        plan, classifiers, receivers = prepared
        cameras = self._rota.cameras
        recorder, scenes = Recorder(plan.cameras, _example_files(classifiers), self._recorder), {}
        for name, camera in plan.cameras.items():
            before, classifier = cameras[name].scene if name in cameras else None, classifiers[camera.recipe]
            viewpoint = with_drawn_regions(camera.viewpoint, before.viewpoint if before else None)
            is_same = before and before.viewpoint == viewpoint and before.classifier is classifier
            scenes[name] = before if before and is_same else Scene(viewpoint, classifier, before)
        # Whatever can be refused has been.
        self._recorder.close(recorder)
        for name in set(cameras) - set(scenes):
            cameras[name].scene.save()
            cameras.pop(name).disconnect()
        for name, scene in scenes.items():
            cameras.setdefault(name, Camera(scene)).turn_to(scene)
        self.plan, self.scenes, self._classifiers, self._recorder = plan, scenes, classifiers, recorder
        self._prepared = prepared
        self.board.arrange([(scene.viewpoint, scene.classifier.labels) for scene in scenes.values()])
        self.dispatch.arrange(receivers)
        for listener in self._listeners:
            listener.arrange(plan, scenes)

    def _pass_on(self, event: Event) -> None:
        camera = self.plan.cameras[event.source]
        for what, count in ((event.kind, 1), ("reused", event.reused), ("dropped", event.dropped)):
            if count:
                self.counts[event.source, what] += count
        row = event.row(camera.top) | self._recorder.add(event)
        self.board.note(event, row)
        wanted = row if camera.every_frame or not event.is_routine else None
        self.dispatch.post(wanted, event.is_routine)
        for listener in self._listeners:
            listener.hear(event, wanted)


def _give_back_memory() -> None:
    """glibc would keep what a released text tower took: 200 MB, which the cameras' threads cannot reuse."""
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)


def _example_files(classifiers: Mapping[Recipe, Classifier]) -> set[Path]:
    examples = (example for each in classifiers.values() for group in each.labels.examples for example in group)
    return {example.resolve() for example in examples if isinstance(example, Path)}
