import json

import numpy as np
import pytest
import torch
from click.testing import CliRunner
from PIL import Image

from tests.support import LABELS, blotches, start_command, wait_until
from tpt_fast import Classifier
from tpt_fast.adapt import ClipClassifier, ClipSegmenter, Detr, adapt
from tpt_fast.cli import main
from tpt_fast.errors import LabelError, SettingsError
from tpt_fast.vision.decode import decode


@torch.no_grad()
def logits_of(network, picture):
    return network(network.inputs_of(picture)[0])[1][0].numpy()


@pytest.mark.parametrize("model", ["ViT-B-32", "RN50"])
def test_the_split_model_answers_as_the_runtime_does(model, photos):
    classifier = Classifier(LABELS, model, "ensemble", "cpu")
    network = ClipClassifier(classifier, blocks=2, text_blocks=1)
    np.testing.assert_allclose(logits_of(network, photos["cat"]), classifier.classify(photos["cat"]).logits, atol=0.01)


def test_masks_from_patch_features_find_their_subjects(engine, photos):
    cat, coffee = (decode(photos[name])[:300, 50:450] for name in ("cat", "coffee"))
    mask = ClipSegmenter(Classifier(["cat", "cup of coffee"], engine)).segment(torch.cat([cat, coffee]))
    assert mask.shape == (600, 400)
    assert mask[:300].float().mean() < 0.25 < 0.75 < mask[300:].float().mean()


def test_only_the_last_blocks_train_and_the_classifier_keeps_its_own(as_on_avx512, tiny_engine):
    classifier = Classifier(LABELS, tiny_engine, "ensemble")
    network, before = ClipClassifier(classifier, text_blocks=1), classifier.classify(blotches(0)).logits
    source = {name: value.clone() for name, value in network.model.state_dict().items()}
    assert adapt(network, map(blotches, range(8)), device="cpu", passes=1, lr=1e-4).adapted
    changed = [name for name, value in network.model.state_dict().items() if not value.equal(source[name])]
    assert {name.partition(".attn")[0].partition(".mlp")[0] for name in changed} == {
        "visual.proj",
        "visual.transformer.resblocks.1",
        "transformer.resblocks.1",
    }
    np.testing.assert_array_equal(classifier.classify(blotches(0)).logits, before)
    with pytest.raises(SettingsError, match="blocks must be from 1 to 2"):
        ClipClassifier(classifier, blocks=3)


@pytest.fixture
def site(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "labels.txt").write_text("\n".join(LABELS))
    (tmp_path / "site").mkdir()
    for number in range(8):
        Image.fromarray(blotches(number)).save(tmp_path / f"site/{number}.png")
    return tmp_path


def test_the_command_goes_on_after_a_kill_and_writes_an_ordinary_bundle(site, tiny_model, tiny_engine):
    (site / "site/bad.png").write_text("no picture")
    call = "adapt site --labels labels.txt --out out --precision fp32 --passes 60 --lr 2e-5 --device cpu --format jsonl"
    with start_command(*call.split(), "--model", tiny_model) as first:
        wait_until(lambda: list(site.glob("out.checkpoint/*/state.safetensors")), 120)
        first.kill()
    assert not (site / "out").exists()
    second = CliRunner().invoke(main, [*call.split(), "--model", tiny_model], catch_exceptions=False)
    row = json.loads(second.stdout)
    assert "Going on from the checkpoint" in second.stderr
    assert (second.exit_code, row["adapted"], row["pictures"], len(row["failures"])) == (1, True, 8, 1)
    assert sorted(path.name for path in site.iterdir()) == ["labels.txt", "out", "site"]

    source = Classifier(LABELS, tiny_engine, "ensemble", fit="squash")
    adapt(network := ClipClassifier(source), "site", device="cpu", passes=60, lr=2e-5)
    bundled = Classifier.load("out", device="cpu", method="ensemble", fit="squash")
    assert str(bundled.engine.files.source) == f"{tiny_model} adapted"
    for logits in (bundled.classify("site/0.png").logits, logits_of(ClipClassifier(bundled), "site/0.png")):
        np.testing.assert_allclose(logits, logits_of(network, "site/0.png"), atol=1e-3)
        assert np.abs(logits - source.classify("site/0.png").logits).max() > 0.01


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("site --labels labels.txt --out site", "already exists"),
        ("nowhere --labels labels.txt --out out", "nowhere"),
        ("site --out out", "--labels"),
        ("site --labels labels.txt --out out --size 64", "--size is for"),
        ("site --out out --task segmentation --model deeplabv9", "choose from"),
    ],
)
def test_a_wrong_call_is_refused(site, call, message):
    result = CliRunner().invoke(main, ["adapt", *call.split()], catch_exceptions=False)
    assert result.exit_code == 2
    assert message in result.stderr
    assert sorted(path.name for path in site.iterdir()) == ["labels.txt", "site"]


def test_the_command_adapts_a_detector(site):
    call = "adapt site --task detection --labels labels.txt --out out --size 64 --views 1 --passes 1 --device cpu"
    result = CliRunner().invoke(main, call.split(), catch_exceptions=False)
    assert result.exit_code == 0
    assert "ignores --labels" in result.stderr
    assert Detr(site / "out").size == 64


def test_after_a_collapse_the_bundle_is_the_source_model_s(site, tiny_model):
    call = f"adapt site --labels labels.txt --out out --lr 1e38 --device cpu --format jsonl --model {tiny_model}"
    assert not json.loads(CliRunner().invoke(main, call.split(), catch_exceptions=False).stdout)["adapted"]
    assert str(Classifier.load("out", device="cpu").engine.files.source) == tiny_model


def test_one_label_gives_nothing_to_learn(tiny_engine):
    with pytest.raises(LabelError, match="at least two labels"):
        ClipClassifier(Classifier(["cat"], tiny_engine))
