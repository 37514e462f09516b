"""Labels as the token sequences of a prompt."""

from collections.abc import Sequence

from tpt_fast.errors import LabelError, SettingsError
from tpt_fast.labels.names import Labels
from tpt_fast.text.prompts import Phrasings, Tokens
from tpt_fast.text.tokenizer import Tokenizer

_MAX_LABEL_CHARACTERS = 2000  # no label this long fits, and tokenising takes quadratic time


def tokenize(labels: Labels, lead: Sequence[int], after: str, tokenizer: Tokenizer, limit: int) -> list[Phrasings]:
    """For each phrasing of each label: the tokens `lead`, the phrasing, and the words `after`."""
    if len(lead) + len(tokenizer.encode(after)) + 2 >= limit:
        raise SettingsError(f"the prompt leaves no room for a label in the model's {limit} tokens")

    def prompt_of(index: int, name: str) -> Tokens:
        words = name[:_MAX_LABEL_CHARACTERS].replace("_", " ") + after
        prompt = (tokenizer.start, *lead, *tokenizer.encode(words), tokenizer.end)
        if len(prompt) > limit or len(name) > _MAX_LABEL_CHARACTERS:
            raise LabelError(
                f"{labels.origin(index)} is too long: with its prompt it must fit in {limit} tokens ({name[:40]!r}...)"
            )
        return prompt

    return [tuple(prompt_of(index, name) for name in names) for index, names in enumerate(labels.phrasings)]
