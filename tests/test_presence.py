"""Presence, rejection, tags and labels that stand for absence."""

import pickle

import numpy as np
import pytest
import torch
from PIL import Image

from tests.support import LABELS, blotches, seeded_randn
from tests.test_device_pipeline import NoWaiting
from tpt_fast import Classifier, Label
from tpt_fast.methods import METHODS
from tpt_fast.methods.base import Evidence
from tpt_fast.pipeline.verdict import findings

QUICK = [f"{name}:views=3" if hasattr(each, "views") else name for name, each in METHODS.items()]


@pytest.fixture(scope="module")
def default():
    return Classifier(LABELS, device="cpu", reject=True)


def test_a_picture_that_fits_no_label_is_rejected_only_on_request(default, photos):
    cat, coffee = default.with_labels(["cat", "dog", "rocket"]).classify_many([photos["cat"], photos["coffee"]])
    assert (cat.label, cat.tags, cat.glanced) == ("cat", ["cat"], False)
    assert (coffee.label, coffee.index, coffee.tags) == (None, None, [])
    assert "tags" not in cat.row("")
    assert pickle.loads(pickle.dumps(cat)).tags == ["cat"]
    unasked = Classifier(cat.labels, device="cpu").classify(photos["coffee"])
    assert unasked.label is not None and unasked.presence.max() < 0.5


def test_presence_is_each_label_s_own_and_one_label_is_a_question(default, photos):
    among = default.classify(photos["cat"]).presence
    yes, no = (Classifier([name], device="cpu").classify(photos["cat"]) for name in ("cat", "rocket"))
    assert (yes.label, no.label) == ("cat", None)
    np.testing.assert_allclose([yes.score, no.score], among[[0, 3]], atol=0.02)


@pytest.mark.parametrize("absence", ["no cat", "other"])
def test_absence_wins_when_the_rest_are_not_there(default, photos, absence):
    classifier = default.with_labels(["cat", absence, "rocket"])
    answers = list(classifier.classify_many([photos["cat"], photos["coffee"], photos["rocket"]]))
    assert [(each.label, each.tags) for each in answers] == [("cat", ["cat"]), (absence, []), ("rocket", ["rocket"])]
    assert answers[1].presence[1] == pytest.approx(1 - answers[1].presence[[0, 2]].max(), abs=1e-5)


def test_tags_find_what_is_not_the_subject(photos):
    desk = Image.open(photos["coffee"]).resize((900, 600))
    desk.paste(Image.open(photos["cat"]).resize((96, 64)), (0, 536))
    classifier = Classifier(LABELS, device="cpu", tags=True)
    prediction = classifier.classify(desk)
    row = prediction.row("")
    assert (sorted(row["tags"]), prediction.views - len(prediction.models)) == (["cat", "coffee"], 4)
    assert row["presence"] == sorted(row["presence"], reverse=True)
    assert classifier.classify_views([desk]).tags == ["coffee"]


@pytest.mark.parametrize("method", QUICK)
def test_no_method_moves_the_bar(tiny_engine, method):
    """A label and its negation score as the label does alone, and as it does under no adaptation at all."""
    pair = Classifier(["cat", "no cat"], tiny_engine, method, prompt="one {}.", fit="squash", min_cosine=1)
    alone, plain = (
        pair.with_labels(["cat"]),
        pair.with_labels(["cat"], "ensemble" if method == "ensemble" else "zero-shot"),
    )
    flat = [np.full((64, 64, 3), colour, np.uint8) for colour in ((250, 0, 0), (0, 0, 90))]
    for both, one, untuned in zip(*(each.classify_many(flat) for each in (pair, alone, plain)), strict=True):
        np.testing.assert_allclose([both.scores[0], one.score], untuned.score, rtol=1e-2)
        assert both.label == ("no cat" if untuned.score < 0.5 else None)  # its words' cosine means nothing


def test_a_bundle_keeps_the_settings_and_the_vocabulary(tiny_engine, tmp_path, monkeypatch):
    original = Classifier(["cat", "no cat"], tiny_engine, reject=True, tags=True)
    original.export(tmp_path / "bundle")
    monkeypatch.setattr("tpt_fast.labels.features.stored_features", None)
    loaded = Classifier.load(tmp_path / "bundle", device="cpu")
    assert loaded.settings == original.settings
    np.testing.assert_allclose(*(each.classify(blotches(0)).presence for each in (loaded, original)), atol=1e-5)


@pytest.mark.parametrize("last", ["no cat", "tree"])
def test_scoring_never_waits_for_the_device(tiny_engine, last):
    names = [Label("cat", examples=[blotches(1)]), Label("dog", examples=[blotches(2)]), last]
    labels = Classifier(names, tiny_engine, "zero-shot").label_set
    views, text = torch.nn.functional.normalize(seeded_randn(2, 5, 32), dim=-1), labels.plain_text
    with NoWaiting():
        logits = labels.logits(views, text.expand(2, -1, -1))[:, 0]
        found = findings(labels, Evidence(logits, logits, views[:, 0], text, [], tiles=views[:, 1:]))
    torch.testing.assert_close(found.logits[:, :2], labels.logits(views[:, 0], text)[:, :2])
