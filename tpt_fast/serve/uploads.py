"""A request's picture and options, from the body and query or from a form, and its client's leaving."""

import asyncio
from collections.abc import Coroutine
from typing import Any, NamedTuple

from fastapi import HTTPException, Request
from pydantic import BaseModel, Field, ValidationError
from starlette.datastructures import UploadFile
from starlette.requests import ClientDisconnect
from starlette.types import Message

_UPLOAD_SECONDS = 60
_PAUSE_SECONDS = 5  # a stalled upload holds a place in the queue


class Choice(BaseModel):
    labels: list[str] | None = Field(None, description="Repeat it, or write one label a line. Left out, the server's.")
    method: str | None = Field(None, max_length=500, description="As on the command line. Left out, the server's.")


class Options(Choice):
    stream: str | None = Field(None, max_length=200, description="Whose lessons count, and whose memory learns.")
    top: int = Field(5, ge=1, description="How many labels `top` lists.")
    explain: bool = Field(False, description="Add the scores before and after tuning, and the views.")


class LessonOptions(Choice):
    stream: str = Field(max_length=200, description="The stream to teach.")
    label: str | None = Field(None, description="The picture's right label.")
    none: bool = Field(False, description="In place of `label`: no label is right.")


class Upload[Kind: BaseModel](NamedTuple):
    source: str
    image: bytes
    options: Kind


def described(kind: type[BaseModel]) -> dict[str, Any]:
    """For OpenAPI. A route reads its own body, so that it can refuse first, and FastAPI does not see what it holds."""
    binary, options = {"type": "string", "format": "binary"}, kind.model_json_schema()["properties"]
    return {
        "parameters": [{"name": name, "in": "query", "schema": each} for name, each in options.items()],
        "requestBody": {
            "required": True,
            "content": {
                "multipart/form-data": {"schema": {"type": "object", "properties": {"image": binary, **options}}},
                "application/octet-stream": {"schema": binary},
            },
        },
    }


def check_declared_size(request: Request, limit: int) -> None:
    if int(request.headers.get("content-length", 0)) > limit:
        raise _too_large(limit)


async def read_upload[Kind: BaseModel](request: Request, limit: int, kind: type[Kind]) -> Upload[Kind]:
    received = 0

    async def receive() -> Message:
        nonlocal received
        async with asyncio.timeout(_PAUSE_SECONDS):
            message = await request.receive()
        received += len(message.get("body", b""))
        if received > limit:  # a chunked body declares no size
            raise _too_large(limit)
        return message

    try:
        async with asyncio.timeout(_UPLOAD_SECONDS):
            source, image, fields = await _read(Request(request.scope, receive), limit)
    except TimeoutError:
        raise HTTPException(
            408, f"the upload paused for {_PAUSE_SECONDS} s, or took over {_UPLOAD_SECONDS} s"
        ) from None
    if not image:
        raise HTTPException(400, "there is no picture: send it as the body, or as the form's file `image`")
    return Upload(source, image, _options([*request.query_params.multi_items(), *fields], kind))


async def while_connected[T](request: Request, work: Coroutine[Any, Any, T]) -> T:
    """For a request whose body has been read. If its client leaves, `work` is cancelled."""

    async def departure() -> None:
        while (await request.receive())["type"] != "http.disconnect":
            pass

    working, leaving = asyncio.create_task(work), asyncio.create_task(departure())
    try:
        await asyncio.wait([working, leaving], return_when=asyncio.FIRST_COMPLETED)
        if not working.done():
            raise ClientDisconnect
        return working.result()
    finally:
        working.cancel()
        leaving.cancel()


async def _read(request: Request, limit: int) -> tuple[str, bytes, list[tuple[str, str]]]:
    if not request.headers.get("content-type", "").lower().startswith("multipart/form-data"):
        return "body", await request.body(), []
    async with request.form(max_files=1, max_fields=20_010, max_part_size=limit) as form:
        fields = [(name, value) for name, value in form.multi_items() if isinstance(value, str)]
        for _, file in form.multi_items():
            if isinstance(file, UploadFile):
                if file.filename and not file.size:
                    raise HTTPException(400, f"the file {file.filename} is empty")
                return file.filename or "upload", await file.read(), fields
    return "", b"", []


def _options[Kind: BaseModel](fields: list[tuple[str, str]], kind: type[Kind]) -> Kind:
    """A form sends its empty boxes too, and they count as left out."""
    given = {name: value for name, value in fields if value}
    labels = [value for name, value in fields if name == "labels" and value]
    if unknown := given.keys() - kind.model_fields.keys():
        raise HTTPException(422, f"there is no option {min(unknown)!r}; there are: {', '.join(kind.model_fields)}")
    try:
        return kind.model_validate(given | {"labels": labels or None})
    except ValidationError as error:
        raise HTTPException(422, "; ".join(f"{each['loc'][0]}: {each['msg']}" for each in error.errors()[:5])) from None


def _too_large(limit: int) -> HTTPException:
    return HTTPException(413, f"the upload is over the limit of {limit / 2**20:g} MB")
