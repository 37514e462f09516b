"""The model as it is, with one prompt or the mean of several."""

from dataclasses import dataclass

from tpt_fast.labels.label_set import LabelSet
from tpt_fast.methods.base import Answerer, Effort, Evidence, Method
from tpt_fast.models.traits import TEMPLATES
from tpt_fast.vision.pictures import Pictures


@dataclass(frozen=True, kw_only=True)
class ZeroShot(Method):
    def prepare(self, labels: LabelSet) -> Answerer:
        text = labels.ensemble(self.text_templates(labels))

        def answer(pictures: Pictures) -> Evidence:
            clean = pictures.features()[:, 0]
            logits = labels.logits(clean, text)
            return Evidence(logits, logits, clean, text, [Effort()] * len(logits))

        return answer


@dataclass(frozen=True, kw_only=True)
class Ensemble(ZeroShot):
    templates: tuple[str, ...] = TEMPLATES

    def text_templates(self, labels: LabelSet) -> tuple[str, ...]:
        return tuple(self.templates)
