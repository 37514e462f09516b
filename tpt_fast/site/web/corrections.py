"""Lessons and regions from the page. Each call waits for its turn between two frames, and for the disk."""

import logging
from collections.abc import Callable
from concurrent.futures import CancelledError
from contextlib import suppress
from pathlib import Path

from fastapi import HTTPException

from tpt_fast.camera.keeping import KeptStream
from tpt_fast.camera.scene import Scene
from tpt_fast.camera.snapshots import jpeg_of
from tpt_fast.camera.states import thumbnail_path
from tpt_fast.site.running import Site
from tpt_fast.storage.atomic import replace_file
from tpt_fast.vision.decode import read
from tpt_fast.vision.regions import Region

_THUMBNAIL_SIDE, _THUMBNAIL_QUALITY = 240, 80


class Corrections:
    def __init__(self, site: Site) -> None:
        self._site = site

    def teach(self, camera: str, region: str | None, image: bytes, label: str | None) -> dict[str, str | None]:
        picture = read(image, view_size=self.kept(camera, region).stream.view_size())

        def teach() -> tuple[str, str | None]:
            kept = self.kept(camera, region)
            return kept.teach(picture, label), kept.stream.lessons[-1].label

        lesson_id, name = self._between_frames(teach)
        pixels = picture.pixels.numpy()
        try:
            thumbnail = jpeg_of(pixels, max(pixels.shape[:2]) // _THUMBNAIL_SIDE, _THUMBNAIL_QUALITY)
            replace_file(self.thumbnail(lesson_id), thumbnail)
        except OSError as error:
            logging.getLogger("tpt_fast").warning("A lesson is kept without its picture: %s", error)
        return {"id": lesson_id, "label": name}

    def unteach(self, lesson_id: str) -> None:
        thumbnail = self.thumbnail(lesson_id)
        self._between_frames(lambda: self._holder_of(lesson_id)[1].unteach(lesson_id))
        with suppress(OSError):  # one that was taught from Python has none
            thumbnail.unlink()

    def thumbnail(self, lesson_id: str) -> Path:
        folder = self._holder_of(lesson_id)[0].viewpoint.rules.state
        if folder is None:
            raise HTTPException(404, "no picture is kept without a `state` folder")
        return thumbnail_path(folder, lesson_id)

    def draw(self, camera: str, region: str, box: Region | None) -> None:
        def draw() -> None:
            self.kept(camera, region) if box is None else self.scene(camera)
            self._site.draw(camera, region, box)

        self._between_frames(draw)

    def scene(self, camera: str) -> Scene:
        if (scene := self._site.scenes.get(camera)) is None:
            raise HTTPException(404, f"there is no camera {camera!r}")
        return scene

    def kept(self, camera: str, region: str | None) -> KeptStream:
        if region not in (kept := self.scene(camera).kept):
            names = ", ".join(filter(None, kept)) or "none"
            raise HTTPException(404, f"name one of this camera's regions; it has {names}")
        return kept[region]

    def _holder_of(self, lesson_id: str) -> tuple[Scene, KeptStream]:
        for scene in self._site.scenes.values():
            for kept in scene.kept.values():
                if any(each.id == lesson_id for each in kept.stream.lessons):
                    return scene, kept
        raise HTTPException(404, "there is no such lesson")

    def _between_frames[Result](self, work: Callable[[], Result]) -> Result:
        try:
            return self._site.call(work).result()
        except CancelledError:
            raise HTTPException(503, "the watch has ended") from None
