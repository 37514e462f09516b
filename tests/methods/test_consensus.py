"""The settling of a folder, on made-up features."""

import pytest
import torch
import torch.nn.functional as F

from tests.support import seeded_randn
from tpt_fast.labels.names import Labels
from tpt_fast.methods.propagation import copies
from tpt_fast.methods.propagation.ballot import Ballot, whiten
from tpt_fast.methods.together import Gathering
from tpt_fast.models.traits import traits_of

CLASSES, WIDTH = 20, 96
CENTRES = F.normalize(seeded_randn(CLASSES, WIDTH, seed=1))


class Words:
    """They know the classes only roughly, and so favour some."""

    second, traits = None, traits_of("clip")
    labels = Labels.of(map(str, range(CLASSES)))
    best_text = F.normalize(CENTRES + 1.2 * F.normalize(seeded_randn(CLASSES, WIDTH, seed=2)))

    def __len__(self):
        return CLASSES

    def logits(self, images, text):
        return 12 * images @ text.T


def folder(sizes):
    truth = torch.arange(len(sizes)).repeat_interleave(torch.tensor(sizes))
    return F.normalize(CENTRES[truth] + 1.6 * F.normalize(seeded_randn(len(truth), WIDTH, seed=3))), truth


def settled(features):
    gathering = Gathering(Words(), [features])
    gathering.settle()
    return torch.cat([gathering.evidence(part).logits for part in gathering.parts])


@pytest.mark.parametrize(
    ("sizes", "least_gain"),
    [([60] * CLASSES, 0.05), ([40] * 3, 0), ([100], 0), ([300] + [5] * 19, 0), ([1, 1], 0)],
    ids=["even", "three classes", "one class", "one dominant", "two pictures"],
)
def test_it_gains_on_an_even_folder_and_loses_on_none(sizes, least_gain):
    features, truth = folder(sizes)
    words = Words().logits(features, Words.best_text)
    before, after = ((each.argmax(1) == truth).float().mean() for each in (words, settled(features)))
    assert after >= before + least_gain


@pytest.mark.parametrize("noise", [0, 0.1])
def test_a_burst_is_one_witness(noise):
    features, _ = folder([8] * CLASSES)
    wide = Words().logits(features, Words.best_text).topk(2).values.diff().argmin()
    burst = F.normalize(features[wide] + noise * F.normalize(seeded_randn(500, WIDTH, seed=4)))
    with_burst, without = settled(torch.cat([features, burst])), settled(features)
    torch.testing.assert_close(with_burst[: len(features)], without, atol=0.3 if noise else 1e-3, rtol=0)
    assert with_burst[len(features) :].argmax(1).unique().tolist() == [without[wide].argmax()]


def test_copies_are_found_among_more_pictures_than_are_compared_at_once(monkeypatch):
    monkeypatch.setattr(copies, "_BLOCK", 64)
    distinct, _ = folder([2] * CLASSES)
    features, kinds = distinct.repeat(10, 1), torch.zeros(400, dtype=torch.long)
    kinds[-1] = 1
    stands_for = copies.originals(features, kinds, torch.arange(400))
    assert stands_for.tolist() == [place % 40 for place in range(399)] + [399]


@pytest.mark.parametrize("count", [6, 30])
def test_a_vote_is_a_ridge_regression_that_leaves_the_picture_out(count):
    features, shares = seeded_randn(count, 8), seeded_randn(count, 3, seed=1).softmax(1)
    candidates = seeded_randn(count, 5, seed=2).topk(3).indices.sort().values
    votes = Ballot(candidates, 5, whiten([features], torch.arange(count), 2.0)).votes(shares)
    inputs = F.pad(F.normalize(features - features.sum(0) / (count + 3)), (0, 1), value=1)
    targets = torch.zeros(count, 5).scatter(1, candidates, shares)
    head = torch.linalg.solve(inputs[1:].T @ inputs[1:] + 2 * torch.eye(9), inputs[1:].T @ targets[1:])
    torch.testing.assert_close(votes[0], (inputs[0] @ head)[candidates[0]], atol=1e-5, rtol=0)
