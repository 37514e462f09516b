"""Boxes and masks through any crop and flip, against what the renderer really draws."""

import torch
from hypothesis import given
from hypothesis import strategies as st

from tests.adapt.toys import extent
from tpt_fast.adapt.geometry import UNKNOWN, boxes_to_picture, boxes_to_view, mask_to_picture, mask_to_view, window_of
from tpt_fast_kernels import TWINS
from tpt_fast_kernels.specs import Crop

SIZE = 128


@st.composite
def spans(draw, start, stop):
    first = draw(st.integers(start, stop - 1))
    return first, draw(st.integers(first + 1, stop))


@st.composite
def scenes(draw):
    """A picture's shape, a crop of it, and a box in pixels that lies inside the crop."""
    height, width = draw(st.integers(1, 60)), draw(st.integers(1, 60))
    rows, columns = draw(spans(0, height)), draw(spans(0, width))
    crop = Crop(rows[0], columns[0], rows[1] - rows[0], columns[1] - columns[0], SIZE, SIZE, flip=draw(st.booleans()))
    (top, bottom), (left, right) = draw(spans(*rows)), draw(spans(*columns))
    return (height, width), crop, (left, top, right, bottom)


@given(scenes())
def test_a_box_lands_on_its_pixels_and_comes_back(scene):
    (height, width), crop, (left, top, right, bottom) = scene
    picture, view = torch.zeros(height, width, 3, dtype=torch.uint8), torch.empty(1, 3, SIZE, SIZE)
    picture[top:bottom, left:right] = 255
    TWINS.render_views([(picture, [crop])], (0, 0, 0), (1, 1, 1), view)
    box = torch.tensor([[left / width, top / height, right / width, bottom / height]])
    window = window_of(crop, height, width)

    in_view = boxes_to_view(box, window)
    torch.testing.assert_close(in_view[0], extent(view[0, 0] > view.max() / 2), atol=1.01 / SIZE, rtol=0)
    torch.testing.assert_close(boxes_to_picture(in_view, window), box, atol=1e-5, rtol=0)


@given(scenes(), st.integers(1, 3), st.integers(0, 99))
def test_a_mask_is_cut_as_its_picture_is_and_comes_back(scene, zoom, seed):
    shape, crop, _ = scene
    mask, window = torch.randint(9, shape, generator=torch.Generator().manual_seed(seed)), window_of(crop, *shape)
    inside = slice(crop.top, crop.top + crop.height), slice(crop.left, crop.left + crop.width)
    expected = mask[inside].repeat_interleave(zoom, 0).repeat_interleave(zoom, 1)

    in_view = mask_to_view(mask, window, tuple(expected.shape))
    assert in_view.equal(expected.flip(1) if crop.flip else expected)
    seen = torch.full_like(mask, UNKNOWN)
    seen[inside] = mask[inside]
    assert mask_to_picture(in_view, window, shape).equal(seen)
