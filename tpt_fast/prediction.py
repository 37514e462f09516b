"""What a classification returns."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

ROW_FIELDS = ("label", "index", "score", "cosine", "top", "tuned", "views", "backend", "models")
"""What a result row holds beside its source."""


@dataclass(frozen=True, eq=False)
class Prediction:
    label: str | None
    """The best label, or None if it falls under a threshold."""
    index: int | None
    """The label's position in the list, or None with it."""
    score: float
    """The calibrated probability of the best label."""
    cosine: float
    """The similarity of the picture to the best label before any tuning. It does not depend on the other labels."""
    tuned: bool
    views: int
    glanced: bool
    """Whether a glance at half the size settled it."""
    models: tuple[str, ...]
    """Those that had a say."""
    backend: str
    labels: tuple[str, ...] = field(repr=False)
    logits: np.ndarray = field(repr=False)
    """The method's own value for each label, never recalibrated."""
    scores: np.ndarray = field(repr=False)
    """The calibrated probability of each label, in the same order of merit as the logits."""
    cosines: np.ndarray = field(repr=False)
    """The `cosine` of each label."""
    size: tuple[int, int] = field(repr=False)
    """The width and height of the upright picture or region."""
    view_votes: np.ndarray | None = field(default=None, repr=False)
    """For methods that select views: the label index that each kept view predicts, and -1 for the others."""

    def ranking(self) -> np.ndarray:
        """All label indices, best first."""
        return np.argsort(-self.logits, kind="stable")

    def top(self, count: int = 5) -> list[tuple[str, float]]:
        """The best labels with their scores, whatever the thresholds."""
        return [(self.labels[index], float(self.scores[index])) for index in self.ranking()[:count]]

    def row(self, source: str, top: int = 5) -> dict[str, Any]:
        """The result row that the commands print."""
        return {
            "source": source,
            "label": self.label,
            "index": self.index,
            "score": round(self.score, 6),
            "cosine": round(self.cosine, 6),
            "top": [{"label": label, "score": round(score, 6)} for label, score in self.top(top)],
            "tuned": self.tuned,
            "views": self.views,
            "backend": self.backend,
            "models": list(self.models),
        }
