"""Edits of the files that a plan was read from."""

import logging
import os
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from pathlib import Path

from tpt_fast.errors import TptFastError
from tpt_fast.runtime.progress import Cancelled, cancel_scope
from tpt_fast.site.plan import SitePlan
from tpt_fast.storage.files import file_stamp

POLL_SECONDS = 0.5
_CANCEL_SECONDS = 10.0

Stamp = tuple[int, int] | None
NoteFile = Callable[[Path], Stamp]
"""To be called with each file before it is read."""

_log = logging.getLogger("tpt_fast")


class Reloader:
    """It polls, which also sees a file that was replaced by a rename, or that lies on a network share."""

    def __init__(self, read_plan: Callable[[NoteFile], SitePlan]) -> None:
        self.problem: str | None = None
        """Why the files as they stand are not in force."""
        self._read_plan = read_plan
        self._stamps: dict[Path, Stamp] = {}

    def read(self) -> SitePlan:
        """Even if it fails, the files that it reached are watched: the mend may be in any of them."""
        self._stamps = {}
        return self._read_plan(self._note)

    @contextmanager
    def following(self, apply: Callable[[SitePlan], bool]) -> Iterator[None]:
        ended = threading.Event()
        thread = threading.Thread(target=self._run, args=(apply, ended), name="tpt-fast-reloader", daemon=True)
        thread.start()
        try:
            yield
        finally:
            ended.set()
            thread.join(_CANCEL_SECONDS)

    def _note(self, path: Path) -> Stamp:
        if os.path.exists(path) and not (os.path.isfile(path) or os.path.isdir(path)):  # noqa: PTH110, PTH112, PTH113
            return None  # a pipe cannot be read again
        return self._stamps.setdefault(path, file_stamp(path))

    def _run(self, apply: Callable[[SitePlan], bool], ended: threading.Event) -> None:
        last = self._stamps
        with suppress(Cancelled, CancelledError), cancel_scope(ended):
            while not ended.wait(POLL_SECONDS):
                earlier, last = last, {path: file_stamp(path) for path in self._stamps}
                if earlier == last != self._stamps:  # whoever wrote them has finished
                    self._reload(apply)

    def _reload(self, apply: Callable[[SitePlan], bool]) -> None:
        before, self.problem = self.problem, None
        try:
            if apply(self.read()) or before:
                _log.warning("The edit is in force")
        except CancelledError:
            raise
        except Exception as error:  # no edit may end the watch, or the reloading
            self.problem = str(error) if isinstance(error, TptFastError | OSError) else type(error).__name__
            if self.problem != before:
                _log.warning("The edit is not in force, and the cameras go on as before. %s", self.problem)
