"""Which labels stand for absence."""

import warnings

import pytest

from tpt_fast import Label
from tpt_fast.errors import LabelError
from tpt_fast.labels.names import Labels


def quietly(labels):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        return Labels.of(labels)


@pytest.mark.parametrize(
    ("thing", "absence"),
    [
        ("car", "no car"),
        ("Car", "NO_CARS"),
        ("a car", "not a car"),
        ("with a hat", "without hat"),
        ("bus", "no buses"),
        ("glass", "no glasses"),
        ("horse", "no horses"),
        ("puppy", "no puppies"),
        ("wolf", "No wolves."),
        ("person", "no people"),
        ("hot dog", "not hot-dog"),
        ("food", "non-food"),
        ("car", "road without any cars"),
        ("car", "road with no car"),
        ("car present", "no car"),
        ("car", "Other"),
        ("car", "none of these"),
        ("person", "nobody"),
        ("car", Label("free", ["no car"])),
        (Label("taken", ["car", "van"]), "neither car nor van"),
    ],
)
def test_a_label_that_negates_another(thing, absence):
    assert (quietly([thing, absence]).absent, quietly([absence, "tree", thing]).absent) == ((1,), (0,))


@pytest.mark.parametrize(
    "label", ["forget-me-not", "non-stick pan", "piano keys", "notebook", "No. 5", Label("no pan", ["empty stove"])]
)
def test_what_only_looks_like_a_negation_is_read_as_it_is(label):
    assert quietly(["pan", label]).absent == ()


@pytest.mark.parametrize(
    "labels",
    [
        ["cat", "no dog"],
        ["door open", "door not open"],
        ["man with a hat", "man without a hat"],
        ["no entry"],
        ["car", "isn't a car"],
        ["cat", Label("no cat", ["no cat", "empty sofa"])],
    ],
)
def test_any_other_negation_gets_a_warning(labels):
    with pytest.warns(UserWarning, match="cannot read a negation"):
        assert Labels.of(labels).absent == ()


def test_several_negations_get_a_warning():
    with pytest.warns(UserWarning, match="ask for tags"):
        assert Labels.of(["car", "no car", "dog", "no dog"]).absent == (1, 3)


def test_some_label_must_be_something():
    with pytest.raises(LabelError, match="only what is not there"):
        Labels.of(["none", "other"])
