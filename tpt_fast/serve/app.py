"""The routes."""

import time
from collections.abc import AsyncIterator, Callable, Coroutine, Iterator
from contextlib import asynccontextmanager, contextmanager
from pathlib import Path
from typing import Any, TypeVar

from fastapi import FastAPI, Request, Response
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from tpt_fast.classifier import Classifier
from tpt_fast.errors import ImageError, LabelError, SettingsError, TptFastError
from tpt_fast.methods import parse_method
from tpt_fast.serve import explanation, uploads
from tpt_fast.serve.labels import requested_labels
from tpt_fast.serve.metrics import Metrics
from tpt_fast.serve.service import Service, Slots
from tpt_fast.serve.web.access import guard
from tpt_fast.serve.web.site import json_response, new_site, refuse
from tpt_fast.serve.worker import Worker
from tpt_fast.stream import Stream

T = TypeVar("T")

_BINARY = {"type": "string", "format": "binary"}
_OPTIONS = uploads.Options.model_json_schema()["properties"]
# The route reads its own body, so that it can refuse first. FastAPI therefore has to be told what that holds.
_REQUEST = {
    "parameters": [{"name": name, "in": "query", "schema": schema} for name, schema in _OPTIONS.items()],
    "requestBody": {
        "required": True,
        "content": {
            "multipart/form-data": {"schema": {"type": "object", "properties": {"image": _BINARY, **_OPTIONS}}},
            "application/octet-stream": {"schema": _BINARY},
        },
    },
}
_REFUSALS: dict[int | str, dict[str, Any]] = {
    400: {"description": "There is no picture"},
    401: {"description": "The token is missing or wrong"},
    413: {"description": "The body is too large"},
    422: {"description": "The picture, a label or an option cannot be used"},
    503: {"description": "The queue is full: see Retry-After"},
}


def create_app(classifier: Classifier, *, token: str | None = None, queue: int = 32, max_body: int = 2**25) -> FastAPI:
    metrics, slots, previews = Metrics(), Slots(queue), Worker("previews")
    service = Service(classifier, queue, metrics.batch.observe)
    metrics.queue.set_function(lambda: slots.taken)
    metrics.streams.set_function(lambda: service.stream_count)

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        yield
        service.close()
        previews.close()

    async def queued(request: Request, work: Callable[[uploads.Upload], Coroutine[Any, Any, T]]) -> T:
        uploads.check_declared_size(request, max_body)
        with slots.one(), _as_refusals():
            return await uploads.while_connected(request, work(await uploads.read_upload(request, max_body)))

    app, guarded = new_site(Path(__file__).parent / "page", lifespan), [guard(token)]

    @app.post("/classify", dependencies=guarded, openapi_extra=_REQUEST, responses=_REFUSALS)
    async def classify(request: Request) -> Response:
        """The result row of one picture, as `tpt-fast classify --format jsonl` prints it."""
        start = time.perf_counter()
        row = await queued(request, lambda upload: _answer(service, upload))
        metrics.requests.labels(200).inc()
        metrics.seconds.observe(time.perf_counter() - start)
        return json_response(row)

    @app.post("/preview", dependencies=guarded, include_in_schema=False)
    async def preview(request: Request) -> Response:
        jpeg = await queued(request, lambda upload: previews.run(lambda: explanation.preview(upload.image)))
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


async def _answer(service: Service, upload: uploads.Upload) -> dict[str, Any]:
    options, labels = upload.options, None
    if options.labels:
        labels = await run_in_threadpool(requested_labels, "\n".join(options.labels), service.classifier.labels)
    method = parse_method(options.method) if options.method else None
    prediction, predictor = await service.classify(upload.image, labels, method, options.stream)
    row = prediction.row(upload.source, options.top)
    if isinstance(predictor, Stream):
        row |= {"stream": options.stream, "remembered": predictor.remembered}
    return row | {"explanation": explanation.explain(prediction, predictor, options.top)} if options.explain else row


@contextmanager
def _as_refusals() -> Iterator[None]:
    try:
        yield
    except ClientDisconnect:
        raise HTTPException(499, "the client left") from None  # nginx's number; only /metrics sees it
    except TptFastError as error:
        status = 422 if isinstance(error, ImageError | LabelError | SettingsError) else 500
        raise HTTPException(status, str(error)) from error
