"""Clients that leave or fall silent, and a server that is told to stop."""

import re
import select
import signal
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from types import SimpleNamespace

import httpx
import pytest
from click.testing import CliRunner
from fastapi import FastAPI, Request, Response
from starlette.requests import ClientDisconnect

from tests.serve.calls import connect, metric, png, start_request
from tests.support import LABELS, start_command, wait_until
from tpt_fast import Classifier
from tpt_fast.cli import main
from tpt_fast.runtime import progress
from tpt_fast.serve.web import server
from tpt_fast.serve.worker import Builds

GET = b"GET /health HTTP/1.1\r\nHost: localhost\r\n"
UNFINISHED_BODY = b"Content-Length: 100000\r\n\r\nx"


def wait_for_queue(client, length):
    wait_until(lambda: metric(client, "tpt_fast_queue") == length, 20)


def many_labels(word):
    return {"files": {"image": png(0)}, "data": {"labels": "\n".join(f"{word} {n}" for n in range(600))}}


@pytest.fixture
def encoding(tiny_client, monkeypatch, tmp_path):
    """Holds the real label encoder after its first chunk. Each run of it leaves [chunks done, chunks in all]."""
    held = SimpleNamespace(runs=[], released=threading.Event())

    @contextmanager
    def counter(task, total, bar):
        def count():
            run[0] += 1
            assert held.released.wait(60)

        held.runs.append(run := [0, total])
        yield count

    monkeypatch.setenv("TPT_FAST_CACHE", str(tmp_path))
    tiny_client.post("/classify", content=png(0), params={"labels": "a\nb"})  # encodes the vocabulary for presence
    monkeypatch.setattr(progress, "_counter", counter)
    yield held
    held.released.set()


def test_labels_that_nobody_waits_for_are_dropped(tiny_client, encoding):
    with start_request(tiny_client, **many_labels("begun")):
        wait_until(lambda: encoding.runs and encoding.runs[0][0])
        with start_request(tiny_client, **many_labels("queued")):
            wait_for_queue(tiny_client, 2)
        wait_for_queue(tiny_client, 1)
    wait_for_queue(tiny_client, 0)
    encoding.released.set()
    assert tiny_client.post("/classify", **many_labels("begun")).json()["label"].startswith("begun")
    (dropped, total), again = encoding.runs
    assert (dropped, again) == (1, [total, total]) and total > 1
    assert metric(tiny_client, 'tpt_fast_requests_total{status="499"}') == 2


def test_labels_that_another_waits_for_are_finished(tiny_client, encoding, monkeypatch):
    asked, get = [], Builds.get
    monkeypatch.setattr(Builds, "get", lambda *arguments: asked.append(1) or get(*arguments))
    with ThreadPoolExecutor(1) as pool:
        with start_request(tiny_client, **many_labels("thing")):
            wait_until(lambda: encoding.runs)
            staying = pool.submit(tiny_client.post, "/classify", **many_labels("thing"))
            wait_until(lambda: len(asked) == 2)
        wait_for_queue(tiny_client, 1)
        encoding.released.set()
    ((done, total),) = encoding.runs
    assert (staying.result().status_code, done) == (200, total)


def test_a_queued_picture_whose_client_left_is_not_answered(serve, gate):
    client = serve(Classifier(LABELS, gate.engine, "online:int8=false,duplicate=1,margin=0"))
    with ThreadPoolExecutor(1) as pool:
        pool.submit(client.post, "/classify?stream=a", content=png(0))
        assert gate.entered.wait(60)
        with start_request(client, content=png(1), params={"stream": "a"}):
            wait_for_queue(client, 2)
        wait_for_queue(client, 1)
        gate.opened.set()
    assert client.post("/classify?stream=a", content=png(2)).json()["remembered"] == 2


def is_closed(connection, trickle):
    try:
        connection.sendall(trickle)
        return bool(select.select([connection], [], [], 0)[0]) and not connection.recv(2**20)
    except ConnectionError:
        return True


def test_idle_connections_are_closed_and_a_slow_answer_is_not(serve, gate, monkeypatch):
    monkeypatch.setattr(server, "IDLE_SECONDS", 0.5)
    client = serve(Classifier(LABELS, gate.engine, "zero-shot"))
    with start_request(client, content=png(0)) as waiting, ExitStack() as stack:
        assert gate.entered.wait(60)
        idlers = [
            (stack.enter_context(connect(client, sent)), trickle)
            for sent, trickle in [
                (b"", b""),
                (GET, b""),
                (GET + b"Endless: ", b"x"),
                (GET + b"\r\n", b""),
                (GET + b"\r\n" + GET + b"Endless: ", b"x"),
                (GET + UNFINISHED_BODY, b"x"),
            ]
        ]
        wait_until(lambda: all([is_closed(*idler) for idler in idlers]), 20)  # noqa: C419
        gate.opened.set()
        assert waiting.recv(4096).startswith(b"HTTP/1.1 200")


def test_any_app_is_rid_of_a_stalled_body_and_an_unread_answer(serve_app, monkeypatch):
    monkeypatch.setattr(server, "IDLE_SECONDS", 0.5)
    app, size = FastAPI(), 2**25

    @app.post("/")
    async def large(request: Request):
        with suppress(ClientDisconnect):
            await request.body()
        return Response(bytes(size))

    client, post = serve_app(app), b"POST / HTTP/1.1\r\nHost: localhost\r\n"
    with connect(client, post + b"\r\n") as deaf, connect(client, post + UNFINISHED_BODY) as stalled:
        assert stalled.recv(1) == b""
        with connect(client, post + b"Content-Length: 20\r\n\r\n") as slow:
            for _ in range(20):
                time.sleep(0.1)
                slow.sendall(b"x")
            assert slow.recv(4096).startswith(b"HTTP/1.1 200")
        assert 0 < len(deaf.makefile("rb").read()) < size


def refuses(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) != 0


@pytest.mark.parametrize("signals", [1, 2])
def test_one_signal_finishes_what_was_accepted_and_a_second_exits(tiny_model, tmp_path, signals):
    (tmp_path / "labels.txt").write_text("\n".join(LABELS))
    options = "--labels", tmp_path / "labels.txt", "--model", tiny_model, "--method", "zero-shot", "--port", 0
    image = png(0)
    head = b"POST /classify HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n" % len(image)
    with start_command("serve", *options) as process, ExitStack() as stack:
        stack.callback(process.kill)
        address = next(found[0] for line in process.stderr if (found := re.search(r"http://127\.0\.0\.1:\d+", line)))
        client = stack.enter_context(httpx.Client(base_url=address, trust_env=False))
        accepted = stack.enter_context(connect(client, head))
        wait_for_queue(client, 1)
        process.send_signal(signal.SIGTERM)
        wait_until(lambda: refuses(client.base_url.port))
        if signals == 1:
            accepted.sendall(image)
            assert (accepted.recv(12), process.wait(60)) == (b"HTTP/1.1 200", 0)
        else:
            process.send_signal(signal.SIGTERM)
            assert (accepted.recv(12), process.wait(60)) == (b"", -signal.SIGTERM)


@pytest.mark.parametrize(
    ("options", "cause"), [(["--host", "192.0.2.1"], "needs a token"), (["--token", "two words"], "without spaces")]
)
def test_the_command_refuses_unsafe_access(options, cause):
    refused = CliRunner().invoke(main, ["serve", *options], env={"TPT_FAST_TOKEN": None})
    assert (refused.exit_code, cause in refused.stderr) == (2, True)
