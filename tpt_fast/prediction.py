"""What a classification returns."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from tpt_fast.labels.names import Labels

ROW_FIELDS = ("label", "index", "score", "cosine", "top", "tuned", "views", "backend", "models")
"""What a result row holds beside its source."""

TAG_FIELDS = ("tags", "presence")
"""And, where tags were asked for, these."""


@dataclass(frozen=True, eq=False)
class Prediction:
    label: str | None
    """The best label, or None if it falls under a threshold or is rejected."""
    index: int | None
    """The label's position in the list, or None with it."""
    score: float
    """The calibrated probability of the best label."""
    cosine: float
    """The similarity of view 0, or of the glance that settled it, to the best label before any tuning."""
    tuned: bool
    views: int
    glanced: bool
    """Whether a glance at half the size settled it."""
    models: tuple[str, ...]
    """Those that had a say."""
    backend: str
    labels: Labels = field(repr=False)
    logits: np.ndarray = field(repr=False)
    """The method's own value for each label, never recalibrated."""
    scores: np.ndarray = field(repr=False)
    """The calibrated probability of each label, in the same order of merit as the logits."""
    cosines: np.ndarray = field(repr=False)
    """The `cosine` of each label."""
    presence: np.ndarray = field(repr=False)
    """Each label's own chance of being in the picture. They need not add up to 1."""
    lists_tags: bool = field(repr=False)
    """Whether the classifier was asked for tags, so that its rows hold them."""
    size: tuple[int, int] = field(repr=False)
    """The width and height of the upright picture or region."""
    view_votes: np.ndarray | None = field(default=None, repr=False)
    """For methods that select views: the label index that each kept view predicts, and -1 for the others."""

    @property
    def tags(self) -> list[str]:
        """The labels that are in the picture, the surest first."""
        return [self.labels[index] for index in self._tagged()]

    def ranking(self) -> np.ndarray:
        """All label indices, best first."""
        return np.argsort(-self.logits, kind="stable")

    def top(self, count: int = 5) -> list[tuple[str, float]]:
        """The best labels with their scores, whatever the thresholds."""
        return [(self.labels[index], float(self.scores[index])) for index in self.ranking()[:count]]

    def row(self, source: str, top: int = 5) -> dict[str, Any]:
        """The result row that the commands print."""
        tags = (
            {"tags": self.tags, "presence": [round(float(self.presence[n]), 6) for n in self._tagged()]}
            if self.lists_tags
            else {}
        )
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
            **tags,
        }

    def _tagged(self) -> list[int]:
        surest_first = np.argsort(-self.presence, kind="stable")[: np.count_nonzero(self.presence >= 0.5)]
        return [index for index in surest_first.tolist() if index not in self.labels.absent]
