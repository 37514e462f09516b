"""A request's labels, on a server whose own have phrasings and examples."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.serve.calls import png
from tpt_fast import Classifier, Label, read_labels
from tpt_fast.labels.names import Labels
from tpt_fast.serve.labels import requested_labels

TOML = """
[Rex]
phrasings = ["a big dog", "a hound"]
examples = "rex.png"
[Milo]
examples = "milo.png"
["empty yard"]
phrasings = "bare grass"
"""


def test_known_names_keep_their_phrasings_and_examples(serve, tiny_engine, tmp_path):
    (tmp_path / "rex.png").write_bytes(png(1))
    (tmp_path / "milo.png").write_bytes(png(2))
    (tmp_path / "labels.toml").write_text(TOML)
    client = serve(Classifier(read_labels(tmp_path / "labels.toml"), tiny_engine, "zero-shot"))
    rex = Label("Rex", ["a big dog", "a hound"], [png(1)])
    milo, yard = Label("Milo", examples=[png(2)]), Label("empty yard", ["bare grass"])
    retyped = Label("rex", rex.phrasings, rex.examples)
    for labels in ([rex, milo, yard, Label("fox")], [rex, yard], [yard, milo, rex], [retyped, milo]):
        expected = Classifier(labels, tiny_engine, "zero-shot").classify(png(1)).top()
        row = client.post("/classify", content=png(1), params={"labels": [f" {each.name}" for each in labels]}).json()
        assert {each["label"]: each["score"] for each in row["top"]} == pytest.approx(dict(expected), abs=1e-5)


@pytest.mark.filterwarnings("ignore:.*repeats")
@given(st.permutations(["crane", "crane", "Crane", "sea_bird", "fox"]))
def test_names_that_are_alike_each_keep_their_own(names):
    phrased = [("crane", "bird"), ("Crane", "writer"), ("crane", "machine"), ("sea bird", "gull")]
    labels = requested_labels("\n".join(names), Labels.of([Label(name, [text]) for name, text in phrased]))
    by_name = sorted(zip(labels, labels.phrasings, strict=True), key=lambda pair: pair[0])
    assert list(labels) == names
    assert [text for _, (text,) in by_name] == ["writer", "bird", "machine", "fox", "gull"]
