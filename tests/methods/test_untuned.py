"""Methods that tune nothing, against their definitions written as loops."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st

from tests.support import LABELS, FixedViews, seeded_randn
from tpt_fast import Classifier
from tpt_fast.methods import Average, Ensemble, Mta, Zero
from tpt_fast.pipeline.verdict import _scores
from tpt_fast.runtime.device import Device

TEXT = F.normalize(seeded_randn(4, 16, seed=1), dim=-1)
CASES = given(st.integers(5, 24), st.integers(0, 999))


def run(method, views, seed):
    features = F.normalize(seeded_randn(1, views, 16, seed=seed), dim=-1)
    labels = SimpleNamespace(
        plain_text=TEXT, device=Device(torch.device("cpu"), "fp32"), logits=lambda f, t: 8 * f @ t.T
    )
    p = (8 * features[0] @ TEXT.T).double().softmax(-1).numpy()
    by_entropy = np.argsort(-(p * np.log(p)).sum(1))
    return method.prepare(labels)(FixedViews(features)).logits[0].numpy(), features[0].double().numpy(), p, by_entropy


@CASES
def test_average(views, seed):
    logits, _, p, by_entropy = run(Average(keep=0.25), views, seed)
    np.testing.assert_allclose(np.exp(logits), p[by_entropy[: views // 4]].mean(0), atol=1e-5)


@CASES
def test_zero(views, seed):
    logits, _, p, by_entropy = run(Zero(), views, seed)
    votes, kept = p.argmax(1)[by_entropy], 3 * views // 10
    counts = np.bincount(votes[:kept], minlength=4)
    np.testing.assert_array_equal(np.floor(logits), counts)
    tied = np.flatnonzero(counts == counts.max())
    assert logits.argmax() in next(([vote] for vote in votes[kept:] if vote in tied), tied)


@CASES
def test_mta(views, seed):
    logits, f, p, _ = run(Mta(), views, seed)
    h2 = np.array([np.sort(((f - one) ** 2).sum(1))[1 : int(0.3 * (views - 1)) + 1].mean() / 2 for one in f])
    y, m = np.full(views, 1 / views), f[0]
    for _ in range(5):
        for _ in range(5):
            y = np.exp((np.exp(-((f - m) ** 2).sum(1) / (2 * h2)) + 4 * p @ p.T @ y) / 0.2)
            y /= y.sum()
        for _ in range(5):
            m = (y * np.exp(-((f - m) ** 2).sum(1) / (2 * h2))) @ f
            m /= np.linalg.norm(m)
    np.testing.assert_allclose(logits, 8 * TEXT.numpy() @ m, atol=0.01)


def test_mta_survives_identical_views(tiny_engine):
    classifier, blank = Classifier(LABELS, tiny_engine, "mta:views=8"), np.zeros((9, 9, 3), np.uint8)
    expected = classifier.with_method("zero-shot").classify(blank).logits
    np.testing.assert_allclose(classifier.classify(blank).logits, expected, atol=1e-3)


def test_the_ensemble_is_the_unit_mean_of_its_prompts(engine, photos):
    prompts = "a photo of a {}.", "art of the {}.", "{} outdoors"
    sets = [Classifier(LABELS, engine, "zero-shot", prompt=prompt) for prompt in prompts]
    lengths = sum(each.label_set.plain_text for each in sets).norm(dim=-1).numpy()
    expected = sum(each.classify(photos["cat"]).logits for each in sets) / lengths
    found = Classifier(LABELS, engine, Ensemble(templates=prompts[1:])).classify(photos["cat"]).logits
    np.testing.assert_allclose(found, expected, atol=1e-3)


@given(st.integers(2, 30), st.integers(0, 99))
def test_calibration_keeps_the_order_and_undoes_sharpening(classes, seed):
    untuned, other = 2 * seeded_randn(2, 1, classes, seed=seed)
    torch.testing.assert_close(_scores(3 * untuned + 5, untuned), untuned.softmax(-1))
    scores = _scores(other, untuned)
    assert scores.argsort().tolist() == other.argsort().tolist()
    assert float(scores.sum()) == pytest.approx(1, abs=1e-5)
