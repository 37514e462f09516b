import pytest
import torch

from tests.support import seeded_randn

pytestmark = pytest.mark.gpu


def branching(rows, tokens):
    """Three tokens that all see, then runs that see only those and their own beginning."""
    return torch.tensor(
        [
            [tokens if a < 3 else min(tokens, (a // (4 + row) + 1) * (4 + row)) for a in range(tokens)]
            for row in range(rows)
        ]
    ).int()


def plain(qkv, heads, stops):
    query, key, value = qkv.unflatten(-1, (3, heads, -1)).unbind(3)
    scores = torch.einsum("brqhd,brkhd->brhqk", query, key) / query.shape[-1] ** 0.5
    if stops is not None:
        tokens = range(qkv.shape[2])
        hidden = torch.tensor([[[not a <= b < row[a] for a in tokens] for b in tokens] for row in stops.tolist()])
        scores = scores.masked_fill(hidden[:, None], -torch.inf)
    return torch.einsum("brhqk,brkhd->brqhd", scores.softmax(-1), value).flatten(3)


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 1e-4), (torch.float16, 2e-2)])
@pytest.mark.parametrize(
    ("forward", "batch", "rows", "tokens", "heads", "head", "masked"),
    [(1, 1, 1, 1, 1, 64, False), (1, 2, 2, 13, 2, 64, True), (2, 2, 1, 70, 1, 72, True), (1, 1, 1, 65, 2, 64, False)],
)
def test_values_and_gradients(kernels, where, dtype, tolerance, forward, batch, rows, tokens, heads, head, masked):
    qkv = seeded_randn(forward, rows, tokens, 3 * heads * head).to(dtype)
    by_mixed = seeded_randn(batch, rows, tokens, heads * head, seed=1).to(dtype)
    stops = branching(rows, tokens) if masked else None
    leaf = qkv.double().repeat(batch // forward, 1, 1, 1).requires_grad_()
    expected = plain(leaf, heads, stops)
    expected.backward(by_mixed.double())

    given = qkv.to(where), heads, stops.to(where) if masked else None
    found = kernels.attention(*given), kernels.attention_gradient(*given, by_mixed.to(where))
    assert [each.dtype for each in found] == [dtype, dtype]
    torch.testing.assert_close(
        [each.cpu().double() for each in found], [expected[:forward], leaf.grad], atol=tolerance, rtol=0
    )
