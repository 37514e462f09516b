"""The one place where a method's evidence becomes scores and a label."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch

from tpt_fast.errors import DeviceError
from tpt_fast.labels.label_set import LabelSet
from tpt_fast.methods.base import Evidence
from tpt_fast.pipeline.settings import Settings
from tpt_fast.prediction import Prediction


class Judge(NamedTuple):
    label_set: LabelSet
    settings: Settings
    models: tuple[str, ...]
    backend: str

    def __call__(self, evidence: Evidence, sizes: Sequence[tuple[int, int]]) -> list[Prediction]:
        columns = evidence.logits, evidence.calibrated, evidence.features @ evidence.text.T
        table = torch.stack(columns, dim=1).cpu().numpy()  # one wait for the device
        if not np.isfinite(table).all():
            raise DeviceError(f"the model gave NaN or infinity on {self.backend}; in fp16, try precision fp32")
        votes = None if evidence.view_votes is None else evidence.view_votes.cpu().numpy()
        labels, predictions = self.label_set.labels, []
        for row, ((logits, calibrated, cosines), effort) in enumerate(zip(table, evidence.efforts, strict=True)):
            scores, best = _scores(logits, calibrated), int(logits.argmax())
            accepted = scores[best] >= self.settings.threshold and cosines[best] >= self.settings.min_cosine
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
                    logits=logits.copy(),
                    scores=scores,
                    cosines=cosines.copy(),
                    size=sizes[row],
                    view_votes=None if votes is None else votes[row].copy(),
                )
            )
        return predictions


def _scores(logits: np.ndarray, calibrated: np.ndarray) -> np.ndarray:
    """The softmax of `calibrated`, dealt out in the order of `logits`."""
    weights, scores = np.exp(np.sort(calibrated)[::-1] - calibrated.max()), np.empty_like(logits)
    scores[np.argsort(-logits, kind="stable")] = weights / weights.sum()
    return scores
