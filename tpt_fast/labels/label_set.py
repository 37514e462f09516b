"""A list of labels as one model understands it."""

from dataclasses import dataclass, field
from functools import cached_property

from torch import Tensor

from tpt_fast.labels.examples import Examples
from tpt_fast.labels.features import Features
from tpt_fast.labels.names import Labels
from tpt_fast.labels.tuning import Tuning
from tpt_fast.labels.wording import Wording
from tpt_fast.models.traits import Traits, traits_of
from tpt_fast.runtime.device import Device


@dataclass
class LabelSet:
    labels: Labels
    wording: Wording
    features: Features
    examples: Examples | None = None
    second: "LabelSet | None" = None
    """The same labels for the second model of a pair, if it can read them."""
    is_half_a_pair: bool = False
    _ensembles: dict[tuple[str, ...], Tensor] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def device(self) -> Device:
        return self.wording.reader.tower.device

    @property
    def traits(self) -> Traits:
        return traits_of(self.wording.reader.files.manifest.family)

    @property
    def logit_scale(self) -> float:
        return self.wording.reader.files.manifest.logit_scale

    @cached_property
    def tuning(self) -> Tuning:
        return Tuning(self.labels, self.wording)

    def logits(self, images: Tensor, text: Tensor) -> Tensor:
        """Of unit image features [..., E], under all labels' text features [C, E], or each picture's [B, C, E]."""
        logits = self.logit_scale * (images @ text.mT)
        return logits if self.examples is None else logits + self.examples.evidence(images, len(self))

    @property
    def plain_text(self) -> Tensor:
        """[C, E] under the untuned prompt."""
        return self.ensemble(())

    @property
    def best_text(self) -> Tensor:
        return self.ensemble(self.best_templates)

    @property
    def best_templates(self) -> tuple[str, ...]:
        """None if the user wrote or learnt a prompt: general templates would drown it."""
        return () if self.wording.is_the_users else self.traits.templates

    def ensemble(self, templates: tuple[str, ...]) -> Tensor:
        """[C, E]: the unit mean over the user's own prompt and `templates`."""
        if templates not in self._ensembles:
            self._ensembles[templates] = self.features.of_words(self.labels, self.wordings(templates))
        return self._ensembles[templates]

    def wordings(self, templates: tuple[str, ...]) -> list[Wording]:
        own = self.wording
        return [own, *(Wording(own.reader, template) for template in templates if template != own.template)]
