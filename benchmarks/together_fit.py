"""Prints `BELIEF` and `CONFIDENCE` for tpt_fast/methods/propagation/consensus.py. It takes about a minute.

    TPT_FAST_DATA=... python -m benchmarks.together_fit

Only the answers for half 1 of the sets count. Every other folder also holds half 2, so that it has its full size.
"""

import random
from collections.abc import Callable, Iterator, Sequence
from itertools import product
from typing import NamedTuple

import torch
from torch import Tensor

from benchmarks.data import SETS
from benchmarks.features import HALF_1
from benchmarks.folders import KINDS, PAIR, draw
from tpt_fast.methods.propagation.consensus import Opinions, Signs, opinions_of
from tpt_fast.methods.together import Gathering

DRAWS = 14
HARM = 2.0
"""The extra weight of a folder's loss against the words alone."""

_WEIGHTS = {"all classes": 4, "equal classes": 3, "bursts": 0}


class Task(NamedTuple):
    """Of a folder's scored pictures."""

    opinions: Opinions
    is_true: Tensor  # [N, K]
    by_words: Tensor
    weight: float


def tasks() -> Iterator[Task]:
    """One in five has a single model."""
    rng = random.Random(0)
    for name, kind, seed in product(SETS, KINDS, range(DRAWS)):
        models = PAIR if rng.random() < 0.8 else [rng.choice(PAIR)]
        drawn = draw(name, kind, seed, HALF_1 if seed % 2 else slice(None), models)
        if not (weight := _WEIGHTS.get(kind, 1) * min(1, (len(drawn.truth) - 1) / 25)):
            continue
        rows, _, candidates, folder = Gathering(drawn.labels, drawn.features).shortlist(torch.arange(len(drawn.truth)))
        if (scored := (drawn.truth[rows] >= 0) & (drawn.places[rows] % 2 == 0)).any():
            gathered, evened, signs, trust = opinions_of(folder, int)
            is_true = (candidates == drawn.truth[rows, None])[scored]
            by_words = soft_accuracy(folder.logits[scored], is_true)
            yield Task(Opinions(gathered[scored], evened[scored], signs, trust), is_true, by_words, weight / DRAWS)


def soft_accuracy(logits: Tensor, is_true: Tensor) -> Tensor:
    return ((4 * logits).softmax(1) * is_true).sum(1).mean()


def fit(all_tasks: Sequence[Task], loss_of: Callable[[Task, Tensor], Tensor]) -> Tensor:
    """The weights of the signs, which are standardised meanwhile so that one penalty suits them all."""
    spread, mean = torch.std_mean(torch.stack([task.opinions.signs[:-1] for task in all_tasks]), dim=0)
    standard = torch.zeros(len(Signs._fields), requires_grad=True)
    optimiser = torch.optim.LBFGS([standard], max_iter=25, line_search_fn="strong_wolfe")

    def weights() -> Tensor:
        slopes = standard[:-1] / spread
        return torch.cat([slopes, standard[-1:] - slopes @ mean])

    def loss() -> Tensor:
        optimiser.zero_grad()
        own = weights()
        total = 0.003 * standard.square().sum() + sum(task.weight * loss_of(task, own) for task in all_tasks)
        total.backward()
        return total

    optimiser.step(loss)
    return weights().detach()


def main() -> None:
    def lost(task: Task, weights: Tensor) -> Tensor:
        loss = task.by_words - soft_accuracy(task.opinions.mixed(weights), task.is_true)
        return loss + HARM * loss.relu()

    def miscalibration(task: Task, weights: Tensor) -> Tensor:
        scores, best = (task.opinions.confidence(weights) * task.opinions.mixed(belief)).softmax(1).max(1)
        return (scores - task.is_true.gather(1, best[:, None])[:, 0].float()).square().mean()

    torch.set_num_threads(1)
    belief = fit(all_tasks := list(tasks()), lost)
    for name, weights in (("BELIEF", belief), ("CONFIDENCE", fit(all_tasks, miscalibration))):
        print(name, "=", Signs(*(round(weight, 2) for weight in weights.tolist())))


if __name__ == "__main__":
    main()
