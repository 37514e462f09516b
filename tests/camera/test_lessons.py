"""Teaching a watch from Python."""

import shutil

import numpy as np
import pytest

from tests.support import LABELS, blotches
from tpt_fast import Classifier
from tpt_fast.camera import Frame, Watch
from tpt_fast.errors import LabelError, SettingsError, StateError

PICTURE, BOX = blotches(0), (0, 0, 60, 60)


def watching(classifier, **options):
    """A still scene with no end, in which time stands too, so that no answer grows old."""
    return Watch(classifier, {"gate": iter(lambda: Frame(PICTURE, 0), None)}, **{"confirm": 1} | options)


def another(event):
    return next(label for label in LABELS if label != event.label)


@pytest.mark.parametrize("options", [{}, {"regions": {"boxes": BOX}}, {"detect": lambda _: np.array([BOX])}])
def test_a_lesson_counts_from_the_next_frame_and_is_on_disk_at_once_as_is_its_undoing(quick, tmp_path, options):
    def first_label():
        return next(watching(quick, state=tmp_path, **options)).label

    watch = watching(quick, state=tmp_path, every_frame=True, **options)
    wrong = next(watch)
    lesson = watch.teach(wrong, another(wrong))
    assert next(watch).label == first_label() == another(wrong)
    assert [(each.id, each.label) for each in watch.lessons] == [(lesson, another(wrong))]
    watch.unteach(lesson)
    assert next(watch).label == first_label() == wrong.label
    with pytest.raises(SettingsError, match="no lesson"):
        watch.unteach(lesson)


def test_lessons_outlast_other_labels_methods_and_boxes_and_stay_with_their_region(quick, tmp_path):
    with watching(quick.with_method("tda"), state=tmp_path, regions={"a": BOX}) as watch:
        wrong = next(watch)
        watch.teach(wrong, another(wrong))
    later = quick.with_labels(["bus", *LABELS[::-1]])
    with watching(later, state=tmp_path, regions={"a": (1, 0, 60, 60), "b": BOX}) as watch:
        assert (next(watch).label, len(watch.lessons)) == (another(wrong), 1)
        assert next(watch).label != another(wrong)


def test_an_undone_lesson_does_not_come_back_with_an_older_memory(quick, tmp_path):
    online = quick.with_method("online:int8=false")
    with watching(online, state=tmp_path) as watch:
        lesson = watch.teach(next(watch), "dog")
    watching(online, state=tmp_path).unteach(lesson)
    assert list(tmp_path.glob("*.state"))
    assert watching(online, state=tmp_path).lessons == ()


def test_new_labels_keep_lessons_and_memory_without_a_state_folder(quick):
    online, pictures = quick.with_method("online:int8=false,duplicate=1"), list(map(blotches, range(6)))
    watch, stream = Watch(online, pictures, every_frame=True), online.for_frames().stream()
    *_, last = (next(watch) for _ in pictures[:5])
    list(map(stream.classify, pictures[:5]))
    watch.teach(last, "dog")
    stream.teach(pictures[4], "dog")
    watch.set_labels(["dog", "bus"])
    watch.unteach(watch.teach(last, "bus"))
    expected = stream.with_labels(["dog", "bus"]).classify(pictures[5])
    np.testing.assert_allclose(next(watch).prediction.logits, expected.logits, atol=1e-3)


def test_a_lesson_that_cannot_be_saved_is_refused(quick, tmp_path):
    watch = watching(quick, state=tmp_path / "state", every_frame=True)
    wrong = next(watch)
    with pytest.raises(LabelError, match="not among the labels"):
        watch.teach(wrong, "tram")
    shutil.rmtree(tmp_path / "state")
    (tmp_path / "state").write_text("in the way")
    with pytest.raises(StateError, match="cannot be saved"):
        watch.teach(wrong, another(wrong))
    assert (watch.lessons, next(watch).label) == ((), wrong.label)


def test_lessons_that_are_damaged_or_for_another_model_get_a_warning(quick, tiny_siglip, tmp_path, caplog):
    watch = watching(quick, state=tmp_path)
    watch.teach(next(watch), "dog")
    assert len(watching(Classifier(LABELS, tiny_siglip, "zero-shot", "cpu"), state=tmp_path).lessons) == 1
    assert "1 lesson(s)" in caplog.text
    (path,) = tmp_path.glob("*.lessons")
    path.write_text("damaged")
    assert watching(quick, state=tmp_path).lessons == ()
    assert path.with_suffix(".lessons.damaged").read_text() == "damaged"
