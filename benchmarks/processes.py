"""A command as its user meets it: when its results come, and how much memory it takes."""

import re
import resource
import subprocess
import sys
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Self

TPT_FAST = sys.executable, "-m", "tpt_fast"

_POLL_SECONDS = 0.05


class Measured(subprocess.Popen[str]):
    """Linux only. Standard output and error are pipes, and leaving the `with` block ends the process."""

    def __init__(self, command: Sequence[object], most_bytes: int | None = None) -> None:
        self.peak_mb, self.messages, self._start = 0.0, list[str](), time.perf_counter()
        super().__init__(list(map(str, command)), stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
        if most_bytes:
            resource.prlimit(self.pid, resource.RLIMIT_DATA, (most_bytes, most_bytes))
        self._listener = threading.Thread(target=lambda: self.messages.extend(self.stderr or ()), daemon=True)
        self._listener.start()
        threading.Thread(target=self._watch_memory, daemon=True).start()

    @property
    def seconds(self) -> float:
        return time.perf_counter() - self._start

    def lines(self) -> Iterator[str]:
        yield from self.stdout or ()
        self._check()

    def running(self) -> Iterator[None]:
        """Yields now and then until the process has ended, and once after."""
        while self.poll() is None:
            time.sleep(_POLL_SECONDS / 5)
            yield None
        self._check()
        yield None

    def finish(self, timeout: float | None = None) -> int:
        self.wait(timeout)
        self._listener.join()
        return self.returncode

    def _check(self) -> None:
        if self.finish():
            raise RuntimeError(f"{self.args!r} failed: {''.join(self.messages)}")

    def _watch_memory(self) -> None:
        # Its own high-water mark. getrusage would count our memory too, from before the exec.
        with suppress(OSError, IndexError):
            while True:
                status = Path(f"/proc/{self.pid}/status").read_text()
                self.peak_mb = 1024 * int(re.findall(r"VmHWM:\s*(\d+)", status)[0]) / 1e6
                time.sleep(_POLL_SECONDS)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()
        self.finish()
