"""Stopping in good order."""

import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_HANG_UP = getattr(signal, "SIGHUP", None)
_BREAK = getattr(signal, "SIGBREAK", None)  # Windows' Ctrl-Break


@contextmanager
def stopping_on_signals(stop: Callable[[], None]) -> Iterator[None]:
    """Ctrl-C, SIGTERM or a hang-up calls `stop`. A second Ctrl-C or SIGTERM ends the process at once."""

    def handle(number: int, _: object) -> None:
        if number != _HANG_UP:  # a terminal that closes sends two: the shell's and the kernel's
            for each in set(before) - {_HANG_UP}:
                signal.signal(each, signal.SIG_DFL)
        stop()

    under_nohup = _HANG_UP and signal.getsignal(_HANG_UP) is signal.SIG_IGN
    numbers = signal.SIGINT, signal.SIGTERM, _BREAK, None if under_nohup else _HANG_UP
    before = {number: signal.getsignal(number) for number in numbers if number}
    for number in before:
        signal.signal(number, handle)
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
