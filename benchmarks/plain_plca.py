"""PLCA as published: the graph is rebuilt for every call, and SciPy solves for one class at a time."""

from typing import Any

import numpy as np
import torch
from scipy import sparse
from scipy.sparse.linalg import cg
from torch import Tensor

_NEIGHBOURS = 52


def plain_system(features: Tensor, alpha: float) -> Any:
    count = len(features)
    nearest = torch.cdist(features, features).topk(_NEIGHBOURS, largest=False)
    squared = nearest.values.square()
    weights = ((1 - squared / squared[:, -1:]) ** 3).numpy().ravel()
    graph = sparse.csr_array((weights, (np.repeat(np.arange(count), _NEIGHBOURS), nearest.indices.numpy().ravel())))
    graph = graph + graph.T
    scale = sparse.diags_array(graph.sum(1) ** -0.5)
    return (sparse.eye_array(count, dtype=np.float32) - alpha * (scale @ graph @ scale)).tocsr()


def plain_plca(features: Tensor, p: Tensor, alpha: float = 0.99, iterations: int = 20) -> np.ndarray:
    system = plain_system(features, alpha)
    return np.stack([cg(system, column, rtol=1e-6, maxiter=iterations)[0] for column in (p / p.sum(0)).numpy().T], 1)
