"""Writes an image tower as an ONNX graph that takes any batch size."""

from pathlib import Path
from typing import Any

import onnxscript.optimizer
import torch
from onnxscript.ir.passes.common import ClearMetadataAndDocStringPass
from torch import nn

_FOLD_LIMIT = 2**30  # elements: slices and transposes of weights are done here, not at every start


def write_graph(
    tower: nn.Module, size: int, dtype: torch.dtype, path: Path, opset: int = 20, patch: int | None = None
) -> None:
    """The graph maps `pixels` [batch, 3, size, size] to `features`. Its weights go in a file beside `path`.

    With `patch`, the side may be any multiple of it.
    """
    sizes: dict[int, Any] = {0: torch.export.Dim("batch")}
    if patch:
        sizes[2] = sizes[3] = patch * torch.export.Dim("grid")
    program = torch.onnx.export(
        tower.eval(),
        (torch.zeros(2, 3, size, size, dtype=dtype),),
        input_names=["pixels"],
        output_names=["features"],
        dynamic_shapes=(sizes,),
        opset_version=opset,
        dynamo=True,
        optimize=False,
        verbose=False,
    )
    assert program is not None
    onnxscript.optimizer.optimize(program.model, input_size_limit=_FOLD_LIMIT, output_size_limit=_FOLD_LIMIT)
    ClearMetadataAndDocStringPass()(program.model)  # stack traces, with the paths of this machine
    program.save(path, external_data=True)
