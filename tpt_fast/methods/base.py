"""What every method is: frozen settings that turn view features into logits."""

import math
import operator
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, get_args

import torch
from torch import Tensor

from tpt_fast.errors import SettingsError
from tpt_fast.labels.label_set import LabelSet
from tpt_fast.vision.crops import RandomCrops, ViewPlan
from tpt_fast.vision.pictures import Pictures

MAX_VIEWS = 256


class Effort(NamedTuple):
    """What one picture's answer took."""

    tuned: bool = False
    views: int = 1
    models: int = 1
    glanced: bool = False


class Evidence(NamedTuple):
    """For B pictures and C labels."""

    logits: Tensor  # [B, C]
    calibrated: Tensor
    """[B, C]: logits whose softmax gives the scores, which are dealt out in the order of `logits`.

    Entropy tuning, voting and picking confident views all sharpen the logits whether the answer is right or not.
    Such methods give view 0's untuned logits here: how close that call was is the better guide.
    """
    features: Tensor  # [B, E], of view 0
    text: Tensor  # [C, E], of the labels' words before any adaptation
    efforts: Sequence[Effort]
    view_votes: Tensor | None = None  # [B, N]: each kept view's class, -1 for the others
    tiles: Tensor | None = None  # [B, T, E]: closer looks, which count toward presence alone


type Answerer = Callable[[Pictures], Evidence]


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
    def is_ours(self) -> bool:
        """Ours ask a pair of models and see the whole picture. The papers' take one model, as it was published."""
        return False

    @property
    def prefers_int8(self) -> bool:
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

    def text_templates(self, labels: LabelSet) -> tuple[str, ...]:
        """Those that it averages with the user's prompt. Presence and examples are judged under the same."""
        return labels.best_templates if self.is_ours else ()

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
