from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from PIL import Image, ImageEnhance

from tests.support import LABELS, blotches
from tpt_fast import Classifier, Label
from tpt_fast.errors import DamagedStateError, ImageError, LabelError, SettingsError, StateError

ONLINE = "online:duplicate=1"
PICTURES = [blotches(seed) for seed in range(8)]
PICTURE = PICTURES[0]


def worst(stream, picture=PICTURE):
    return stream.labels[stream.classify(picture).ranking()[-1]]


@pytest.fixture
def stream(tiny_engine):
    return Classifier(LABELS, tiny_engine).stream()


@pytest.mark.parametrize("method", ["fast", ONLINE, "zero-shot", "tda", "tpt:views=4", "zero:views=4"])
def test_a_lesson_counts_at_once_outranks_the_thresholds_and_is_the_stream_s_own(tiny_engine, method):
    classifier = Classifier(LABELS, tiny_engine, method, threshold=1, min_cosine=1)
    stream = classifier.stream()
    list(stream.classify_many(PICTURES))
    label = worst(stream)
    lesson = stream.teach(PICTURE, label.upper())
    assert [(each.id, each.label) for each in stream.lessons] == [(lesson, label)]
    assert (stream.classify(PICTURE).label, classifier.stream().classify(PICTURE).label) == (label, None)
    stream.unteach(lesson)
    assert (stream.classify(PICTURE).label, stream.lessons) == (None, ())


def test_the_last_word_on_a_picture_stands_and_can_be_taken_back(tiny_engine):
    stream = Classifier([Label("cat", examples=[PICTURE]), *LABELS[1:]], tiny_engine).stream()
    before, lessons = stream.classify(PICTURE), []
    for label in ("dog", None, "rocket"):
        lessons.append(stream.teach(PICTURE, label))
        assert stream.classify(PICTURE).label == label
    for label in (None, "dog", "cat"):
        stream.unteach(lessons.pop())
        assert stream.classify(PICTURE).label == label
    np.testing.assert_array_equal(stream.classify(PICTURE).logits, before.logits)


def test_a_lesson_is_an_example_and_is_framed_as_pictures_are(stream, tiny_engine):
    wide = np.hstack([PICTURES[1], PICTURE])[..., ::-1]
    stream.teach(wide, "dog", color="bgr", roi=(96, 0, 96, 64))
    shown = Classifier([*LABELS[:-1], Label("dog", examples=[PICTURE])], tiny_engine)
    for taught, expected in zip(stream.classify_many(PICTURES), shown.classify_many(PICTURES), strict=True):
        np.testing.assert_allclose(taught.logits, expected.logits, atol=1e-3)


def test_a_lesson_reaches_pictures_like_it_and_no_others(photos):
    cat = Image.open(photos["cat"])
    alike = ImageEnhance.Brightness(cat.crop((8, 6, 445, 296))).enhance(0.9)
    stream = Classifier(LABELS, device="cpu").stream()
    for label in ("dog", None):
        lesson = stream.teach(cat, label)
        answers = stream.classify_many([alike, photos["coffee"], photos["rocket"]])
        assert [each.label for each in answers] == [label, "coffee", "rocket"]
        assert stream.classify(np.zeros((200, 200, 3), np.uint8)).label is not None  # nor is rejection turned on
        stream.unteach(lesson)
    stream.teach(cat, None)
    assert stream.with_labels(["cat", "no cat"]).classify(alike).label == "no cat"


def test_lessons_and_a_memory_without_labels_outlive_a_change_of_labels(tiny_engine):
    for method, remembered in ((ONLINE, 8), ("tda", 0)):
        stream = Classifier(LABELS, tiny_engine, method).stream()
        list(stream.classify_many(PICTURES))
        stream.teach(PICTURE, label := worst(Classifier(LABELS, tiny_engine).stream()))
        without = stream.with_labels(["tree", "ship"])
        assert (without.remembered, without.lessons, without.label_set.examples) == (remembered, stream.lessons, None)
        assert without.with_labels(["tree", "ship", label.title()]).classify(PICTURE).label == label.title()


def test_a_state_goes_from_fast_to_online_and_back_and_loses_nothing(stream, tiny_engine, tmp_path):
    path, label = tmp_path / "state", worst(stream)
    stream.teach(PICTURE, label)
    stream.save(path)
    for method, remembered in ((ONLINE, 0), ("fast", 0), (ONLINE, 3)):
        other = Classifier(LABELS[::-1], tiny_engine, method).stream()
        other.restore(path)
        assert (other.remembered, other.lessons) == (remembered, stream.lessons)
        assert next(other.classify_many(PICTURES[:3])).label == label
        other.save(path)
    other.reset()
    assert (other.lessons, other.label_set.examples) == ((), None)


def test_a_refused_state_leaves_the_lessons(stream, tiny_engine, tmp_path):
    other = Classifier(LABELS, tiny_engine, "tda").stream()
    other.teach(PICTURE, "dog")
    other.save(path := tmp_path / "state")
    online = Classifier(LABELS, tiny_engine, ONLINE).stream()
    lesson = online.teach(PICTURE, "cat")
    with pytest.raises(StateError, match="another method"):
        online.restore(path)
    path.write_bytes(path.read_bytes().replace(b'"label": "dog"', b'"label": "cat"'))
    with pytest.raises(DamagedStateError, match="checksum"):
        stream.restore(path)
    assert [each.id for each in online.lessons] == [lesson]


def test_both_models_of_a_pair_learn_and_either_may_be_alone(tiny_siglip, tiny_model, tmp_path):
    pair = Classifier(LABELS, f"{tiny_siglip}+{tiny_model}", device="cpu", precision="fp32").stream()
    pair.teach(PICTURE, label := worst(pair))
    assert [len(each.examples.owners) for each in (pair.label_set, pair.label_set.second)] == [1, 1]
    alone = pair.with_labels([label, "кошка"])  # which the second model cannot read
    alone.teach(PICTURES[1], label)
    alone.save(tmp_path / "state")
    pair.restore(tmp_path / "state")
    assert [len(each.examples.owners) for each in (pair.label_set, pair.label_set.second)] == [2, 1]


def test_bad_lessons_are_refused(stream, monkeypatch):
    monkeypatch.setattr("tpt_fast.stream.MAX_LESSONS", 1)
    stream.teach(PICTURE, "cat")
    for call, error, cause in [
        (lambda: stream.teach(PICTURE, "cta"), LabelError, "'cta' is not among the labels: 'cat'"),
        (lambda: stream.teach(PICTURE, 0), LabelError, "0 is not among"),
        (lambda: stream.teach(b"junk", "cat"), ImageError, "not a picture"),
        (lambda: stream.teach(PICTURE, "dog"), SettingsError, "1 lessons at most"),
        (lambda: stream.unteach("x"), SettingsError, "no lesson 'x'"),
    ]:
        with pytest.raises(error, match=cause):
            call()
    assert (len(stream.lessons), stream.classify(PICTURE).label) == (1, "cat")


def test_threads_teach_while_others_classify_and_save(tiny_engine, tmp_path):
    stream = Classifier(LABELS, tiny_engine, ONLINE).stream()

    def work(number):
        label = LABELS[number % 5]
        stream.unteach(stream.teach(PICTURES[number], None))
        stream.teach(PICTURES[number], label)
        stream.save(tmp_path / "state")
        return stream.classify(PICTURES[number]).label == label

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(work, range(8)))
    stream.restore(tmp_path / "state")
    assert len(stream.lessons) == 8
