"""One source under one set of labels: its frames in, its events out."""

import logging
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from tpt_fast.camera.events import Event
from tpt_fast.camera.feeds import Arrival, Boxes
from tpt_fast.camera.states import state_path
from tpt_fast.camera.tracking import Confirmation, Stillness
from tpt_fast.classifier import Classifier
from tpt_fast.errors import DamagedStateError, ImageError, SettingsError, StateError
from tpt_fast.prediction import Prediction
from tpt_fast.storage.files import file_stem
from tpt_fast.stream import Stream
from tpt_fast.vision.decode import Picture
from tpt_fast.vision.regions import Region, check_region, cut

_FORGET_BOX_FRAMES = 100
_BOXES = "boxes"

_log = logging.getLogger("tpt_fast")


@dataclass
class _Track:
    stillness: Stillness
    confirmation: Confirmation
    answer: Prediction | None = None
    last_frame: int = 0
    failing: bool = False


@dataclass(frozen=True)
class Rules:
    confirm: int
    min_change: float
    state: Path | None


class Scene:
    """Each fixed region has a stream of its own. A detector's boxes share one, as they come and go."""

    def __init__(
        self, source: str, identity: str, classifier: Classifier, regions: Mapping[str, Region], rules: Rules
    ) -> None:
        self.classifier = classifier
        self._source, self._identity, self._rules = source, identity, rules
        self._regions: Mapping[str | None, Region | None] = {**regions} or {None: None}  # type: ignore[dict-item]
        self._streams: dict[Path, Stream] = {}
        self._unsaved: set[Stream] = set()
        self._fixed_streams = {name: self._open_stream(name, box) for name, box in self._regions.items()}
        self._box_stream = self._open_stream(_BOXES, None)
        self._tracks: dict[str | None, _Track] = {}
        self._box_tracks: dict[str | None, _Track] = {}
        self._frames, self._is_held = 0, False

    @property
    def is_undecided(self) -> bool:
        """Whether a fixed region has been seen, but never long enough to confirm a label."""
        return any(track.answer and not track.confirmation.standing for track in self._tracks.values())

    def see(self, arrival: Arrival, picture: Picture, boxes: Boxes | None) -> Iterator[Event]:
        self._frames, self._is_held = self._frames + 1, arrival.held
        base = Event("frame", self._source, arrival.time, dropped=arrival.dropped, picture=picture.pixels.cpu().numpy())
        for event in self._see_regions(base, picture) if boxes is None else self._see_boxes(base, picture, boxes):
            yield replace(event, age=time.monotonic() - arrival.received)

    def interrupt(self) -> None:
        """Frames on either side of an outage are not in a row."""
        for track in (*self._tracks.values(), *self._box_tracks.values()):
            track.confirmation.interrupt()

    def save(self) -> None:
        """A full disk is no reason to stop watching."""
        for path, stream in self._streams.items():
            try:
                if stream in self._unsaved and stream.remembered:
                    stream.save(path)
                self._unsaved.discard(stream)
            except (OSError, StateError) as error:
                _log.warning("A stream's state was not saved: %s", error)

    def _see_regions(self, base: Event, picture: Picture) -> Iterator[Event]:
        for name, box in self._regions.items():
            yield from self._follow(replace(base, roi=name, box=box), picture, self._fixed_streams[name], self._tracks)

    def _see_boxes(self, base: Event, picture: Picture, boxes: Boxes) -> Iterator[Event]:
        named = boxes.items() if isinstance(boxes, Mapping) else ((None, box) for box in boxes)
        for name, box in named:
            event = replace(base, roi=None if name is None else str(name), box=box)
            if name is not None:
                yield from self._follow(event, picture, self._box_stream, self._box_tracks)
            else:  # with no past, there is no change to confirm
                for lone in self._follow(event, picture, self._box_stream, {}):
                    yield lone if lone.error else replace(lone, kind="frame", confirmed=None, since=None)
        oldest = self._frames - _FORGET_BOX_FRAMES
        self._box_tracks = {name: track for name, track in self._box_tracks.items() if track.last_frame > oldest}

    def _follow(
        self, event: Event, picture: Picture, stream: Stream, tracks: dict[str | None, _Track]
    ) -> Iterator[Event]:
        rules = self._rules
        track = tracks.setdefault(event.roi, _Track(Stillness(rules.min_change), Confirmation(rules.confirm)))
        track.last_frame, was_failing, track.failing = self._frames, track.failing, False
        try:
            check_region(event.box)
            part = cut(picture, event.box)
        except (ImageError, SettingsError) as error:
            track.failing = True
            yield from [] if was_failing else [replace(event, kind="error", error=str(error))]
            return
        changed = track.stillness.has_changed(part.pixels, event.time, track.answer)
        # One slip, reused, must not confirm itself. A held frame would only get the same answer again.
        reused = not changed and (self._is_held or not track.confirmation.is_pending)
        answer = track.answer = track.answer if reused and track.answer else stream.classify(part)
        if not reused:
            self._unsaved.add(stream)
        before = track.confirmation.standing.label if track.confirmation.standing else None
        event = replace(event, prediction=answer, reused=reused, confirmed=before)
        since = track.confirmation.confirms(answer, event.time)
        yield (
            event
            if since is None
            else replace(event, kind="change", confirmed=answer.label, previous=before, since=since)
        )

    def _open_stream(self, name: str | None, box: Region | None) -> Stream:
        stream = self.classifier.stream()
        if self._rules.state:
            view = self._identity, name, [float(value) for value in box] if box else None
            path = state_path(self._rules.state, file_stem(self._source, name), view, stream)
            try:
                if path.exists():
                    stream.restore(path)
            except DamagedStateError as error:  # nobody is there to mend it
                _log.warning(
                    "%s. It is kept as %s, and the stream starts empty.", error, path.replace(f"{path}.damaged")
                )
            self._streams[path] = stream
        return stream
