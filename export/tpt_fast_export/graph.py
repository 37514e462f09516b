"""Writes an image tower as an ONNX graph that takes any batch size."""

from pathlib import Path

import onnxscript.optimizer
import torch
from onnxscript.ir.passes.common import ClearMetadataAndDocStringPass
from torch import nn

_OPSET = 20
_FOLD_LIMIT = 2**30  # elements: slices and transposes of weights are done here, not at every start


def write_graph(tower: nn.Module, size: int, dtype: torch.dtype, path: Path) -> None:
    """The graph maps `pixels` [batch, 3, size, size] to `features`. Its weights go in a file beside `path`."""
    program = torch.onnx.export(
        tower,
        (torch.zeros(2, 3, size, size, dtype=dtype),),
        input_names=["pixels"],
        output_names=["features"],
        dynamic_shapes=({0: torch.export.Dim("batch")},),
        opset_version=_OPSET,
        dynamo=True,
        optimize=False,
        verbose=False,
    )
    assert program is not None
    onnxscript.optimizer.optimize(program.model, input_size_limit=_FOLD_LIMIT, output_size_limit=_FOLD_LIMIT)
    ClearMetadataAndDocStringPass()(program.model)  # stack traces, with the paths of this machine
    program.save(path, external_data=True)
