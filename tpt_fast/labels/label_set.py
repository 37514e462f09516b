"""A list of labels as one model understands it."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import torch
from torch import Tensor

from tpt_fast.labels.examples import Examples, Shown, fit_examples
from tpt_fast.labels.features import Features
from tpt_fast.labels.names import Labels
from tpt_fast.labels.presence import VOCABULARY, Background
from tpt_fast.labels.tuning import Tuning
from tpt_fast.labels.wording import Wording
from tpt_fast.models.traits import Traits, traits_of
from tpt_fast.runtime.device import Device

_OUT_OF_THE_RUNNING = 10.0  # logits under the lowest


@dataclass
class _Work:
    """Done once for a label set and all its copies."""

    ensembles: dict[tuple[str, ...], Tensor] = field(default_factory=dict)
    backgrounds: dict[tuple[str, ...], Background] = field(default_factory=dict)
    tuning: Tuning | None = None


@dataclass
class LabelSet:
    labels: Labels
    wording: Wording
    features: Features
    shown: Shown | None = None
    """The labels' own example pictures."""
    second: "LabelSet | None" = None
    """The same labels for the second model of a pair, if it can read them."""
    is_half_a_pair: bool = False
    asks_presence: bool = False
    """Whether answers turn on what is in the picture at all."""
    templates: tuple[str, ...] = ()
    """Those that the method reads the labels with."""
    examples: Examples | None = None
    """What was learnt from `shown` and from a stream's lessons."""
    _work: _Work = field(default_factory=_Work)

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def device(self) -> Device:
        return self.wording.reader.tower.device

    @property
    def model_key(self) -> str:
        return self.wording.reader.files.source.key

    @property
    def traits(self) -> Traits:
        return traits_of(self.wording.reader.files.manifest.family)

    @property
    def logit_scale(self) -> float:
        return self.wording.reader.files.manifest.logit_scale

    @property
    def logit_bias(self) -> float:
        return self.wording.reader.files.manifest.logit_bias

    @property
    def tuning(self) -> Tuning:
        self._work.tuning = self._work.tuning or Tuning(self.labels, self.wording)
        return self._work.tuning

    @property
    def none_column(self) -> int:
        """Of `weigh`'s logits: where "none of these" stands."""
        return self.labels.absent[0] if self.labels.absent else len(self)

    @cached_property
    def is_absence(self) -> Tensor:
        """[C]"""
        mask = torch.zeros(len(self), dtype=torch.bool)
        mask[list(self.labels.absent)] = True
        return mask.to(self.device.where)

    def logits(self, images: Tensor, text: Tensor) -> Tensor:
        """Of unit image features [..., E], under all labels' text features [C, E], or each picture's [B, C, E].

        These are for methods, which only rank what can be seen: a label that stands for absence comes last.
        """
        cosines = images @ text.mT
        plain = self.examples is None
        logits = self.logit_scale * cosines if plain else self.weigh(images, cosines)[0][..., : len(self)]
        if not self.labels.absent:
            return logits
        return torch.where(self.is_absence, logits.amin(-1, keepdim=True) - _OUT_OF_THE_RUNNING, logits)

    def weigh(self, images: Tensor, cosines: Tensor, are_tiles: bool = False) -> tuple[Tensor, Tensor]:
        """Logits with the bar for presence among them, and the log odds [..., 1] that one logit is worth.

        The bar takes the columns of the labels that stand for absence, or else one more column.
        """
        examples, (logits, slope) = self.examples, self._by_words(images, cosines, are_tiles)
        return logits if examples is None else examples.adjust(images, logits), slope

    def read_with(self, templates: tuple[str, ...], second: "LabelSet | None") -> "LabelSet":
        """A copy for one method."""
        own = replace(self, templates=templates, second=second)
        own.examples = own.learn(None)
        _ = own.is_absence  # a CUDA graph could not upload it
        return own

    def learn(self, lessons: Shown | None) -> Examples | None:
        """A value for `examples`."""
        if not (parts := [part for part in (self.shown, lessons) if part is not None]):
            return None
        shown = Shown(*map(torch.cat, zip(*parts, strict=True))).latest()
        words, _ = self._by_words(shown.features, shown.features @ self.ensemble(self.templates).T)
        return fit_examples(shown, words)

    @property
    def background(self) -> Background:
        """Under the labels' own wording, which may raise or lower all logits."""
        if self.templates not in self._work.backgrounds:
            text = self.features.of_words(VOCABULARY, self.wordings(self.templates), "background")
            self._work.backgrounds[self.templates] = Background(self.logit_scale * text, self.logit_bias)
        return self._work.backgrounds[self.templates]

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
        if templates not in self._work.ensembles:
            self._work.ensembles[templates] = self.features.of_words(self.labels, self.wordings(templates))
        return self._work.ensembles[templates]

    def wordings(self, templates: tuple[str, ...]) -> list[Wording]:
        own = self.wording
        return [own, *(Wording(own.reader, template) for template in templates if template != own.template)]

    def _by_words(self, images: Tensor, cosines: Tensor, are_tiles: bool = False) -> tuple[Tensor, Tensor]:
        height, slope = self.background.bar(images, self.traits.tile_presence if are_tiles else self.traits.presence)
        words = self.logit_scale * cosines
        if self.labels.absent:
            return torch.where(self.is_absence, height, words), slope
        return torch.cat([words, height], dim=-1), slope
