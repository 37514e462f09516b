"""DETR (Carion et al., 2020) from Hugging Face, as a `Detector`. Its backbone is the stem."""

import os
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import torch
from safetensors import SafetensorError
from torch import Tensor
from torchvision.ops import box_convert

from tpt_fast.adapt.detection import Candidates, Detector, Objects
from tpt_fast.errors import ModelError
from tpt_fast.pipeline.bundle import new_destination
from tpt_fast.runtime.extras import require_extra

DEFAULT_DETR = "facebook/detr-resnet-50"


class Detr(Detector):
    """`model` is a name on the hub, or a folder such as `export` writes, which also holds its `size`."""

    defaults = replace(Detector.defaults, lr=0.0002, average=0.5)
    target_confidence = 0.8  # its scores run far higher than YOLO's, for which 0.25 was chosen

    def __init__(self, model: str | os.PathLike[str] = DEFAULT_DETR, size: int | None = None) -> None:
        super().__init__()
        require_extra("detect")
        from transformers import AutoConfig, DetrForObjectDetection

        try:
            with torch.random.fork_rng(devices=[]):
                if (kind := AutoConfig.from_pretrained(model).model_type) != "detr":
                    raise ValueError(f"it is a {kind} model")
                loaded: Any = DetrForObjectDetection.from_pretrained(model, output_loading_info=True)
            self.model, loading = loaded
            if loading["missing_keys"]:  # they would be left random
                raise ValueError(f"it lacks {min(loading['missing_keys'])}")
        except (OSError, ValueError) as error:
            raise ModelError(f"cannot load {model} as a DETR: {str(error)[:500]}") from error
        self.model.model.backbone.requires_grad_(False)
        config: Any = self.model.config
        self.size = config.adapted_size = size or getattr(config, "adapted_size", Detector.size)
        self.labels: list[str] = [config.id2label[index] for index in range(config.num_labels)]

    def stem(self, pixels: Tensor) -> Tensor:
        pixels = pixels.contiguous(memory_format=torch.channels_last)
        return self.model.model.backbone(pixels, torch.ones_like(pixels[:, 0]))[-1][0]

    def forward(self, inputs: Tensor) -> list[Candidates]:
        output = self._run(inputs)
        boxes = box_convert(output.pred_boxes, "cxcywh", "xyxy")
        return [Candidates(boxes, output.logits.softmax(-1)[..., :-1], output.last_hidden_state)]

    def loss(self, inputs: Tensor, targets: Sequence[Objects]) -> Tensor:
        labels = [{"class_labels": each.labels, "boxes": box_convert(each.boxes, "xyxy", "cxcywh")} for each in targets]
        try:
            return self._run(inputs, labels).loss
        except ValueError as error:  # how its matcher meets NaN
            if all(part.isfinite().all() for part in self(inputs)[0]):
                raise
            raise FloatingPointError from error

    def export(self, folder: str | os.PathLike[str]) -> None:
        """Writes a new folder for `Detr`, or for transformers' `from_pretrained`."""
        from transformers import DetrImageProcessor

        with new_destination(folder) as partial:
            try:
                self.model.save_pretrained(partial)
            except SafetensorError as error:  # how a full disk arrives
                raise OSError(f"cannot write {folder}: {error}") from error
            DetrImageProcessor(size={"height": self.size, "width": self.size}).save_pretrained(partial)

    def _run(self, maps: Tensor, labels: Any = None) -> Any:
        tokens = self.model.model.input_projection(maps).flatten(2).mT
        return self.model(None, torch.ones_like(maps[:, 0]), inputs_embeds=tokens, labels=labels)
