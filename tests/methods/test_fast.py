import numpy as np
import pytest
import torch
from PIL import Image

from tests.support import LABELS, pillow_crop
from tpt_fast import Classifier
from tpt_fast.bench.plain import PlainTpt, plain_loss
from tpt_fast.methods import Fast, Tpt

CLOSE = ["tabby cat", "tiger cat", "ginger cat", "house cat", "kitten", "rocket", "coffee"]


def test_it_is_the_default_and_leaves_clear_calls_to_the_ensemble(engine, photos):
    classifier = Classifier(LABELS, engine)
    prediction = classifier.classify(photos["rocket"])
    assert classifier.method == Fast()
    assert (prediction.label, prediction.tuned, prediction.views) == ("rocket", False, 1)
    np.testing.assert_array_equal(
        prediction.logits, classifier.with_method("ensemble").classify(photos["rocket"]).logits
    )


def test_only_the_close_calls_of_a_batch_are_tuned(engine, photos):
    classifier = Classifier(CLOSE, engine, Fast(margin=3))
    paths = [photos[name] for name in ("rocket", "cat", "coffee", "cat")]
    results = list(classifier.classify_many(paths))
    assert [(result.tuned, result.views) for result in results] == [(False, 1), (True, 2)] * 2
    assert "int8" in results[1].backend
    np.testing.assert_allclose([r.logits for r in results], [classifier.classify(p).logits for p in paths], atol=1e-3)


def test_a_second_view_that_settles_the_call_spares_the_step(engine, photos):
    blank = np.full((64, 64, 3), 128, np.uint8)
    classifier = Classifier(LABELS, engine, Fast(margin=2))
    assert classifier.classify_views([blank, blank]).tuned
    settled = classifier.classify_views([blank, photos["rocket"]])
    assert (settled.label, settled.tuned, settled.views) == ("rocket", False, 2)


def test_the_step_matches_autograd_on_the_contenders(engine, photos):
    prompt, image = "a close-up of a {}.", Image.open(photos["cat"])
    classifier = Classifier(CLOSE, engine, Fast(margin=99, contenders=4, int8=False), prompt=prompt)
    oracle = PlainTpt(CLOSE, engine.files.source, Tpt(), torch.device("cpu"), prompt)
    views = oracle.centre(image), pillow_crop(image, 0, 0, image.height, image.width, flip=True)
    features = oracle.model.encode_image(torch.stack([oracle.to_input(view) for view in views]), normalize=True)
    context = oracle.context.clone().requires_grad_()
    before = 100 * features @ oracle.text_features(context).T
    contenders = before.mean(0).topk(4).indices
    contest = before[:, contenders]
    (plain_loss(contest, torch.arange(2), 1, 0.1) - contest.logsumexp(-1).mean()).backward()
    torch.optim.AdamW([context], lr=0.005).step()
    with torch.no_grad():
        change = (100 * features @ oracle.text_features(context).T - before).mean(0)[contenders]
        expected = before.mean(0).index_add(0, contenders, 0.5 * (change - change.mean()))
    assert change.std() > 0.2
    assert classifier.classify(image).logits == pytest.approx(expected.numpy(), abs=0.03)
