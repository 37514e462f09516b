"""What a source's text refers to, and a name for it that is safe to show."""

import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import quote, unquote_to_bytes

from tpt_fast.errors import SourceError

_URL = re.compile(r"([a-z][a-z0-9+]*)://(.*)", re.IGNORECASE | re.DOTALL)
_HOST = re.compile(r"(\[[0-9a-f:.]+\]|[^:@/\[\]]+)(:\d+)?", re.IGNORECASE)
_PASSWORD = re.compile(r"\A((?:\w+:/+)?+[^/:]*:).*@", re.DOTALL)
# Many cameras take the password in the path or the query.
_SECRET = re.compile(
    r"((?:pass(?:word|wd|phrase)?|ps?wd?|\bp|pin|loginpas|token|key|secret|auth|sig(?:nature)?)=)[^&]*", re.I
)


@dataclass(frozen=True)
class Address:
    name: str
    target: str = field(repr=False)
    """For FFmpeg alone, since it may hold a password."""
    format: str | None = None
    scheme: str = "device"


def parse_address(source: str | int | os.PathLike[str], input_format: str | None = None) -> Address:
    text = str(source)
    if url := _URL.fullmatch(text.strip()):
        scheme = url[1].lower()
        return Address(hide_secrets(url[0]), f"{scheme}://{_escape_login(url[2], url[0])}", input_format, scheme)
    if Path(text).is_file():
        return Address(text, f"file:{text}", input_format, "file")  # or FFmpeg reads a colon as a protocol's
    if input_format:
        return Address(hide_secrets(text), text, input_format)
    if text.isdecimal() or text.startswith(("/dev/video", "/dev/v4l/")):
        return Address(text, f"/dev/video{text}" if text.isdecimal() else text, "v4l2")
    raise SourceError(f"{hide_secrets(text)} is not a file, a URL such as rtsp://host/path, or a camera's number")


def hide_secrets(text: str) -> str:
    return _SECRET.sub(r"\1***", _PASSWORD.sub(r"\1***@", text, count=1))


def _escape_login(rest: str, url: str) -> str:
    """People paste passwords as they are, so the last @ ends the login. One that is already escaped stays so."""
    head, _, path = rest.partition("/")
    host = _HOST.fullmatch(head)
    if "@" not in rest or (host and not host[2]):
        return rest
    if host or ("@" in head and "@" in path):
        raise SourceError(
            f"{hide_secrets(url)} can be read two ways; "
            "write %40 for an @ in the password or path, and %2F for a / in the password"
        )
    login, _, place = rest.rpartition("@")
    return ":".join(quote(unquote_to_bytes(part), safe="") for part in login.split(":", 1)) + "@" + place
