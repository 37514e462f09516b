"""Progress of long work, on standard error."""

import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from tqdm import tqdm

_QUIET_SECONDS = 1.0
_LOG_SECONDS = 30.0


@contextmanager
def progress(task: str, total: int, *, bar: bool = True) -> Iterator[Callable[[], object]]:
    """Yields a function to call after each step. Once work is slow, a terminal gets a bar and a log a few lines."""
    if bar and sys.stderr.isatty():
        with tqdm(desc=task, total=total, delay=_QUIET_SECONDS, leave=False, unit="") as display:
            yield display.update
        return
    done, due = 0, time.monotonic() + _LOG_SECONDS

    def advance() -> None:
        nonlocal done, due
        done += 1
        if time.monotonic() >= due:
            due = time.monotonic() + _LOG_SECONDS
            print(f"{task}: {done} of {total}", file=sys.stderr, flush=True)

    yield advance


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
