"""A request's labels."""

from collections import defaultdict
from collections.abc import Iterator

from tpt_fast.labels.absence import folded
from tpt_fast.labels.files import label_lines
from tpt_fast.labels.names import Label, Labels, clean


def requested_labels(text: str, own: Labels) -> Labels:
    """A name that is among the server's `own` keeps its phrasings and examples.

    The names therefore decide everything, and so may key a cache, although `Labels` compares nothing else.
    """
    if tuple(text.splitlines()) == own:  # from a file of another format, they need not pass as lines of text
        return own
    return Labels.checked(_described(text, own), "the label list")


def _described(text: str, own: Labels) -> Iterator[tuple[str, str | Label]]:
    alike = defaultdict[str, list[Label]](list)
    for label in map(Label, own, own.phrasings, own.examples):
        alike[folded(label.name)].append(label)
    for place, line in label_lines(text):
        name = clean(line)
        if not (known := alike.get(folded(name))):
            yield place, name
            continue
        # The exact spelling comes first, and copies of one name take turns.
        turn = next((index for index, label in enumerate(known) if label.name == name), 0)
        known.append(label := known.pop(turn))
        yield place, Label(name, label.phrasings, label.examples)
