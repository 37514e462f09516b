"""How a picture's logits change once they have to agree with those of the pictures around it.

Pictures that look alike should share a label, and a label that wins everywhere is probably favoured by its wording.
The second holds only when many classes are in view, so it fades as the answers gather on a few.
"""

import torch
import torch.nn.functional as F
from torch import Tensor

from tpt_fast.models.traits import Settling

_ROUNDS = 4
_MAX_CLASSES = 1024


def correction(features: Tensor, logits: Tensor, sampled: int, constants: Settling) -> Tensor:
    """For the first of the unit `features` [n, E] with `logits` [n, C].

    The first `sampled` rows are a fair sample of the stream. The rest were picked for their likeness to the first,
    so they pass labels on but do not count toward how common a class is.
    """
    logits = logits - logits.mean(1, keepdim=True)
    if logits.shape[1] <= _MAX_CLASSES:
        return settle(features, logits, sampled, constants)[0] - logits[0]
    likely = logits.softmax(1).amax(0).index_fill_(0, logits[0].topk(32).indices, 1).topk(_MAX_CLASSES).indices
    change = settle(features, logits[:, likely], sampled, constants)[0] - logits[0, likely]
    return change.median().expand(logits.shape[1]).scatter(0, likely, change)


def settle(features: Tensor, logits: Tensor, sampled: int, constants: Settling, rounds: int = _ROUNDS) -> Tensor:
    """All rows' logits, from ones that are centred."""
    spread = _leave_one_out_weights(features, sampled, constants.ridge)
    mean = logits[:sampled].sum(0) / (sampled + 10)
    start = current = logits - constants.mean_removal * evenness(logits[:sampled].softmax(1).sum(0)) * mean
    in_sample = (torch.arange(len(logits), device=logits.device) < sampled)[:, None]
    for _ in range(rounds):
        p = (constants.sharpness * current).softmax(1)
        counts = p[:sampled].sum(0)
        others = (counts - p * in_sample).clamp(min=0)  # how often the other pictures take each class
        balancing = constants.least_balancing + constants.balancing * evenness(counts)
        target = start + constants.propagation * (spread @ p) - balancing * (others + constants.prior_count).log()
        current = current.lerp(target, constants.step)
    return current


def _leave_one_out_weights(features: Tensor, sampled: int, ridge: float) -> Tensor:
    """Row i predicts picture i's label from the others', by ridge regression on the features.

    That is a discriminant of class means under one shared covariance, so it ignores what varies in every class.
    """
    centred = F.normalize(features - features[:sampled].sum(0) / (sampled + 3), dim=-1)
    gram = centred @ centred.T + 1
    gram.diagonal().add_(ridge)
    inverse = torch.cholesky_inverse(torch.linalg.cholesky(gram))
    return (inverse / -inverse.diagonal()[:, None]).fill_diagonal_(0)


def evenness(counts: Tensor) -> Tensor:
    """From 0 to 1: how safe it is to take all classes as equally common, given the pictures' counts by class [C]."""
    total, classes = counts.sum(), len(counts)
    seen = torch.special.entr(counts / total).sum().exp()
    expected = classes * (1 - (1 - 1 / classes) ** total)
    # The second factor keeps one class with scattered mistakes from passing for many classes.
    return ((seen - 1) / expected).clamp(0, 1) ** 2.2 * (1 - counts.max() / total).clamp(min=0) ** 0.65
