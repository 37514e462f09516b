"""An app with a page, whose visitors' browsers connect to nobody else."""

import json
from pathlib import Path
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.responses import FileResponse
from fastapi.staticfiles import StaticFiles
from fastapi_offline import FastAPIOffline
from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Lifespan, Message, Receive, Scope, Send

from tpt_fast import __version__

_POLICY = "default-src 'self'; img-src 'self' data: blob:; base-uri 'none'; form-action 'self'; frame-ancestors 'none'"
_DOCS_POLICY = f"{_POLICY}; script-src 'self' 'unsafe-inline'; style-src 'self' 'unsafe-inline'"  # as Swagger UI needs


def new_site(page: Path, lifespan: Lifespan[FastAPI] | None = None) -> FastAPI:
    """It serves `page`/index.html at /, that folder at /page, what pages share at /static, and /docs."""
    app = FastAPIOffline(title="tpt-fast", version=__version__, lifespan=lifespan, redoc_url=None)
    app.mount("/page", StaticFiles(directory=page))
    app.mount("/static", StaticFiles(directory=Path(__file__).parent / "static"))
    app.add_middleware(_with_headers)

    @app.get("/", include_in_schema=False)
    async def index() -> Response:
        return FileResponse(page / "index.html")

    app.exception_handler(HTTPException)(refuse)
    return app


async def refuse(_: Request, error: HTTPException) -> Response:
    return json_response({"error": error.detail}, error.status_code, error.headers)


def json_response(content: dict[str, Any], status: int = 200, headers: Any = None) -> Response:
    """In ASCII, as the commands print it."""
    return Response(json.dumps(content), status, headers, "application/json")


def _with_headers(app: ASGIApp) -> ASGIApp:
    async def wrapped(scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers["Content-Security-Policy"] = _DOCS_POLICY if scope["path"] == "/docs" else _POLICY
                headers["X-Content-Type-Options"] = "nosniff"
                headers["Cross-Origin-Resource-Policy"] = "same-origin"  # an <img> sends no Origin to check
                headers.setdefault("Cache-Control", "no-cache")  # or an upgraded page runs with its old scripts
            await send(message)

        await app(scope, receive, send_with_headers)

    return wrapped
