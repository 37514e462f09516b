"""Uvicorn on a socket of ours, with a time limit on every wait for a client."""

import asyncio
import socket
from collections.abc import Iterator
from contextlib import contextmanager

import uvicorn
from starlette.types import ASGIApp
from uvicorn.protocols.http.h11_impl import H11Protocol

from tpt_fast.errors import SettingsError

IDLE_SECONDS = 10


@contextmanager
def bound_socket(host: str, port: int) -> Iterator[socket.socket]:
    """Apart from `Server`, so that a port in use is refused before a model loads."""
    with socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET, proto=socket.IPPROTO_TCP) as listener:
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            listener.bind((host, port))
        except OSError as error:
            raise SettingsError(f"cannot listen on {host}, port {port}: {error.strerror}") from error
        yield listener


class Server:
    """It takes connections from now on, and answers them during `run`, on any thread. Signals are the caller's."""

    def __init__(self, app: ASGIApp, listener: socket.socket) -> None:
        listener.listen()
        host, port = listener.getsockname()[:2]
        self.url = f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
        self._listener = listener
        self._uvicorn = _WithoutSignals(
            uvicorn.Config(
                app,
                http=_TimedConnection,
                ws="none",
                timeout_keep_alive=IDLE_SECONDS,
                proxy_headers=False,
                log_level="warning",
            )
        )

    def run(self) -> None:
        self._uvicorn.run([self._listener])

    def stop(self) -> None:
        """`run` returns once the requests that were accepted are answered."""
        self._uvicorn.should_exit = True


class _WithoutSignals(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield


class _TimedConnection(H11Protocol):
    """Uvicorn's own clock runs only from an answer to the next byte. This one runs whenever it is the client's turn.

    A request's head must arrive whole within the limit. A body and an answer may take longer, but must keep moving.
    """

    _clock: asyncio.TimerHandle

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._start_clock()

    def data_received(self, data: bytes) -> None:
        super().data_received(data)
        if self._has_request and self.cycle.more_body:
            self._restart_clock()

    def resume_writing(self) -> None:
        super().resume_writing()
        self._restart_clock()

    def on_response_complete(self) -> None:
        self._restart_clock()
        super().on_response_complete()

    def connection_lost(self, exc: Exception | None) -> None:
        self._clock.cancel()
        super().connection_lost(exc)

    @property
    def _has_request(self) -> bool:
        return self.cycle is not None and not self.cycle.response_complete

    def _start_clock(self) -> None:
        unsent = self.transport.get_write_buffer_size()
        self._clock = self.loop.call_later(self.timeout_keep_alive, self._drop_if_idle, unsent)

    def _restart_clock(self) -> None:
        self._clock.cancel()
        self._start_clock()

    def _drop_if_idle(self, unsent_before: int) -> None:
        unsent = self.transport.get_write_buffer_size()
        is_idle = unsent == unsent_before if unsent else not self._has_request or self.cycle.more_body
        if is_idle:
            self.transport.abort()  # `close` would wait for the client to read
        else:
            self._start_clock()
