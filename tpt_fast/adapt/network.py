"""What the self-training loop asks of a network. The three tasks fill in all of it but `forward`."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from tpt_fast.adapt.training import Training
from tpt_fast.runtime.device import Device
from tpt_fast.vision.crops import Fit, Framing, clean_view
from tpt_fast.vision.decode import Color, ImageInput, decode
from tpt_fast.vision.views import Renderer, Request


class Nodes(NamedTuple):
    """What PLCA gives labels to: a view, or its boxes of one scale, or its regions."""

    features: Tensor  # [n, E], before any normalisation
    p: Tensor  # [n, C]


class Sight(NamedTuple):
    """What a network made of one view."""

    scales: Sequence[Nodes]
    detail: Any = None


class Network(nn.Module, ABC):
    """The parameters that require a gradient are trained, apart from those of normalisation layers."""

    size: int = 224
    """It takes pixels [N, 3, size, size], scaled from 0 to 1 and then normalised by `mean` and `std`."""
    mean: Sequence[float] = (0.485, 0.456, 0.406)
    std: Sequence[float] = (0.229, 0.224, 0.225)
    fit: Fit = "squash"
    defaults: Training = Training()
    most_nodes: int = 1
    """In one scale of one view."""

    def stem(self, pixels: Tensor) -> Tensor:
        """Frozen first layers, whose result `forward` takes. It is computed once for all passes, and kept in fp16."""
        return pixels

    @abstractmethod
    def look(self, inputs: Tensor) -> list[Sight]: ...

    @abstractmethod
    def targets(self, sights: Sequence[Sight], labels: Sequence[Tensor], windows: Tensor) -> list[Any]:
        """What each view of one picture should give, from its nodes' corrected labels and its window."""

    @abstractmethod
    def training_loss(self, inputs: Tensor, targets: Sequence[Any]) -> Tensor: ...

    @abstractmethod
    def verdicts(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        """The confidence and the label of each view, box or pixel, both flat. A label of -1 says nothing."""

    @property
    def where(self) -> torch.device:
        return next(self.parameters()).device

    def inputs_of(self, image: ImageInput, color: Color = "rgb") -> tuple[Tensor, tuple[int, int]]:
        """What `forward` takes for one whole picture, and that picture's height and width."""
        picture, device = decode(image, color).to(self.where), Device(self.where, "fp32")
        height, width, _ = picture.shape
        view = clean_view(height, width, Framing(self.size, self.fit, 0))
        pixels = Renderer(self.size, self.mean, self.std, device)([Request(picture, [view])])
        return self.stem(pixels), (height, width)


def anchored_loss(label_loss: Tensor, logits: Tensor, earlier: Tensor) -> Tensor:
    """Adds the mean KL(p ‖ q), which holds the classes in dimension 1 of `logits` near the `earlier` probabilities."""
    return label_loss + nn.functional.kl_div(logits.log_softmax(1), earlier, reduction="none").sum(1).mean()
