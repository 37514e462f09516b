"""Words to tokens as open_clip does it, without the seconds that importing open_clip or transformers takes."""

import gzip
import html
import string
from collections.abc import Callable, Iterable
from importlib.util import find_spec
from itertools import islice
from pathlib import Path

import tokenizers
from tokenizers import pre_tokenizers

JSON_FILE, SENTENCEPIECE_FILE = "tokenizer.json", "tokenizer.model"

_NO_PUNCTUATION = str.maketrans(dict.fromkeys(string.punctuation, "") | {"_": " "})
CLEANINGS: dict[str, Callable[[str], str]] = {
    "whitespace": str,
    "lower": str.lower,
    "canonicalize": lambda text: text.translate(_NO_PUNCTUATION).lower(),
}

_CLIP_TOKENS = 49_406  # before its start and end tokens
_CLIP_WORD = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|\p{L}+|\p{N}|[^\s\p{L}\p{N}]+"


class Tokenizer:
    def __init__(self, folder: Path, cleaning: str) -> None:
        self._clean = CLEANINGS[cleaning]
        self._inner = _Pieces(folder) if (folder / SENTENCEPIECE_FILE).exists() else _Json(folder)

    def encode(self, text: str, *, after_space: bool = False) -> list[int]:
        """With no start or end token."""
        import ftfy

        words = self._clean(html.unescape(html.unescape(ftfy.fix_text(text)))).split()
        return self._inner.encode(" " * after_space + " ".join(words)) if words else []

    def unreachable(self) -> set[int]:
        """Tokens that `encode` never gives, since cleaning takes out a part of their spelling."""
        return {token for token, spelling in self._inner.spellings() if self._clean(spelling) != spelling}

    def write(self, folder: Path) -> None:
        self._inner.write(folder)


class _Pieces:
    def __init__(self, folder: Path) -> None:
        from sentencepiece import SentencePieceProcessor

        self._model = SentencePieceProcessor(model_proto=(folder / SENTENCEPIECE_FILE).read_bytes())

    def encode(self, text: str) -> list[int]:
        return self._model.encode(text)

    def spellings(self) -> Iterable[tuple[int, str]]:
        model = self._model
        return ((token, model.id_to_piece(token)) for token in range(len(model)) if not model.is_byte(token))

    def write(self, folder: Path) -> None:
        (folder / SENTENCEPIECE_FILE).write_bytes(self._model.serialized_model_proto())


class _Json:
    def __init__(self, folder: Path) -> None:
        stored = folder / JSON_FILE  # a bundle of format 1 has none
        self._model = tokenizers.Tokenizer.from_file(str(stored)) if stored.exists() else clip_tokenizer()
        self._model.no_padding()

    def encode(self, text: str) -> list[int]:
        return self._model.encode(text, add_special_tokens=False).ids

    def spellings(self) -> Iterable[tuple[int, str]]:
        """None are known: its tokens may stand for bytes, or for text that it has normalised."""
        return ()

    def write(self, folder: Path) -> None:
        (folder / JSON_FILE).write_text(self._model.to_str(), encoding="utf-8")


def clip_tokenizer() -> tokenizers.Tokenizer:
    """From the list of merges that open_clip ships."""
    package = find_spec("open_clip")
    assert package is not None and package.origin is not None
    letters = sorted(pre_tokenizers.ByteLevel.alphabet())
    vocabulary = [*letters, *(f"{letter}</w>" for letter in letters)]
    with gzip.open(Path(package.origin).with_name("bpe_simple_vocab_16e6.txt.gz"), "rt", encoding="utf-8") as file:
        lines = islice(file, 1, 1 + _CLIP_TOKENS - len(vocabulary))
        merges = [(first, second) for first, second in map(str.split, lines)]
    numbered = {token: number for number, token in enumerate([*vocabulary, *map("".join, merges)])}
    tokenizer = tokenizers.Tokenizer(tokenizers.models.BPE(numbered, merges, end_of_word_suffix="</w>"))
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence(
        [
            pre_tokenizers.Split(tokenizers.Regex(_CLIP_WORD), "removed", invert=True),
            pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False),
        ]
    )
    return tokenizer
