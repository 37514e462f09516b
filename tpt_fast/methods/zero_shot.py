"""The model as it is, with one prompt or the mean of several."""

from dataclasses import dataclass

from torch import Tensor

from tpt_fast.labels.label_set import LabelSet
from tpt_fast.methods.base import Answerer, Effort, Evidence, Method
from tpt_fast.models.traits import TEMPLATES
from tpt_fast.vision.pictures import Pictures


@dataclass(frozen=True, kw_only=True)
class ZeroShot(Method):
    def prepare(self, labels: LabelSet) -> Answerer:
        text = self._text(labels)

        def answer(pictures: Pictures) -> Evidence:
            clean = pictures.features()[:, 0]
            logits = labels.logits(clean, text)
            return Evidence(logits, logits, clean, text, [Effort()] * len(logits))

        return answer

    def _text(self, labels: LabelSet) -> Tensor:
        return labels.plain_text


@dataclass(frozen=True, kw_only=True)
class Ensemble(ZeroShot):
    templates: tuple[str, ...] = TEMPLATES

    def _text(self, labels: LabelSet) -> Tensor:
        return labels.ensemble(tuple(self.templates))
