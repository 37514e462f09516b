"""The labels of a whole folder, settled so that pictures that look alike agree.

A label that the words give too often may be favoured by its wording, or may really be common. Evening out the counts
mends the first and ruins the second, and the counts alone cannot tell which it is. So the folder is settled both with
and without it. Evening out is believed if it succeeded, and cost the words little for how unsure they are.

The constants were chosen on half 1 of the sets, and serve every model.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from tpt_fast.methods.propagation.ballot import Ballot, whiten


class Way(NamedTuple):
    """The weights of a picture's own logits, of the others' votes, and against the log of a label's count."""

    words: float
    votes: float
    balancing: float


class Signs(NamedTuple):
    """Of whether to believe the evening out. Each lies between 0 and 1."""

    evenness_reached: float
    words_lost: float
    doubt: float
    always: float


# `python -m benchmarks.together_fit` prints these two.
BELIEF = Signs(evenness_reached=17.64, words_lost=-4.72, doubt=3.8, always=-15.95)
"""Weights in its log odds."""
CONFIDENCE = Signs(evenness_reached=2.18, words_lost=0.37, doubt=-1.58, always=-1.89)
"""Weights in the log of the factor that calibrates the settled logits."""

_WAYS = Way(words=1.0, votes=7.0, balancing=0.0), Way(words=0.7, votes=10.0, balancing=4.0)
_ROUNDS = 30
_STEP = 0.4  # above 2 / (1 + balancing), the counts could swing to and fro
_RAMP = 15  # rounds until the votes have their full weight: early ones would only cement the words' mistakes
_PRIOR_COUNT = 0.7
_FEW = 20  # with this many other pictures, half of the change is made
_RIDGE, _RIDGE_A_PICTURE = 1.0, 0.02  # the latter for each picture that a class has

STEPS = len(_WAYS) * _ROUNDS


class Folder(NamedTuple):
    """N distinct pictures, each with its K likeliest labels."""

    logits: Tensor  # [N, K]
    ballot: Ballot
    label_count: int


class Opinions(NamedTuple):
    gathered: Tensor  # [N, K], log probabilities
    evened: Tensor  # [N, K]
    signs: Tensor  # [Signs]
    trust: float

    def mixed(self, belief: Tensor) -> Tensor:
        odds = belief @ self.signs
        return torch.logaddexp(self.gathered, self.evened + odds).log_softmax(1)

    def confidence(self, weights: Tensor) -> Tensor:
        return (self.trust * weights @ self.signs).exp()


def folder_of(features: Sequence[Tensor], rows: Tensor, candidates: Tensor, logits: Tensor, label_count: int) -> Folder:
    """Of these `rows` of each model's `features`, with their `candidates` [N, K] in rising order, and `logits`."""
    used, places = candidates.unique(return_inverse=True)
    counts = logits.new_zeros(len(used)).index_put_((places,), logits.softmax(1), accumulate=True)
    class_size = float(len(rows) / _classes_in_view(counts))
    whitened = whiten(features, rows, _RIDGE + _RIDGE_A_PICTURE * class_size)
    return Folder(logits, Ballot(places, len(used), whitened), label_count)


def settle_folder(folder: Folder, advance: Callable[[], object]) -> tuple[Tensor, float]:
    """The new logits [N, K], and the factor that calibrates them. `advance` is called `STEPS` times."""
    opinions = opinions_of(folder, advance)
    belief, confidence = folder.logits.new_tensor([BELIEF, CONFIDENCE])
    return opinions.mixed(belief), float(opinions.confidence(confidence))


def opinions_of(folder: Folder, advance: Callable[[], object]) -> Opinions:
    words, others = folder.logits.log_softmax(1), len(folder.logits) - 1
    gathered, evened = (_settle(folder.ballot, words, way, advance) for way in _WAYS)
    lost = ((gathered.softmax(1) - evened.softmax(1)) * words).sum(1).mean()
    signs = Signs(
        evenness_reached=_evenness(folder, evened.softmax(1)),
        words_lost=float(lost.clamp(0, 1)),
        doubt=1 - float(words.amax(1).exp().mean()),
        always=1.0,
    )
    trust = others / (others + _FEW)
    gathered, evened = (words.lerp(each, trust).log_softmax(1) for each in (gathered, evened))
    return Opinions(gathered, evened, words.new_tensor(signs), trust)


def _settle(ballot: Ballot, words: Tensor, way: Way, advance: Callable[[], object]) -> Tensor:
    current = words
    for done in range(1, _ROUNDS + 1):
        shares = current.softmax(1)
        votes = min(1, done / _RAMP) * ballot.votes(shares)
        crowding = ((ballot.counts(shares)[ballot.candidates] - shares).clamp(min=0) + _PRIOR_COUNT).log()
        current = current.lerp(way.words * words + way.votes * votes - way.balancing * crowding, _STEP)
        advance()
    return current


def _evenness(folder: Folder, shares: Tensor) -> float:
    """The classes in view, as a share of those that so many pictures would show if all were equally common."""
    others = folder.label_count - 1
    expected = others * (1 - (others / (others + 1)) ** len(shares))
    return min(1, float(_classes_in_view(folder.ballot.counts(shares)) - 1) / expected)


def _classes_in_view(counts: Tensor) -> Tensor:
    return torch.special.entr(counts / counts.sum()).sum().exp()
