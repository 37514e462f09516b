"""Labels that say what is not there. A model reads `no car` as `car`, so their words are of no use."""

import re
import warnings
from collections.abc import Sequence
from itertools import chain

_SUSPECT = re.compile(r"\b(no|without|neither|other|else)|n['’]t\b")  # noqa: RUF001
_NOTHING = re.compile(r"others?|none( of (these|them|the above))?|nothing|nobody|no one|neither|(some|any)thing else")
_NEGATION = re.compile(r"(^| )(no|not|without|neither) |n['’]t ")  # noqa: RUF001
_NEGATED = re.compile(r"(?:(?:no|not|non|neither)[ -]|(?:.* )?(?:no|without) )(.+)")
_FILLERS = re.compile(r"^(with )?((an?|any|the) )?| (present|visible|in view)$")
_ENDINGS = "s:", "es:", "ies:y", "ves:fe", "ves:f", "men:man", "people:person", "children:child"


def absent_among(names: Sequence[str], phrasings: Sequence[Sequence[str]], source: str) -> tuple[int, ...]:
    """The places of the labels that stand for absence. It goes by what the model would read, so phrasings count."""
    read = [[folded(text).rstrip(".!") for text in own] for own in phrasings]
    suspects = [n for n, own in enumerate(read) if any(map(_SUSPECT.search, own))]
    if not suspects:
        return ()
    known = set[str]().union(*map(_forms, {*map(folded, names), *chain(*read)}))
    absent = tuple(n for n in suspects if all(_NOTHING.fullmatch(text) or _negates(text, known) for text in read[n]))
    if unread := [text for n in sorted({*suspects} - {*absent}) for text in read[n] if _NEGATION.search(text)]:
        warnings.warn(
            f"{source} has {', '.join(map(repr, unread[:5]))}, and the model cannot read a negation. "
            "Say what is in the picture instead, or negate another label as a whole, as in 'hat' and 'no hat'",
            stacklevel=5,
        )
    if len({read[n][0] for n in absent if _negates(read[n][0], known)}) > 1:
        warnings.warn(
            f"{source} negates several labels, and each negation wins only when no label at all is in the picture. "
            "For a yes or no on each label, leave the negations out and ask for tags",
            stacklevel=5,
        )
    return absent


def folded(name: str) -> str:
    """As the model reads it."""
    return name.casefold().replace("_", " ")


def _negates(text: str, known: set[str]) -> bool:
    if not (negated := _NEGATED.fullmatch(text)):
        return False
    parts = re.split(r",? n?or |, ", negated[1])
    return bool(_forms(negated[1]) & known) or all(_forms(part) & known for part in parts)


def _forms(text: str) -> set[str]:
    """Without an article: itself, and each singular that it may be the plural of."""
    bare = _FILLERS.sub("", text.rstrip(".!")).replace("-", " ")
    endings = (each.split(":") for each in _ENDINGS)
    return {bare, *(re.sub(f"{plural}$", singular, bare) for plural, singular in endings)}
