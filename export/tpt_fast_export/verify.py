"""Checks an exported graph against the PyTorch tower that it came from."""

from pathlib import Path

import onnxruntime
import torch
import torch.nn.functional as F
from torch import nn


class VerificationError(Exception):
    pass


def verify_graph(path: Path, visual: nn.Module, size: int, dtype: torch.dtype, min_cosine: float) -> float:
    """The lowest cosine to `visual`'s features. The batch sizes differ from the export's, to catch a baked-in one."""
    coarse = torch.randn(4, 3, 12, 12, generator=torch.Generator().manual_seed(0))
    pixels = F.interpolate(coarse, size, mode="bicubic")  # smooth, as photos are
    with torch.no_grad():
        expected = visual(pixels)
    session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    batches = pixels.to(dtype).split([1, 3])
    found = torch.cat([torch.from_numpy(session.run(None, {"pixels": batch.numpy()})[0]) for batch in batches])
    cosine = float(F.cosine_similarity(found, expected).min())
    if not cosine >= min_cosine:
        raise VerificationError(f"the exported graph differs from PyTorch: cosine {cosine:.6f}, under {min_cosine}")
    return cosine
