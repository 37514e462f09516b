"""The routes."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable, Coroutine, Iterator
from contextlib import asynccontextmanager, contextmanager
from pathlib import Path
from typing import Any

from fastapi import FastAPI, Request, Response
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from pydantic import BaseModel
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from tpt_fast.classifier import Classifier
from tpt_fast.errors import ImageError, LabelError, SettingsError, TptFastError
from tpt_fast.labels.names import Labels
from tpt_fast.methods import Method, parse_method
from tpt_fast.pipeline.lessons import Lesson
from tpt_fast.serve import explanation, uploads
from tpt_fast.serve.labels import requested_labels
from tpt_fast.serve.metrics import Metrics
from tpt_fast.serve.service import Service, Slots
from tpt_fast.serve.uploads import Choice, LessonOptions, Options, Upload
from tpt_fast.serve.web.access import guard
from tpt_fast.serve.web.site import json_response, new_site, refuse
from tpt_fast.serve.worker import Worker
from tpt_fast.stream import Stream

_SAVE_SECONDS = 3600  # a full memory is 30 MB, and SD cards wear out
_REFUSALS: dict[int | str, dict[str, Any]] = {
    400: {"description": "There is no picture"},
    401: {"description": "The token is missing or wrong"},
    413: {"description": "The body is too large"},
    422: {"description": "The picture, a label or an option cannot be used"},
    503: {"description": "The queue is full: see Retry-After"},
}


def create_app(
    classifier: Classifier,
    *,
    token: str | None = None,
    queue: int = 32,
    max_body: int = 2**25,
    state: Path | None = None,
) -> FastAPI:
    metrics, slots, previews = Metrics(), Slots(queue), Worker("previews")
    service = Service(classifier, state, queue, metrics.batch.observe)
    metrics.queue.set_function(lambda: slots.taken)
    metrics.streams.set_function(lambda: len(service.streams))

    async def keep_saving() -> None:
        while True:
            await asyncio.sleep(_SAVE_SECONDS)
            await run_in_threadpool(service.streams.save)

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        saving = asyncio.create_task(keep_saving())
        yield
        saving.cancel()
        service.close()
        previews.close()

    async def queued[Kind: BaseModel, T](
        request: Request, kind: type[Kind], work: Callable[[Upload[Kind]], Coroutine[Any, Any, T]]
    ) -> T:
        uploads.check_declared_size(request, max_body)
        with slots.one(), _as_refusals():
            return await uploads.while_connected(request, work(await uploads.read_upload(request, max_body, kind)))

    app, guarded = new_site(Path(__file__).parent / "page", lifespan), [guard(token)]

    @app.post("/classify", dependencies=guarded, openapi_extra=uploads.described(Options), responses=_REFUSALS)
    async def classify(request: Request) -> Response:
        """The result row of one picture, as `tpt-fast classify --format jsonl` prints it."""
        start = time.perf_counter()
        row = await queued(request, Options, lambda upload: _answer(service, upload))
        metrics.requests.labels(200).inc()
        metrics.seconds.observe(time.perf_counter() - start)
        return json_response(row)

    @app.post("/lessons", dependencies=guarded, openapi_extra=uploads.described(LessonOptions), responses=_REFUSALS)
    async def teach(request: Request) -> Response:
        """Teaches a stream the right label of one picture."""
        return json_response(await queued(request, LessonOptions, lambda upload: _lesson(service, upload)))

    @app.get("/lessons", dependencies=guarded)
    async def lessons(stream: str = "") -> Response:
        """A stream's lessons, oldest first."""
        return json_response({"lessons": list(map(_shown, service.streams.lessons(_named(stream))))})

    @app.delete("/lessons/{lesson_id}", dependencies=guarded)
    async def unteach(lesson_id: str, stream: str = "") -> Response:
        """Undoes a lesson, and lists the rest."""
        if all(each.id != lesson_id for each in service.streams.lessons(_named(stream))):
            raise HTTPException(404, "the stream has no such lesson")
        with _as_refusals():
            await service.unteach(stream, lesson_id)
        return await lessons(stream)

    @app.post("/preview", dependencies=guarded, include_in_schema=False)
    async def preview(request: Request) -> Response:
        jpeg = await queued(request, Options, lambda upload: previews.run(lambda: explanation.preview(upload.image)))
        return Response(jpeg, media_type="image/jpeg")

    @app.get("/health")
    async def health() -> dict[str, str]:
        return {"status": "ok", "backend": classifier.backend}

    @app.get("/settings", dependencies=guarded)
    async def settings() -> dict[str, Any]:
        """What a request gets when it names no labels or method, and what each method costs."""
        return explanation.describe(classifier)

    @app.get("/metrics", dependencies=guarded)
    async def prometheus() -> Response:
        return Response(generate_latest(metrics.registry), media_type=CONTENT_TYPE_LATEST)

    @app.exception_handler(HTTPException)
    async def count_and_refuse(request: Request, error: HTTPException) -> Response:
        if request.url.path == "/classify":
            metrics.requests.labels(error.status_code).inc()
        return await refuse(request, error)

    return app


async def _chosen(service: Service, options: Choice) -> tuple[Labels | None, Method | None]:
    labels = None
    if options.labels:
        labels = await run_in_threadpool(requested_labels, "\n".join(options.labels), service.classifier.labels)
    return labels, parse_method(options.method) if options.method else None


async def _answer(service: Service, upload: Upload[Options]) -> dict[str, Any]:
    options = upload.options
    prediction, predictor = await service.classify(upload.image, *await _chosen(service, options), options.stream)
    row = prediction.row(upload.source, options.top)
    if isinstance(predictor, Stream):
        row |= {"stream": options.stream, "remembered": predictor.remembered, "lessons": len(predictor.lessons)}
    return row | {"explanation": explanation.explain(prediction, predictor, options.top)} if options.explain else row


async def _lesson(service: Service, upload: Upload[LessonOptions]) -> dict[str, Any]:
    options = upload.options
    if (options.label is None) != options.none:
        raise HTTPException(422, "give either `label`, or `none=true` for a picture that has none of the labels")
    return _shown(
        (await service.teach(upload.image, *await _chosen(service, options), options.stream, options.label))[-1]
    )


def _shown(lesson: Lesson) -> dict[str, Any]:
    return {"id": lesson.id, "label": lesson.label}


def _named(stream: str) -> str:
    if not stream:
        raise HTTPException(422, "name the stream, as in ?stream=door")
    return stream


@contextmanager
def _as_refusals() -> Iterator[None]:
    try:
        yield
    except ClientDisconnect:
        raise HTTPException(499, "the client left") from None  # nginx's number; only /metrics sees it
    except TptFastError as error:
        status = 422 if isinstance(error, ImageError | LabelError | SettingsError) else 500
        raise HTTPException(status, str(error)) from error
