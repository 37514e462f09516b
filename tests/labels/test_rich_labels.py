"""Labels with several phrasings, or with example pictures."""

import shutil

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from PIL import Image

from tests.support import blotches, seeded_randn
from tpt_fast import Classifier, Label, read_labels
from tpt_fast.errors import LabelError
from tpt_fast.methods import METHODS


def test_phrasings_are_averaged_and_tuned_through(tiny_engine):
    rich = Classifier(
        [Label("pet", ["cat", "small dog"]), "rocket", Label("x", ["cat", "tree", "car"])], tiny_engine, "tpt"
    )
    flat = Classifier(["cat", "small dog", "rocket", "tree", "car"], tiny_engine, "tpt").label_set
    members = torch.tensor([[1.0, 1, 0, 0, 0], [0, 0, 1, 0, 0], [1, 0, 0, 1, 1]])
    each, cotangent = flat.plain_text.clone().requires_grad_(), seeded_randn(3, 32)
    expected = F.normalize(members @ each, dim=-1)
    expected.backward(cotangent)
    start = rich.label_set.tuning.start
    torch.testing.assert_close(start.features[0], expected.detach())
    torch.testing.assert_close(
        start.context_gradient(cotangent[None]),
        flat.tuning.start.context_gradient(each.grad[None]),
        atol=1e-4,
        rtol=1e-3,
    )


def test_phrasings_or_an_example_cure_a_useless_name(engine, photos):
    def label_of(mine, photo):
        return Classifier([mine, "animal", "drink"], engine).classify(photos[photo]).label

    assert label_of("zone 7", "cat") == "animal"
    assert label_of(Label("zone 7", ["tabby cat", "cat's face"]), "cat") == "zone 7"
    shown = Label("zone 7", examples=[photos["cat"]])
    assert (label_of(shown, "cat"), label_of(shown, "coffee")) == ("zone 7", "drink")


@pytest.mark.parametrize("name", METHODS)
def test_every_method_uses_examples_and_leaves_the_cosine_to_the_words(tiny_engine, name):
    picture = np.full((64, 64, 3), (200, 40, 90), np.uint8)
    method = (
        f"{name}:int8=false"
        if name in ("fast", "online")
        else f"{name}:views=4"
        if "views" in vars(METHODS[name])
        else name
    )
    plain = Classifier(["cat", "dog", "tree"], tiny_engine, method).stream().classify(picture)
    labels = ["cat", "dog", "tree"]
    worst = int(plain.logits.argmin())
    labels[worst] = Label(labels[worst], examples=[blotches(1), picture])
    shown = Classifier(labels, tiny_engine, method).stream().classify(picture)
    assert shown.index == worst
    np.testing.assert_allclose(shown.cosines, plain.cosines, atol=1e-6)


def test_a_toml_file_with_examples_beside_it(tmp_path, photos):
    shutil.copy(photos["cat"], tmp_path / "Mimi.png")
    text = '[cat]\r\nphrasings = ["tabby", " ginger  cat"]\r\nexamples = "Mimi.png"\r\n\r\n["empty sofa"]\r\n'
    (tmp_path / "labels.TOML").write_bytes(text.encode("utf-16"))
    labels = read_labels(tmp_path / "labels.TOML")
    assert labels == ("cat", "empty sofa")
    assert labels.phrasings == [("tabby", "ginger cat"), ("empty sofa",)]
    assert labels.examples == [(tmp_path / "Mimi.png",), ()]


def test_examples_may_be_folders_and_patterns(tmp_path, photos):
    (folder := tmp_path / "site [1]" / "cats").mkdir(parents=True)
    for name in ("a.png", "b.png"):
        shutil.copy(photos["cat"], folder / name)
    (path := folder.with_name("labels.toml")).write_text('[cat]\rexamples = "cats"\r[dog]\rexamples = "*/b.*"')
    assert read_labels(path).examples == [(folder / "a.png", folder / "b.png"), (folder / "b.png",)]


def test_so_may_those_of_a_label_in_python(tmp_path, tiny_engine):
    for number in range(2):
        Image.fromarray(blotches(number)).save(tmp_path / f"{number}.png")
    labels = Classifier([Label("a", examples=[tmp_path]), Label("b", examples=[f"{tmp_path}/1.*"])], tiny_engine).labels
    assert labels.examples == [(tmp_path / "0.png", tmp_path / "1.png"), (tmp_path / "1.png",)]
    (tmp_path / "empty").mkdir()
    with pytest.raises(LabelError, match=r"label 2: .*empty: the folder holds no pictures"):
        Classifier(["a", Label("b", examples=[tmp_path / "empty"])], tiny_engine)


@pytest.mark.parametrize("text", ["{\\rtf1\\ansi\ncat\\\ndog}", '[\n  "cat",\n  "dog"\n]', '["cat"]\n["dog"]'])
def test_other_formats_are_not_taken_for_labels(tmp_path, text):
    (tmp_path / "labels.txt").write_text(text)
    with pytest.raises(LabelError, match="Save plain text"):
        read_labels(tmp_path / "labels.txt")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[empty road]\n[car]", "needs quotes"),
        ("[car]\nphrases = ['a']\n[road]", "only phrasings"),
        ("[st.bernard]\n[road]", "label 'st'"),
        ("[car]\nphrasings = [3]\n[road]", "label 'car': phrasings must be a list of texts"),
        ("[car]\nphrasings = 3\n[road]", "must be a list"),
        ("[car]\nexamples = [3]\n[road]", "list of paths"),
        ("[car]\nexamples = ['gone.jpg']\n[road]", r"label 'car': .*gone\.jpg: No such file"),
        (f"[car]\nexamples = {['a.jpg'] * 1001}\n[road]", "1,000 example"),
    ],
    ids=lambda text: text[:24],
)
def test_mistakes_in_a_toml_file(tmp_path, tiny_engine, text, cause):
    (tmp_path / "labels.toml").write_text(text)
    with pytest.raises(LabelError, match=cause):
        Classifier(read_labels(tmp_path / "labels.toml"), tiny_engine, "ensemble")
