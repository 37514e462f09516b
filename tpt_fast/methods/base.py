"""What every method is: frozen settings that turn view features into logits."""

import math
import operator
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias, get_args

import torch
from torch import Tensor

from tpt_fast.errors import SettingsError
from tpt_fast.labels.label_set import LabelSet
from tpt_fast.vision.crops import RandomCrops, ViewPlan
from tpt_fast.vision.pictures import Pictures

MAX_VIEWS = 256


class Answers(NamedTuple):
    """For B pictures and C labels."""

    logits: Tensor  # [B, C]
    scores: Tensor  # [B, C], calibrated probabilities
    cosines: Tensor  # [B, C], of view 0 to the labels' words before any adaptation
    tuned: Sequence[bool]
    views: Sequence[int]
    view_votes: Tensor | None = None  # [B, N]: each kept view's class, -1 for the others


Answerer: TypeAlias = Callable[[Pictures], Answers]


class Checked:
    """Settings that check their own fields."""

    def _require(self, name: str, low: float, high: float = math.inf, *, whole: bool = False) -> None:
        value = getattr(self, name)
        try:
            valid = low <= (operator.index(value) if whole else value) <= high and math.isfinite(value)
        except (TypeError, OverflowError):
            valid = False
        if not valid:
            bounds = f"of {low} or more" if high == math.inf else f"from {low} to {high}"
            raise SettingsError(f"{name} must be a {'whole ' * whole}number {bounds}, not {value!r}")

    def _require_choice(self, name: str, literal: object) -> None:
        value, choices = getattr(self, name), get_args(literal)
        if value not in choices:
            raise SettingsError(f"{name} must be {' or '.join(choices)}, not {value!r}")


@dataclass(frozen=True, kw_only=True)
class Method(Checked, ABC):
    @property
    def views_at_once(self) -> int:
        """How many views of every picture it asks for first. Batches are sized by it."""
        return 1

    @property
    def uses_drafts(self) -> bool:
        return False

    @property
    def uses_clean_view(self) -> bool:
        return True

    @property
    def view_plan(self) -> ViewPlan | None:
        """The views that it may take beside view 0."""
        return None

    @property
    def zooms(self) -> bool:
        """Whether its views may need every pixel of a large picture."""
        return isinstance(self.view_plan, RandomCrops)

    @abstractmethod
    def prepare(self, labels: LabelSet) -> Answerer:
        """Does the work that depends on the labels alone."""


@dataclass(frozen=True, kw_only=True)
class ManyViews(Method):
    """View 0 and random crops, as in the TPT paper."""

    views: int = 64
    augmix: bool = False

    def __post_init__(self) -> None:
        self._require("views", 1, MAX_VIEWS, whole=True)

    @property
    def views_at_once(self) -> int:
        return self.views

    @property
    def view_plan(self) -> ViewPlan:
        return RandomCrops(self.views - 1, augmix=self.augmix)

    def view_features(self, pictures: Pictures) -> Tensor:
        """[B, N, E]"""
        return pictures.features(self.view_plan)


@dataclass(frozen=True, kw_only=True)
class ConfidentViews(ManyViews):
    keep: float = 0.1
    """The share of views to keep, by lowest entropy. 1 turns selection off."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self._require("keep", 0, 1)

    def kept_count(self, views: int) -> int:
        return max(1, int(self.keep * views + 1e-9))


def kept_votes(view_logits: Tensor, kept: Tensor) -> Tensor:
    return torch.where(kept, view_logits.argmax(-1), -1)
