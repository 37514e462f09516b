import pytest
import torch

from tests.support import seeded_randn
from tpt_fast_kernels.specs import AdamW

pytestmark = pytest.mark.gpu


@pytest.mark.parametrize("shape", [(1, 1), (4, 512), (3, 701)])
@pytest.mark.parametrize("magnitude", [1.0, 1e-8])
def test_follows_torch_in_float64(kernels, where, shape, magnitude):
    weights = (0.02 * seeded_randn(*shape)).to(where)
    expected = weights.double().requires_grad_()
    optimiser = torch.optim.AdamW([expected], lr=0.005)
    moments = torch.full((2, *shape), torch.nan, device=where)
    for step in (1, 2, 3):
        gradient = magnitude * seeded_randn(*shape, seed=step).to(where)
        expected.grad = gradient.double()
        optimiser.step()
        weights = kernels.adamw_step(weights, gradient, moments, step, AdamW())
        torch.testing.assert_close(weights.double(), expected.detach(), rtol=0, atol=5e-8)
