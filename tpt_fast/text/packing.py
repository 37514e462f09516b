"""Prompts as a tree of tokens, so that common beginnings are computed once and nothing is padded.

Attention is causal, so a token's value depends only on the path to it. Nodes are numbered depth first, which makes
`a` an ancestor of `b` exactly when a <= b < stop[a]. For attention they are cut into rows of equal width: what a row
needs from earlier rows is then just the path to its first node.
"""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from tpt_fast.text.prompts import Tokens

_ROW_WIDTH = 48
_KEY_ALIGNMENT = 8  # what fused attention wants of a mask


class Tree(NamedTuple):
    tokens: np.ndarray  # [T]
    positions: np.ndarray  # [T]
    ends: np.ndarray  # [prompts]: each prompt's last node
    inherited: np.ndarray  # [R, A]: nodes of earlier rows that a row can see
    visible: np.ndarray  # [R, W, A + W]: which inherited and own nodes each node of a row attends to


def shared_length(first: Tokens, second: Tokens) -> int:
    for depth, (a, b) in enumerate(zip(first, second, strict=False)):
        if a != b:
            return depth
    return min(len(first), len(second))


def split_by_size(prompts: Sequence[Tokens], max_nodes: int) -> Iterator[Sequence[Tokens]]:
    """Consecutive runs of sorted prompts whose trees have about `max_nodes` nodes at most."""
    start, nodes = 0, 0
    for index, prompt in enumerate(prompts):
        nodes += len(prompt) - (shared_length(prompts[index - 1], prompt) if index > start else 0)
        if nodes > max_nodes and index > start:
            yield prompts[start:index]
            start, nodes = index, len(prompt)
    yield prompts[start:]


def build_tree(prompts: Sequence[Tokens]) -> Tree:
    """`prompts` must be sorted."""
    tokens: list[int] = []
    positions: list[int] = []
    stops: list[int] = []
    ends, path = [], list[int]()
    previous: Tokens = ()
    for prompt in prompts:
        del path[shared_length(previous, prompt) :]
        for depth in range(len(path), len(prompt)):
            path.append(len(tokens))
            tokens.append(prompt[depth])
            positions.append(depth)
            stops.append(0)
        for node in path:
            stops[node] = len(tokens)
        ends.append(path[-1])
        previous = prompt

    rows = math.ceil(len(tokens) / _ROW_WIDTH)
    width = math.ceil(len(tokens) / rows)
    filler = range(len(tokens), rows * width)  # fewer than one a row; each sees only itself
    stop = np.array([*stops, *(node + 1 for node in filler)])
    own = np.arange(rows * width).reshape(rows, width)
    paths = [np.flatnonzero(stop[:first] > first) for first in own[:, 0]]
    longest = max(map(len, paths))
    inherited = np.full((rows, longest + -(longest + width) % _KEY_ALIGNMENT), -1)
    for row, nodes in zip(inherited, paths, strict=True):
        row[: len(nodes)] = nodes
    keys, queries = np.hstack([inherited, own])[:, None, :], own[:, :, None]
    visible = (keys >= 0) & (keys <= queries) & (queries < stop[keys])
    padding = (0, len(filler))
    return Tree(np.pad(tokens, padding), np.pad(positions, padding), np.array(ends), inherited.clip(0), visible)
