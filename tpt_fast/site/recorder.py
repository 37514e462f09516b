"""What a site keeps on disk of its events: snapshots, and video with the labels drawn on."""

import logging
from collections.abc import Collection, Mapping
from pathlib import Path

import av

from tpt_fast.camera.events import Event
from tpt_fast.camera.recording import AnnotatedVideo
from tpt_fast.camera.snapshots import SnapshotFolder
from tpt_fast.site.plan import CameraPlan
from tpt_fast.storage.files import file_stem

_log = logging.getLogger("tpt_fast")


class Recorder:
    """A full disk ends the recording with a warning, and not the watch.

    It goes on with the videos of the recorder `before` that are still wanted, and never deletes one of `examples`.
    """

    def __init__(
        self, cameras: Mapping[str, CameraPlan], examples: Collection[Path], before: "Recorder | None" = None
    ) -> None:
        self._cameras = cameras
        self._videos: dict[str, AnnotatedVideo] = {}
        for number, (name, camera) in enumerate(cameras.items(), 1):
            if before and name in before._cameras and before._cameras[name].annotate == camera.annotate:
                self._videos |= {name: before._videos[name]} if name in before._videos else {}
            elif path := camera.annotate:
                is_shared = sum(each.annotate == path for each in cameras.values()) > 1
                own = path.with_stem(f"{path.stem}-{number}-{file_stem(name)}")
                self._videos[name] = AnnotatedVideo(own if is_shared else path)
        self._folders: dict[str, SnapshotFolder] = {}
        by_place: dict[Path, SnapshotFolder] = {}
        for name, camera in sorted(cameras.items(), key=lambda item: item[1].snapshots_mb):  # the least limit holds
            if camera.snapshots:
                folder = SnapshotFolder(camera.snapshots, camera.snapshots_mb * 1e6, examples)
                self._folders[name] = by_place.setdefault(camera.snapshots.resolve(), folder)

    def add(self, event: Event) -> dict[str, str]:
        """What it adds to the event's row."""
        if (event.prediction or event.reason) and event.source in self._videos:
            try:
                self._videos[event.source].add(event)
            except (OSError, av.FFmpegError) as error:
                self._videos.pop(event.source).abandon()
                _log.warning("The annotated video ends here: %s", error)
        if event.since is not None and event.source in self._folders:
            try:
                return {"snapshot": str(self._folders[event.source].save(event))}
            except OSError as error:
                _log.warning("A snapshot was not saved: %s", error)
        return {}

    def close(self, after: "Recorder | None" = None) -> None:
        """Ends the videos that the recorder `after` does not go on with."""
        for video in set(self._videos.values()).difference(after._videos.values() if after else ()):
            try:
                video.close()
            except (OSError, av.FFmpegError) as error:
                _log.warning("The annotated video lacks its end: %s", error)
