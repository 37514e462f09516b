"""Checks an exported graph against the PyTorch tower that it came from."""

from pathlib import Path

import onnxruntime
import torch
import torch.nn.functional as F
from torch import nn


class VerificationError(Exception):
    pass


def synthetic_pixels(count: int, size: int, seed: int) -> torch.Tensor:
    """Normalised noise that, like a photo, has most of its contrast at large scales."""
    generator = torch.Generator().manual_seed(seed)
    layers = [torch.randn(count, 3, cells, cells, generator=generator) / cells**0.4 for cells in (2, 5, 14, 40, 112)]
    return torch.stack([F.interpolate(layer, size, mode="bicubic") for layer in layers]).sum(0)


def verify_graph(path: Path, visual: nn.Module, size: int, dtype: torch.dtype, min_cosine: float) -> float:
    """The lowest cosine to `visual`'s features. The batch sizes differ from the export's, to catch a baked-in one."""
    pixels = synthetic_pixels(4, size, seed=0)
    with torch.no_grad():
        expected = visual(pixels)
    session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    batches = pixels.to(dtype).split([1, 3])
    found = torch.cat([torch.from_numpy(session.run(None, {"pixels": batch.numpy()})[0]) for batch in batches])
    cosine = float(F.cosine_similarity(found, expected).min())
    if not cosine >= min_cosine:
        raise VerificationError(f"the exported graph differs from PyTorch: cosine {cosine:.6f}, under {min_cosine}")
    return cosine
