"""Detectors and segmenters."""

import numpy as np
import pytest
import torch
from safetensors.torch import save_file
from torchvision import models

from tests.adapt.toys import Blobs, Patches, extent, tinted
from tests.support import blotches
from tpt_fast.adapt import DeepLab, Detr, adapt
from tpt_fast.errors import ModelError


def two_blobs():
    picture = np.zeros((100, 200, 3), np.uint8)
    picture[25:50, 50:90, 0] = picture[55:80, 110:150, 1] = 255
    return picture


def test_each_view_is_taught_one_box_for_each_object_where_it_shows():
    network = Blobs()
    assert adapt(network, [two_blobs()] * 2, device="cpu").adapted
    assert len(network.taught) == 12
    for pixels, target in network.taught:
        assert sorted(target.labels.tolist()) == [0, 1]
        for box, label in zip(target.boxes, target.labels, strict=True):
            torch.testing.assert_close(box, extent(pixels[label] > 0), atol=0.03, rtol=0)


def test_detect_answers_in_pixels():
    found = Blobs().detect(two_blobs())
    expected = torch.tensor([[50.0, 25, 90, 50], [110, 55, 150, 80]])
    torch.testing.assert_close(found.boxes[found.labels.argsort()], expected, atol=2, rtol=0)


def test_a_segmenter_unlearns_a_bias():
    def stripes(seed):
        colours, truth = tinted(48, seed)
        order = np.random.default_rng(seed).permutation(48).reshape(24, 2)
        return [(np.hstack([colours[n] for n in pair]), truth[pair].repeat(16)) for pair in order]

    def accuracy():
        return np.mean([network.segment(picture).numpy() == truth for picture, truth in stripes(1)])

    network = Patches()
    before = accuracy()
    assert adapt(network, [picture for picture, _ in stripes(0)], device="cpu").adapted
    assert accuracy() > before + 0.05


def test_detr_trains_and_its_folder_loads(photos, tmp_path):
    network = Detr(size=256)
    before = network.detect(photos["cat"])
    assert network.labels[before.labels[0]] == "cat"
    assert adapt(network, [photos["cat"], photos["coffee"]], device="cpu", views=2, passes=1).adapted
    after = network.detect(photos["cat"])
    assert after.labels[0] == before.labels[0]
    assert not after.boxes.equal(before.boxes)
    network.export(tmp_path / "out")
    torch.testing.assert_close(Detr(tmp_path / "out", size=256).detect(photos["cat"]), after)


def test_deeplab_trains_its_head_and_its_folder_loads(tmp_path):
    name = "deeplabv3_mobilenet_v3_large"
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        source = models.get_model(name, weights=None, weights_backbone=None, num_classes=4).eval()
    save_file(source.state_dict(), tmp_path / "source.safetensors")
    network = DeepLab.load(f"{name}:{tmp_path}/source.safetensors", size=64)
    pixels = torch.rand(1, 3, 64, 64)
    logits = torch.nn.functional.interpolate(network(network.stem(pixels))[1], (64, 64), mode="bilinear")
    torch.testing.assert_close(logits, source(pixels)["out"])

    assert adapt(network, map(blotches, range(3)), device="cpu", views=2, passes=1).adapted
    network.export(tmp_path / "out")
    loaded = DeepLab.load(f"{name}:{tmp_path}/out", size=64)
    changed = {key for key, value in loaded.model.state_dict().items() if not value.equal(source.state_dict()[key])}
    assert {key.partition(".")[0] for key in changed} == {"classifier"}
    assert loaded.segment(blotches(9)).shape == (64, 96)


def test_other_models_are_refused_by_name(tmp_path):
    (tmp_path / "config.json").write_text('{"model_type": "bert"}')
    with pytest.raises(ModelError, match="a bert model"):
        Detr(tmp_path)
    with pytest.raises(ModelError, match="choose from deeplabv3"):
        DeepLab.load("deeplabv9")
