"""Views of pictures to features, a bounded batch of pixels at a time."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import torch
from torch import Tensor

from tpt_fast.runtime.device import Device
from tpt_fast.vision.augmix import augmix, draw_recipe
from tpt_fast.vision.crops import View
from tpt_fast.vision.encoders import Encoder, max_batch


class Request(NamedTuple):
    picture: Tensor
    views: Sequence[View]


class ViewFeatures(Protocol):
    @property
    def name(self) -> str: ...

    def __call__(self, requests: Sequence[Request]) -> Tensor:
        """The features of all requested views, in order, as [views, E]."""


class Renderer:
    """Makes the encoder's input."""

    def __init__(self, size: int, mean: Sequence[float], std: Sequence[float], device: Device) -> None:
        self._size = size
        self._device = device
        (r, g, b), (r_std, g_std, b_std) = mean, std
        self._mean, self._std = (255 * r, 255 * g, 255 * b), (255 * r_std, 255 * g_std, 255 * b_std)
        self._shift, self._scale = torch.tensor([self._mean, self._std], device=device.where)[..., None, None]

    def __call__(self, requests: Sequence[Request]) -> Tensor:
        views = [view for request in requests for view in request.views]
        size, device = self._size // (1 + views[0].halved), self._device
        pixels = torch.empty(len(views), 3, size, size, dtype=device.dtype, device=device.where)
        cuts = [(picture, [view.crop for view in own]) for picture, own in requests]
        mixed = {place: view.augmix_seed for place, view in enumerate(views) if view.augmix_seed is not None}
        if not mixed:
            device.kernels.render_views(cuts, self._mean, self._std, pixels)
            return pixels
        device.kernels.render_views(cuts, (0, 0, 0), (1, 1, 1), pixels)
        places, values = torch.tensor(list(mixed)).to(device.where, non_blocking=True), pixels.float()
        values[places] = augmix(pixels[places], list(map(draw_recipe, mixed.values())))
        return ((values - self._shift) / self._scale).to(device.dtype)


@dataclass(frozen=True)
class ViewEncoder:
    render: Callable[[Sequence[Request]], Tensor]
    encode: Encoder
    device: Device

    @property
    def name(self) -> str:
        return self.encode.name

    def __call__(self, requests: Sequence[Request]) -> Tensor:
        parts = [self.encode(self.render(batch)) for batch in _batches(requests, max_batch(self.device))]
        return torch.cat(parts) if parts[1:] else parts[0]


def _batches(requests: Sequence[Request], size: int) -> Iterator[list[Request]]:
    batch, room = list[Request](), size
    for picture, views in requests:
        while views:
            batch.append(Request(picture, views[:room]))
            views, room = views[room:], room - len(batch[-1].views)
            if not room:
                yield batch
                batch, room = [], size
    if batch:
        yield batch
