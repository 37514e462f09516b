"""Self-training of a classifier: each view is a node."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from tpt_fast.adapt.network import Network, Nodes, Sight, anchored_loss
from tpt_fast.errors import SettingsError
from tpt_fast.vision.crops import Fit


class ImageClassifier(Network):
    """`forward` gives features [N, E] and logits [N, C]."""

    fit: Fit = "crop"

    def label_loss(self, logits: Tensor, labels: Tensor) -> Tensor:
        return F.cross_entropy(logits, labels)

    def look(self, inputs: Tensor) -> list[Sight]:
        features, logits = self(inputs)
        return [Sight([Nodes(*view)]) for view in zip(features.split(1), logits.softmax(1).split(1), strict=True)]

    def targets(self, sights: Sequence[Sight], labels: Sequence[Tensor], windows: Tensor) -> list[tuple[Tensor, ...]]:
        return [(label, sight.scales[0].p) for sight, label in zip(sights, labels, strict=True)]

    def training_loss(self, inputs: Tensor, targets: Sequence[tuple[Tensor, ...]]) -> Tensor:
        labels, earlier = map(torch.cat, zip(*targets, strict=True))
        _, logits = self(inputs)
        return anchored_loss(self.label_loss(logits, labels), logits, earlier)

    def verdicts(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        return self(inputs)[1].softmax(1).max(1)


class TorchClassifier(ImageClassifier):
    """Any `model` from pixels to logits. The input of its last layer, `head`, serves as the features."""

    def __init__(
        self,
        model: nn.Module,
        head: nn.Module,
        size: int = Network.size,
        mean: Sequence[float] = Network.mean,
        std: Sequence[float] = Network.std,
    ) -> None:
        super().__init__()
        self.size, self.mean, self.std = size, mean, std
        if not any(head is module for module in model.modules()):
            raise SettingsError("head must be one of the model's own layers, such as model.fc")
        self.model, self._head = model, head

    def forward(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        entering: list[Tensor] = []
        with self._head.register_forward_pre_hook(lambda _, arguments: entering.append(arguments[0])):
            logits = self.model(pixels)
        return entering[-1].flatten(1), logits
