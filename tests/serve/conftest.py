import threading
from contextlib import ExitStack, contextmanager
from types import SimpleNamespace

import httpx
import pytest
import uvicorn

from tests.support import LABELS, wait_until
from tpt_fast import Classifier
from tpt_fast.serve.app import create_app


@contextmanager
def running(classifier, **options):
    server = uvicorn.Server(uvicorn.Config(create_app(classifier, **options), "127.0.0.1", 0, log_level="warning"))
    thread = threading.Thread(target=server.run, daemon=True)
    thread.start()
    wait_until(lambda: server.started)
    port = server.servers[0].sockets[0].getsockname()[1]
    try:
        with httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=120, trust_env=False) as client:
            yield client
    finally:
        server.should_exit = True
        thread.join()


@pytest.fixture
def serve():
    """Starts a real server on loopback, and gives a client of it."""
    with ExitStack() as stack:
        yield lambda classifier, **options: stack.enter_context(running(classifier, **options))


@pytest.fixture
def client(serve, engine):
    return serve(Classifier(LABELS, engine))


@pytest.fixture
def gate(tiny_engine):
    """A model whose image tower waits until `opened` is set."""
    opened, entered = threading.Event(), threading.Event()

    def wrap(encode):
        def waiting(requests):
            entered.set()
            assert opened.wait(60)
            return encode(requests)

        waiting.name = encode.name
        return waiting

    yield SimpleNamespace(engine=tiny_engine.wrapped(wrap), opened=opened, entered=entered)
    opened.set()
