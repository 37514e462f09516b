import copy
from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image
from torch import nn

from tests.adapt.toys import Colours, by_channel, tinted
from tpt_fast.adapt import TorchClassifier, adapt, checkpoint, loop
from tpt_fast.adapt.batches import Batches
from tpt_fast.adapt.collapse import COLLAPSED, retention
from tpt_fast.adapt.correction import Corrector
from tpt_fast.errors import ImageError, SettingsError


def same_weights(first, second):
    return all(a.equal(b) for a, b in zip(first.state_dict().values(), second.state_dict().values(), strict=True))


def test_it_undoes_a_bias(network, pictures):
    held_out = tinted(90, seed=1)
    assert network.accuracy(*held_out) < 0.8
    report = adapt(network, pictures, device="cpu")
    assert (report.adapted, report.pictures, report.passes, report.backend) == (True, 60, 6, "torch-cpu fp32")
    assert network.accuracy(*held_out) > 0.97


@pytest.mark.parametrize("plca", [False, True])
def test_plca_mends_the_labels_that_it_trains_on(network, plca):
    pictures, truth = tinted(60, seed=0)
    sights = [sight for picture in pictures for sight in network.look(network.inputs_of(picture)[0])]
    with torch.no_grad():
        labels = Corrector(replace(network.defaults, batch=60, views=1, plca=plca), 60, 1, sights)(sights)
    assert (np.mean(torch.cat(labels).numpy() == truth) > 0.95) == plca


def test_absent_classes_are_not_forced_on_the_pictures(network):
    pictures, truth = tinted(60, seed=0, classes=1)
    adapt(network, pictures, device="cpu")
    assert network.accuracy(pictures, truth) == 1


def test_one_batch_keeps_the_set_share_of_the_old_weights(pictures):
    source, trained, averaged = Colours(), Colours(), Colours()
    for network, average in ((trained, 0.0), (averaged, 0.9)):
        adapt(network, pictures[:20], device="cpu", passes=1, average=average)
    assert not same_weights(source, trained)
    torch.testing.assert_close(averaged.head.weight, 0.9 * source.head.weight + 0.1 * trained.head.weight)


@pytest.mark.parametrize("cause", ["one class", "overflow"])
def test_a_collapse_leaves_the_original_weights_and_says_so(network, pictures, cause, caplog):
    if cause == "one class":
        network.label_loss = lambda logits, labels: 5 * nn.functional.cross_entropy(logits, 0 * labels)
    report = adapt(network, pictures, device="cpu", lr=1e38 if cause == "overflow" else 0.1)
    assert not report.adapted
    assert same_weights(network, Colours())
    assert "collapsed" in caplog.text


def test_retention_tells_doubts_that_settle_from_a_class_that_vanishes():
    before, confidence = torch.tensor([0] * 4 + [1] * 4), torch.tensor([0.5, 0.6, 0.8, 0.9] * 2)
    assert retention(confidence, before, torch.tensor([1, 0, 0, 0, 0, 1, 1, 1])) == 1
    assert retention(confidence, before, torch.zeros(8)) <= COLLAPSED


@pytest.mark.parametrize("batches", [2, 3, 7])
def test_an_interrupted_run_ends_as_a_whole_one_does(network, pictures, batches, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(loop, "_SAVE_SECONDS", 0)
    learn = loop.SelfTraining._learn

    def interrupted(self, views, number):
        learn(self, views, number)
        if number == batches:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(loop.SelfTraining, "_learn", interrupted)
        adapt(network, pictures, device="cpu", checkpoint=tmp_path)
    assert same_weights(network, Colours())
    adapt(network, pictures, device="cpu", checkpoint=tmp_path)
    assert f"after {batches} batches" in capsys.readouterr().err
    adapt(whole := Colours(), pictures, device="cpu")
    assert same_weights(network, whole)


def test_a_checkpoint_of_other_pictures_is_not_used(network, pictures, tmp_path, caplog):
    (tmp_path / "notes.txt").write_text("mine")
    adapt(Colours(), pictures[:30], device="cpu", checkpoint=tmp_path)
    adapt(network, pictures[30:], device="cpu", checkpoint=tmp_path)
    adapt(fresh := Colours(), pictures[30:], device="cpu")
    assert "starting anew" in caplog.text
    assert same_weights(network, fresh)
    checkpoint.remove_checkpoint(tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["notes.txt"]


def test_without_room_for_stems_it_computes_them_again(network, pictures, tmp_path, monkeypatch):
    adapt(roomy := Colours(), pictures, device="cpu")
    monkeypatch.setattr(checkpoint, "_MOST_SPARE_BYTES", 0)
    adapt(network, pictures, device="cpu", checkpoint=tmp_path)
    assert [path.stem for path in tmp_path.rglob("*.safetensors")] == ["state"]
    assert same_weights(network, roomy)


def test_unreadable_pictures_are_left_out_and_named(network, pictures, tmp_path):
    for number, picture in enumerate(pictures[:9]):
        Image.fromarray(picture).save(tmp_path / f"{number}.png")
    (tmp_path / "bad.png").write_text("no picture")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Batches, "probe", lambda self: [network.inputs_of(pictures[0])[0]])  # it need not meet them all
        adapt(Colours(), tmp_path, device="cpu", checkpoint=tmp_path / "work")
        report = adapt(network, tmp_path, device="cpu", checkpoint=tmp_path / "work")  # which has nothing left to do
    assert report.pictures == 9
    assert [failure.partition(": ")[0] for failure in report.failures] == [str(tmp_path / "bad.png")]
    with pytest.raises(ImageError, match="none of the pictures"):
        adapt(network, [tmp_path / "bad.png"])


@pytest.mark.parametrize("batch_norm", ["frozen", "live"])
def test_any_torch_classifier_adapts_with_either_batch_norm(pictures, batch_norm):
    norm, head = nn.BatchNorm2d(3), by_channel(nn.Linear(3, 3), 4)
    network = TorchClassifier(nn.Sequential(norm, nn.AdaptiveAvgPool2d(1), nn.Flatten(), head), head, size=16)
    network.never_run = nn.BatchNorm2d(3)
    network.never_run.running_mean += 1
    source = copy.deepcopy(network)
    assert adapt(network, pictures, device="cpu", passes=1, batch_norm=batch_norm).adapted
    assert not head.weight.equal(source.model[3].weight)
    assert not norm.training
    assert same_weights(network.never_run, source.never_run)
    if batch_norm == "frozen":
        assert same_weights(norm, source.model[0])
    else:
        expected = (np.mean(pictures, axis=(0, 1, 2)) / 255 - network.mean) / network.std
        np.testing.assert_allclose(norm.running_mean, expected, atol=0.02)


@pytest.mark.parametrize(
    ("settings", "message"),
    [({"epochs": 3}, "no setting 'epochs'"), ({"views": 0}, "views must be"), ({"batch_norm": "live"}, "no BatchNorm")],
)
def test_bad_settings_are_named(network, pictures, settings, message):
    with pytest.raises(SettingsError, match=message):
        adapt(network, pictures, device="cpu", **settings)
