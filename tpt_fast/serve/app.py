"""The routes."""

import json
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Annotated, Any

from fastapi import Depends, FastAPI, Request, Response
from fastapi.responses import FileResponse
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer
from fastapi.staticfiles import StaticFiles
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException

from tpt_fast import __version__
from tpt_fast.classifier import Classifier
from tpt_fast.errors import ImageError, LabelError, SettingsError, TptFastError
from tpt_fast.labels.files import label_lines
from tpt_fast.labels.names import Labels
from tpt_fast.methods import METHODS, describe_method, parse_method
from tpt_fast.serve import uploads
from tpt_fast.serve.explanation import explain
from tpt_fast.serve.guards import check_caller
from tpt_fast.serve.metrics import Metrics
from tpt_fast.serve.service import Busy, Service, Slots
from tpt_fast.stream import Stream

_PAGE = Path(__file__).parent / "page"
_PAGE_POLICY = "default-src 'self'; img-src 'self' data:; frame-ancestors 'none'"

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
    metrics, slots = Metrics(), Slots(queue)
    service = Service(classifier, queue, metrics.batch.observe)
    metrics.queue.set_function(lambda: slots.taken)
    metrics.streams.set_function(lambda: service.stream_count)

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        yield
        service.close()

    async def guard(
        request: Request, offered: Annotated[HTTPAuthorizationCredentials | None, Depends(HTTPBearer(auto_error=False))]
    ) -> None:
        check_caller(request, token, offered.credentials if offered else None)

    app = FastAPI(title="tpt-fast", version=__version__, lifespan=lifespan, redoc_url=None)
    app.mount("/page", StaticFiles(directory=_PAGE))
    guarded = [Depends(guard)]

    @app.post("/classify", dependencies=guarded, openapi_extra=_REQUEST, responses=_REFUSALS)
    async def classify(request: Request) -> Response:
        """The result row of one picture, as `tpt-fast classify --format jsonl` prints it."""
        start = time.perf_counter()
        uploads.check_declared_size(request, max_body)
        with slots.one():
            row = await _answer(service, await uploads.read_upload(request, max_body))
        metrics.requests.labels(200).inc()
        metrics.seconds.observe(time.perf_counter() - start)
        return _json(row)

    @app.get("/health")
    async def health() -> dict[str, str]:
        return {"status": "ok", "backend": classifier.backend}

    @app.get("/settings", dependencies=guarded)
    async def settings() -> dict[str, Any]:
        """What a request gets when it names no labels or method."""
        model, method = str(classifier.engine.files.source), describe_method(classifier.method)
        return {"model": model, "labels": list(classifier.labels), "method": method, "methods": list(METHODS)}

    @app.get("/metrics", dependencies=guarded)
    async def prometheus() -> Response:
        return Response(generate_latest(metrics.registry), media_type=CONTENT_TYPE_LATEST)

    @app.get("/", include_in_schema=False)
    async def page() -> Response:
        return FileResponse(_PAGE / "index.html", headers={"Content-Security-Policy": _PAGE_POLICY})

    async def refuse(request: Request, error: Exception) -> Response:
        status, text, headers = _refusal(error)
        if request.url.path == "/classify":
            metrics.requests.labels(status).inc()
        return _json({"error": text}, status, headers)

    for kind in (HTTPException, TptFastError, Busy):
        app.add_exception_handler(kind, refuse)
    return app


async def _answer(service: Service, upload: uploads.Upload) -> dict[str, Any]:
    options, labels = upload.options, None
    if options.labels:
        labels = await run_in_threadpool(Labels.checked, label_lines("\n".join(options.labels)), "labels")
    method = parse_method(options.method) if options.method else None
    prediction, predictor = await service.classify(upload.image, labels, method, options.stream)
    row = prediction.row(upload.source, options.top)
    if isinstance(predictor, Stream):
        row |= {"stream": options.stream, "remembered": predictor.remembered}
    return row | {"explanation": explain(prediction, predictor, options.top)} if options.explain else row


def _refusal(error: Exception) -> tuple[int, str, Any]:
    if isinstance(error, HTTPException):
        return error.status_code, error.detail, error.headers
    if isinstance(error, Busy):
        return 503, "the queue is full; try again shortly", {"Retry-After": "1"}
    return 422 if isinstance(error, ImageError | LabelError | SettingsError) else 500, str(error), None


def _json(content: dict[str, Any], status: int = 200, headers: Any = None) -> Response:
    return Response(json.dumps(content), status, headers, "application/json")
