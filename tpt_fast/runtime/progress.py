"""Progress of long work, on standard error, and a way to end it between steps."""

import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from tqdm import tqdm

_QUIET_SECONDS = 1.0
_LOG_SECONDS = 30.0

_unwanted = ContextVar[threading.Event | None]("unwanted", default=None)


class Cancelled(BaseException):
    """Not an `Exception`, so that nothing on the way reports it as a failure or works around it."""


@contextmanager
def cancel_scope(unwanted: threading.Event) -> Iterator[None]:
    """Once `unwanted` is set, work that starts its `progress` in here raises `Cancelled` at its next step."""
    token = _unwanted.set(unwanted)
    try:
        yield
    finally:
        _unwanted.reset(token)


@contextmanager
def progress(task: str, total: int, *, bar: bool = True) -> Iterator[Callable[[], object]]:
    """Yields a function to call after each step. Once work is slow, a terminal gets a bar and a log a few lines."""
    unwanted = _unwanted.get()
    with _counter(task, total, bar) as count:

        def advance() -> None:
            if unwanted is not None and unwanted.is_set():
                raise Cancelled
            count()

        yield advance


@contextmanager
def _counter(task: str, total: int, bar: bool) -> Iterator[Callable[[], object]]:
    if bar and sys.stderr.isatty():
        with tqdm(desc=task, total=total, delay=_QUIET_SECONDS, leave=False, unit="") as display:
            yield display.update
        return
    done, due = 0, time.monotonic() + _LOG_SECONDS

    def count() -> None:
        nonlocal done, due
        done += 1
        if time.monotonic() >= due:
            due = time.monotonic() + _LOG_SECONDS
            print(f"{task}: {done} of {total}" if total else f"{task}: {done}", file=sys.stderr, flush=True)

    yield count


@contextmanager
def announced(message: str) -> Iterator[None]:
    """Says what a wait of unknown length is for. A terminal also gets a running clock."""
    print(message, file=sys.stderr, flush=True)
    if not sys.stderr.isatty():
        yield
        return
    finished = threading.Event()

    def tick() -> None:
        with tqdm(bar_format="{elapsed}", leave=False) as clock:
            while not finished.wait(1):
                clock.refresh()

    ticker = threading.Thread(target=tick, daemon=True)
    ticker.start()
    try:
        yield
    finally:
        finished.set()
        ticker.join()
