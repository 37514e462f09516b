import json

import numpy as np
import onnx
import onnxruntime
import pytest
from PIL import Image, ImageOps

from tests.support import LABELS, ROOT, blotches, run_python
from tpt_fast import Classifier, Label
from tpt_fast.errors import BundleError
from tpt_fast.portable import framing, head, joining
from tpt_fast.portable.contents import contents_of

PICTURES = [blotches(seed, size) for seed, size in enumerate([(96, 64), (64, 96), (20, 20), (300, 17)] * 2)]
ONE_LOOK = "fast:margin=0,glance=0"


def opened(path):
    return onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])


def assert_answers_as(path, predictor, tolerance=2e-3):
    session = opened(path)
    for picture in PICTURES:
        (scores, presence, _), expected = session.run(None, {"image": picture}), predictor.classify(picture)
        np.testing.assert_allclose(scores, expected.scores, atol=tolerance)
        np.testing.assert_allclose(presence, expected.presence, atol=tolerance)


@pytest.fixture(scope="module")
def real_file(tmp_path_factory):
    path = tmp_path_factory.mktemp("portable") / "real.onnx"
    Classifier([*LABELS, 'a "naïve" pig'], "ViT-B-32", "zero-shot", "cpu").stream().export(path)
    return path


def test_it_is_one_int8_file_that_describes_itself_and_not_this_machine(real_file):
    session = opened(real_file)
    (image,), scores = session.get_inputs(), session.get_outputs()[0]
    assert (image.name, image.type, image.shape) == ("image", "tensor(uint8)", ["height", "width", 3])
    assert (scores.name, scores.shape) == ("scores", [6])
    metadata = session.get_modelmeta().custom_metadata_map
    assert json.loads(metadata["labels"]) == [*LABELS, 'a "naïve" pig']
    assert (metadata["model"], metadata["precision"], metadata["fit"]) == ("ViT-B-32", "int8", "crop")
    assert list(real_file.parent.iterdir()) == [real_file]
    assert real_file.stat().st_size < 125e6
    assert str(ROOT).encode() not in real_file.read_bytes()


def test_no_sum_of_two_products_can_saturate_without_vnni(real_file):
    weights = [each for each in onnx.load(real_file).graph.initializer if each.data_type == onnx.TensorProto.INT8]
    assert 2 * 255 * max(np.abs(onnx.numpy_helper.to_array(each).astype(int)).max() for each in weights) < 2**15


def test_the_example_names_photos_with_none_of_our_libraries(real_file, photos, tmp_path):
    for name in ("tpt_fast", "torch", "onnx"):
        (tmp_path / f"{name}.py").write_text("raise ImportError")
    grey = Image.open(photos["cat"]).convert("L")
    odd = {
        "palette": Image.open(photos["cat"]).convert("P"),
        "16 bits": Image.fromarray(np.asarray(grey, np.uint16) * 257),
        "black on nothing": Image.merge("LA", [Image.new("L", grey.size), ImageOps.invert(grey)]),
    }
    for name, picture in odd.items():
        picture.save(tmp_path / f"{name}.png")
    pictures = *photos.values(), *(tmp_path / f"{name}.png" for name in odd)
    done = run_python(ROOT / "docs/examples/portable.py", real_file, *pictures, env={"PYTHONPATH": str(tmp_path)})
    assert [line.split("\t")[0] for line in done.stdout.splitlines()] == [*photos, *["cat"] * len(odd)], done.stderr


@pytest.mark.parametrize("last", ["dog", "no cat"])
def test_examples_corrections_and_negated_labels_are_in_it(tiny_engine, tmp_path, last):
    labels = [Label("cat", examples=[PICTURES[0]]), "coffee", "rocket", last]
    stream = Classifier([*labels, "gone"], tiny_engine, ONE_LOOK, fit="pad", precision="fp32").stream()
    for picture, label in zip(PICTURES[1:], ["coffee", "rocket", None, "gone"], strict=False):
        stream.teach(picture, label)
    stream = stream.with_labels(labels)
    contents = stream.export(tmp_path / "a.onnx")
    assert (contents.examples, contents.corrections) == (1, 3)
    assert "for other labels or another model (1)" in contents.left_out[-1]
    assert ("none of these" in contents.left_out[0]) == (last == "dog")
    assert_answers_as(tmp_path / "a.onnx", stream)


def test_a_single_label_is_a_question(tiny_siglip, tmp_path):
    stream = Classifier(["cat"], tiny_siglip, ONE_LOOK, "cpu", precision="fp32").stream()
    assert stream.export(tmp_path / "a.onnx").precision == "fp32"
    assert_answers_as(tmp_path / "a.onnx", stream)


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"method": "zero-shot"}, []),
        ({}, ["a second view", "prompt step"]),
        ({"method": "online:damping=0"}, ["second opinion", "memory"]),
        ({"method": "tpt", "tags": True, "reject": True}, ["tpt adds", "tiles", "none of these"]),
        ({"method": ONE_LOOK, "threshold": 0.6, "min_cosine": 0.2}, ["0.6", "cosine"]),
    ],
)
def test_it_says_what_it_leaves_out(tiny_engine, settings, expected):
    left_out = contents_of(Classifier(LABELS, tiny_engine, **settings), "fp32", ()).left_out
    assert all(words in part for words, part in zip(expected, left_out, strict=True))


def test_a_model_with_no_int8_form_gets_fp32_and_says_so(tiny_engine, monkeypatch, caplog):
    monkeypatch.setattr("tpt_fast.models.store.ModelFiles.can_have", lambda _, part: "int8" not in part)
    assert contents_of(Classifier(LABELS, tiny_engine), "auto", ()).precision == "fp32"
    assert "no int8 form" in caplog.text


@pytest.fixture
def stream(tiny_engine):
    return Classifier(LABELS, tiny_engine, precision="fp32").stream()


def test_it_replaces_no_file_not_even_one_that_appears_meanwhile(stream, tmp_path, monkeypatch):
    path = tmp_path / "a.onnx"
    monkeypatch.setattr(joining, "whole_model", lambda *_: b"ours")
    monkeypatch.setattr("tpt_fast.portable.check.check_against_library", lambda *_: path.write_text("theirs"))
    for _ in range(2):
        with pytest.raises(BundleError, match="already exists"):
            stream.export(path)
    assert [each.read_text() for each in tmp_path.iterdir()] == ["theirs"]
    with pytest.raises(BundleError, match=r"NAME\.onnx"):
        stream.export(tmp_path / "a.bundle")


@pytest.mark.parametrize("fault", ["features", "scores", "2 GB"])
def test_a_faulty_file_is_not_kept(stream, tmp_path, monkeypatch, fault):
    if fault == "features":
        monkeypatch.setattr(
            joining, "framing_graph", lambda own, *rest: framing.framing_graph(own._replace(fit="crop"), *rest)
        )
    elif fault == "scores":
        monkeypatch.setattr(
            head,
            "Evidence",
            lambda logits, _, *rest, real=head.Evidence: real(logits, -logits, *rest)._replace(logits=-logits),
        )
    else:
        monkeypatch.setattr(onnx.checker, "MAXIMUM_PROTOBUF", 1000)
    with pytest.raises(BundleError, match=fault):
        stream.export(tmp_path / "a.onnx")
    assert not list(tmp_path.iterdir())
