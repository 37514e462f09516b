"""Softmax, entropy, selection, the loss and its gradient in four launches, accumulating in fp32."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from tpt_fast_kernels.specs import Loss, Selection

_TILE = 4096  # elements that one program holds at once
_ROW_BLOCK = 1024


def select_views(logits: Tensor, keep: int, selection: Selection) -> Tensor:
    return _select(*_statistics(logits.contiguous()), keep, selection)


def loss_gradient(logits: Tensor, loss: Loss, kept: Tensor | None = None) -> tuple[Tensor, Tensor, Tensor]:
    logits = logits.contiguous()
    batch, views, classes = logits.shape
    statistics, votes = _statistics(logits)
    kept = _select(statistics, votes, loss.keep, loss.selection) if kept is None else kept.contiguous()
    view_block = triton.next_power_of_2(views)
    class_block = min(_TILE // view_block, 128)
    means = statistics.new_empty(batch, 2, classes)
    mean_kernel[(triton.cdiv(classes, class_block), batch)](
        logits, statistics, kept, means, views, classes, VIEWS=view_block, BLOCK=class_block
    )
    shares, gradient = statistics.new_empty(batch, views), statistics.new_empty(logits.shape)
    gradient_kernel[(batch * views,)](
        *(logits, statistics, kept, means, shares, gradient, views, classes, float(loss.entropy), loss.kl / views),
        VIEWS=view_block,
        BLOCK=_row_block(classes),
    )
    return shares, gradient, kept


def _row_block(classes: int) -> int:
    return 128 if classes <= 128 else _ROW_BLOCK


def _statistics(logits: Tensor) -> tuple[Tensor, Tensor]:
    """Each view's (largest logit, log of the shifted sum, entropy) [B, N, 3], and its predicted class [B, N]."""
    batch, views, classes = logits.shape
    statistics = logits.new_empty(batch, views, 3, dtype=torch.float32)
    votes = logits.new_empty(batch, views, dtype=torch.int32)
    statistics_kernel[(batch * views,)](logits, statistics, votes, classes, BLOCK=_row_block(classes))
    return statistics, votes


def _select(statistics: Tensor, votes: Tensor, keep: int, selection: Selection) -> Tensor:
    batch, views = votes.shape
    kept = torch.empty_like(votes, dtype=torch.bool)
    view_block = triton.next_power_of_2(views)
    select_kernel[(batch,)](
        *(statistics, votes, kept, views, keep),
        VOTE=selection == "vote",
        VIEWS=view_block,
        BLOCK=min(view_block, _TILE // view_block),
    )
    return kept


@triton.jit
def statistics_kernel(logits, statistics, votes, classes, BLOCK: tl.constexpr):
    row = tl.program_id(0).to(tl.int64)
    logits += row * classes
    lanes = tl.arange(0, BLOCK)
    best = tl.full([BLOCK], float("-inf"), tl.float32)
    best_class = tl.zeros([BLOCK], tl.int32)
    for start in range(0, classes, BLOCK):
        z = tl.load(logits + start + lanes, mask=start + lanes < classes, other=float("-inf")).to(tl.float32)
        best_class = tl.where(z > best, start + lanes, best_class)
        best = tl.maximum(best, z)
    peak = tl.max(best, axis=0)
    mass = tl.zeros([BLOCK], tl.float32)
    moment = tl.zeros([BLOCK], tl.float32)
    for start in range(0, classes, BLOCK):
        inside = start + lanes < classes
        shifted = tl.where(inside, tl.load(logits + start + lanes, mask=inside, other=0).to(tl.float32) - peak, 0)
        weight = tl.where(inside, tl.exp(shifted), 0)
        mass += weight
        moment += weight * shifted
    total = tl.sum(mass, axis=0)
    tl.store(statistics + 3 * row, peak)
    tl.store(statistics + 3 * row + 1, tl.log(total))
    tl.store(statistics + 3 * row + 2, tl.log(total) - tl.sum(moment, axis=0) / total)
    tl.store(votes + row, tl.min(tl.where(best == peak, best_class, classes), axis=0))


@triton.jit
def select_kernel(statistics, votes, kept, views, keep, VOTE: tl.constexpr, VIEWS: tl.constexpr, BLOCK: tl.constexpr):
    # Ranks come from counting over all pairs: with at most 256 views that is cheaper than a sort.
    first = tl.program_id(0) * views
    view = tl.arange(0, VIEWS)
    real = view < views
    entropy = tl.load(statistics + 3 * (first + view) + 2, mask=real, other=float("inf"))
    vote = tl.load(votes + first + view, mask=real, other=-1)
    rank = tl.zeros([VIEWS], tl.int32)
    rank_in_class = tl.zeros([VIEWS], tl.int32)
    support = tl.zeros([VIEWS], tl.int32)
    for start in range(0, VIEWS, BLOCK):
        other = start + tl.arange(0, BLOCK)
        other_entropy = tl.load(statistics + 3 * (first + other) + 2, mask=other < views, other=float("inf"))
        other_vote = tl.load(votes + first + other, mask=other < views, other=-2)
        tied = (other_entropy[None, :] == entropy[:, None]) & (other[None, :] < view[:, None])
        ahead = (other_entropy[None, :] < entropy[:, None]) | tied
        agrees = other_vote[None, :] == vote[:, None]
        rank += tl.sum(ahead.to(tl.int32), axis=1)
        rank_in_class += tl.sum((ahead & agrees).to(tl.int32), axis=1)
        support += tl.sum(agrees.to(tl.int32), axis=1)
    if VOTE:
        claim = support * VIEWS - rank
        winner = tl.max(tl.where(claim == tl.max(claim, axis=0), vote, -1), axis=0)
        chosen = (vote == winner) & (rank_in_class < keep)
    else:
        chosen = rank < keep
    tl.store(kept + first + view, chosen, mask=real)


@triton.jit
def _log_mean(log_p, member):
    masked = tl.where(member[:, None], log_p, float("-inf"))
    peak = tl.max(masked, axis=0)
    return peak + tl.log(tl.sum(tl.exp(masked - peak[None, :]), axis=0) / tl.sum(member.to(tl.float32), axis=0))


@triton.jit
def mean_kernel(logits, statistics, kept, means, views, classes, VIEWS: tl.constexpr, BLOCK: tl.constexpr):
    # Writes the log of the mean probability over the kept views, then over all views.
    image = tl.program_id(1).to(tl.int64)
    column = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    real = tl.arange(0, VIEWS) < views
    row = image * views + tl.arange(0, VIEWS)
    inside = column < classes
    z = tl.load(logits + row[:, None] * classes + column[None, :], mask=real[:, None] & inside[None, :], other=0)
    peak = tl.load(statistics + 3 * row, mask=real, other=0)
    log_total = tl.load(statistics + 3 * row + 1, mask=real, other=0)
    log_p = z.to(tl.float32) - peak[:, None] - log_total[:, None]
    means += 2 * image * classes + column
    tl.store(means, _log_mean(log_p, tl.load(kept + row, mask=real, other=0) != 0), mask=inside)
    tl.store(means + classes, _log_mean(log_p, real), mask=inside)


@triton.jit
def _probability_and_cost(logits, means, column, classes, peak, log_total, entropy_weight, kl_weight):
    inside = column < classes
    log_p = tl.where(inside, tl.load(logits + column, mask=inside, other=0).to(tl.float32) - peak - log_total, 0)
    log_kept_mean = tl.load(means + column, mask=inside, other=0)
    log_mean = tl.load(means + classes + column, mask=inside, other=0)
    return tl.where(inside, tl.exp(log_p), 0), kl_weight * (log_p - log_mean) - entropy_weight * log_kept_mean


@triton.jit
def gradient_kernel(
    logits,
    statistics,
    kept,
    means,
    shares,
    gradient,
    views,
    classes,
    entropy_weight,
    kl_weight,
    VIEWS: tl.constexpr,
    BLOCK: tl.constexpr,
):
    row = tl.program_id(0).to(tl.int64)
    image = row // views
    view = tl.arange(0, VIEWS)
    count = tl.sum(tl.load(kept + image * views + view, mask=view < views, other=0).to(tl.float32), axis=0)
    weight = entropy_weight * tl.load(kept + row).to(tl.float32) / count
    peak = tl.load(statistics + 3 * row)
    log_total = tl.load(statistics + 3 * row + 1)
    logits += row * classes
    means += 2 * image * classes
    lanes = tl.arange(0, BLOCK)
    partial = tl.zeros([BLOCK], tl.float32)
    for start in range(0, classes, BLOCK):
        p, cost = _probability_and_cost(logits, means, start + lanes, classes, peak, log_total, weight, kl_weight)
        partial += p * cost
    share = tl.sum(partial, axis=0)
    tl.store(shares + row, share)
    for start in range(0, classes, BLOCK):
        p, cost = _probability_and_cost(logits, means, start + lanes, classes, peak, log_total, weight, kl_weight)
        tl.store(gradient + row * classes + start + lanes, p * (cost - share), mask=start + lanes < classes)
