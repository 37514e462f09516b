"""The graph behind the tower: the label set and the verdict, exported as they are."""

from typing import Any

import torch
import torch.nn.functional as F
from onnx import GraphProto
from onnxscript import opset18
from onnxscript.ir.passes.common import ClearMetadataAndDocStringPass
from torch import Tensor, nn

from tpt_fast.labels.label_set import LabelSet
from tpt_fast.methods.base import Effort, Evidence, Method
from tpt_fast.pipeline.verdict import findings

OUTPUTS = "scores", "presence", "embedding"


class Head(nn.Module):
    def __init__(self, labels: LabelSet, method: Method) -> None:
        super().__init__()
        self.labels, self.text = labels, labels.ensemble(labels.templates)
        self.confidence = labels.traits.confidence if method.is_ours else 1.0

    def forward(self, features: Tensor) -> tuple[Tensor, ...]:
        """`OUTPUTS`, from one picture's features [1, E] of their natural length."""
        clean = F.normalize(features, dim=-1)
        logits = self.labels.logits(clean, self.text)
        found = findings(self.labels, Evidence(logits, self.confidence * logits, clean, self.text, [Effort()]))
        return found.scores[0], found.presence[0], clean[0]


def head_graph(labels: LabelSet, method: Method, opset: int) -> GraphProto:
    """From `encoded`, [1, E], to `OUTPUTS`."""
    with labels.device.scope():
        head = Head(labels, method).eval()
        program = torch.onnx.export(
            head,
            (head.text[:1].clone(),),
            input_names=["encoded"],
            output_names=OUTPUTS,
            opset_version=opset,
            custom_translation_table={torch.ops.aten.sort.stable: _stable_sort},
            dynamo=True,
            verbose=False,
        )
    assert program is not None
    ClearMetadataAndDocStringPass()(program.model)  # stack traces, with the paths of this machine
    return program.model_proto.graph


def _stable_sort(values: Any, stable: bool = True, dim: int = -1, descending: bool = False) -> Any:
    """The exporter lacks it, although ONNX's TopK is stable."""
    return opset18.TopK(values, opset18.Shape(values, start=dim, end=dim + 1 or None), axis=dim, largest=descending)
