"""What a watch reports."""

from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any, Literal

import numpy as np

from tpt_fast.camera.sight import Blindness
from tpt_fast.prediction import Prediction
from tpt_fast.vision.regions import Region

Kind = Literal["change", "frame", "unknown", "offline", "online", "error"]

_LONGEST_RECORDING = 10**8  # seconds; a later time is a date


def clock_time(seconds: float) -> datetime | None:
    """The date of a live source's time, and None for a place in a recording."""
    return datetime.fromtimestamp(seconds, UTC) if seconds > _LONGEST_RECORDING else None


@dataclass(frozen=True, eq=False)
class Event:
    kind: Kind
    """`change` confirms a new label, and `frame` is any other frame's answer. The rest have no prediction.

    `unknown` stands for both where there is nothing to see, and has `since` where it confirms that."""
    source: str
    time: float
    """Seconds into a recording, or Unix time for a live source."""
    roi: str | None = None
    box: Region | None = None
    prediction: Prediction | None = None
    confirmed: str | None = None
    """The label that stands, which one odd frame does not alter."""
    previous: str | None = None
    """The label that a change replaces."""
    since: float | None = None
    """The time of the first frame that agreed with a change."""
    age: float | None = None
    """Seconds from the frame's arrival to this event."""
    dropped: int = 0
    """How many of the source's frames were passed over since the last one that was looked at."""
    reused: bool = False
    """Whether nothing had moved, so that the last answer was used again."""
    reason: Blindness | None = None
    """Why the label is unknown."""
    error: str | None = None
    picture: np.ndarray | None = field(default=None, repr=False)
    """The whole upright RGB frame."""

    @property
    def label(self) -> str | None:
        return self.prediction.label if self.prediction else None

    @property
    def is_routine(self) -> bool:
        """Whether it is a frame that confirms nothing."""
        return self.kind in ("frame", "unknown") and self.since is None

    def row(self, top: int = 5) -> dict[str, Any]:
        """The row that `tpt-fast watch` prints."""
        row: dict[str, Any] = {"event": self.kind, "source": self.source, "time": round(self.time, 3)}
        if self.roi is not None:
            row["roi"] = self.roi
        if self.prediction is None and self.reason is None:
            return row if self.error is None else row | {"error": self.error}
        row |= self.prediction.row(self.source, top) if self.prediction else {"label": None, "reason": self.reason}
        if self.since is not None:
            row |= {"previous": self.previous, "since": round(self.since, 3)}
        return row | {"age": round(self.age or 0, 3), "dropped": self.dropped, "reused": self.reused}
