import unicodedata

import pytest

from tpt_fast import Classifier, read_labels
from tpt_fast.errors import LabelError

CLEAN = "café\ngreat white shark\n猫\n"


@pytest.fixture
def saved(tmp_path):
    def save(data):
        (tmp_path / "labels.txt").write_bytes(data if isinstance(data, bytes) else data.encode())
        return tmp_path / "labels.txt"

    return save


@pytest.mark.parametrize(
    "data",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.replace("\n", "\r\n").encode("utf-16"),
        b"\xfe\xff" + CLEAN.encode("utf-16-be"),
        CLEAN.replace("\n", "\r"),
        unicodedata.normalize("NFD", CLEAN),
        "\n  café\t\n\n \ngreat\u00a0white  shark\n\ufeff猫",
    ],
)
def test_files_as_people_save_them(saved, data):
    assert read_labels(saved(data)) == ("café", "great white shark", "猫")


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        ("café\nthé".encode("cp1252"), r"labels\.txt is not UTF-8 text; save it as UTF-8"),
        ("cat\ndog".encode("utf-16-le"), r"labels\.txt, line 1 .* save the file as UTF-8"),
        ("cat, dog\n", "several labels on one line"),
        ("", "has no labels"),
        ("\n".join(map(str, range(20_001))), "limit of 20,000"),
        (b"a" * (2**24 + 1), "over 16 MB"),
    ],
    ids=range(6),
)
def test_refusals(saved, data, cause):
    with pytest.raises(LabelError, match=cause):
        read_labels(saved(data))


@pytest.mark.parametrize("long", ["very " * 75, "a" * 1_000_000], ids=["words", "letters"])
def test_a_long_label_is_named_by_its_line(saved, tiny_engine, long):
    with pytest.raises(LabelError, match=r"labels\.txt, line 3 is too long"):
        Classifier(read_labels(saved(f"cat\n\n{long}\n")), tiny_engine)


def test_repeats_keep_their_indices_with_one_warning(saved, engine, photos):
    with pytest.warns(UserWarning, match="repeats 'dog', 'cat'") as caught:
        classifier = Classifier(read_labels(saved("dog\ncat\nDog\ncat\n")), engine, "tpt:views=2")
    prediction = classifier.classify(photos["cat"])
    assert len(caught) == 1
    assert prediction.index == 1
    assert prediction.logits[1] == prediction.logits[3]
    assert prediction.scores[1] == prediction.scores[3]
