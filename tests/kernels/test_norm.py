import pytest
import torch
import torch.nn.functional as F

from tests.support import seeded_randn
from tpt_fast_kernels.specs import Norm

pytestmark = pytest.mark.gpu

TOLERANCE = {torch.float32: 1e-4, torch.float16: 2e-2}


def plain(total, norm):
    return F.layer_norm(total, total.shape[-1:], norm.weight.double(), norm.bias.double(), norm.eps)


def make_norm(width, where):
    return Norm(seeded_randn(width, seed=1).to(where), seeded_randn(width, seed=2).to(where), 1e-5)


@pytest.mark.parametrize("dtype", TOLERANCE)
@pytest.mark.parametrize(("shape", "terms"), [((1, 1, 7), 3), ((2, 3, 768), 3), ((5, 64), 2), ((3, 33), 1)])
def test_sums_and_norms(kernels, where, dtype, shape, terms):
    residual, norm = 3 + seeded_randn(*shape).to(where), make_norm(shape[-1], where)
    added = [seeded_randn(*size, seed=3).to(where, dtype) for size in (shape, shape[-1:])][: terms - 1]
    total, normed = kernels.add_norm(residual, *added, *[None] * (3 - terms), norm, dtype)
    expected = sum((each.double() for each in added), residual.double())
    assert (total.dtype, normed.dtype) == (torch.float32, dtype)
    torch.testing.assert_close(
        (total.double(), normed.double()), (expected, plain(expected, norm)), atol=TOLERANCE[dtype], rtol=0
    )


def test_a_large_half_residual_does_not_overflow(kernels, where):
    residual, norm = (5000 * seeded_randn(2, 768)).to(where, torch.float16), make_norm(768, where)
    _, normed = kernels.add_norm(residual, torch.zeros_like(residual), None, norm, torch.float16)
    torch.testing.assert_close(normed.double(), plain(residual.double(), norm), atol=2e-2, rtol=0)


@pytest.mark.parametrize("dtype", TOLERANCE)
@pytest.mark.parametrize(
    ("forward", "batch", "width", "skips"), [(1, 1, 7, False), (1, 3, 512, True), (2, 2, 33, True)]
)
def test_the_gradient_is_autograd_s(kernels, where, dtype, forward, batch, width, skips):
    total, norm = 3 + seeded_randn(forward, 3, width).to(where), make_norm(width, where)
    by_normed, by_total = seeded_randn(2, batch, 3, width, seed=4).to(where)
    leaf = total.double().repeat(batch // forward, 1, 1).requires_grad_()
    (plain(leaf, norm) * by_normed.to(dtype) + skips * leaf * by_total).sum().backward()
    exact, rounded = kernels.add_norm_gradient(total, norm, by_normed.to(dtype), by_total if skips else None)
    torch.testing.assert_close(exact, leaf.grad.float(), atol=1e-4, rtol=0)
    torch.testing.assert_close(rounded, leaf.grad.to(dtype), atol=TOLERANCE[dtype], rtol=0)
