"""The tables of a site's file that are not about cameras."""

import math
import os
import re
from dataclasses import fields
from typing import Any
from urllib.parse import SplitResult, unquote, urlsplit

from tpt_fast.camera.addresses import parse_address
from tpt_fast.runtime.extras import require_extra
from tpt_fast.site.config import Table
from tpt_fast.site.plan import MqttPlan, PagePlan, ReceiverPlan, WebhookPlan

_TLS_FILES = "ca", "certificate", "key"
_HEADER_NAME, _HEADER_VALUE = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII), re.compile(r"[ -~]+")
_TOPIC = re.compile(r"[^$/+#][^/+#]*(/[^/+#]+)*")
_LONGEST_TOPIC = 200


def read_webhook(table: Table) -> WebhookPlan:
    table.allow_only(_keys_of(WebhookPlan))
    headers = {}
    if "headers" in table.values:
        inner = table.table("headers")
        headers = {name: inner.get(name, str).strip() for name in inner.values}
        for name, value in headers.items():
            if not (_HEADER_NAME.fullmatch(name) and _HEADER_VALUE.fullmatch(value)):
                raise inner.fault(name, "a header is one line of ASCII, under a name without spaces")
    return _receiver(WebhookPlan, table, url=_url(table, "http"), headers=headers)


def read_mqtt(table: Table) -> MqttPlan:
    table.allow_only(_keys_of(MqttPlan))
    url = _url(table, "mqtt")
    if url.path.strip("/") or url.query or url.fragment:
        raise table.fault("url", "it ends with the broker's host or port; a topic goes in the key `topic`")
    given = _given(table, username=str, password=str, topic=str, discovery=bool, discovery_prefix=str)
    for key, in_url in (("username", url.username), ("password", url.password)):
        if in_url is not None and key in given:
            raise table.fault(key, "the url holds one too")
        if in_url is not None:
            given[key] = unquote(in_url)
    if "password" in given and "username" not in given:
        raise table.fault(None, "a password needs a username")
    for key in {"topic", "discovery_prefix"} & set(given):
        if not (_TOPIC.fullmatch(given[key]) and given[key].isprintable() and len(given[key]) <= _LONGEST_TOPIC):
            raise table.fault(key, "write a short topic such as home/cameras, with no + or #, and no / at either end")
    return _receiver(MqttPlan, table, url=url, **given)


def read_page(table: Table) -> PagePlan:
    table.allow_only(_keys_of(PagePlan))
    given = _given(table, host=str, port=int, token=str)
    given.setdefault("token", os.environ.get("TPT_FAST_TOKEN") or None)
    page = PagePlan(**given)
    if not 0 <= page.port < 2**16:
        raise table.fault("port", "it is from 0 to 65535")
    with table.blamed():
        require_extra("serve")
        from tpt_fast.serve.web.access import check_exposure

        check_exposure(page.host, page.token)
    return page


def _receiver[Receiver: ReceiverPlan](kind: type[Receiver], table: Table, **own: Any) -> Receiver:
    files: dict[str, Any] = {key: table.beside(table.get(key, str)) for key in _TLS_FILES if key in table.values}
    plan = kind(**own | files | _given(table, queue=int, timeout=float))
    for key in ("queue", "timeout"):
        if not 0 < getattr(plan, key) < math.inf:
            raise table.fault(key, "it must be finite and above 0")
    for key, path in files.items():
        if not plan.url.scheme.endswith("s"):
            raise table.fault(key, f"this is for TLS, which needs a url that starts with {plan.url.scheme}s://")
        if not os.access(path, os.R_OK):
            raise table.fault(key, f"cannot read {path}")
    if plan.key and not plan.certificate:
        raise table.fault("key", "it needs a certificate")
    try:
        plan.tls()
    except OSError as error:
        raise table.fault(None, f"{' and '.join(files)} must be PEM, with no password: {error.strerror}") from None
    with table.blamed():
        require_extra("site")
    return plan


def _url(table: Table, scheme: str) -> SplitResult:
    """The URL is in no message, as any part of it may be the secret."""
    text = table.get("url", str).strip()
    try:
        if text.lower().startswith((f"{scheme}://", f"{scheme}s://")) and text.isprintable():
            url = urlsplit(parse_address(text).target)
            if url.hostname and url.hostname.encode("idna") and " " not in url.hostname and url.port != 0:
                return url
    except ValueError:
        pass
    raise table.fault(
        "url", f"write {scheme}://HOST or {scheme}s://HOST, perhaps with a :PORT, and any password as ${{NAME}}"
    )


def _given(table: Table, **kinds: Any) -> dict[str, Any]:
    return {key: table.get(key, kind) for key, kind in kinds.items() if key in table.values}


def _keys_of(plan: Any) -> list[str]:
    return [field.name for field in fields(plan)]
