"""Who may call. Nothing here reads a request's body."""

import ipaddress
import secrets
from urllib.parse import urlsplit

from fastapi import HTTPException, Request


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def check_caller(request: Request, token: str | None, offered: str | None) -> None:
    if token is not None:
        if not secrets.compare_digest((offered or "").encode(), token.encode()):
            raise HTTPException(401, "send the header Authorization: Bearer TOKEN", {"WWW-Authenticate": "Bearer"})
        return
    # Any web page can make its visitor's browser call loopback, under our name or under one of its own.
    host, origin = request.headers.get("host", ""), request.headers.get("origin")
    try:
        is_local = is_loopback(urlsplit(f"//{host}").hostname or "") and (not origin or urlsplit(origin).netloc == host)
    except ValueError:
        is_local = False
    if not is_local:
        raise HTTPException(
            403, "without a token, the server answers only under a loopback name, and only its own page"
        )
