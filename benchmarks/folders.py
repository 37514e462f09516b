"""Folders as people have them, drawn from the cached features of the labelled sets."""

import random
from collections import defaultdict
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import NamedTuple, cast

import torch
import torch.nn.functional as F
from torch import Tensor

from benchmarks.features import seen
from tpt_fast.labels.label_set import LabelSet
from tpt_fast.methods import Fast

PAIR = "ViT-B-16-SigLIP2", "ViT-B-16"

Classes = list[list[int]]
"""The places of each class's pictures, all in a random order."""


class Words:
    """Stands in for a label set of some of a set's labels."""

    def __init__(self, labels: LabelSet, columns: Sequence[int], second: "Words | None") -> None:
        self.logits, self.best_text, self.second = labels.logits, labels.best_text[list(columns)], second
        self.labels, self.traits = labels.labels, labels.traits  # none of the labels stands for absence

    def __len__(self) -> int:
        return len(self.best_text)


class Drawn(NamedTuple):
    labels: LabelSet
    features: list[Tensor]
    truth: Tensor
    """-1 for a picture that fits no label."""
    places: Tensor

    @property
    def default(self) -> Tensor:
        """`fast`'s logits without its prompt step."""
        pair = self.labels, self.labels.second or self.labels
        first, last = (each.logits(self.features[n], each.best_text) for each, n in zip(pair, (0, -1), strict=True))
        best, next_best = first.topk(2).values.unbind(1)
        return torch.where((best - next_best < Fast().margin)[:, None], first.lerp(last, Fast().opinion), first)


def _all(classes: Classes) -> list[int]:
    return [place for members in classes for place in members]


def _equal(classes: Classes, rng: random.Random) -> tuple[Classes, list[int]]:
    size = len(rng.choice(classes))
    kept = [members[:size] for members in classes if len(members) >= min(size, max(map(len, classes)) - 1)]
    return kept if size > 1 else [], _all(kept)


def _long_tail(classes: Classes, rng: random.Random) -> list[int]:
    """The rarest class has about a tenth of the pictures of the commonest."""
    most = sorted(map(len, classes))[-1 - len(classes) // 10]
    return _all([each[: int(most / (1 + 10 * n / len(classes)) + rng.random())] for n, each in enumerate(classes)])


def _dominant(classes: Classes, rng: random.Random) -> list[int]:
    rest = _all(classes[1:])
    return classes[0] + rng.sample(rest, min(len(rest), 1 + int(rng.uniform(0.1, 0.6) * len(classes[0]))))


def _skewed(classes: Classes, rng: random.Random) -> list[int]:
    return classes[0] + _all([each[: int(len(each) * rng.random() ** 3 + rng.random())] for each in classes[1:]])


def _strays(classes: Classes, rest: list[int], rng: random.Random) -> list[int]:
    return _all(classes) + rng.sample(rest, min(len(rest), int(rng.uniform(0.3, 2) * len(_all(classes)))))


def _few(classes: Classes, rng: random.Random) -> Classes:
    return classes[: rng.choice([2, 3, 5, 8] if len(classes) <= 10 else [2, 5, 10, 20])]


# Each gives the classes that have labels, where none stands for the set's whole list, and the folder's pictures.
KINDS: dict[str, Callable[[Classes, random.Random], tuple[Classes, list[int]]]] = {
    "all classes": lambda classes, rng: ([], _all(classes)),
    "equal classes": _equal,
    "three classes": lambda classes, rng: ([], _all(classes[:3])),
    "one class": lambda classes, rng: ([], classes[0]),
    "some classes": lambda classes, rng: ([], _all(classes[: rng.randint(2, len(classes) * 2 // 3)])),
    "long tail": lambda classes, rng: ([], _long_tail(classes, rng)),
    "one class dominant": lambda classes, rng: ([], _dominant(classes, rng)),
    "few labels": lambda classes, rng: (few := _few(classes, rng), _all(few)),
    "few labels, skewed": lambda classes, rng: (few := _few(classes, rng), _skewed(few, rng)),
    "few labels, and strays": lambda classes, rng: (
        few := _few(classes, rng),
        _strays(few, _all(classes[len(few) :]), rng),
    ),
    "2 to 20 pictures": lambda classes, rng: ([], rng.sample(_all(classes), rng.randint(2, 20))),
    "one picture": lambda classes, rng: ([], [rng.choice(_all(classes))]),
    "bursts": lambda classes, rng: (
        [],
        [place for place in rng.sample(_all(classes), 90) for _ in range(rng.choice([1, 1, 1, 5, 20]))],
    ),
}


def draw(name: str, kind: str, seed: int, part: slice, models: Sequence[str] = PAIR) -> Drawn:
    """From that `part` of the set. A picture that comes again is made a near-copy by noise."""
    rng, views = random.Random(f"{name} {kind} {seed}"), [seen(name, model) for model in models]
    truth, by_class = views[0].truth.tolist(), defaultdict[int, list[int]](list)
    for place in sorted(range(len(truth))[part], key=lambda _: rng.random()):
        by_class[truth[place]].append(place)
    labelled, places = KINDS[kind](_shuffled(by_class, views[0].labels.best_text, rng), rng)
    columns = [truth[members[0]] for members in labelled] if labelled[1:] else list(range(len(views[0].labels)))
    second = Words(views[1].labels, columns, None) if views[1:] else None
    features = [view.features[places] for view in views]
    if len(set(places)) < len(places):
        generator = torch.Generator().manual_seed(seed)
        noises = (F.normalize(torch.randn(each.shape, generator=generator)) for each in features)
        is_copy = torch.tensor([False, *(a == b for a, b in pairwise(places))])[:, None]
        features = [F.normalize(each + 0.2 * is_copy * noise) for each, noise in zip(features, noises, strict=True)]
    own = [columns.index(truth[place]) if truth[place] in columns else -1 for place in places]
    return Drawn(
        cast(LabelSet, Words(views[0].labels, columns, second)), features, torch.tensor(own), torch.tensor(places)
    )


def _shuffled(by_class: dict[int, list[int]], text: Tensor, rng: random.Random) -> Classes:
    """Half the time, the first classes are easy to confuse."""
    labels = rng.sample(sorted(by_class), len(by_class))
    if rng.random() < 0.5:
        labels = [labels[place] for place in (text[labels] @ text[labels[0]]).argsort(descending=True)]
    return [by_class[label] for label in labels]
