"""Who may call. Nothing here reads a request's body."""

import ipaddress
import secrets
from typing import Annotated
from urllib.parse import urlsplit

from fastapi import Depends, HTTPException, Request, params
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer

from tpt_fast.errors import SettingsError

_Offered = Annotated[HTTPAuthorizationCredentials | None, Depends(HTTPBearer(auto_error=False))]


def check_exposure(host: str, token: str | None) -> None:
    """Before listening on `host`."""
    if token is not None and not (token and token.isascii() and token.isprintable() and " " not in token):
        raise SettingsError("the token must be ASCII without spaces, and not empty")
    if token is None and not _is_loopback(host):
        raise SettingsError(f"others can reach {host or 'every address'}, so it needs a token: set TPT_FAST_TOKEN")


def guard(token: str | None) -> params.Depends:
    """For a route's `dependencies`."""

    async def check(request: Request, offered: _Offered) -> None:
        if token is None:
            _check_local(request)
        elif not secrets.compare_digest((offered.credentials if offered else "").encode(), token.encode()):
            raise HTTPException(401, "send the header Authorization: Bearer TOKEN", {"WWW-Authenticate": "Bearer"})

    return Depends(check)


def _check_local(request: Request) -> None:
    """Any web page can make its visitor's browser call loopback, under our name or under one of its own."""
    host, origin = request.headers.get("host", ""), request.headers.get("origin")
    try:
        is_local = _is_loopback(urlsplit(f"//{host}").hostname or "") and (
            not origin or urlsplit(origin).netloc == host
        )
    except ValueError:
        is_local = False
    if not is_local:
        raise HTTPException(
            403, "without a token, the server answers only under a loopback name, and only its own page"
        )


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"
