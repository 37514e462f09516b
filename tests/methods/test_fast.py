import numpy as np
import pytest
import torch
from PIL import Image

from tests.support import LABELS
from tpt_fast import Classifier, Label
from tpt_fast.bench.plain import PlainTpt, plain_loss
from tpt_fast.camera import Watch
from tpt_fast.methods import Fast, Tpt

CLOSE = ["tabby cat", "tiger cat", "ginger cat", "house cat", "kitten", "rocket", "coffee"]


def test_it_is_the_default_and_leaves_clear_calls_to_the_ensemble(engine, photos):
    classifier = Classifier(LABELS, engine)
    prediction = classifier.classify(photos["rocket"])
    assert classifier.method == Fast()
    assert (prediction.label, prediction.tuned, prediction.views) == ("rocket", False, 1)
    np.testing.assert_array_equal(
        prediction.logits, classifier.with_method("ensemble").with_fit("squash").classify(photos["rocket"]).logits
    )


def test_only_the_close_calls_of_a_batch_are_tuned(engine, photos):
    classifier = Classifier(CLOSE, engine, Fast(margin=3))
    paths = [photos[name] for name in ("rocket", "cat", "coffee", "cat")]
    results = list(classifier.classify_many(paths))
    assert [(result.tuned, result.views) for result in results] == [(False, 1), (True, 2)] * 2
    np.testing.assert_allclose([r.logits for r in results], [classifier.classify(p).logits for p in paths], atol=1e-3)


def test_a_second_view_that_settles_the_call_spares_the_step(engine, photos):
    blank = np.full((64, 64, 3), 128, np.uint8)
    classifier = Classifier(LABELS, engine, Fast(margin=2), fit="crop")
    assert classifier.classify_views([blank, blank]).tuned
    settled = classifier.classify_views([blank, photos["rocket"]])
    assert (settled.label, settled.tuned, settled.views) == ("rocket", False, 2)


def test_the_step_matches_autograd_on_the_contenders(engine, photos):
    prompt, image = "a close-up of a {}.", Image.open(photos["cat"])
    classifier = Classifier(CLOSE, engine, Fast(margin=99, contenders=4, int8=False), prompt=prompt)
    oracle = PlainTpt(CLOSE, engine.files.source, Tpt(), torch.device("cpu"), prompt)
    inset = torch.nn.functional.pad(oracle.to_input(image.resize((196, 130), Image.BICUBIC)), (14, 14, 47, 47))
    pixels = torch.stack([oracle.to_input(image.resize((224, 224), Image.BICUBIC)), inset])
    features = oracle.model.encode_image(pixels, normalize=True)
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


def test_a_second_look_does_not_swap_left_and_right(engine, photos):
    left = Image.new("RGB", (600, 300), "grey")
    left.paste(Image.open(photos["rocket"]).resize((300, 300)))
    right = left.transpose(Image.Transpose.FLIP_LEFT_RIGHT)
    labels = [Label("left", ["rocket"], [left]), Label("right", ["rocket"], [right])]
    first, both = (Classifier(labels, engine, Fast(margin=margin)).classify(left) for margin in (0, 99))
    assert (both.label, both.views) == ("left", 2)
    assert np.ptp(both.logits) > 0.3 * np.ptp(first.logits)  # a mirrored view would cancel the lead


@pytest.mark.parametrize(("method", "seen"), [("fast", True), ("online", True), ("ensemble", False)])
def test_our_methods_see_the_edge_in_a_picture_and_in_a_frame_alike(engine, photos, method, seen):
    frame = Image.new("RGB", (1280, 720), "grey")
    frame.paste(Image.open(photos["cat"]).resize((275, 400)), (0, 160))
    classifier = Classifier(["cat", "grey wall"], engine, method)
    prediction, watched = (
        classifier.stream().classify(frame),
        next(Watch(classifier, [frame], every_frame=True)).prediction,
    )
    assert (prediction.label == "cat", watched.label) == (seen, "cat")
    assert np.array_equal(prediction.logits, watched.logits) == seen
