from itertools import groupby

from hypothesis import given
from hypothesis import strategies as st

from tpt_fast.evaluate.dataset import Sample
from tpt_fast.evaluate.orders import arrange


@given(st.lists(st.sampled_from("abcdef"), min_size=1), st.integers(1, 30), st.integers(0, 9))
def test_each_order_scores_a_picture_once_and_is_what_its_name_says(classes, limit, seed):
    samples = [Sample(str(place), str(place), (label,)) for place, label in enumerate(classes)]
    shuffled, by_class, few, repeated = (
        arrange(samples, order, limit, seed, 3, 4) for order in ("shuffled", "by-class", "few-classes", "repeated")
    )
    assert shuffled == samples[:limit]
    assert sorted(by_class) == sorted(shuffled)
    assert len(list(groupby(sample.label for sample in by_class))) == len(set(classes[:limit]))
    assert 1 <= len({sample.label for sample in few}) <= 3
    assert [sample for sample in repeated if sample.scored] == shuffled == repeated[3::4]
