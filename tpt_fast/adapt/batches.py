"""From pictures to what a network's trained part takes: SimpAug's views, passed through its frozen stem."""

import functools
import logging
import math
import os
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from tpt_fast.adapt.checkpoint import Checkpoint
from tpt_fast.adapt.geometry import window_of
from tpt_fast.adapt.network import Network
from tpt_fast.adapt.training import Training
from tpt_fast.errors import ImageError
from tpt_fast.runtime.device import Device
from tpt_fast.runtime.progress import progress
from tpt_fast.vision import prefetch
from tpt_fast.vision.crops import Framing, SimpAug
from tpt_fast.vision.decode import ImageInput, read
from tpt_fast.vision.views import Renderer, Request

_PROBE_BATCHES = 8


class Views(NamedTuple):
    """Of one picture."""

    inputs: Tensor  # [V, ...]
    windows: Tensor  # [V, 4]


def even_parts(values: Tensor, most: int) -> tuple[Tensor, ...]:
    """With no small part left over at the end."""
    return values.tensor_split(max(1, math.ceil(len(values) / most)))


class Batches:
    def __init__(
        self, network: Network, pictures: Sequence[ImageInput], training: Training, device: Device, store: Checkpoint
    ) -> None:
        self.failures: dict[int, str] = {}
        """Why each unreadable picture was left out, by its place."""
        self._network, self._pictures, self._training = network, pictures, training
        self._device, self._store = device, store
        self._render = Renderer(network.size, network.mean, network.std, device)
        self._has_stem = type(network).stem is not Network.stem

    def load(self, places: Sequence[int], number: int) -> list[Views]:
        """For pass `number`, from 0. A network with a stem gets the same views in every pass."""
        if not self._has_stem:
            return list(self._rendered(places, self._training.views, number).values())
        # The first pass never reads, so that live BatchNorm sees each batch even if the last try was killed in it.
        stored = {place: tensors for place in places if number and (tensors := self._store.read(str(place)))}
        views = {place: Views(**tensors) for place, tensors in stored.items()}
        views |= self._through_stem(
            self._rendered([each for each in places if each not in views], self._training.views)
        )
        for place in views.keys() - stored.keys() if number + 1 < self._training.passes else ():
            self._store.write_if_room(str(place), views[place]._asdict())
        where = self._device.where
        return [
            Views(views[place].inputs.to(where, torch.float32), views[place].windows.to(where))
            for place in places
            if place in views
        ]

    def retry(self, places: Sequence[int]) -> None:
        """Finds out again what is wrong with the pictures that an earlier run left out."""
        for place in places:
            self._rendered([place], 1)

    def probe(self) -> list[Tensor]:
        """One view each of a fair sample of the pictures, in fp16 minibatches, by which to judge the network."""
        wanted, parts = _PROBE_BATCHES * self._training.batch, list[Tensor]()
        order = torch.randperm(len(self._pictures), generator=torch.Generator().manual_seed(0))
        with progress(
            "Looking the pictures over", math.ceil(min(wanted, len(order)) / self._training.minibatch)
        ) as advance:
            for places in order.split(self._training.minibatch):
                if views := self._rendered(places.tolist(), 1):
                    parts.append(self._network.stem(torch.cat([each.inputs for each in views.values()])).half())
                    advance()
                if sum(map(len, parts)) >= wanted:
                    break
        if not parts:
            raise ImageError(f"none of the pictures can be read: {self.failures[0]}")
        return parts

    def _rendered(self, places: Sequence[int], count: int, number: int = 0) -> dict[int, Views]:
        """The pixels of `count` views of each readable picture."""
        places, views = [place for place in places if place not in self.failures], {}
        reader = functools.partial(read, view_size=self._network.size)  # its crops are nearly the whole
        batches = prefetch.batches((self._pictures[place] for place in places), reader, self._device.upload, 4)
        for place, loaded in zip(places, (each for batch in batches for each in batch), strict=True):
            if isinstance(loaded, ImageError):
                self._leave_out(place, loaded)
                continue
            picture = loaded.pixels
            height, width, _ = picture.shape
            framing = Framing(self._network.size, self._network.fit, hash((self._training.seed, place, number)))
            crops = SimpAug(count).views(height, width, framing)
            windows = torch.stack([window_of(view.crop, height, width) for view in crops])
            views[place] = Views(self._render([Request(picture, crops)]), windows.to(picture.device))
        return views

    def _through_stem(self, views: dict[int, Views]) -> dict[int, Views]:
        if not views:
            return views
        # View by view, so that BatchNorm's statistics come from many pictures.
        pixels = torch.stack([each.inputs for each in views.values()], dim=1).flatten(0, 1)
        stems = torch.cat([self._network.stem(part).half() for part in even_parts(pixels, self._training.minibatch)])
        by_picture = stems.unflatten(0, (-1, len(views))).unbind(1)
        return {place: Views(stem, views[place].windows) for place, stem in zip(views, by_picture, strict=True)}

    def _leave_out(self, place: int, error: ImageError) -> None:
        picture = self._pictures[place]
        name = os.fspath(picture) if isinstance(picture, str | os.PathLike) else f"picture {place}"
        self.failures[place] = f"{name}: {error}"
        logging.getLogger("tpt_fast").warning("Left out %r: %s", name, error)
