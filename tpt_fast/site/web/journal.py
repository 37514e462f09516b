"""What the page shows of a site's recent past. It is in memory alone, and bounded."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from tpt_fast.camera.events import Event
from tpt_fast.camera.scene import Scene
from tpt_fast.site.plan import SitePlan
from tpt_fast.site.web.album import Album

MAX_CHANGES = 20
MAX_SHOT_BYTES = 32_000_000
"""Of all albums together."""


@dataclass
class Diary:
    """One camera's."""

    scene: Scene
    status: str = "connecting"
    problem: str | None = None
    """Why it is offline."""
    newest: Event | None = None
    """The last with a picture. No other whole frame is held."""
    changes: tuple[Mapping[str, Any], ...] = ()
    """Rows, the newest first."""
    latest: dict[str | None, Mapping[str, Any]] = field(default_factory=dict)
    """By region: the row of its newest frame."""
    albums: Mapping[str | None, Album] = field(default_factory=dict)

    def turn_to(self, scene: Scene, bytes_an_album: int) -> None:
        """What is known of a region stays while its box does."""
        same = [
            name for name, box in scene.viewpoint.boxes.items() if (name, box) in self.scene.viewpoint.boxes.items()
        ]
        kept = {name: album for name, album in self.albums.items() if name in same}
        self.albums = {name: kept.get(name) or Album(bytes_an_album) for name in scene.viewpoint.boxes}
        for album in self.albums.values():
            album.most_bytes = bytes_an_album
        self.scene, self.latest = scene, {name: row for name, row in self.latest.items() if name in same}


class Journal:
    """The cameras' thread writes it, and any other may read it. While the site has no page, it holds no pictures."""

    def __init__(self) -> None:
        self.diaries: Mapping[str, Diary] = {}
        self._is_shown = False

    def arrange(self, plan: SitePlan, scenes: Mapping[str, Scene]) -> None:
        self._is_shown = plan.page is not None
        diaries = {name: self.diaries.get(name) or Diary(scene) for name, scene in scenes.items()}
        share = MAX_SHOT_BYTES // sum(len(scene.kept) for scene in scenes.values())
        for name, diary in diaries.items():
            if not self._is_shown:
                diary.newest, diary.albums = None, {}
            diary.turn_to(scenes[name], share)
        self.diaries = diaries

    def hear(self, event: Event, row: Mapping[str, Any] | None) -> None:
        diary = self.diaries[event.source]
        if event.kind != "error":
            diary.status, diary.problem = "offline" if event.kind == "offline" else "online", event.error
        if not event.is_routine:
            diary.changes = (event.row(1), *diary.changes[: MAX_CHANGES - 1])
        if event.picture is not None and self._is_shown:
            diary.newest, diary.latest[event.roi] = event, event.row(1)
            diary.albums[event.roi].consider(event)
