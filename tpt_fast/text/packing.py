"""Prompts laid out in rows of tokens, within which attention happens.

Under causal attention a token's value depends only on the tokens before it, so a row holds a tree of prompts: common
beginnings are computed once. Nodes are numbered depth first, which makes `a` an ancestor of `b` exactly when
a <= b < stop[a]. Every row begins with the context, at the same place.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from tpt_fast.text.prompts import Tokens


class Row(NamedTuple):
    tokens: list[int]
    positions: list[int]
    stops: list[int]
    ends: list[int]
    """The node whose output stands for each prompt."""


class Layout(NamedTuple):
    tokens: np.ndarray  # [R, W]
    positions: np.ndarray  # [R, W]
    stops: np.ndarray  # [R, W]
    ends: np.ndarray  # [prompts], counted through all rows


def trees(prompts: Sequence[Tokens], capacity: int) -> Iterator[Row]:
    """`prompts` must be sorted. A row is at most `capacity` nodes, or one prompt, long."""
    row, path = Row([], [], [], []), list[int]()
    previous: Tokens = ()
    for prompt in prompts:
        del path[_shared_length(previous, prompt) :]
        if row.ends and len(row.tokens) + len(prompt) - len(path) > capacity:
            yield row
            row, path = Row([], [], [], []), []
        for depth in range(len(path), len(prompt)):
            path.append(len(row.tokens))
            row.tokens.append(prompt[depth])
            row.positions.append(depth)
            row.stops.append(0)
        for node in path:
            row.stops[node] = len(row.tokens)
        row.ends.append(path[-1])
        previous = prompt
    yield row


def padded_row(prompt: Tokens, width: int, padding: int, pools_last: bool) -> Row:
    """One prompt alone. A tower that is not causal reads the padding too, so none can be left out."""
    tokens = [*prompt, *[padding] * (width - len(prompt))]
    return Row(tokens, list(range(width)), [width] * width, [(width if pools_last else len(prompt)) - 1])


def lay_out(rows: Sequence[Row]) -> Layout:
    """Short rows are filled up with nodes that see only themselves."""
    width = max(len(row.tokens) for row in rows)
    fills = [range(len(row.tokens), width) for row in rows]
    return Layout(
        np.array([[*row.tokens, *[0] * len(fill)] for row, fill in zip(rows, fills, strict=True)]),
        np.array([[*row.positions, *[0] * len(fill)] for row, fill in zip(rows, fills, strict=True)]),
        np.array([[*row.stops, *(node + 1 for node in fill)] for row, fill in zip(rows, fills, strict=True)], np.int32),
        np.array([number * width + end for number, row in enumerate(rows) for end in row.ends]),
    )


def _shared_length(first: Tokens, second: Tokens) -> int:
    for depth, (a, b) in enumerate(zip(first, second, strict=False)):
        if a != b:
            return depth
    return min(len(first), len(second))
