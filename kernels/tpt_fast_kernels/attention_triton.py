"""Self-attention over short rows of tokens, read straight from the packed projection, and its gradient.

Each program takes one block of tokens of one head. Nothing is summed across programs, so results are repeatable.
"""

import triton
import triton.language as tl
from torch import Tensor

_LARGEST_BLOCK = 64


def attention(qkv: Tensor, heads: int, stops: Tensor | None) -> Tensor:
    mixed = qkv.new_empty(*qkv.shape[:-1], qkv.shape[-1] // 3)
    grid, layout = _launch(mixed, heads)
    attention_kernel[grid](qkv.contiguous(), stops, mixed, *layout)
    return mixed


def attention_gradient(qkv: Tensor, heads: int, stops: Tensor | None, by_mixed: Tensor) -> Tensor:
    by_qkv = by_mixed.new_empty(len(by_mixed), *qkv.shape[1:])
    grid, layout = _launch(by_mixed, heads)
    attention_gradient_kernel[grid](
        qkv.contiguous(), stops, by_mixed.contiguous(), by_qkv, len(qkv) * qkv.shape[1], *layout, num_stages=1
    )
    return by_qkv


def _launch(mixed: Tensor, heads: int) -> tuple[tuple[int, ...], tuple[int, ...]]:
    batch, rows, tokens, width = mixed.shape
    block = min(max(16, triton.next_power_of_2(tokens)), _LARGEST_BLOCK * 2 // mixed.element_size())
    lanes = max(16, triton.next_power_of_2(width // heads))
    return (batch * rows, heads, triton.cdiv(tokens, block)), (rows, tokens, width, width // heads, lanes, block)


@triton.jit
def _load(head, token, tokens, stride, HEAD: tl.constexpr, LANES: tl.constexpr):
    lane = tl.arange(0, LANES)[None, :]
    return tl.load(head + token[:, None] * stride + lane, mask=(token[:, None] < tokens) & (lane < HEAD), other=0)


@triton.jit
def _store(head, values, token, tokens, stride, HEAD: tl.constexpr, LANES: tl.constexpr):
    lane = tl.arange(0, LANES)[None, :]
    tl.store(head + token[:, None] * stride + lane, values, mask=(token[:, None] < tokens) & (lane < HEAD))


@triton.jit
def _dot(a, b):
    return tl.dot(a.to(b.dtype), b, input_precision="ieee")


@triton.jit
def _scores(query, key, asker, asked, stops, tokens, HEAD: tl.constexpr):
    visible = asked[None, :] < tokens
    if stops is not None:
        stop = tl.load(stops + asked, mask=asked < tokens, other=0)
        visible = (asked[None, :] <= asker[:, None]) & (asker[:, None] < stop[None, :])
    return tl.where(visible, _dot(query, tl.trans(key)) * HEAD**-0.5, -1e30)  # finite, as a block may hide all its keys


@triton.jit
def _attend(qkv, stops, asker, tokens, WIDTH: tl.constexpr, HEAD: tl.constexpr, LANES: tl.constexpr):
    # The mixed values, and each softmax's log-sum-exp.
    BLOCK: tl.constexpr = asker.shape[0]
    query = _load(qkv, asker, tokens, 3 * WIDTH, HEAD, LANES)
    peak = tl.full([BLOCK], -1e30, tl.float32)
    total = tl.zeros([BLOCK], tl.float32)
    mixed = tl.zeros([BLOCK, LANES], tl.float32)
    for start in range(0, tokens, BLOCK):
        asked = start + tl.arange(0, BLOCK)
        key = _load(qkv + WIDTH, asked, tokens, 3 * WIDTH, HEAD, LANES)
        scores = _scores(query, key, asker, asked, stops, tokens, HEAD)
        higher = tl.maximum(peak, tl.max(scores, axis=1))
        weights, fading = tl.exp(scores - higher[:, None]), tl.exp(peak - higher)
        value = _load(qkv + 2 * WIDTH, asked, tokens, 3 * WIDTH, HEAD, LANES)
        mixed = mixed * fading[:, None] + _dot(weights, value)
        total = total * fading + tl.sum(weights, axis=1)
        peak = higher
    return mixed / total[:, None], peak + tl.log(total)


@triton.jit(do_not_specialize=["rows", "tokens"])
def attention_kernel(
    qkv, stops, out, rows, tokens, WIDTH: tl.constexpr, HEAD: tl.constexpr, LANES: tl.constexpr, BLOCK: tl.constexpr
):
    row, head = tl.program_id(0).to(tl.int64), tl.program_id(1) * HEAD
    if stops is not None:
        stops += row % rows * tokens
    own = tl.program_id(2) * BLOCK + tl.arange(0, BLOCK)
    mixed, _ = _attend(qkv + row * tokens * 3 * WIDTH + head, stops, own, tokens, WIDTH, HEAD, LANES)
    _store(out + row * tokens * WIDTH + head, mixed, own, tokens, WIDTH, HEAD, LANES)


@triton.jit(do_not_specialize=["forward_rows", "rows", "tokens"])
def attention_gradient_kernel(
    qkv,
    stops,
    by_mixed,
    by_qkv,
    forward_rows,
    rows,
    tokens,
    WIDTH: tl.constexpr,
    HEAD: tl.constexpr,
    LANES: tl.constexpr,
    BLOCK: tl.constexpr,
):
    # Rows are short, so the forward pass is repeated here and nothing of it is stored.
    row, head = tl.program_id(0).to(tl.int64), tl.program_id(1) * HEAD
    qkv += row % forward_rows * tokens * 3 * WIDTH + head
    by_mixed += row * tokens * WIDTH + head
    if stops is not None:
        stops += row % rows * tokens
    first = tl.program_id(2) * BLOCK
    by_query = tl.zeros([BLOCK, LANES], tl.float32)
    by_key = tl.zeros([BLOCK, LANES], tl.float32)
    by_value = tl.zeros([BLOCK, LANES], tl.float32)
    for asker_start in range(0, tokens, BLOCK):
        asker = asker_start + tl.arange(0, BLOCK)
        query = _load(qkv, asker, tokens, 3 * WIDTH, HEAD, LANES)
        upstream = _load(by_mixed, asker, tokens, WIDTH, HEAD, LANES)
        mixed, log_total = _attend(qkv, stops, asker, tokens, WIDTH, HEAD, LANES)
        expected = tl.sum(mixed * upstream.to(tl.float32), axis=1)
        for asked_start in range(0, tokens, BLOCK):
            if asker_start == first or asked_start == first:
                asked = asked_start + tl.arange(0, BLOCK)
                key = _load(qkv + WIDTH, asked, tokens, 3 * WIDTH, HEAD, LANES)
                value = _load(qkv + 2 * WIDTH, asked, tokens, 3 * WIDTH, HEAD, LANES)
                p = tl.exp(_scores(query, key, asker, asked, stops, tokens, HEAD) - log_total[:, None])
                by_scores = p * (_dot(upstream, tl.trans(value)) - expected[:, None]) * HEAD**-0.5
                if asker_start == first:
                    by_query += _dot(by_scores, key)
                if asked_start == first:
                    by_key += _dot(tl.trans(by_scores), query)
                    by_value += _dot(tl.trans(p), upstream)
    by_qkv += row * tokens * 3 * WIDTH + head
    own = first + tl.arange(0, BLOCK)
    _store(by_qkv, by_query, own, tokens, 3 * WIDTH, HEAD, LANES)
    _store(by_qkv + WIDTH, by_key, own, tokens, 3 * WIDTH, HEAD, LANES)
    _store(by_qkv + 2 * WIDTH, by_value, own, tokens, 3 * WIDTH, HEAD, LANES)
