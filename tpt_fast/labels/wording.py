"""The words around each label, and the prompts that they make."""

import os
from functools import cached_property

from torch import Tensor

from tpt_fast.errors import LabelError, SettingsError
from tpt_fast.labels.names import Labels
from tpt_fast.storage.cache import key_of
from tpt_fast.text.prompts import DEFAULT_TEMPLATE, SLOT, Phrasings, Tokens, read_coop_context, split_template
from tpt_fast.text.reader import Reader

_MAX_LABEL_CHARACTERS = 2000  # no label this long fits


class Wording:
    """The words before the label, or a CoOp checkpoint in their place, are the context."""

    def __init__(self, reader: Reader, template: str, coop: str | os.PathLike[str] | None = None) -> None:
        self.reader, self.template = reader, template
        self.is_the_users = coop is not None or template != DEFAULT_TEMPLATE
        self._before, self._after = split_template(template)
        self._learnt = None if coop is None else read_coop_context(coop, reader.tower.width)
        self.key = key_of(template, None if self._learnt is None else self._learnt.tolist())

    @property
    def has_context(self) -> bool:
        return self._learnt is not None or bool(self._before.strip())

    @cached_property
    def context(self) -> Tensor:
        """[1, n, D]"""
        tower = self.reader.tower
        if self._learnt is not None:
            return self._learnt.to(tower.device.where)[None]
        return tower.word_vectors(self.reader.tokenizer.encode(self._before))[None]

    def prompts(self, labels: Labels, index: int) -> Phrasings:
        return tuple(self._prompt(phrasing, labels.origin(index)) for phrasing in labels.phrasings[index])

    def _prompt(self, phrasing: str, origin: str) -> Tokens:
        manifest, encode = self.reader.files.manifest, self.reader.tokenizer.encode
        lead, limit = (*manifest.start_tokens, *[SLOT] * self.context.shape[1]), manifest.max_tokens
        words = phrasing[:_MAX_LABEL_CHARACTERS].replace("_", " ") + self._after
        is_spaced = self.context.shape[1] > 0 and (self._learnt is not None or self._before[-1].isspace())
        prompt = (*lead, *encode(words, after_space=is_spaced), manifest.end_token)
        if len(prompt) <= limit and len(phrasing) <= _MAX_LABEL_CHARACTERS:
            return prompt
        if len(lead) + len(encode(self._after)) + 1 >= limit:
            raise SettingsError(f"the prompt leaves no room for a label in the model's {limit} tokens")
        raise LabelError(f"{origin} is too long: with its prompt it must fit in {limit} tokens ({phrasing[:40]!r}...)")
