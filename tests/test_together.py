"""`together` and `embed`, from pictures to predictions."""

import numpy as np
import pytest

from tests.support import LABELS, blotches
from tpt_fast import Classifier, Label
from tpt_fast.errors import ImageError
from tpt_fast.pipeline.runtime import load_engine

PICTURES = [blotches(seed) for seed in range(40)]


@pytest.fixture(scope="module")
def pair(tiny_siglip, tiny_engine):
    return load_engine(tiny_siglip, "cpu"), tiny_engine


@pytest.fixture(scope="module")
def together(pair):
    return Classifier(LABELS, pair, "together")


def column(predictor, field, pictures=PICTURES):
    return np.array([getattr(each, field) for each in predictor.classify_many(pictures)])


def test_answers_depend_on_the_other_pictures_but_not_on_their_order(together):
    logits, order = column(together, "logits"), np.random.default_rng(0).permutation(len(PICTURES))
    np.testing.assert_allclose(column(together, "logits", [PICTURES[n] for n in order]), logits[order], atol=1e-3)
    assert np.abs(column(together, "logits", PICTURES[:5]) - logits[:5]).max() > 0.05
    assert next(together.classify_many(PICTURES)).models == together.models


def test_a_bad_picture_keeps_its_place_and_changes_nothing(together):
    mixed = [b"junk", *PICTURES[:9], *[b"junk"] * 20, *PICTURES[9:12]]
    found = list(together.classify_many(iter(mixed), errors="return"))
    assert [isinstance(each, ImageError) for each in found] == [isinstance(each, bytes) for each in mixed]
    good = [each.logits for each in found if not isinstance(each, ImageError)]
    np.testing.assert_allclose(good, column(together, "logits", PICTURES[:12]), atol=1e-3)

    answers = together.classify_many(mixed[1:])
    assert len([next(answers) for _ in range(9)]) == 9
    with pytest.raises(ImageError):
        next(answers)
    assert [type(each) for each in together.classify_many([b"junk"], errors="return")] == [ImageError]
    assert list(together.classify_many([])) == []


def test_a_picture_alone_is_answered_as_fast_does_with_a_warning(together):
    with pytest.warns(UserWarning, match="all the pictures at once"):
        alone = together.classify(PICTURES[0])
    np.testing.assert_allclose(alone.logits, together.with_method("fast").classify(PICTURES[0]).logits, atol=1e-4)


def test_a_server_s_batch_is_not_a_folder(together):
    apart = [each.logits for each in together.classify_apart(PICTURES[:8])]
    np.testing.assert_allclose(apart, column(together.with_method("fast"), "logits", PICTURES[:8]), atol=1e-4)


@pytest.mark.parametrize("labels", [LABELS, ["cat"], ["cat", "no cat"], ["cat", "dog", "other"]])
@pytest.mark.parametrize("tags", [False, True])
def test_presence_and_rejection_are_those_of_fast(pair, labels, tags):
    ours, fast = (
        list(Classifier(labels, pair, method, reject=True, tags=tags).classify_many(PICTURES[:12]))
        for method in ("together", "fast")
    )
    np.testing.assert_allclose([each.presence for each in ours], [each.presence for each in fast], atol=2e-3)
    assert [each.label in (None, "no cat", "other") for each in ours] == [
        each.label in (None, "no cat", "other") for each in fast
    ]
    models = 1 + ("dog" in labels)
    assert {(each.views, len(each.models)) for each in ours} == {(models + 4 * tags, models)}


@pytest.mark.parametrize(("labels", "reject"), [(["cat", "coffee"], True), (["cat", "coffee", "other"], False)])
def test_pictures_that_fit_no_label_have_no_say(engine, photos, labels, reject):
    classifier = Classifier(labels, engine, "together", reject=reject)
    fitting, strays = [photos["cat"], photos["coffee"]], [photos["rocket"], photos["astronaut"]]
    found = list(classifier.classify_many(fitting + strays))
    assert [each.label for each in found] == ["cat", "coffee", *[None if reject else "other"] * 2]
    np.testing.assert_allclose([each.logits for each in found[:2]], column(classifier, "logits", fitting), atol=1e-3)


def test_examples_and_lessons_count(together):
    untaught = column(together, "logits")
    worst = LABELS[untaught[0].argmin()]
    shown = together.with_labels([Label(name, examples=PICTURES[: name == worst]) for name in LABELS])
    stream = together.stream()
    lesson = stream.teach(PICTURES[0], worst)
    np.testing.assert_allclose(column(stream, "logits"), column(shown, "logits"), atol=1e-2)
    assert column(stream, "label")[0] == worst
    stream.unteach(lesson)
    stream.teach(PICTURES[1], None)
    assert column(stream, "label")[1] is None
    np.testing.assert_allclose(column(together, "logits"), untaught, atol=1e-4)


def test_embed_gives_the_unit_features_behind_the_cosines(together):
    features = together.embed(iter(PICTURES[:11]))
    assert (features.shape, features.dtype, features.flags.writeable) == ((11, 64), np.float32, True)
    np.testing.assert_allclose(np.linalg.norm(features, axis=1), 1, atol=1e-5)
    text = together.label_set.best_text.numpy()
    np.testing.assert_allclose(features @ text.T, column(together, "cosines", PICTURES[:11]), atol=1e-5)
    part = together.embed([PICTURES[0][..., ::-1]], color="bgr", roi=(10, 0, 50, 40))
    np.testing.assert_allclose(part, together.embed([PICTURES[0][:40, 10:60]]), atol=1e-5)
    assert together.embed([]).shape == (0, 64)
    with pytest.raises(ImageError):
        together.embed([PICTURES[0], b"junk"])
