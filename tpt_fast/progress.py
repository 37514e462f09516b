"""Progress of long work, on standard error."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn, TimeRemainingColumn

_QUIET_SECONDS = 1.0
_LOG_SECONDS = 30.0


@contextmanager
def progress(task: str, total: int | None, *, bar: bool = True) -> Iterator[Callable[[], None]]:
    """Yields a function to call after each step. Once work is slow, a terminal gets a bar and a log a few lines."""
    display = Progress(
        *(TextColumn("{task.description}", markup=False), BarColumn(), MofNCompleteColumn()),
        *(TimeElapsedColumn(), TimeRemainingColumn()),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
        redirect_stderr=False,
    )
    handle = display.add_task(task, total=total)
    live = bar and display.console.is_terminal
    due = time.monotonic() + (_QUIET_SECONDS if live else _LOG_SECONDS)

    def advance() -> None:
        nonlocal due
        display.advance(handle)
        if time.monotonic() < due:
            return
        due = time.monotonic() + _LOG_SECONDS
        if live:
            display.start()
        else:
            done = int(display.tasks[0].completed)
            print(f"{task}: {done}" + (f" of {total}" if total else ""), file=sys.stderr, flush=True)

    try:
        yield advance
    finally:
        if live:
            display.stop()


@contextmanager
def announced(message: str) -> Iterator[None]:
    """Says what a long wait of unknown length is for."""
    console = Console(stderr=True, markup=False, highlight=False, soft_wrap=True)
    console.print(message)
    if console.is_terminal:
        columns = BarColumn(), TimeElapsedColumn()
        with Progress(*columns, console=console, transient=True, redirect_stdout=False) as display:
            display.add_task("", total=None)
            yield
    else:
        yield
