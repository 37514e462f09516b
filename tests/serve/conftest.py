import threading
from contextlib import ExitStack, contextmanager
from types import SimpleNamespace

import httpx
import pytest

from tests.browser import browser, page  # noqa: F401
from tests.support import LABELS
from tpt_fast import Classifier
from tpt_fast.serve.app import create_app
from tpt_fast.serve.web.server import Server, bound_socket


@contextmanager
def running(app):
    with bound_socket("127.0.0.1", 0) as listener:
        server = Server(app, listener)
        thread = threading.Thread(target=server.run, daemon=True)
        thread.start()
        try:
            with httpx.Client(base_url=server.url, timeout=120, trust_env=False) as client:
                yield client
        finally:
            server.stop()
            thread.join()


@pytest.fixture
def serve_app():
    """Starts a real server on loopback, and gives a client of it."""
    with ExitStack() as stack:
        yield lambda app: stack.enter_context(running(app))


@pytest.fixture
def serve(serve_app):
    return lambda classifier, **options: serve_app(create_app(classifier, **options))


@pytest.fixture
def client(serve, engine):
    return serve(Classifier(LABELS, engine))


@pytest.fixture
def tiny_client(serve, tiny_engine):
    return serve(Classifier(LABELS, tiny_engine, "zero-shot"))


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
