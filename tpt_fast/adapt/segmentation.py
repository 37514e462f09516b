"""Self-training of a segmenter: each predicted region is a node, and the views' masks are merged in the picture."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from tpt_fast.adapt.geometry import UNKNOWN, mask_to_picture, mask_to_view
from tpt_fast.adapt.network import Network, Nodes, Sight, anchored_loss
from tpt_fast.adapt.training import Training
from tpt_fast.vision.decode import Color, ImageInput

_CELL = 4  # pixels; masks are merged and compared on a grid of these


class _Regions(NamedTuple):
    nodes: Tensor  # [G, G]: the node that each cell belongs to
    confidence: Tensor  # [G, G]
    p: Tensor  # [C, h, w]


class Segmenter(Network):
    """`forward` gives features [N, E, h, w] and logits [N, C, h', w']. Each covers the whole view."""

    size = 448
    defaults = Training(passes=4, views=8, batch=4, minibatch=8, neighbours=16)
    most_nodes = 32

    @torch.no_grad()
    def segment(self, image: ImageInput, *, color: Color = "rgb") -> Tensor:
        """The class of each pixel of the upright picture, [H, W]."""
        inputs, shape = self.inputs_of(image, color)
        labels = _resized(self(inputs)[1], (self.size, self.size)).argmax(1, keepdim=True)
        return F.interpolate(labels.float(), shape, mode="nearest-exact")[0, 0].long()

    def look(self, inputs: Tensor) -> list[Sight]:
        features, logits = self(inputs)
        return list(map(self._sight, features, logits.softmax(1)))

    def targets(self, sights: Sequence[Sight], labels: Sequence[Tensor], windows: Tensor) -> list[tuple[Tensor, ...]]:
        masks, confidences = [], []
        for sight, corrected, window in zip(sights, labels, windows, strict=True):
            masks.append(mask_to_picture(corrected[sight.detail.nodes], window, self._grid))
            confidences.append(mask_to_picture(sight.detail.confidence, window, self._grid))
        merged = torch.stack(masks).gather(0, torch.stack(confidences).argmax(0, keepdim=True))[0]
        return [
            (mask_to_view(merged, window, self._grid), sight.detail.p)
            for sight, window in zip(sights, windows, strict=True)
        ]

    def training_loss(self, inputs: Tensor, targets: Sequence[tuple[Tensor, ...]]) -> Tensor:
        masks, earlier = map(torch.stack, zip(*targets, strict=True))
        _, logits = self(inputs)
        label_loss = F.cross_entropy(_resized(logits, self._grid), masks, ignore_index=UNKNOWN)
        return anchored_loss(label_loss, logits, earlier)

    def verdicts(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        return self(inputs)[1].softmax(1).movedim(1, -1).flatten(0, 2).max(1)

    @property
    def _grid(self) -> tuple[int, int]:
        return self.size // _CELL, self.size // _CELL

    def _sight(self, features: Tensor, p: Tensor) -> Sight:
        fine = _resized(p[None], self._grid)[0]
        areas, classes = fine.argmax(0).flatten().bincount().sort(descending=True)
        confidence, nodes = fine[classes[areas > 0][: self.most_nodes]].max(0)  # any further specks join the rest
        members = F.one_hot(nodes).permute(2, 0, 1).float()
        return Sight([Nodes(_means(members, features), _means(members, fine))], _Regions(nodes, confidence, p))


def _resized(maps: Tensor, shape: tuple[int, int]) -> Tensor:
    return F.interpolate(maps, shape, mode="bilinear")


def _means(members: Tensor, values: Tensor) -> Tensor:
    """[R, E], of `values` [E, h, w] over the regions in `members` [R, G, G]."""
    weights = F.adaptive_avg_pool2d(members, (values.shape[1], values.shape[2])).flatten(1)
    return F.normalize(weights, p=1, dim=1) @ values.flatten(1).T
