"""The PyTorch twin of `loss_triton`. Nothing here waits for the device."""

import math

import torch
from torch import Tensor

from tpt_fast_kernels.specs import Loss, Selection


def select_views(logits: Tensor, keep: int, selection: Selection) -> Tensor:
    """Of logits [B, N, C], the `keep` views of lowest entropy, as bool [B, N]. Earlier views win ties.

    `vote` looks only at the views that predict the most-predicted class. Between tied classes it takes the one
    that has the view of lowest entropy.
    """
    log_p = logits.float().log_softmax(-1)
    order = (log_p.exp() * log_p).sum(-1).argsort(dim=-1, descending=True, stable=True)
    eligible = torch.ones_like(order, dtype=torch.bool)
    if selection == "vote":
        votes = logits.argmax(-1).gather(1, order)
        support = (votes[:, :, None] == votes[:, None, :]).sum(-1)
        eligible = votes == votes.gather(1, support.argmax(-1, keepdim=True))
    return torch.empty_like(eligible).scatter_(1, order, eligible & (eligible.cumsum(-1) <= keep))


def loss_gradient(logits: Tensor, loss: Loss, kept: Tensor | None = None) -> tuple[Tensor, Tensor, Tensor]:
    """Each view's share of the loss [B, N], the gradient by the logits [B, N, C], and the kept views [B, N].

    The loss is Σ_i Σ_c p_ic·u_ic for the costs u below, and its gradient is p_ic·(u_ic - Σ_j p_ij·u_ij).
    """
    if kept is None:
        kept = select_views(logits, loss.keep, loss.selection)
    views = logits.shape[1]
    log_p = logits.float().log_softmax(-1)
    count = kept.sum(1, dtype=torch.float32)[:, None, None]
    log_kept_mean = log_p.masked_fill(~kept[..., None], -math.inf).logsumexp(1, keepdim=True) - count.log()
    cost = -loss.entropy * kept[..., None] / count * log_kept_mean
    if loss.kl:
        log_mean = log_p.logsumexp(1, keepdim=True) - math.log(views)
        cost = cost + loss.kl / views * (log_p - log_mean)
    p = log_p.exp()
    shares = (p * cost).sum(-1)
    return shares, p * (cost - shares[..., None]), kept
