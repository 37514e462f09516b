import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from tests.support import seeded_randn
from tpt_fast.bench.plain import plain_loss
from tpt_fast_kernels import TWINS
from tpt_fast_kernels.specs import Loss

pytestmark = pytest.mark.gpu


def reference(logits, loss):
    """Float64 autograd, with the selection written out."""
    logits = logits.double().cpu().requires_grad_()
    entropy = torch.distributions.Categorical(logits=logits).entropy().tolist()
    order = sorted(range(len(logits)), key=entropy.__getitem__)
    if loss.selection == "vote":
        votes = logits.argmax(-1).tolist()
        winner = max((votes[view] for view in order), key=votes.count)
        order = [view for view in order if votes[view] == winner]
    kept = sorted(order[: loss.keep])
    value = plain_loss(logits, torch.tensor(kept), loss.entropy, loss.kl)
    return value.detach(), torch.autograd.grad(value, logits)[0], kept


def check(kernels, logits, loss):
    shares, gradient, kept = kernels.loss_gradient(logits, loss, None)
    assert gradient.dtype == torch.float32
    for image in range(len(logits)):
        value, expected, chosen = reference(logits[image], loss)
        assert kept[image].nonzero()[:, 0].tolist() == chosen
        assert float(shares[image].sum()) == pytest.approx(float(value), rel=1e-4, abs=1e-5)
        assert (gradient[image].cpu() - expected).norm() <= 1e-4 * expected.norm() + 1e-6


@pytest.mark.parametrize(("views", "classes"), [(1, 2), (7, 3), (64, 102), (33, 1025), (256, 19), (3, 20_000)])
@pytest.mark.parametrize(
    "recipe",
    [{}, {"kl": 0.1}, {"selection": "vote"}, {"entropy": 0.0, "kl": 1.0}],
    ids=["entropy", "both", "vote", "kl"],
)
def test_matches_float64_autograd(kernels, where, views, classes, recipe):
    logits = 25 + 2 * seeded_randn(1, views, classes)
    check(kernels, logits.to(where), Loss(max(1, views // 10), **recipe))


@given(
    st.integers(1, 9), st.integers(2, 40), st.integers(1, 9), st.sampled_from(["entropy", "vote"]), st.integers(0, 99)
)
def test_any_small_batch(kernels, where, views, classes, keep, selection, seed):
    check(kernels, 2 * seeded_randn(2, views, classes, seed=seed).to(where), Loss(keep, selection, kl=0.3))


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_half_logits_accumulate_in_fp32(kernels, where, dtype):
    check(kernels, (25 + 2 * seeded_randn(1, 8, 3000)).to(where, dtype), Loss(2, kl=0.1))


def test_vanishing_probabilities_stay_finite(kernels, where):
    logits = torch.tensor([[[100.0, -100, 0], [-100, 100, 99]]], device=where)
    check(kernels, logits, Loss(2, kl=0.1))


def test_a_given_selection_is_reused(kernels, where):
    logits = seeded_randn(1, 5, 4).to(where)
    kept = ~TWINS.select_views(logits, 2, "entropy")
    shares, gradient, returned = kernels.loss_gradient(logits, Loss(2), kept)
    assert torch.equal(returned, kept)
    assert torch.equal(gradient.abs().sum(-1) > 0, kept)
    assert float(shares.sum()) == pytest.approx(float(plain_loss(logits[0], kept[0], 1, 0)), rel=1e-5)


def test_ties(kernels, where):
    same = torch.tensor([[[1.0, 0]] * 4], device=where)
    assert kernels.select_views(same, 2, "entropy").tolist() == [[True, True, False, False]]
    two_against_two = torch.tensor([[[2.0, 0], [3, 0], [0, 1], [0, 4]]], device=where)
    assert kernels.select_views(two_against_two, 3, "vote").tolist() == [[False, False, True, True]]
