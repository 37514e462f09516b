"""The routes."""

import asyncio
from dataclasses import replace
from pathlib import Path
from typing import Annotated

from fastapi import APIRouter, FastAPI, Query, Request, Response
from fastapi.exceptions import RequestValidationError
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from pydantic import BaseModel, Field
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from tpt_fast.camera.events import Event
from tpt_fast.camera.snapshots import region_of
from tpt_fast.errors import ImageError, LabelError, SettingsError, TptFastError
from tpt_fast.serve import uploads
from tpt_fast.serve.web.access import guard
from tpt_fast.serve.web.site import json_response, new_site
from tpt_fast.site.reloading import Reloader
from tpt_fast.site.running import Site
from tpt_fast.site.web.album import teaching_jpeg
from tpt_fast.site.web.corrections import Corrections
from tpt_fast.site.web.journal import Journal
from tpt_fast.site.web.metrics import SiteMetrics
from tpt_fast.site.web.overview import STUCK_SECONDS, overview

_MAX_BODY = 16 * 2**20
_LIVE_SHORT_SIDE = 448

Box = Annotated[str, Query(pattern=r"^[0-9]{1,6}(,[0-9]{1,6}){3}$", description="LEFT,TOP,WIDTH,HEIGHT in pixels")]


class LessonOptions(BaseModel):
    camera: str
    region: str | None = Field(None, description="If the camera has regions. The picture is that part alone.")
    label: str | None = Field(None, description="The picture's right label.")
    none: bool = Field(False, description="In place of `label`: no label is right.")


def create_app(site: Site, journal: Journal, reloader: Reloader, token: str | None) -> FastAPI:
    app, guarded = new_site(Path(__file__).parent / "page"), APIRouter(dependencies=[guard(token)])
    corrections, metrics, one_lesson = Corrections(site), SiteMetrics(site, journal, reloader), asyncio.Lock()

    def newest(camera: str) -> Event:
        corrections.scene(camera)
        if not ((diary := journal.diaries.get(camera)) and (event := diary.newest)):
            raise HTTPException(404, "the camera has given no frame yet")
        return event

    @app.get("/health")
    async def health() -> Response:
        """503 if the cameras' loop is held up. A camera that is offline is counted, and is no reason to restart."""
        statuses, is_stuck = [each.status for each in journal.diaries.values()], site.seconds_held_up > STUCK_SECONDS
        report = {"status": "stuck" if is_stuck else "ok", "cameras": len(statuses), "online": statuses.count("online")}
        return json_response(report, 503 if is_stuck else 200)

    @guarded.get("/metrics")
    def prometheus() -> Response:
        return Response(generate_latest(metrics.registry), media_type=CONTENT_TYPE_LATEST)

    @guarded.get("/cameras")
    def cameras() -> Response:
        """All that the page shows, less the pictures."""
        return json_response(overview(site, journal, reloader.problem))

    @guarded.get("/frame")
    def frame(camera: str, region: str | None = None) -> Response:
        """The camera's newest frame, or that region of it, as a JPEG."""
        box = corrections.kept(camera, region).box if region else None
        return _jpeg(teaching_jpeg(region_of(replace(newest(camera), box=box)), _LIVE_SHORT_SIDE))

    @guarded.get("/shots/{shot_id}")
    async def shot(shot_id: str) -> Response:
        """One of the recent frames that /cameras lists."""
        albums = (album for diary in journal.diaries.values() for album in diary.albums.values())
        for each in (each for album in albums for each in album.shots if each.id == shot_id):
            return _jpeg(each.jpeg)
        raise HTTPException(404, "that frame has made way for newer ones")

    @guarded.post("/lessons", openapi_extra=uploads.described(LessonOptions))
    async def teach(request: Request) -> Response:
        """Teaches a region the right label of a picture. The page sends back the one it shows, so no newer is meant."""
        uploads.check_declared_size(request, _MAX_BODY)
        async with one_lesson:  # so that one upload is in memory at a time
            _, image, options = await uploads.read_upload(request, _MAX_BODY, LessonOptions)
            if (options.label is None) != options.none:
                raise HTTPException(422, "give either `label`, or `none=true` for a picture with none of the labels")
            lesson = await run_in_threadpool(corrections.teach, options.camera, options.region, image, options.label)
        return json_response(lesson)

    @guarded.get("/lessons/{lesson_id}")
    def lesson_picture(lesson_id: str) -> Response:
        """A small JPEG of what was taught."""
        try:
            return _jpeg(corrections.thumbnail(lesson_id).read_bytes())
        except OSError:
            raise HTTPException(404, "the lesson has no picture") from None

    @guarded.delete("/lessons/{lesson_id}")
    def unteach(lesson_id: str) -> Response:
        corrections.unteach(lesson_id)
        return json_response({})

    @guarded.put("/regions")
    def draw(camera: str, region: str, box: Box) -> Response:
        """Adds a region, or moves one that was drawn before."""
        numbers = tuple(map(int, box.split(",")))
        region_of(replace(newest(camera), box=numbers))  # which refuses one outside the picture
        corrections.draw(camera, region.strip(), numbers)
        return json_response({})

    @guarded.delete("/regions")
    def erase(camera: str, region: str) -> Response:
        """Removes a drawn region. Its lessons wait for another of that name."""
        corrections.draw(camera, region, None)
        return json_response({})

    app.include_router(guarded)
    for kind in (TptFastError, RequestValidationError, ClientDisconnect):
        app.add_exception_handler(kind, _refuse)
    return app


def _jpeg(data: bytes) -> Response:
    return Response(data, headers={"Cache-Control": "no-store"}, media_type="image/jpeg")


async def _refuse(_: Request, error: Exception) -> Response:
    if isinstance(error, RequestValidationError):
        causes = "; ".join(f"{each['loc'][-1]}: {each['msg']}" for each in error.errors())
        return json_response({"error": causes}, 422)
    is_theirs = isinstance(error, ImageError | LabelError | SettingsError | ClientDisconnect)
    return json_response({"error": str(error)}, 422 if is_theirs else 500)
