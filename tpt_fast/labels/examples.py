"""How example pictures and lessons change the logits.

1. The labels that have examples are ranked among themselves by the words and by a ridge regression on the examples,
   each trusted as far as it predicts examples that it has not seen. The best of them keeps the words' best logit, so
   labels without examples lose nothing.
2. Where an example's own label still lacks a clear lead, it is lifted by what it lacks, on that picture and those that
   look much like it. An example that is already answered well lifts nothing.

The constants were chosen on half 1 of `python -m benchmarks.examples`, and serve every model.
"""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

_RIDGE = 0.07
_NOISE = 0.5  # the share of the words' logits that the regression takes for error, and cancels
_WORD_WEIGHTS = (0.0, 0.0625, 0.125, 0.25, 0.5, 0.75, 1.0)
_EXAMPLE_WEIGHTS = (1.125, 2.25, 4.5, 9.0, 18.0, 36.0)
_USUAL_EXAMPLE_WEIGHT = 3.5
_WORD_PRIOR, _EXAMPLE_PRIOR = 7.0, 1.0
_SLIPS = 0.01  # the share of examples that are taken to have a random label

_LEAD = 3.0
_USELESS = 4.0  # words that trail by this many logits at an example are taken to be of little use there
_FADE = 0.065  # in 1 - cosine. One state of a camera's scene spans about that, and two states lie 0.2 or more apart
_LEAST_SPREAD = 0.04
_NEARNESS = 6
_COPY = 0.9995


class Shown(NamedTuple):
    """Pictures with known labels, under one model."""

    features: Tensor  # [M, E], unit
    owners: Tensor  # [M], columns of the logits

    def latest(self) -> "Shown":
        """Of copies of one picture the last stands, so that a correction can be corrected."""
        kept = ~(self.features @ self.features.T >= _COPY).triu(1).any(1)
        return Shown(self.features[kept], self.owners[kept])


class Examples(NamedTuple):
    features: Tensor  # [M, E]
    owners: Tensor  # [M]
    columns: Tensor  # [K]: those that have examples
    word_weight: Tensor
    head: Tensor  # [E, K]
    lifts: Tensor  # [M]
    reaches: Tensor  # [M]: how far each lift holds in full, before it fades

    def adjust(self, images: Tensor, logits: Tensor) -> Tensor:
        """The words' `logits` [..., C] for `images` [..., E], revised."""
        words = logits.index_select(-1, self.columns)
        ranked = self.word_weight * words + images @ self.head
        ranked = ranked + (words.amax(-1, keepdim=True) - ranked.amax(-1, keepdim=True))
        distances = (1 - self._cosines(images)).clamp(min=0)
        shares = (-_NEARNESS * (distances + 1e-4).log()).softmax(-1)  # the nearest count, however close they all are
        lifts = shares * torch.exp(-((distances - self.reaches).clamp(min=0) / _FADE).square()) * self.lifts
        return logits.scatter(-1, self.columns.expand_as(ranked), ranked).scatter_add(
            -1, self.owners.expand_as(lifts), lifts
        )

    def nearest(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """Each picture's cosine to its nearest example, and that one's column, as [..., 1]."""
        cosines, places = self._cosines(images).max(-1, keepdim=True)
        return cosines, self.owners[places]

    def _cosines(self, images: Tensor) -> Tensor:
        return F.normalize(images, dim=-1) @ self.features.T


def fit_examples(shown: Shown, logits: Tensor) -> Examples:
    """`logits` [M, C] are the words' for the pictures."""
    features, owners = shown
    columns, truth = owners.unique(return_inverse=True)
    word_weight, head = _regression(features, logits[:, columns], truth)
    unlifted = Examples(features, owners, columns, word_weight, head, *features.new_zeros(2, len(features)))
    ranked, own = unlifted.adjust(features, logits), owners[:, None]
    lacking = ranked.scatter(1, own, -torch.inf).amax(1) + _LEAD - ranked.gather(1, own)[:, 0]
    return unlifted._replace(lifts=lacking.clamp(min=0), reaches=_reaches(shown, lacking - _LEAD))


def _reaches(shown: Shown, trailing: Tensor) -> Tensor:
    """Where the words fail on an example and on the nearest of the same label, they will fail as far out as that."""
    failure = 1 - torch.exp(-(trailing.clamp(min=0) / _USELESS).square())
    are_mates = (shown.owners[:, None] == shown.owners).fill_diagonal_(False)
    cosines, mates = (shown.features @ shown.features.T).masked_fill(~are_mates, -1).max(1)
    return failure * ((1 - cosines) * failure[mates] * are_mates.any(1)).clamp(min=_LEAST_SPREAD)


def _regression(features: Tensor, words: Tensor, truth: Tensor) -> tuple[Tensor, Tensor]:
    """The words' weight, and the head [E, K] to add to them."""
    gram = features @ features.T
    gram.diagonal().add_(_RIDGE)
    inverse = torch.cholesky_inverse(torch.linalg.cholesky(gram))
    words, is_own = words - words.mean(1, keepdim=True), F.one_hot(truth).to(words.dtype)
    targets = torch.stack([-_NOISE * words, is_own - 1 / is_own.shape[1]])  # [2, M, K]
    duals = inverse @ targets
    has_mates = is_own.sum(0)[truth, None] > 1  # the others cannot predict a label's only example
    left_out = (targets - duals / inverse.diagonal()[:, None]) * has_mates
    word_weight, example_weight = _earned_weights(words + left_out[0], left_out[1], truth)
    return word_weight, features.T @ (word_weight * duals[0] + example_weight * duals[1])


def _earned_weights(by_words: Tensor, by_examples: Tensor, truth: Tensor) -> Tensor:
    """The posterior mean of the two weights, given how each [M, K] predicts `truth`."""

    def log_likelihood(weights: Tensor) -> Tensor:
        chances = (weights[0] * by_words + weights[1] * by_examples).softmax(1).gather(1, truth[:, None])
        return (chances + _SLIPS / by_words.shape[1]).log().sum()

    grid = torch.cartesian_prod(by_words.new_tensor(_WORD_WEIGHTS), by_words.new_tensor(_EXAMPLE_WEIGHTS))
    prior = _WORD_PRIOR * grid[:, 0] - _EXAMPLE_PRIOR * (grid[:, 1] / _USUAL_EXAMPLE_WEIGHT).log().square()
    return (prior + torch.stack(list(map(log_likelihood, grid)))).softmax(0) @ grid
