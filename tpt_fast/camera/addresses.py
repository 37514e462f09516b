"""What a source's text refers to, and a name for it that is safe to show."""

import os
import re
import sys
from dataclasses import dataclass, field
from urllib.parse import quote, unquote_to_bytes

from tpt_fast.errors import SourceError

CAPTURE_FORMATS = ("v4l2", "video4linux2", "avfoundation", "dshow")

_URL = re.compile(r"([a-z][a-z0-9+]*)://(.*)", re.IGNORECASE | re.DOTALL)
_HOST = re.compile(r"(\[[0-9a-f:.]+\]|[^:@/\[\]]+)(:\d+)?", re.IGNORECASE)
_AUTHORITY_END = re.compile(r"/|\?(?=[\w-]+=)")
_SCHEME = re.compile(r"(?:\w+:/+)?")
_QUERY = re.compile(r"[?#].*", re.DOTALL)
# Some cameras take what others put in the query as part of the path.
_SECRET_IN_PATH = re.compile(r"((?:pass?|ps?w|\bp\b|pin|token|key|secret|auth|sig|code|cred|sess)[\w-]*=)[^&]*", re.I)

# These two decide the keys of saved states, so they must stay as they are.
_PASSWORD = re.compile(r"\A((?:\w+:/+)?+[^/:]*:).*@", re.DOTALL)
_PASSWORD_FIELD = re.compile(
    r"((?:pass(?:word|wd|phrase)?|ps?wd?|\bp|pin|loginpas|token|key|secret|auth|sig(?:nature)?)=)[^&]*", re.I
)


@dataclass(frozen=True)
class Address:
    name: str
    target: str = field(repr=False)
    """For FFmpeg alone, since it may hold a password."""
    identity: str = field(repr=False)
    """Tells it from other sources, and outlasts a new password. It may hold other secrets, so it is only hashed."""
    format: str | None = None
    scheme: str = "device"


def parse_address(source: str | int | os.PathLike[str], input_format: str | None = None) -> Address:
    text = str(source)
    if url := _URL.fullmatch(text.strip()):
        scheme = url[1].lower()
        login, place = _split_login(scheme, url[2])
        name = f"{url[1]}://{_without_query(place)}"
        return Address(name, f"{scheme}://{login}{place}", _identity(url[0]), input_format, scheme)
    if os.path.isfile(text):  # noqa: PTH113, as `Path` raises with the text if that is too long
        return Address(text, f"file:{text}", text, input_format, "file")  # or FFmpeg reads a colon as a protocol's
    if input_format:
        name = text if input_format in CAPTURE_FORMATS else hide_secrets(text)
        return Address(name, text, _identity(text), input_format)
    if text.isdecimal() or text.startswith(("/dev/video", "/dev/v4l/")):
        return _usb_camera(text)
    raise SourceError(f"{hide_secrets(text)} is not a file, a URL such as rtsp://host/path, or a camera's number")


def hide_secrets(text: str) -> str:
    """For what may be a mistyped URL: it keeps only what is no user part and no query, however it is read."""
    scheme = _SCHEME.match(text)[0]  # type: ignore[index]
    login, at, place = text.removeprefix(scheme).rpartition("@")
    if "?" in login or _SECRET_IN_PATH.search(login):
        return f"{scheme}***"
    return scheme + "***@" * bool(at) + _without_query(place)


def _without_query(place: str) -> str:
    return _SECRET_IN_PATH.sub(r"\1***", _QUERY.sub("", place))


def _identity(text: str) -> str:
    return _PASSWORD_FIELD.sub(r"\1***", _PASSWORD.sub(r"\1***@", text, count=1))


def _usb_camera(text: str) -> Address:
    if sys.platform == "win32":
        raise SourceError('on Windows a camera goes by its name: --input-format dshow "video=Integrated Camera"')
    if sys.platform == "darwin":
        return Address(text, text, text, "avfoundation")
    return Address(text, f"/dev/video{text}" if text.isdecimal() else text, text, "v4l2")


def _split_login(scheme: str, rest: str) -> tuple[str, str]:
    """People paste passwords as they are, so the last @ ends the login. One that is already escaped stays so."""
    head = _AUTHORITY_END.split(rest)[0]
    host = _HOST.fullmatch(head)
    if "@" not in rest or (host and not host[2]):
        return "", rest
    if host or ("@" in head and "@" in rest.removeprefix(head)):
        raise SourceError(
            f"an address that starts with {scheme}:// can be read two ways; "
            "write %40 for an @ in the password, path or query, and %2F or %3F for a / or ? in the password"
        )
    login, _, place = rest.rpartition("@")
    return ":".join(quote(unquote_to_bytes(part), safe="") for part in login.split(":", 1)) + "@", place
