"""Slow work for the event loop, which stops when nobody waits for it."""

import asyncio
import threading
from collections.abc import Callable, Hashable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from cachetools import LRUCache

from tpt_fast.runtime.progress import cancel_scope


class Worker:
    """One thread. Work whose caller is cancelled never starts, or ends at its next step of progress."""

    def __init__(self, name: str) -> None:
        self._thread = ThreadPoolExecutor(1, f"tpt-fast-{name}")
        self._turn = asyncio.Lock()  # the executor's own queue would keep cancelled work in memory

    async def run[T](self, work: Callable[[], T]) -> T:
        unwanted = threading.Event()

        def cancellable() -> T:
            with cancel_scope(unwanted):
                return work()

        try:
            async with self._turn:
                return await asyncio.wrap_future(self._thread.submit(cancellable))
        finally:
            unwanted.set()

    def close(self) -> None:
        self._thread.shutdown()


@dataclass
class _Build[T]:
    task: asyncio.Task[T]
    waiters: int = 0


class Builds[T]:
    """The `size` things that were used last. All who ask for one meanwhile share its build."""

    def __init__(self, worker: Worker, size: int) -> None:
        self._worker = worker
        self._ready = LRUCache[Hashable, T](size)
        self._started = dict[Hashable, _Build[T]]()

    async def get(self, key: Hashable, make: Callable[[], T]) -> T:
        if key in self._ready:
            return self._ready[key]
        if key not in self._started:
            self._started[key] = _Build(asyncio.create_task(self._worker.run(make)))
        build = self._started[key]
        build.waiters += 1
        try:
            self._ready[key] = made = await asyncio.shield(build.task)
            return made
        finally:
            build.waiters -= 1
            if not build.waiters:
                self._started.pop(key).task.cancel()
