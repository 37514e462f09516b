"""CLIP as it is, with one prompt or the mean of several."""

from dataclasses import dataclass

from torch import Tensor

from tpt_fast.labels.label_set import LabelSet
from tpt_fast.methods.base import Answerer, Answers, Method
from tpt_fast.vision.pictures import Pictures

# The seven that OpenAI found best on ImageNet (CLIP repository, MIT licence). The user's prompt is the eighth.
TEMPLATES = (
    "itap of a {}.",
    "a bad photo of the {}.",
    "a origami {}.",
    "a photo of the large {}.",
    "a {} in a video game.",
    "art of the {}.",
    "a photo of the small {}.",
)


def best_templates(labels: LabelSet) -> tuple[str, ...]:
    """None if the user wrote or learnt a prompt: seven general templates would drown it."""
    return () if labels.has_own_prompt else TEMPLATES


def best_text(labels: LabelSet) -> Tensor:
    return labels.ensemble(best_templates(labels))


@dataclass(frozen=True, kw_only=True)
class ZeroShot(Method):
    def prepare(self, labels: LabelSet) -> Answerer:
        text = self._text(labels)

        def answer(pictures: Pictures) -> Answers:
            clean = pictures.features()[:, 0]
            logits = labels.logits(clean, text)
            return Answers(logits, logits.softmax(-1), clean @ text.T, [False] * len(logits), [1] * len(logits))

        return answer

    def _text(self, labels: LabelSet) -> Tensor:
        return labels.features


@dataclass(frozen=True, kw_only=True)
class Ensemble(ZeroShot):
    templates: tuple[str, ...] = TEMPLATES

    def _text(self, labels: LabelSet) -> Tensor:
        return labels.ensemble(tuple(self.templates))
