"""Self-training of a detector: each box is a node, and the boxes of all views are pooled in the picture."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torchvision.ops import batched_nms, box_area

from tpt_fast.adapt.geometry import boxes_to_picture, boxes_to_view
from tpt_fast.adapt.network import Network, Nodes, Sight
from tpt_fast.adapt.training import Training
from tpt_fast.vision.decode import Color, ImageInput

_QUEUED_CONFIDENCE = 0.001
_NMS_OVERLAP = 0.45
_LEAST_VISIBLE = 0.25  # of a box's area, for it to be a target in a view


class Candidates(NamedTuple):
    """One feature scale's boxes in N views, before any threshold or NMS."""

    boxes: Tensor  # [N, Q, 4]: left, top, right and bottom, as fractions of the view
    p: Tensor  # [N, Q, C]: the chance that the box holds each class; background has no column
    features: Tensor  # [N, Q, E]


class Objects(NamedTuple):
    boxes: Tensor  # [n, 4]: left, top, right and bottom
    labels: Tensor  # [n]
    scores: Tensor  # [n]


class Detector(Network):
    """`forward` gives a list of `Candidates`, one for each feature scale."""

    size = 640
    defaults = Training(passes=2, views=8, batch=4, minibatch=8, neighbours=52, balance="none")
    most_nodes = 100
    target_confidence = 0.25
    """A box under this is not trained on."""

    @abstractmethod
    def loss(self, inputs: Tensor, targets: Sequence[Objects]) -> Tensor:
        """The detector's own training loss. Each view's boxes are in fractions of it, and it may have none."""

    @torch.no_grad()
    def detect(self, image: ImageInput, *, color: Color = "rgb", threshold: float = 0.5) -> Objects:
        """With boxes in pixels of the upright picture."""
        inputs, (height, width) = self.inputs_of(image, color)
        boxes, p = self._all_scales(inputs)
        scores, labels = p[0].max(1)
        return _suppressed(Objects(boxes[0] * boxes.new_tensor([width, height] * 2), labels, scores), threshold)

    def look(self, inputs: Tensor) -> list[Sight]:
        scales = self(inputs)
        return [self._sight([Candidates(*(part[n] for part in scale)) for scale in scales]) for n in range(len(inputs))]

    def targets(self, sights: Sequence[Sight], labels: Sequence[Tensor], windows: Tensor) -> list[Objects]:
        boxes = [boxes_to_picture(sight.detail, window) for sight, window in zip(sights, windows, strict=True)]
        scores = [nodes.p.amax(1) for sight in sights for nodes in sight.scales]
        found = _suppressed(
            Objects(torch.cat(boxes), torch.cat(list(labels)), torch.cat(scores)), self.target_confidence
        )
        return [_seen_through(found, window) for window in windows]

    def training_loss(self, inputs: Tensor, targets: Sequence[Objects]) -> Tensor:
        return self.loss(inputs, targets)

    def verdicts(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        scores, labels = self._all_scales(inputs)[1].flatten(0, 1).max(1)
        return scores, labels.masked_fill(scores < self.target_confidence, -1)

    def _all_scales(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        boxes, p, _ = zip(*self(inputs), strict=True)
        return torch.cat(boxes, dim=1).clamp(0, 1), torch.cat(p, dim=1)

    def _sight(self, scales: Sequence[Candidates]) -> Sight:
        nodes, boxes = [], []
        for scale in scales:
            scores, best = scale.p.amax(1).topk(min(self.most_nodes, len(scale.p)))
            best = best[scores > _QUEUED_CONFIDENCE]
            nodes.append(Nodes(scale.features[best], scale.p[best]))
            boxes.append(scale.boxes[best].clamp(0, 1))
        return Sight(nodes, torch.cat(boxes))


def _suppressed(objects: Objects, threshold: float) -> Objects:
    boxes, labels, scores = (part[objects.scores >= threshold] for part in objects)
    kept = batched_nms(boxes, scores, labels, _NMS_OVERLAP)
    return Objects(boxes[kept], labels[kept], scores[kept])


def _seen_through(objects: Objects, window: Tensor) -> Objects:
    whole = boxes_to_view(objects.boxes, window)
    boxes = whole.clamp(0, 1)
    visible = box_area(boxes) > _LEAST_VISIBLE * box_area(whole)
    return Objects(boxes[visible], objects.labels[visible], objects.scores[visible])
