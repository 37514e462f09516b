import pytest
import torch
import torch.nn.functional as F

from tests.support import seeded_randn
from tpt_fast.runtime import linear


@pytest.mark.parametrize("shape", [(1, 7), (133, 7), (2, 5, 7), (0, 7), (7,)])
@pytest.mark.parametrize("trains", [False, True])
def test_values_and_gradients_are_torch_s(shape, trains, as_on_avx512):
    x, weight, bias = seeded_randn(*shape).requires_grad_(), seeded_randn(7, 9, seed=1).T, seeded_randn(9, seed=2)
    leaves = [x, weight.requires_grad_()] if trains else [x]

    def outcome():
        y = F.linear(x, weight, bias=bias) + linear.linear(x, weight.contiguous())
        return y, torch.autograd.grad(y.square().sum(), leaves)

    with linear.QuickLinear():
        ours = outcome()
    torch.testing.assert_close(ours, outcome(), atol=1e-4, rtol=1e-5)
