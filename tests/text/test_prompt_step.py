"""The packed text path against open_clip and autograd."""

import argparse

import numpy as np
import pytest
import torch
from PIL import Image

from tests.support import pillow_crop, seeded_randn
from tpt_fast import Classifier
from tpt_fast.bench.inputs import made_up_labels
from tpt_fast.bench.plain import PlainTpt
from tpt_fast.errors import SettingsError
from tpt_fast.methods import parse_method
from tpt_fast.pipeline.runtime import load_engine
from tpt_fast.text.packed import ForwardPass

CPU = torch.device("cpu")
AWKWARD = ["tabby cat", "tabby_kitten", "tabby", "{} <b>", '=lynx, "wild"', "Émile's café"]


@pytest.fixture(scope="module")
def views(photos):
    image = Image.open(photos["cat"])
    return [image, *(pillow_crop(image, 20 * k, 40 * k, 280 - 35 * k, 240 - 20 * k, k % 2) for k in range(5))]


def oracle_logits(oracle, views):
    return oracle.tuned_logits([oracle.centre(view) for view in views]).numpy()


@pytest.mark.parametrize(
    ("method", "prompt"),
    [
        ("tpt", "a photo of a {}."),
        ("tpt-kl:keep=0.7,steps=3", "a photo of a {}, a type of pet."),
        ("tpt-vote:keep=0.7", "one {}"),
        ("tpt:entropy=0,kl=1", "a blurry close-up of the {}!"),
        ("c-tpt:keep=1", "a photo of a {}."),
    ],
)
def test_matches_plain_tpt(engine, views, method, prompt):
    expected = oracle_logits(PlainTpt(AWKWARD, engine.files.source, parse_method(method), CPU, prompt), views)
    classifier = Classifier(AWKWARD, engine, method, prompt=prompt)
    np.testing.assert_allclose(classifier.classify_views(views).logits, expected, rtol=0, atol=0.02)
    assert np.abs(classifier.with_method("zero-shot").classify(views[0]).logits - expected).max() > 0.3


@pytest.mark.parametrize("model", ["tiny_model", "tiny_siglip"])
def test_another_architecture_matches_plain_tpt(model, request, views):
    tiny_engine = load_engine(request.getfixturevalue(model), "cpu")
    names = made_up_labels(400)  # several chunks
    expected = oracle_logits(PlainTpt(names, tiny_engine.files.source, parse_method("tpt-kl"), CPU), views)
    found = Classifier(names, tiny_engine, "tpt-kl").classify_views(views).logits
    np.testing.assert_allclose(found, expected, rtol=0, atol=0.02)


@pytest.mark.parametrize("share", [0, 0.6])
def test_recomputing_past_the_budget_gives_the_same_gradient(tiny_engine, share):
    start = Classifier(made_up_labels(600), tiny_engine, "tpt").label_set.tuning.start
    budget = int(share * sum(value.nbytes for _, tape in start.kept for value in tape))
    frugal = ForwardPass(start.prompts, start.context, budget)
    assert 0.4 * budget <= sum(value.nbytes for kept in frugal.kept if kept for value in kept[1]) <= budget
    cotangent = seeded_randn(2, *frugal.features.shape[1:])
    torch.testing.assert_close(frugal.context_gradient(cotangent), start.context_gradient(cotangent))


def test_a_coop_context_replaces_the_words(engine, views, tmp_path):
    words = Classifier(AWKWARD, engine, "tpt", prompt="a bad sketch of one small {}.")
    torch.save({"state_dict": {"ctx": words.label_set.wording.context[0].half()}, "epoch": 50}, tmp_path / "coop.pt")
    learnt = Classifier(AWKWARD, engine, "tpt", coop=tmp_path / "coop.pt")
    np.testing.assert_allclose(learnt.classify_views(views).logits, words.classify_views(views).logits, atol=0.05)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ({"state_dict": {"ctx": torch.zeros(4, 512)}, "code": argparse.Namespace()}, "plain tensors"),
        ({"ctx": torch.zeros(4, 512)}, "not a CoOp checkpoint"),
        ({"state_dict": {"ctx": torch.zeros(6, 4, 512)}}, "n x 512"),
        ({"state_dict": {"ctx": torch.zeros(80, 512)}}, "no room"),
    ],
)
def test_bad_checkpoints(engine, tmp_path, content, cause):
    torch.save(content, tmp_path / "coop.pt")
    with pytest.raises(SettingsError, match=cause):
        Classifier(AWKWARD, engine, "tpt", coop=tmp_path / "coop.pt")


def test_stored_label_features_belong_to_their_labels_and_prompt(tiny_engine, views):
    names = made_up_labels(120)

    def logits(labels, prompt):
        return Classifier(labels, tiny_engine, "zero-shot", prompt=prompt).classify(views[0]).logits

    for prompt in ("a photo of a {}.", "a sketch of a {}."):
        unstored = np.concatenate([logits(names[:60], prompt), logits(names[60:], prompt)])
        for _ in range(2):
            np.testing.assert_allclose(logits(names, prompt), unstored, atol=1e-4)
            np.testing.assert_allclose(logits(names[::-1], prompt), unstored[::-1], atol=1e-4)
