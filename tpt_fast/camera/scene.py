"""One source under one set of labels: its frames in, its events out."""

import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace

from tpt_fast.camera.events import Event
from tpt_fast.camera.feeds import Arrival, Boxes
from tpt_fast.camera.keeping import KeptStream
from tpt_fast.camera.settings import Viewpoint
from tpt_fast.camera.sight import Sight
from tpt_fast.camera.tracking import Confirmation, Stillness
from tpt_fast.classifier import Classifier
from tpt_fast.errors import ImageError, SettingsError
from tpt_fast.pipeline.lessons import Lessons
from tpt_fast.prediction import Prediction
from tpt_fast.vision.decode import Picture
from tpt_fast.vision.regions import check_region, cut

_FORGET_BOX_FRAMES = 100
_FROZEN_TIMEOUTS = 3  # a camera may repeat a still scene exactly until its next key frame
_BOXES = "boxes"


@dataclass
class _Track:
    stillness: Stillness
    confirmation: Confirmation
    answer: Prediction | None = None
    lessons: Lessons = ()  # those under which it was given
    last_frame: int = 0
    failing: bool = False
    blind_times: list[float] = field(default_factory=list)  # of the frames in a row that showed nothing
    is_unknown: bool = False


class Scene:
    """Each fixed region has a stream of its own. A detector's boxes share one, as they come and go.

    It takes the place of the scene `before`, and goes on with each region that is the same in both.
    """

    def __init__(self, viewpoint: Viewpoint, classifier: Classifier, before: "Scene | None" = None) -> None:
        self.viewpoint, self.classifier = viewpoint, classifier
        self._rules = rules = viewpoint.rules
        self._tracks: dict[str | None, _Track] = {}
        self._box_tracks: dict[str | None, _Track] = {}
        self._sight = Sight(rules.min_detail, _FROZEN_TIMEOUTS * viewpoint.intake.timeout)
        self._frames, self._is_held = 0, False
        if rules.state:
            rules.state.mkdir(parents=True, exist_ok=True)
        if before:
            before.save()
            self._go_on_from(before)
        earlier = before.kept if before else {}
        same = {name: earlier[name] for name in self._same_regions(before)}
        self.kept: Mapping[str | None, KeptStream] = {
            name: same.get(name) or KeptStream(viewpoint, name, box, classifier, earlier.get(name))
            for name, box in viewpoint.boxes.items()
        }
        """By region. The whole frame's is under None."""
        self.kept_for_boxes: KeptStream = KeptStream(
            viewpoint, _BOXES, None, classifier, before.kept_for_boxes if before else None
        )

    @property
    def all_kept(self) -> tuple[KeptStream, ...]:
        return *self.kept.values(), self.kept_for_boxes

    @property
    def is_undecided(self) -> bool:
        """Whether a fixed region has been seen, but never long enough to confirm anything."""
        tracks = (track for track in self._tracks.values() if track.answer or track.blind_times)
        return any(not (track.confirmation.standing or track.is_unknown) for track in tracks)

    def see(self, arrival: Arrival, picture: Picture, boxes: Boxes | None) -> Iterator[Event]:
        self._frames, self._is_held = self._frames + 1, arrival.held
        pixels = picture.pixels.cpu().numpy()
        base = Event("frame", self.viewpoint.name, arrival.time, dropped=arrival.dropped, picture=pixels)
        if boxes is None:
            reason = self._sight.blindness(pixels, arrival.time, arrival.held, self.viewpoint.regions.values())
            events = self._see_regions(replace(base, reason=reason), picture)
        else:
            events = self._see_boxes(base, picture, boxes)
        for event in events:
            yield replace(event, age=time.monotonic() - arrival.received)

    def interrupt(self) -> None:
        """Frames on either side of an outage are not in a row."""
        for track in (*self._tracks.values(), *self._box_tracks.values()):
            track.confirmation.interrupt()
            track.blind_times.clear()

    def save(self) -> None:
        for kept in self.all_kept:
            kept.save()

    def _go_on_from(self, before: "Scene") -> None:
        old, new = before.viewpoint, self.viewpoint
        if (old.rules.min_detail, old.intake, old.source) == (new.rules.min_detail, new.intake, new.source):
            self._sight = before._sight
        if old.rules == new.rules:
            self._tracks = {name: before._tracks[name] for name in self._same_regions(before) if name in before._tracks}

    def _same_regions(self, before: "Scene | None") -> list[str | None]:
        if not before or before.classifier is not self.classifier or before._rules.state != self._rules.state:
            return []
        return [name for name, box in self.viewpoint.boxes.items() if (name, box) in before.viewpoint.boxes.items()]

    def _see_regions(self, base: Event, picture: Picture) -> Iterator[Event]:
        for name, box in self.viewpoint.boxes.items():
            yield from self._follow(replace(base, roi=name, box=box), picture, self.kept[name], self._tracks)

    def _see_boxes(self, base: Event, picture: Picture, boxes: Boxes) -> Iterator[Event]:
        named = boxes.items() if isinstance(boxes, Mapping) else ((None, box) for box in boxes)
        for name, box in named:
            event = replace(base, roi=None if name is None else str(name), box=box)
            if name is not None:
                yield from self._follow(event, picture, self.kept_for_boxes, self._box_tracks)
            else:  # with no past, there is no change to confirm
                for lone in self._follow(event, picture, self.kept_for_boxes, {}):
                    yield lone if lone.error else replace(lone, kind="frame", confirmed=None, since=None)
        oldest = self._frames - _FORGET_BOX_FRAMES
        self._box_tracks = {name: track for name, track in self._box_tracks.items() if track.last_frame > oldest}

    def _follow(
        self, event: Event, picture: Picture, kept: KeptStream, tracks: dict[str | None, _Track]
    ) -> Iterator[Event]:
        rules = self._rules
        track = tracks.setdefault(event.roi, _Track(Stillness(rules.min_change), Confirmation(rules.confirm)))
        track.last_frame, was_failing, track.failing = self._frames, track.failing, False
        try:
            check_region(event.box)
            part = cut(picture, event.box)
        except (ImageError, SettingsError) as error:
            track.failing = True
            yield from [] if was_failing else [replace(event, kind="error", error=str(error), reason=None)]
            return
        yield self._unknown(event, track) if event.reason else self._answered(event, track, part, kept)

    def _unknown(self, event: Event, track: _Track) -> Event:
        """No model is asked, so no memory fills with such frames."""
        standing = track.confirmation.standing
        event = replace(event, kind="unknown", confirmed=standing.label if standing else None)
        track.confirmation.interrupt()
        track.answer = None
        if track.is_unknown:
            return event
        track.blind_times.append(event.time)
        if len(track.blind_times) < self._rules.confirm:
            return event
        track.is_unknown, track.confirmation.standing = True, None
        return replace(event, confirmed=None, previous=event.confirmed, since=track.blind_times[0])

    def _answered(self, event: Event, track: _Track, part: Picture, kept: KeptStream) -> Event:
        track.blind_times.clear()
        if track.lessons is not (lessons := kept.stream.lessons):
            track.answer, track.lessons = None, lessons
        changed = track.stillness.has_changed(part.pixels, event.time, track.answer)
        # One slip, reused, must not confirm itself. A held frame would only get the same answer again.
        reused = not changed and (self._is_held or not track.confirmation.is_pending)
        answer = track.answer = track.answer if reused and track.answer else kept.classify(part)
        before = track.confirmation.standing.label if track.confirmation.standing else None
        event = replace(event, prediction=answer, reused=reused, confirmed=before)
        since = track.confirmation.confirms(answer, event.time)
        if since is None:
            return event
        track.is_unknown = False
        return replace(event, kind="change", confirmed=answer.label, previous=before, since=since)
