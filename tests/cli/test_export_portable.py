from pathlib import Path

import onnxruntime
import pytest

from tests.support import LABELS, blotches
from tpt_fast import Classifier
from tpt_fast.errors import SettingsError


def answer(path, picture):
    session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    return session.run(None, {"image": picture})[0]


def test_a_state_s_corrections_go_into_the_file(command, tiny_siglip, tiny_model):
    models, picture = f"{tiny_siglip}+{tiny_model}", blotches(0)
    classifier = Classifier(LABELS, models, "online", "cpu", precision="fp32")
    classifier.export("untaught.ONNX")
    stream, worst = classifier.stream(), answer("untaught.ONNX", picture).argmin()
    stream.teach(picture, LABELS[worst])
    stream.classify(blotches(1))
    stream.save("a.state")
    result = command("export", "--out", "a.onnx", "--state", "a.state", "--model", models, "--precision", "fp32")
    for words in ("in fp32", "corrections: 1", "second opinion", "prompt step"):
        assert words in result.stderr
    assert answer("a.onnx", picture).argmax() == worst


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("--out old.onnx", "already exists"),
        ("--out a.onnx --gpu", "for CPUs"),
        ("--out a.bundle --state old.onnx", "--state is for"),
        ("--out a.onnx --state gone", "does not exist"),
        ("--out a.onnx --state old.onnx", "old.onnx"),
    ],
)
def test_a_wrong_call_writes_nothing(command, tiny_model, arguments, words):
    Path("old.onnx").write_text("kept")
    result = command("export", *arguments.split(), "--model", tiny_model, "--precision", "fp32")
    assert (result.exit_code, words in result.stderr) == (2, True), result.stderr
    assert (sorted(path.name for path in Path().iterdir()), Path("old.onnx").read_text()) == (
        ["labels.txt", "old.onnx"],
        "kept",
    )


def test_python_refuses_a_gpu_too(tiny_engine, tmp_path):
    with pytest.raises(SettingsError, match="for CPUs"):
        Classifier(LABELS, tiny_engine).export(tmp_path / "a.onnx", gpu=True)
