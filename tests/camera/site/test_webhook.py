"""The queue, with a real HTTP server at its end."""

import base64
import json
import threading
from contextlib import contextmanager
from urllib.parse import urlsplit

import pytest

from tests.camera.site.parts import PASSWORD, USER, free_port, running, webhook
from tests.support import wait_until
from tpt_fast.site.outbox import Outbox, Post
from tpt_fast.site.plan import WebhookPlan
from tpt_fast.site.webhook import Webhook

CAMERA = '[cameras.a]\nsource = "${LIVE}"\nlabels = ["up", "down"]\nevery_frame = true\n'


@contextmanager
def outbox_to(url, **settings):
    outbox = Outbox("the webhook", Webhook(WebhookPlan(url=urlsplit(f"{url}/S3cr3t"), **settings)))
    yield outbox
    outbox.close()
    outbox.join(lambda: False)


def put(outbox, *rows):
    for row in rows:
        outbox.put(Post(json.dumps(row).encode(), {}, row == "frame"))


def test_rows_keep_their_order_through_failures_and_a_refused_one_holds_up_none(monkeypatch, caplog):
    monkeypatch.setattr("tpt_fast.site.outbox._FIRST_RETRY_SECONDS", 0.01)
    statuses = iter([503, 200, 404, 307, 429, 200, 400])
    with webhook(lambda _: next(statuses, 200)) as server, outbox_to(server.url) as outbox:
        put(outbox, *"abcde")
        wait_until(lambda: not outbox.waiting, 20)
    assert (server.rows, outbox.sent, outbox.dropped) == (list("abde"), 4, 1)
    assert {path for path, _ in server.requests} == {"/S3cr3t"}
    assert "it refused one: it answered 400 Bad Request" in caplog.text
    assert "S3cr3t" not in caplog.text


def test_a_full_queue_drops_frames_then_the_oldest_and_the_rest_get_a_last_try(monkeypatch, caplog):
    monkeypatch.setattr("tpt_fast.site.outbox._FIRST_RETRY_SECONDS", 600)
    port = free_port()
    with outbox_to(f"http://127.0.0.1:{port}", queue=3) as outbox:
        put(outbox, "a")
        wait_until(lambda: outbox._posts and outbox.problem, 20)
        put(outbox, "frame", "b", "c", "frame", "d")
        with webhook(port=port) as server:
            outbox.close()
            outbox.join(lambda: False)
    assert (server.rows, outbox.dropped) == (list("bcd"), 3)
    assert "Connection refused" in caplog.text
    assert caplog.text.count("3 row(s) for the webhook were dropped in all, and 3 sent") == 1


@pytest.mark.parametrize("hangs", [False, True])
def test_what_the_last_try_leaves_is_counted(hangs):
    ended = threading.Event()
    with webhook(lambda _: ended.wait(20) and 500) as server:
        with outbox_to(server.url if hangs else f"http://127.0.0.1:{free_port()}", timeout=0.3) as outbox:
            put(outbox, *"abc")
        ended.set()
    assert (outbox.sent, outbox.dropped, outbox.waiting) == (0, 3, 0)


def test_a_receiver_that_hangs_stalls_no_camera_and_then_gets_every_row(config, monkeypatch):
    may_answer = threading.Event()
    with webhook() as proxy, webhook(lambda _: may_answer.wait(20) and 200) as server:
        monkeypatch.setenv("HTTP_PROXY", proxy.url)
        url = server.url.replace("//", "//${LOGIN}:${PASSWORD}@")
        with running(*config(f'{CAMERA}[webhook]\nurl = "{url}"\nheaders.X-Key = "${{LOGIN}}"')) as (_, heard, _):
            wait_until(lambda: len(heard.rows) > 8, 20)
            assert not server.rows
            may_answer.set()
    assert (server.rows, proxy.requests) == (heard.rows, [])
    headers = server.requests[0][1]
    assert (headers["Content-Type"], headers["X-Key"]) == ("application/json", USER)
    assert base64.b64decode(headers["Authorization"].split()[1]).decode() == f"{USER}:{PASSWORD}"


def test_mending_the_url_delivers_what_waited(config):
    with webhook() as server:
        with running(*config(f'{CAMERA}[webhook]\nurl = "http://127.0.0.1:{free_port()}"')) as (site, heard, _):
            wait_until(lambda: site.dispatch.outboxes["webhook"].waiting > 3, 20)
            config(f'{CAMERA}[webhook]\nurl = "{server.url}"')
            wait_until(lambda: server.rows, 20)
        assert server.rows == heard.rows
