"""How each region of a site stands."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from tpt_fast.camera.events import Event
from tpt_fast.camera.settings import Viewpoint
from tpt_fast.camera.snapshots import region_jpeg
from tpt_fast.vision.regions import Region

type Place = tuple[str, str | None]
"""A camera, and a region of it or None for its whole frame."""

_SNAPSHOT_SIDE, _SNAPSHOT_QUALITY = 1280, 85


@dataclass(frozen=True, eq=False)
class Standing:
    place: Place
    box: Region | None
    row: Mapping[str, Any] | None = None
    """That of its last `change` or `unknown`."""
    is_current: bool = False
    """Whether frames bear the row out. After an outage, not until one agrees with it."""


class Board:
    """One thread writes it. `standings` is replaced and never changed, so any thread may read it."""

    def __init__(self) -> None:
        self.standings: Mapping[Place, Standing] = {}
        self.snapshots: dict[Place, bytes] = {}
        """A JPEG for each standing's row."""

    def arrange(self, cameras: Sequence[tuple[Viewpoint, Sequence[str]]]) -> None:
        """For these viewpoints and their labels. A row stays if its region and its label do."""
        standings = {}
        for viewpoint, labels in cameras:
            for region, box in viewpoint.boxes.items():
                new = Standing((viewpoint.name, region), box)
                old = self.standings.get(new.place, new)
                stays = old.box == box and old.row is not None and old.row["label"] in (None, *labels)
                standings[new.place] = old if stays else new
        for place in set(self.snapshots) - {place for place, each in standings.items() if each.row}:
            del self.snapshots[place]
        self.standings = standings

    def note(self, event: Event, row: Mapping[str, Any]) -> None:
        place = event.source, event.roi
        if event.kind == "offline":
            self._set([each for each in self.standings if each[0] == event.source], is_current=False)
        elif event.kind == "error" and event.box is not None:
            self._set([place], is_current=False)
        elif event.since is not None:
            self.snapshots[place] = region_jpeg(event, _SNAPSHOT_SIDE, _SNAPSHOT_QUALITY)
            self._set([place], row=row, is_current=True)
        elif event.is_routine and not (old := self.standings[place]).is_current and _agree(old.row, row):
            self._set([place], is_current=True)

    def _set(self, places: Sequence[Place], **changes: Any) -> None:
        self.standings = {**self.standings, **{place: replace(self.standings[place], **changes) for place in places}}


def _agree(confirmed: Mapping[str, Any] | None, row: Mapping[str, Any]) -> bool:
    return confirmed is not None and (confirmed["label"], "reason" in confirmed) == (row["label"], "reason" in row)
