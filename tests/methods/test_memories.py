"""The methods with memory, on features alone."""

import math

import numpy as np
import pytest
import torch
import torch.nn.functional as F

from tests.support import FixedViews, seeded_randn
from tpt_fast import Classifier
from tpt_fast.bench.inputs import made_up_labels
from tpt_fast.errors import DeviceError
from tpt_fast.methods import Ist, Online, Tda
from tpt_fast.methods.propagation import transduction

CLASSES = 10
UNTUNED = {"margin": 0, "int8": False}


@pytest.fixture(scope="module")
def labels(engine):
    names = ["airplane", "car", "bird", "cat", "deer", "dog", "frog", "horse", "ship", "truck"]
    return Classifier(names, engine, "ensemble").label_set


def world(labels, truth, seed=0):
    """Pictures that cluster by class, and whose words are noisy and favour the first label."""
    text, truth = labels.best_text, torch.as_tensor(truth)
    logits = 2.5 * torch.eye(CLASSES)[truth] + seeded_randn(len(truth), CLASSES, seed=len(truth) + seed)
    logits[:, 0] += 1.5
    looks = seeded_randn(CLASSES, 512, seed=seed)[truth] + 1.2 * seeded_randn(len(truth), 512, seed=seed + 1)
    to_features = torch.linalg.pinv(text).T
    return F.normalize(F.normalize(looks - looks @ text.T @ to_features) + logits / 100 @ to_features)


def answers(method, labels, features, memory=None):
    memory = method.new_memory(labels) if memory is None else memory
    return memory(FixedViews(features[:, None])).logits


def right(logits, truth):
    return float((logits.argmax(1) == torch.as_tensor(truth)).float().mean())


@pytest.mark.parametrize("present", [range(10), [2, 5, 7], [4]])
def test_online_gains_however_many_classes_are_present(labels, present):
    truth = list(present) * (150 // len(present))
    features = world(labels, truth)
    alone = right(labels.logits(features, labels.best_text), truth)
    assert right(answers(Online(**UNTUNED), labels, features), truth) > alone + 0.08


def test_online_answers_from_the_past_alone_whatever_the_batch(labels):
    features, method = world(labels, list(range(10)) * 4), Online(**UNTUNED)
    memory = method.new_memory(labels)
    one_by_one = torch.cat([answers(method, labels, feature[None], memory) for feature in features[:25]])
    torch.testing.assert_close(answers(method, labels, features)[:25], one_by_one, atol=1e-3, rtol=0)
    torch.testing.assert_close(one_by_one[:1], labels.logits(features[:1], labels.best_text))


def test_near_duplicates_neither_fill_the_memory_nor_back_each_other(labels):
    features, method = world(labels, list(range(10)) * 3), Online(**UNTUNED)
    memory = method.new_memory(labels)
    answers(method, labels, features[:-1], memory)
    repeated = answers(method, labels, F.normalize(features[-1] + 1e-4 * seeded_randn(100, 512)), memory)
    assert len(memory) == 30
    assert (repeated - repeated[0]).abs().max() < 0.2


def test_a_misleading_past_ages_out(labels):
    method, truth = Online(memory=40, **UNTUNED), [1, 2, 3] * 20
    later = world(labels, truth)
    memory = method.new_memory(labels)
    answers(method, labels, world(labels, [6] * 50, seed=7), memory)
    after, fresh = answers(method, labels, later, memory), answers(method, labels, later)
    assert len(memory) == 40
    assert (after - fresh)[:10].abs().max() > 0.5
    torch.testing.assert_close(after[40:], fresh[40:], atol=1e-2, rtol=0)


def test_a_scene_that_returns_is_recalled_from_the_older_memory(labels):
    truth = [1, 2, 3] * 30
    scene, elsewhere = world(labels, truth), world(labels, [6, 7, 8] * 14, seed=7)
    features = torch.cat([scene[:75], elsewhere, scene[75:]])
    recalled, forgotten = (answers(Online(recent=30, similar=n, **UNTUNED), labels, features) for n in (60, 0))
    chance = [each[-15:].log_softmax(1)[range(15), truth[75:]].mean() for each in (recalled, forgotten)]
    assert chance[0] > chance[1] + 0.05


def test_past_the_class_limit_the_likely_classes_are_still_corrected(labels, monkeypatch):
    features = world(labels, list(range(10)) * 6)
    logits = torch.cat([labels.logits(features, labels.best_text), seeded_randn(60, 90) - 9], dim=1)
    exact = transduction.correction(features, logits, 60, labels.traits.settling)
    monkeypatch.setattr(transduction, "_MAX_CLASSES", 64)
    limited = transduction.correction(features, logits, 60, labels.traits.settling)
    assert np.corrcoef(exact[:10], limited[:10])[0, 1] > 0.99


def test_tda_follows_its_definition(labels):
    features = world(labels, list(range(10)) * 12)
    positive, negative, expected = {}, {}, []
    for feature in features:
        logits = labels.logits(feature, labels.plain_text)
        p = logits.softmax(0)
        entropy, guess = float(-(p * p.log()).sum()), int(p.argmax())
        for cache, size, wanted in ((positive, 3, True), (negative, 2, 0.2 < entropy / math.log2(CLASSES) < 0.5)):
            if wanted:
                cache[guess] = sorted([*cache.get(guess, []), (entropy, feature, p)], key=lambda e: e[0])[:size]
        for label, entries in positive.items():
            logits[label] += sum(2 * torch.exp(-5 * (1 - feature @ other)) for _, other, _ in entries)
        for _, other, q in (entry for entries in negative.values() for entry in entries):
            logits -= 0.117 * torch.exp(-(1 - feature @ other)) * (q > 0.03)
        expected.append(logits)
    assert negative
    torch.testing.assert_close(answers(Tda(), labels, features), torch.stack(expected), atol=1e-3, rtol=0)


def test_ist_waits_for_a_full_queue_only_on_request(tiny_engine):
    labels = Classifier(made_up_labels(30), tiny_engine, "ist").label_set
    pictures = FixedViews(seeded_randn(5, 9, 32))
    assert [each.tuned for each in Ist().new_memory(labels)(pictures).efforts] == [True] * 5
    waiting = Ist(queue=24, wait=True).new_memory(labels)(pictures)
    assert [each.tuned for each in waiting.efforts] == [False] * 3 + [True] * 2


@pytest.mark.parametrize("method", [Online(**UNTUNED), Ist(), Tda()])
def test_a_bad_feature_never_enters_a_memory(labels, method):
    memory = method.new_memory(labels)
    with pytest.raises(DeviceError, match="NaN"):
        memory(FixedViews(torch.full((1, 9, 512), torch.nan)))
    assert len(memory) == 0
