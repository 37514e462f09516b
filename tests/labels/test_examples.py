"""The rule for examples and lessons, on made-up features."""

import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st

from tests.support import seeded_randn
from tpt_fast.labels.examples import Shown, fit_examples

CENTRES, COMMON = F.normalize(seeded_randn(6, 256)), F.normalize(seeded_randn(1, 256, seed=99))
SHOWN, ASKED = torch.arange(6).repeat(3), torch.arange(6).repeat(40)


def pictures(truth, spread, seed):
    return F.normalize(1.5 * COMMON + CENTRES[truth] + spread * F.normalize(seeded_randn(len(truth), 256, seed=seed)))


def words(truth, lead, seed):
    return lead * F.one_hot(truth, 6) + 2 * seeded_randn(len(truth), 6, seed=seed)


def accuracy(lead, spread, owners=SHOWN):
    """With examples, and by the words alone."""
    examples = fit_examples(Shown(pictures(SHOWN, spread, 1), owners), words(SHOWN, lead, 2))
    alone = words(ASKED, lead, 3)
    return [
        (each.argmax(1) == ASKED).float().mean() for each in (examples.adjust(pictures(ASKED, spread, 4), alone), alone)
    ]


def test_examples_replace_words_that_tell_nothing():
    helped, alone = accuracy(lead=0, spread=1.5)
    assert helped > 0.95 > 0.3 > alone


def test_examples_that_do_not_predict_each_other_leave_good_words_alone():
    helped, alone = accuracy(lead=8, spread=9)
    assert helped > alone - 0.02 > 0.9


def test_labels_without_examples_keep_their_pictures():
    shown = SHOWN[SHOWN < 2]
    examples = fit_examples(Shown(pictures(shown, 1.5, 1), shown), words(shown, 4, 2))
    alone = words(ASKED, 4, 3)
    before, after = alone.argmax(1), examples.adjust(pictures(ASKED, 1.5, 4), alone).argmax(1)
    assert after[before >= 2].equal(before[before >= 2])
    assert (after == ASKED).sum() > (before == ASKED).sum()


def test_a_label_with_a_useless_name_is_found_as_far_out_as_its_examples_lie():
    shown, useless = SHOWN[SHOWN == 0], torch.tensor([20.0, 0, 0, 0, 0, 0])
    examples = fit_examples(Shown(pictures(shown, 0.8, 1), shown), words(shown, 8, 2) - useless)
    found = examples.adjust(pictures(ASKED, 0.8, 4), words(ASKED, 8, 3) - useless).argmax(1)
    assert (found[ASKED == 0] == 0).float().mean() > 0.6
    assert not (found[ASKED != 0] == 0).any()


@given(st.lists(st.integers(0, 5), min_size=1, max_size=12), st.sampled_from([0.08, 0.3, 3.0]), st.integers(0, 99))
def test_each_example_gets_its_own_label_whatever_the_words_say(owners, spread, seed):
    owners = torch.tensor(owners)
    features, logits = pictures(0 * owners, spread, seed), 15 * seeded_randn(len(owners), 6, seed=seed)
    assert fit_examples(Shown(features, owners).latest(), logits).adjust(features, logits).argmax(1).equal(owners)
