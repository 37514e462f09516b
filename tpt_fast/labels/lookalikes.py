"""Text that looks like more than one label a line. Read as lines, it would give junk labels or shift the indices."""

import re
from collections.abc import Sequence
from itertools import pairwise

from tpt_fast.errors import LabelError
from tpt_fast.labels.records import is_name_field

_LONGEST = 400  # of a line's characters that are looked at

# What one line gives away.
_ANY_LINE = {
    "rich text": r"\{\\rtf",
    "XML or HTML": r"<(\?xml|!doctype|html)\b",
    "JSON, TOML or a program's data": r"""([\w ]+= *)?[\[{(]+\s*(["']|\d+\s*:|$)|\w+ \{$""",
    "a setting of YAML or TOML": r"(names|labels|classes|phrasings|examples)\s*[:=]",
    "a comment": r"(#+|//)(\s|$)",
}
# What one label may look like, and two hardly do.
_TWO_LINES = {
    "an item of a list": r"[-*•]\s",
    "a table of TOML": r"\[[^\[\]]+\]$",
    "a quoted value": r"""(["']).*\1\s*,?$""",
    "an id and a name": r"(n\d{8}|/m/\w+)[\s,]",
    "columns": r"[^\t]+\t",
}
_SEPARATOR = r"\s*(?:[:.,;)|=]|\s[-\u2013]\s)\s*"
_MARKED_NUMBERS = (
    rf"[(\[]?(?P<number>\d+)(?:\]\s*|{_SEPARATOR})(?P<name>[^\d\s].*)",
    r"(?P<name>.*[^\d\s])\s*[:,;|=]\s*(?P<number>\d+)",
)
_BARE_NUMBERS = r"(?P<number>\d+)\s+(?P<name>.+)", r"(?P<name>.*\S)\s+(?P<number>\d+)"


def refuse_structure(located: Sequence[tuple[str, str]]) -> None:
    lines = [line.replace("\ufeff", "").strip()[:_LONGEST] for _, line in located]
    if found := _structure(lines):
        index, kind = found
        raise LabelError(
            f"{located[index][0]}, {lines[index][:60]!r}, looks like {kind}. Save plain text with one label a line and "
            "nothing else, or name the file by its format: .csv, .tsv, .json, .yaml or .toml. "
            "If it is a label, put the labels in a .json list."
        )


def _structure(lines: list[str]) -> tuple[int, str] | None:
    for patterns, least in ((_ANY_LINE, 1), (_TWO_LINES, 2)):
        for kind, pattern in patterns.items():
            match = re.compile(pattern, re.IGNORECASE).match
            if len(found := [index for index, line in enumerate(lines) if match(line)]) >= least:
                return found[0], kind
    if len(lines) == 1 and re.search(r"[,;|\t]", lines[0]):
        return 0, "several labels on one line"
    hashed = [index for index, line in enumerate(lines) if re.match(r"#\D", line)]
    if 0 < len(hashed) < len(lines):  # all of them would be hashtags
        return hashed[0], "a comment"
    if len(lines) > 2 and any(map(is_name_field, re.split(r"[,;\t]", lines[0]))):
        return 0, "a table's header"
    for pattern in (*_MARKED_NUMBERS, *_BARE_NUMBERS):
        matches = {index: parts for index, line in enumerate(lines) if (parts := re.fullmatch(pattern, line))}
        if _name_other_things(list(matches.values())) and (pattern in _MARKED_NUMBERS or _count_up(matches, lines)):
            return min(matches), "a number and a name"
    return None


def _name_other_things(matches: list[re.Match[str]]) -> bool:
    """Unlike `zone 1` and `zone 2`, or `1 car` and `2 cars`."""
    return len({match["name"].lower().removesuffix("s") for match in matches}) > max(1, 0.75 * len(matches))


def _count_up(matches: dict[int, re.Match[str]], lines: list[str]) -> bool:
    numbers = [int(match["number"]) for match in matches.values()]
    return len(numbers) == len(lines) and numbers[0] <= 1 and all(a < b for a, b in pairwise(numbers))
