"""The one place where a method's evidence becomes scores, presence and a label."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from tpt_fast.errors import DeviceError
from tpt_fast.labels.label_set import LabelSet
from tpt_fast.methods.base import Evidence
from tpt_fast.pipeline.settings import Settings
from tpt_fast.prediction import Prediction

_SAME_PICTURE, _SAME_SCENE = 0.95, 0.9  # cosines


class Findings(NamedTuple):
    """For B pictures and C labels."""

    logits: Tensor  # [B, C]
    scores: Tensor  # [B, C]
    cosines: Tensor  # [B, C]
    presence: Tensor  # [B, C]
    likeness: Tensor
    """[B, 1]: the cosine to the nearest example if the answer is that example's, and else 0."""


def findings(labels: LabelSet, evidence: Evidence) -> Findings:
    """Plain tensor operations, none of which branches on a value.

    Presence comes from the first model's untuned view, so no method's step or memory can move the bar.
    """
    logits, calibrated, count = evidence.logits, evidence.calibrated, len(labels)
    cosines = evidence.features @ evidence.text.T
    examples, (weighed, slope) = labels.examples, labels.weigh(evidence.features, cosines)
    odds, likeness = _log_odds(labels, weighed, slope), torch.zeros_like(slope)
    if examples is not None:
        nearest, owner = examples.nearest(evidence.features)
        likeness = nearest * (weighed.argmax(1, keepdim=True) == owner)
        overruled = (likeness >= _SAME_PICTURE) & (logits.argmax(1, keepdim=True) != owner)
        logits, calibrated = (torch.where(overruled, weighed[:, :count], each) for each in (logits, calibrated))
    if evidence.tiles is not None:
        in_tiles = _log_odds(labels, *labels.weigh(evidence.tiles, evidence.tiles @ evidence.text.T, True)).amax(1)
        odds = torch.where(likeness >= _SAME_PICTURE, odds, odds.maximum(in_tiles))
    if labels.labels.absent:
        is_absence, bars = labels.is_absence, weighed.masked_fill(~labels.is_absence, -torch.inf)
        of_absence = slope * (weighed - bars.amax(1, keepdim=True)) - _best_seen(odds, is_absence)
        odds = torch.where(is_absence, of_absence, odds)
        logits, calibrated = (
            torch.where(is_absence, _best_seen(each, is_absence) + odds, each) for each in (logits, calibrated)
        )
    presence = odds.sigmoid()
    return Findings(logits, _scores(logits, calibrated) if count > 1 else presence, cosines, presence, likeness)


def _scores(logits: Tensor, calibrated: Tensor) -> Tensor:
    """The softmax of `calibrated`, dealt out in the order of `logits`."""
    order = logits.argsort(dim=1, descending=True, stable=True)
    return logits.scatter(1, order, calibrated.sort(dim=1, descending=True).values.softmax(1))


def _log_odds(labels: LabelSet, weighed: Tensor, slope: Tensor) -> Tensor:
    if labels.labels.absent:
        return slope * (weighed - weighed.masked_fill(~labels.is_absence, -torch.inf).amax(-1, keepdim=True))
    return slope * (weighed[..., :-1] - weighed[..., -1:])


def _best_seen(values: Tensor, is_absence: Tensor) -> Tensor:
    return values.masked_fill(is_absence, -torch.inf).amax(1, keepdim=True)


class Judge(NamedTuple):
    label_set: LabelSet
    settings: Settings
    models: tuple[str, ...]
    backend: str

    def __call__(self, evidence: Evidence, sizes: Sequence[tuple[int, int]]) -> list[Prediction]:
        table = torch.cat(findings(self.label_set, evidence), dim=1).cpu().numpy()  # one wait for the device
        if not np.isfinite(table).all():
            raise DeviceError(f"the model gave NaN or infinity on {self.backend}; in fp16, try precision fp32")
        votes = None if evidence.view_votes is None else evidence.view_votes.cpu().numpy()
        labels, predictions = self.label_set.labels, []
        for row, (values, effort) in enumerate(zip(table, evidence.efforts, strict=True)):
            logits, scores, cosines, presence = values[:-1].reshape(4, -1).copy()
            best = int(logits.argmax())
            accepted = self._accepts(best, scores[best], cosines[best], presence.max() >= 0.5, values[-1])
            predictions.append(
                Prediction(
                    label=labels[best] if accepted else None,
                    index=best if accepted else None,
                    score=float(scores[best]),
                    cosine=float(cosines[best]),
                    tuned=effort.tuned,
                    views=effort.views,
                    glanced=effort.glanced,
                    models=self.models[: effort.models],
                    backend=self.backend,
                    labels=labels,
                    logits=logits,
                    scores=scores,
                    cosines=cosines,
                    presence=presence,
                    lists_tags=self.settings.tags,
                    size=sizes[row],
                    view_votes=None if votes is None else votes[row].copy(),
                )
            )
        return predictions

    def _accepts(self, best: int, score: float, cosine: float, is_any_there: bool, likeness: float) -> bool:
        """Where no label is there and an example agrees, that example is a lesson of "none of these"."""
        settings, labels = self.settings, self.label_set.labels
        if not (is_any_there or labels.absent) and (settings.reject or len(labels) == 1 or likeness >= _SAME_SCENE):
            return False
        is_near = cosine >= settings.min_cosine or best in labels.absent
        return likeness >= _SAME_PICTURE or (score >= settings.threshold and is_near)
