import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from tpt_fast.text.packing import lay_out, trees

PROMPTS = st.lists(st.lists(st.integers(1, 3), max_size=70).map(lambda words: (9, *words, 8)), min_size=1, max_size=30)


@given(PROMPTS, st.integers(1, 200))
def test_each_end_token_sees_exactly_its_prompt(prompts, capacity):
    prompts = sorted(set(prompts))
    layout = lay_out(list(trees(prompts, capacity)))
    width = layout.tokens.shape[1]
    assert width <= max(capacity, *map(len, prompts))

    def seen_by(row, node):
        return [other for other in range(width) if other <= node < layout.stops[row, other]]

    for prompt, end in zip(prompts, layout.ends, strict=True):
        row, path = end // width, seen_by(*divmod(end, width))
        assert tuple(layout.tokens[row, path]) == prompt
        assert layout.positions[row, path].tolist() == list(range(len(prompt)))
        assert all(seen_by(row, node) == path[: depth + 1] for depth, node in enumerate(path))
    assert (layout.stops > np.arange(width)).all()  # a token that saw nothing would be NaN


@given(PROMPTS)
def test_common_beginnings_are_there_once(prompts):
    (row,) = trees(sorted(set(prompts)), 10**6)
    assert len(row.tokens) == len({prompt[:length] for prompt in prompts for length in range(1, len(prompt) + 1)})
