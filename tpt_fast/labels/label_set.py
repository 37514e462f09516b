"""Everything that is computed once for a list of labels."""

import functools
import os
from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from tpt_fast.errors import SettingsError
from tpt_fast.labels.examples import Examples
from tpt_fast.labels.names import Labels
from tpt_fast.labels.wording import tokenize
from tpt_fast.models.store import ModelFiles
from tpt_fast.runtime.progress import progress
from tpt_fast.storage import cache
from tpt_fast.storage.feature_store import stored_features
from tpt_fast.text.packed import ForwardPass, PackedPrompts
from tpt_fast.text.prompts import DEFAULT_TEMPLATE, Phrasings, read_coop_context, slot, split_template
from tpt_fast.text.tokenizer import Tokenizer
from tpt_fast.text.tower import TextTower

_MIN_PROMPTS_TO_STORE = 100
_TASK = "Encoding labels"


class LabelSet:
    def __init__(
        self,
        labels: Labels,
        tower: TextTower,
        files: ModelFiles,
        template: str,
        coop: str | os.PathLike[str] | None,
        examples: Examples | None = None,
    ) -> None:
        self.labels = labels
        self.tower = tower
        self.device = tower.device
        self.template = template
        self.has_own_prompt = coop is not None or template != DEFAULT_TEMPLATE
        self.examples = examples
        self.encoded: dict[str, Tensor] = {} if examples is None else {examples.key: examples.features}
        """The features that have been needed so far, by a key of all that they depend on."""
        self._files = files
        self._tokenizer = Tokenizer(tower.manifest.text_cleaning)
        before, after = split_template(template)
        if coop is None:
            self.context = tower.word_vectors(self._tokenizer.encode(before))
        else:
            self.context = read_coop_context(coop, tower.width).to(self.device.where)
        self.prompts = self._tokenize([slot(row) for row in range(len(self.context))], after)
        self._ensembles: dict[tuple[str, ...], Tensor] = {}

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def logit_scale(self) -> float:
        return self.tower.manifest.logit_scale

    def logits(self, images: Tensor, text: Tensor) -> Tensor:
        """Of unit image features [..., E], under the text features [C, E] of all labels."""
        logits = self.logit_scale * (images @ text.T)
        return logits if self.examples is None else logits + self.examples.evidence(images, len(self))

    @property
    def features(self) -> Tensor:
        """[C, E] under the untuned prompt."""
        return self.ensemble(())

    def ensemble(self, templates: tuple[str, ...]) -> Tensor:
        """[C, E]: the unit mean over the user's own prompt and `templates`."""
        if templates not in self._ensembles:
            self._ensembles[templates] = self._mean_features(self.prompt_groups(templates))
        return self._ensembles[templates]

    def prompt_groups(self, templates: tuple[str, ...]) -> list[list[Phrasings]]:
        others = [split_template(template) for template in templates if template != self.template]
        return [self.prompts, *(self._tokenize(self._tokenizer.encode(before), after) for before, after in others)]

    @functools.cached_property
    def start(self) -> ForwardPass:
        """The first forward pass of tuning, which is the same for every image."""
        self.check_tunable()
        packed = PackedPrompts(self.tower, self.prompts)
        with progress(_TASK, len(packed.trees)) as advance:
            return ForwardPass(packed, self.context, advance=advance)

    def start_for(self, choices: Sequence[Sequence[int]]) -> ForwardPass:
        """One forward pass for several pictures, each with its own labels and its own copy of the context."""
        if len(choices) == 1 and list(choices[0]) == list(range(len(self))):
            return self.start  # `ist` with every label as a contender, which would otherwise redo it for each picture
        rows = len(self.context)
        prompts = [
            tuple(
                tuple(token - picture * rows if token < 0 else token for token in each) for each in self.prompts[label]
            )
            for picture, chosen in enumerate(choices)
            for label in chosen
        ]
        return ForwardPass(PackedPrompts(self.tower, prompts), self.context.repeat(len(choices), 1))

    def check_tunable(self) -> None:
        if not len(self.context):
            raise SettingsError(f"tuning changes the words before the label, and {self.template!r} has none")

    def _tokenize(self, lead: Sequence[int], after: str) -> list[Phrasings]:
        with self.device.giving_way():
            return tokenize(self.labels, lead, after, self._tokenizer, self.tower.manifest.max_tokens)

    def _mean_features(self, groups: list[list[Phrasings]]) -> Tensor:
        setup = self.context.tolist(), self.device.precision
        key = cache.key_of(groups, *setup)
        features = self._files.bundled_label_features(key)
        if features is None and len(groups) * len(self) < _MIN_PROMPTS_TO_STORE:
            features = self._encode(groups, range(len(self)))
        elif features is None:
            shared = cache.key_of(*setup)
            keys = [cache.key_of(prompts, shared) for prompts in zip(*groups, strict=True)]
            features = stored_features(
                f"{self._files.cache_name}/labels", keys, functools.partial(self._encode, groups)
            )
        self.encoded[key] = features.to(self.device.where, copy=True)
        return self.encoded[key]

    def _encode(self, groups: list[list[Phrasings]], chosen: Sequence[int]) -> Tensor:
        features = []
        for number, prompts in enumerate(groups, 1):
            packed = PackedPrompts(self.tower, [prompts[label] for label in chosen])
            with progress(f"{_TASK}, prompt {number} of {len(groups)}", len(packed.trees)) as advance:
                features.append(packed.features(self.context, advance))
        return F.normalize(torch.stack(features).sum(0), dim=-1)
