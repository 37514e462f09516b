"""Rows on their way to a receiver that may be slow or absent."""

import logging
import threading
import time
from collections import deque
from collections.abc import Callable, Mapping
from typing import NamedTuple, Protocol

from tpt_fast.site.board import Place, Standing
from tpt_fast.site.plan import ReceiverPlan

_FIRST_RETRY_SECONDS, _LONGEST_RETRY_SECONDS = 0.25, 10.0
_TEND_SECONDS = 0.25
_REPORT_SECONDS = 60.0

_log = logging.getLogger("tpt_fast")


class Post(NamedTuple):
    row: bytes | None
    """As JSON. It is None if only the standings are new."""
    standings: Mapping[Place, Standing]
    is_routine: bool = False


class Undelivered(Exception):
    """Another try may succeed. The text says why this one did not, and holds no secret."""


class Refused(Undelivered):
    """The receiver will never take this row."""


class Receiver(Protocol):
    """Only the outbox's thread calls it."""

    @property
    def plan(self) -> ReceiverPlan: ...

    def send(self, post: Post) -> None: ...

    def tend(self) -> None:
        """While nothing waits."""

    def close(self) -> None: ...


class Outbox:
    """It sends one post at a time, in order, from a thread of its own. No method waits for that but `join`."""

    def __init__(self, name: str, receiver: Receiver) -> None:
        self.name, self.receiver = name, receiver
        self.sent = self.dropped = 0
        """In rows."""
        self.problem: str | None = None
        """Why the last try failed."""
        self._posts = deque[Post]()
        self._in_hand: Post | None = None
        self._closed_at: float | None = None
        self._last_sent = self._next_report = 0.0
        self._reported = 0
        self._changed = threading.Condition()
        self._thread = threading.Thread(target=self._run, name="tpt-fast-outbox", daemon=True)
        self._thread.start()

    @property
    def waiting(self) -> int:
        with self._changed:
            return sum(post.row is not None for post in (*self._posts, self._in_hand) if post)

    def put(self, post: Post) -> None:
        with self._changed:
            self._posts.append(post)
            self._trim()
            self._changed.notify_all()

    def redirect(self, receiver: Receiver) -> None:
        """What waits goes to the new one, so that mending a wrong password loses nothing."""
        with self._changed:
            self.receiver = receiver
            self._changed.notify_all()

    def close(self) -> None:
        """Starts the last try, which ends at its first failure."""
        with self._changed:
            self._closed_at = self._closed_at or time.monotonic()
            self._changed.notify_all()

    def join(self, is_hurried: Callable[[], bool]) -> None:
        """After `close`. It waits while rows get through, but in a hurry for one time-out at most."""
        assert self._closed_at is not None
        while self._thread.is_alive():
            start = self._closed_at if is_hurried() else max(self._closed_at, self._last_sent)
            if time.monotonic() > start + self.receiver.plan.timeout:
                break
            self._thread.join(0.05)
        self._give_up()

    def _run(self) -> None:
        receiver, pause = self.receiver, _FIRST_RETRY_SECONDS
        while True:
            with self._changed:
                if not self.problem:
                    self._changed.wait_for(lambda: self._posts or self._closed_at, _TEND_SECONDS)
                newest, is_last = self.receiver, self._closed_at is not None
                post = self._in_hand = self._posts.popleft() if self._posts else None
            if newest is not receiver:
                receiver.close()
                receiver, pause = newest, _FIRST_RETRY_SECONDS
            if post is None and is_last:
                break
            if self._try(receiver, post):
                pause = _FIRST_RETRY_SECONDS
            elif is_last:
                break
            else:
                self._rest(receiver, pause)
                pause = min(2 * pause, _LONGEST_RETRY_SECONDS)
        receiver.close()
        self._give_up()

    def _rest(self, receiver: Receiver, seconds: float) -> None:
        with self._changed:
            self._changed.wait_for(lambda: self._closed_at or self.receiver is not receiver, seconds)

    def _try(self, receiver: Receiver, post: Post | None) -> bool:
        """False if it is to be tried again."""
        try:
            receiver.send(post) if post else receiver.tend()
        except Refused as refusal:
            with self._changed:
                self._in_hand = None
                self._count_drop(f"it refused one: {refusal}")
        except Exception as error:  # the text of any but ours may hold a secret
            self._set_problem(str(error) if isinstance(error, Undelivered) else type(error).__name__)
            with self._changed:
                self._posts.extendleft(filter(None, [self._in_hand]))
                self._in_hand = None
                self._trim()
            return False
        else:
            with self._changed:
                self.sent += bool(self._in_hand and self._in_hand.row)
                self._in_hand = None
        self._last_sent = time.monotonic()
        self._set_problem(None)
        return True

    def _set_problem(self, problem: str | None) -> None:
        if problem and problem != self.problem:
            _log.warning("Nothing gets through to %s, so rows wait: %s", self.name, problem)
        elif self.problem and not problem:
            _log.warning("Rows get through to %s again; %d were dropped so far", self.name, self.dropped)
        self.problem = problem

    def _trim(self) -> None:
        """Frames go before changes, and the oldest first."""
        while len(self._posts) > (limit := self.receiver.plan.queue):
            index = next((index for index, post in enumerate(self._posts) if post.is_routine), 0)
            if self._posts[index].row is not None:
                self._count_drop(f"no more than {limit:,} can wait")
            del self._posts[index]

    def _count_drop(self, cause: str) -> None:
        self.dropped += 1
        if time.monotonic() >= self._next_report:
            self._next_report = time.monotonic() + _REPORT_SECONDS
            _log.warning("Rows for %s are dropped, %d so far: %s", self.name, self.dropped, cause)

    def _give_up(self) -> None:
        with self._changed:
            self.dropped += self.waiting
            self._posts.clear()
            self._in_hand = None
            if self.dropped > self._reported:
                self._reported = self.dropped
                _log.warning("%d row(s) for %s were dropped in all, and %d sent", self.dropped, self.name, self.sent)
