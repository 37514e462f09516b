"""Boxes and masks between a view and its picture.

A window is the view's left, top, right and bottom as fractions of the picture. In a mirrored view, left is the larger.
A box has the same four numbers, as fractions of the picture or of the view.
"""

import torch
from torch import Tensor

from tpt_fast_kernels.specs import Crop

UNKNOWN = -1


def window_of(crop: Crop, height: int, width: int) -> Tensor:
    left, right = crop.left / width, (crop.left + crop.width) / width
    left, right = (right, left) if crop.flip else (left, right)
    return torch.tensor([left, crop.top / height, right, (crop.top + crop.height) / height])


def boxes_to_picture(boxes: Tensor, window: Tensor) -> Tensor:
    corners = window[:2] + boxes.unflatten(1, (2, 2)) * (window[2:] - window[:2])
    return torch.cat([corners.amin(1), corners.amax(1)], dim=1)


def boxes_to_view(boxes: Tensor, window: Tensor) -> Tensor:
    """They may reach past the view."""
    return boxes_to_picture(boxes, _inverse(window))


def mask_to_picture(mask: Tensor, window: Tensor, shape: tuple[int, int]) -> Tensor:
    """What the view does not show is `UNKNOWN`."""
    return mask_to_view(mask, _inverse(window), shape)


def mask_to_view(mask: Tensor, window: Tensor, shape: tuple[int, int]) -> Tensor:
    """Each cell takes the value under its centre."""

    def cells(start: Tensor, end: Tensor, count: int, size: int) -> Tensor:
        centres = start + (torch.arange(count, device=mask.device) + 0.5) / count * (end - start)
        return (centres * size).floor().long().clamp(-1, size) + 1

    left, top, right, bottom = window
    rows, columns = cells(top, bottom, shape[0], mask.shape[0]), cells(left, right, shape[1], mask.shape[1])
    return torch.nn.functional.pad(mask, (1, 1, 1, 1), value=UNKNOWN)[rows[:, None], columns]


def _inverse(window: Tensor) -> Tensor:
    """The whole picture, as a window of the view."""
    start, extent = window[:2], window[2:] - window[:2]
    return torch.cat([-start / extent, (1 - start) / extent])
