import json
import shutil

import numpy as np
import pytest
import torch
from click.testing import CliRunner
from PIL import Image

from tests.support import ROOT, blotches, run_python, seeded_randn
from tpt_fast import Classifier, Label
from tpt_fast.cli import main
from tpt_fast.errors import BundleError, ModelError, SettingsError
from tpt_fast.methods import Fast
from tpt_fast.text.tower import TextTower

PICTURE = blotches(3)

# Fails any write, any connection and any child process, whoever the user is.
SEALED = """
import json, os, sys
def refuse(event, arguments):
    writes = event == "open" and isinstance(arguments[2], int) and arguments[2] & (os.O_WRONLY | os.O_RDWR)
    if event in ("socket.connect", "socket.getaddrinfo", "subprocess.Popen"):
        raise SystemExit(f"{event} {arguments}")
    if writes or event == "os.mkdir":
        raise OSError(30, "Read-only file system")
import torch
sys.dont_write_bytecode = True
sys.addaudithook(refuse)
from tpt_fast import Classifier
classifier = Classifier.load(sys.argv[1])
others = classifier.with_labels([f"thing {n}" for n in range(30)])
print(json.dumps([classifier.classify(sys.argv[2]).logits.tolist(), others.classify(sys.argv[2]).label]))
"""


@pytest.fixture(scope="module")
def original(tiny_engine, tmp_path_factory):
    coop = tmp_path_factory.mktemp("coop") / "coop.pt"
    torch.save({"state_dict": {"ctx": 0.02 * seeded_randn(3, 64)}}, coop)
    labels = [Label("pet", ["cat", "dog"], [blotches(1)]), "rocket", "Émile"]
    return Classifier(
        labels, tiny_engine, Fast(margin=99), seed=4, prompt="one {}!", coop=coop, fit="pad", threshold=0.1
    )


@pytest.fixture(scope="module")
def bundle(original, tmp_path_factory):
    folder = tmp_path_factory.mktemp("bundles")
    original.export(folder / "made", gpu=True)
    Image.fromarray(PICTURE).save(folder / "picture.png")
    return (folder / "made").rename(folder / "moved")


def test_it_runs_with_no_network_no_cache_and_a_read_only_disk(original, bundle, tmp_path):
    done = run_python(
        "-c", SEALED, bundle, bundle.parent / "picture.png", env={"TPT_FAST_CACHE": str(tmp_path / "none")}
    )
    assert done.returncode == 0, done.stderr
    logits, label = json.loads(done.stdout)
    np.testing.assert_allclose(logits, original.classify(PICTURE).logits, atol=1e-3)
    assert label.startswith("thing")
    assert not list(tmp_path.iterdir())


def test_a_stored_bundle_of_format_1_still_opens(tmp_path):
    shutil.unpack_archive(ROOT / "tests/stored/bundle-1.tar.xz", tmp_path, filter="data")
    loaded = Classifier.load(tmp_path / "bundle", device="cpu")
    assert (loaded.labels, loaded.method, loaded.settings.fit) == (("pet", "rocket"), Fast(margin=99), "pad")
    assert loaded.classify(PICTURE).tuned
    assert loaded.backend == "onnxruntime-cpu fp32, torch kernels"
    ensemble = loaded.with_method("ensemble")
    found = ensemble.label_set.logit_scale * ensemble.classify(PICTURE).cosines
    features = ensemble._pictures([ensemble._read(PICTURE, "rgb", None)]).features()[0, 0]
    found[0] += 15 * np.exp(20 * (float(ensemble.label_set.shown.features @ features) - 1))  # as examples counted then
    np.testing.assert_allclose(found, json.loads((tmp_path / "logits.json").read_text()), atol=1e-3)


def test_a_bundle_of_format_1_takes_other_labels_and_is_exported_as_format_2(tmp_path):
    shutil.unpack_archive(ROOT / "tests/stored/bundle-1.tar.xz", tmp_path, filter="data")
    old = Classifier.load(tmp_path / "bundle", device="cpu", labels=["tea", "coffee"])
    old.export(tmp_path / "new", fixed_labels=True)
    new = Classifier.load(tmp_path / "new", device="cpu")
    np.testing.assert_allclose(new.classify(PICTURE).logits, old.classify(PICTURE).logits, atol=1e-3)
    with pytest.raises(ModelError, match="--precision int8"):  # its graph was checked only for second views
        Classifier.load(tmp_path / "bundle", device="cpu", precision="int8")


@pytest.mark.parametrize(
    ("case", "bundle_name", "changes"),
    [("open", "open", {}), ("fixed", "fixed", {}), ("other labels", "open", {"labels": ["tea", "coffee"]})],
)
def test_stored_bundles_of_format_2_still_open(case, bundle_name, changes, tmp_path):
    shutil.unpack_archive(ROOT / "tests/stored/bundle-2.tar.xz", tmp_path, filter="data")
    loaded = Classifier.load(tmp_path / bundle_name, device="cpu", **changes)
    assert (loaded.method, loaded.settings.fit, loaded.settings.tags) == (Fast(margin=99, doubt=1), "pad", True)
    assert loaded.backend == "onnxruntime-cpu int8, torch kernels"
    found, expected = loaded.classify(PICTURE), json.loads((tmp_path / "answers.json").read_text())[case]
    assert (list(loaded.labels), found.models, found.tuned) == (expected["labels"], ("tiny-siglip", "tiny"), True)
    np.testing.assert_allclose(found.cosines, expected["cosines"], atol=0.01)  # CPUs differ in int8 and bf16
    for labels, text in zip((loaded.label_set, loaded.label_set.second), expected["text"], strict=True):
        np.testing.assert_allclose(labels.best_text, text, atol=0.02)


def test_its_labels_are_not_encoded_again(bundle, monkeypatch):
    monkeypatch.setattr(TextTower, "__call__", None)
    loaded = Classifier.load(bundle)
    assert (loaded.labels, loaded.method) == (("pet", "rocket", "Émile"), Fast(margin=99))
    assert (loaded.settings.fit, loaded.settings.threshold, loaded.settings.seed) == ("pad", 0.1, 4)


@pytest.mark.parametrize("changes", [{"backend": "torch"}, {"precision": "fp16"}])
def test_what_a_gpu_needs_is_there(original, bundle, changes):
    found = Classifier.load(bundle, method="ensemble", device="cpu", **changes).classify(PICTURE)
    np.testing.assert_allclose(found.logits, original.with_method("ensemble").classify(PICTURE).logits, atol=0.1)
    assert all(value in found.backend for value in changes.values())


def test_the_commands_take_a_bundle_and_typed_options_win(bundle, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "other.txt").write_text("tea\ncoffee")

    def run(*arguments):
        return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)

    classify = "classify", bundle.parent / "picture.png", "--format", "jsonl", "--bundle"
    assert json.loads(run(*classify, bundle).stdout)["tuned"]
    assert (
        run("export", "--out", "second", "--bundle", bundle, "--labels", "other.txt", "--method", "ensemble").exit_code
        == 0
    )
    row = json.loads(run(*classify, "second").stdout)
    assert (row["label"] in ("tea", "coffee"), row["tuned"]) == (True, False)
    assert json.loads(run("bench", "--bundle", "second", "--images", 1, "--format", "jsonl").stdout)["labels"] == 2
    assert run("doctor", "--bundle", "second").exit_code == 0
    assert "own model" in run(*classify, bundle, "--model", "RN50").stderr
    assert "--labels" in run("classify", "picture.png").stderr
    with pytest.raises(ModelError, match="export --gpu"):
        Classifier.load("second", precision="fp16")


def test_damage_is_named(bundle, tmp_path):
    copy = shutil.copytree(bundle, tmp_path / "copy")
    index = (copy / "bundle.json").read_text()
    for name, content, cause in [
        ("examples/0-0.png", "", r"0-0\.png is missing or damaged"),
        ("bundle.json", index.replace('"rocket"', '"socket"'), "changed or damaged"),
        ("bundle.json", index.replace('"version": 2', '"version": 3'), "upgrade"),
        ("bundle.json", index[:99], "damaged"),
    ]:
        (copy / name).write_text(content)
        with pytest.raises(BundleError, match=cause):
            Classifier.load(copy)
    with pytest.raises(BundleError, match="not a bundle"):
        Classifier.load(tmp_path)
    with pytest.raises(SettingsError, match="own model"):
        Classifier.load(bundle, model="RN50")


def test_nothing_is_overwritten_and_a_failed_export_leaves_nothing(original, bundle, tmp_path, monkeypatch):
    with pytest.raises(BundleError, match="already exists"):
        original.export(bundle)

    def full(*_, **__):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(Image.Image, "save", full)
    with pytest.raises(OSError, match="No space"):
        original.export(tmp_path / "new")
    assert not list(tmp_path.iterdir())
