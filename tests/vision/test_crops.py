import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from torchvision import transforms

from tpt_fast.vision.crops import Framing, RandomCrops, SimpAug, clean_view
from tpt_fast_kernels import TWINS

FRAMING = Framing(224, "crop", 0)
SIDES = st.one_of(st.integers(1, 30), st.integers(1, 100_000))


@given(SIDES, SIDES, st.sampled_from(["whole", "crop", "pad", "squash"]), st.integers())
def test_views_lie_inside_any_picture(height, width, fit, seed):
    framing = Framing(224, fit, seed)
    for crop, *_ in (clean_view(height, width, framing), *RandomCrops(8).views(height, width, framing)):
        assert 0 <= crop.top < crop.top + crop.height <= height
        assert 0 <= crop.left < crop.left + crop.width <= width
        assert 0 < crop.scaled_height * crop.scaled_width <= 16 * 224**2


@given(st.integers(40, 600), st.integers(40, 600))
def test_view_0_is_clips_preprocessing(height, width):
    picture = np.random.default_rng(0).integers(0, 256, (height, width, 3), dtype=np.uint8)
    out = torch.empty(1, 3, 224, 224)
    TWINS.render_views(
        [(torch.from_numpy(picture), [clean_view(height, width, FRAMING).crop])], (0, 0, 0), (1, 1, 1), out
    )
    resized = transforms.Resize(224, transforms.InterpolationMode.BICUBIC)(Image.fromarray(picture))
    np.testing.assert_array_equal(out[0].permute(1, 2, 0), transforms.CenterCrop(224)(resized))


def test_random_crops_are_distributed_as_torchvisions():
    ours = np.array([view.crop for view in RandomCrops(3000).views(300, 400, FRAMING)])
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        draw = transforms.RandomResizedCrop.get_params
        theirs = [draw(torch.empty(3, 300, 400), (0.08, 1), (3 / 4, 4 / 3)) for _ in range(3000)]
    quartiles = [25, 50, 75]
    np.testing.assert_allclose(np.percentile(ours[:, :4], quartiles, 0), np.percentile(theirs, quartiles, 0), atol=8)
    assert 0.46 < ours[:, 8].mean() < 0.54


def test_fewer_views_are_the_first_of_more_and_augmix_keeps_the_crops():
    many = RandomCrops(20, augmix=True).views(300, 400, FRAMING)
    assert [view.crop for view in RandomCrops(5).views(300, 400, FRAMING)] == [view.crop for view in many[:5]]


@given(st.integers(1, 3000), st.integers(1, 3000), st.sampled_from(["crop", "pad", "squash"]))
def test_simp_aug_stays_within_the_picture_and_the_view(height, width, fit):
    for crop, *_ in SimpAug(8).views(height, width, Framing(224, fit, 0)):
        assert 0 <= crop.top < crop.top + crop.height <= height
        assert 0 <= crop.left < crop.left + crop.width <= width
        assert max(crop.scaled_height - crop.square_top, crop.scaled_width - crop.square_left) <= 224
        assert fit == "pad" or (crop.scaled_height, crop.scaled_width) == (224, 224)


@pytest.mark.parametrize(("fit", "reaches_the_sides"), [("crop", False), ("pad", True), ("squash", True)])
def test_simp_aug_varies_on_a_wide_frame(fit, reaches_the_sides):
    crops = [view.crop for view in SimpAug(32).views(1080, 1920, Framing(224, fit, 0))]
    assert len({crop[:4] for crop in crops}) > 28
    assert (min(crop.left for crop in crops) < 100) == reaches_the_sides


@pytest.mark.parametrize(("size", "shown"), [((32, 32), (128, 128)), ((48, 96), (64, 128)), ((48, 97), (224, 224))])
def test_a_whole_small_picture_is_framed_and_not_blown_up(size, shown):
    crop = clean_view(*size, Framing(224, "whole", 0)).crop
    assert (crop[:4], crop[4:6], crop[6:8]) == ((0, 0, *size), shown, tuple((side - 224) // 2 for side in shown))
