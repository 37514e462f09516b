"""torchvision's DeepLabV3, as a `Segmenter`. Its backbone is the stem."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file, save
from torch import Tensor
from torchvision import models

from tpt_fast.adapt.segmentation import Segmenter
from tpt_fast.errors import ModelError
from tpt_fast.pipeline.bundle import new_destination

WEIGHTS_FILE = "model.safetensors"


class DeepLab(Segmenter):
    defaults = replace(Segmenter.defaults, lr=0.001)

    def __init__(self, model: models.segmentation.DeepLabV3, size: int = Segmenter.size) -> None:
        super().__init__()
        self.model, self.size = model.eval(), size
        model.backbone.requires_grad_(False)

    @classmethod
    def load(cls, model: str, size: int = Segmenter.size) -> "DeepLab":
        """`deeplabv3_resnet50` with torchvision's weights, or `deeplabv3_resnet50:PATH` with a state dict's."""
        architecture, _, path = model.partition(":")
        if architecture not in (known := models.list_models(include="deeplabv3_*")):
            raise ModelError(f"unknown model {architecture!r}; choose from {', '.join(known)}")
        try:
            with torch.random.fork_rng(devices=[]):
                return cls(
                    _from_file(architecture, Path(path)) if path else models.get_model(architecture, weights="DEFAULT"),
                    size,
                )
        except Exception as error:
            raise ModelError(f"cannot load {model}: {str(error)[:500]}") from error

    def stem(self, pixels: Tensor) -> Tensor:
        return self.model.backbone(pixels)["out"]

    def forward(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        *body, head = self.model.classifier
        for layer in body:
            inputs = layer(inputs)
        return inputs, head(inputs)

    def export(self, folder: str | os.PathLike[str]) -> None:
        """Writes a new folder with the model's state dict."""
        with new_destination(folder) as partial:
            state = {name: value.cpu().contiguous() for name, value in self.model.state_dict().items()}
            (partial / WEIGHTS_FILE).write_bytes(save(state))


def _from_file(architecture: str, path: Path) -> Any:
    path = path / WEIGHTS_FILE if path.is_dir() else path
    state = load_file(path) if path.suffix == ".safetensors" else torch.load(path, "cpu", weights_only=True)
    classes, has_aux = len(state["classifier.4.weight"]), "aux_classifier.4.weight" in state
    model = models.get_model(architecture, weights=None, weights_backbone=None, num_classes=classes, aux_loss=has_aux)
    model.load_state_dict(state)
    return model
