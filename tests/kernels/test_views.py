import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from tpt_fast_kernels.specs import Crop

pytestmark = pytest.mark.gpu

MEAN, STD = (120.0, 110.0, 100.0), (60.0, 70.0, 80.0)


def check(kernels, where, shape, crops, size, dtype=torch.float32):
    picture = np.random.default_rng(0).integers(0, 256, (*shape, 3), dtype=np.uint8)
    picture[::2, : shape[1] // 2] //= 4  # stripes, which alias under a wrong filter
    out = torch.full((len(crops), 3, size, size), torch.nan, dtype=dtype, device=where)
    kernels.render_views([(torch.from_numpy(picture).to(where), crops)], MEAN, STD, out)
    for view, crop in zip(out.float().cpu().permute(0, 2, 3, 1).numpy(), crops, strict=True):
        window = Image.fromarray(picture[crop.top : crop.top + crop.height, crop.left : crop.left + crop.width])
        filter_ = Image.Resampling.BICUBIC if crop.bicubic else Image.Resampling.BILINEAR
        if kernels.name == "triton":  # it scales across first, which Pillow does only for some shapes
            window = window.resize((crop.scaled_width, crop.height), filter_)
        square = Image.new("RGB", (size, size), tuple(map(int, MEAN)))
        square.paste(
            window.resize((crop.scaled_width, crop.scaled_height), filter_), (-crop.square_left, -crop.square_top)
        )
        error = np.abs(view * STD + MEAN - np.asarray(square)[:, :: -1 if crop.flip else 1])
        # The twin on a GPU does not round or clip between its two passes, and bicubic overshoots on noise.
        loose = kernels.name == "torch" and where.type == "cuda"
        assert error.max() <= (40 if loose and crop.bicubic else 2.1), crop
        assert error.mean() <= (1 if loose else 0.3), crop


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16])
def test_views_match_pillow(kernels, where, dtype):
    crops = [
        Crop(0, 0, 211, 333, 45, 71, 0, 13, bicubic=True),  # a centre crop
        Crop(0, 0, 211, 333, 28, 45, -8, 0, bicubic=True),  # padded
        Crop(5, 17, 200, 161, 45, 45, flip=True),
        Crop(200, 320, 11, 13, 45, 45),  # enlarged, in the corner
        Crop(7, 9, 45, 45, 45, 45),
        Crop(210, 332, 1, 1, 45, 45, bicubic=True),
    ]
    check(kernels, where, (211, 333), crops, 45, dtype)


@settings(max_examples=15)
@given(st.data(), st.integers(1, 150), st.integers(1, 150), st.booleans(), st.booleans())
def test_any_window_matches_pillow(kernels, where, data, height, width, flip, bicubic):
    top, left = data.draw(st.integers(0, height - 1)), data.draw(st.integers(0, width - 1))
    rows, columns = data.draw(st.integers(1, height - top)), data.draw(st.integers(1, width - left))
    check(kernels, where, (height, width), [Crop(top, left, rows, columns, 33, 33, flip=flip, bicubic=bicubic)], 33)


def test_pictures_of_any_size_and_layout_share_a_launch(kernels, where):
    pixels = torch.from_numpy(np.random.default_rng(0).integers(0, 256, (3, 50, 70), dtype=np.uint8)).to(where)
    planar = pixels.permute(1, 2, 0)
    pictures = [planar, planar.contiguous()[5:40, 9:], planar.transpose(0, 1)]
    cuts = [
        (picture, [Crop(0, 1, 30, 40, 20, 20), Crop(3, 0, 9, 9, 20, 20)][: 1 + n % 2])
        for n, picture in enumerate(pictures)
    ]
    together, alone = torch.full((2, 4, 3, 20, 20), torch.nan, device=where)
    kernels.render_views(cuts, MEAN, STD, together)
    for (picture, crops), out in zip(cuts, alone.split([1, 2, 1]), strict=True):
        kernels.render_views([(picture.contiguous(), crops)], MEAN, STD, out)
    torch.testing.assert_close(together, alone)
