import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from tpt_fast.text.packing import build_tree, split_by_size

PROMPTS = st.lists(st.lists(st.integers(1, 3), max_size=70).map(lambda words: (9, *words, 8)), min_size=1, max_size=30)


@given(PROMPTS)
def test_each_end_token_sees_exactly_its_prompt(prompts):
    prompts = sorted(set(prompts))
    tree = build_tree(prompts)
    rows, width, _ = tree.visible.shape
    keys = np.hstack([tree.inherited, np.arange(rows * width).reshape(rows, width)])

    def seen_by(node):
        return keys[node // width][tree.visible[node // width, node % width]].tolist()

    for prompt, end in zip(prompts, tree.ends, strict=True):
        path = seen_by(end)
        assert tuple(tree.tokens[path]) == prompt
        assert tree.positions[path].tolist() == list(range(len(prompt)))
        assert all(seen_by(node) == path[: depth + 1] for depth, node in enumerate(path))
    beginnings = {prompt[:length] for prompt in prompts for length in range(1, len(prompt) + 1)}
    assert len(beginnings) <= len(tree.tokens) < len(beginnings) + rows
    assert tree.visible.any(-1).all()  # a row that saw nothing would be NaN


@given(PROMPTS, st.integers(1, 200))
def test_chunks_keep_every_prompt_within_their_size(prompts, size):
    prompts = sorted(set(prompts))
    chunks = list(split_by_size(prompts, size))
    assert [prompt for chunk in chunks for prompt in chunk] == prompts
    assert all(len(chunk) == 1 or build_tree(chunk).ends[-1] < size for chunk in chunks)
