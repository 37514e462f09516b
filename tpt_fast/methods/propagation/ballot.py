"""What all the other pictures say about each picture's likeliest labels, in time and memory linear in their number."""

import warnings
from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

_CHUNK = 4096


class Ballot:
    """For N pictures with K `candidates` each, among `label_count` labels. Values come as [N, K]."""

    def __init__(self, candidates: Tensor, label_count: int, whitened: Tensor) -> None:
        """Each row of `candidates` rises. `whitened` is from `whiten`."""
        (count, width), where = candidates.shape, candidates.device
        self.candidates, self._whitened = candidates, whitened
        self._leverage = torch.linalg.vector_norm(whitened, dim=1, keepdim=True).square()
        labels, self._by_label = candidates.flatten().sort(stable=True)
        self._voters = self._by_label // width
        self._starts = torch.searchsorted(labels, torch.arange(label_count, device=where))
        self._ones = whitened.new_ones(count, 1)
        with warnings.catch_warnings(action="ignore"):  # that sparse tensors are in beta
            rows, zeros = torch.arange(count + 1, device=where) * width, whitened.new_zeros(count * width)
            self._pattern = torch.sparse_csr_tensor(rows, candidates.flatten(), zeros, (count, label_count))

    def counts(self, shares: Tensor) -> Tensor:
        """[C]: how many pictures take each label."""
        return self._by_labels(self._ones, shares)[:, 0]

    def votes(self, shares: Tensor) -> Tensor:
        """Each picture's shares as a ridge regression on all the other pictures predicts them."""
        heads = self._by_labels(self._whitened, shares)  # [C, D]
        fitted = torch.sparse.sampled_addmm(self._pattern, self._whitened, heads.T, beta=0).values().view_as(shares)
        return (fitted - self._leverage * shares) / (1 - self._leverage)

    def _by_labels(self, rows: Tensor, shares: Tensor) -> Tensor:
        weights = shares.flatten()[self._by_label]
        return F.embedding_bag(self._voters, rows, self._starts, mode="sum", per_sample_weights=weights)


def whiten(features: Sequence[Tensor], rows: Tensor, ridge: float) -> Tensor:
    """Z [N, D] such that Z Zᵀ is the hat matrix of a ridge regression on these `rows` of all the models' features."""
    widths = [each.shape[1] for each in features]
    table = features[0].new_ones(len(rows), sum(widths) + 1)  # the last column is the intercept
    for part, model in zip(table[:, :-1].split(widths, dim=1), features, strict=True):
        for chunk, places in zip(part.split(_CHUNK), rows.split(_CHUNK), strict=True):
            chunk.copy_(model[places])
        part -= part.sum(0) / (len(rows) + 3)  # a few pictures' mean is mostly their subject
        part /= len(features) ** 0.5 * torch.linalg.vector_norm(part, dim=1, keepdim=True).clamp(min=1e-6)
    if len(table) < table.shape[1]:  # the same products from fewer columns
        table = torch.linalg.qr(table.T, mode="r").R.T.contiguous()
    scatter = table.T @ table
    scatter.diagonal().add_(ridge)
    identity = torch.eye(len(scatter), device=scatter.device)
    whitening = torch.linalg.solve_triangular(torch.linalg.cholesky(scatter, upper=True), identity, upper=True)
    for chunk in table.split(_CHUNK):
        chunk.copy_(chunk @ whitening)
    return table
