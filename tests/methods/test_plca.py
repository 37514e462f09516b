"""The neighbour queue and PLCA against dense references."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.plain_plca import plain_plca, plain_system
from tests.support import seeded_randn
from tpt_fast.methods.ist import loss_gradient
from tpt_fast.methods.propagation.label_queue import LabelQueue, Plca
from tpt_fast.methods.propagation.neighbours import NeighbourQueue
from tpt_fast.methods.propagation.plca import affinities, propagate


def clustered(count, classes=6, seed=0):
    """Features of different lengths around class centres, and noisy probabilities."""
    truth = torch.randint(classes, (count,), generator=torch.Generator().manual_seed(seed))
    features = 1.5 * seeded_randn(classes, 12, seed=99)[truth] + seeded_randn(count, 12, seed=seed + 1)
    return (
        features,
        (2 * torch.eye(classes)[truth] + 1.5 * seeded_randn(count, classes, seed=seed + 2)).softmax(1),
        truth,
    )


@given(st.integers(40, 150), st.integers(2, 12), st.lists(st.integers(1, 40), min_size=1, max_size=14), st.booleans())
def test_the_queue_keeps_the_exact_neighbours(capacity, neighbours, batches, drifting):
    queue, seen = NeighbourQueue(capacity, neighbours, torch.empty(0, 5)), torch.empty(0, 5)
    for step, size in enumerate(batches):
        features = seeded_randn(size, 5, seed=step) + 3 * step * drifting  # drift uses up the spares
        slots, seen = queue.add(features), torch.cat([seen, features])[-capacity:]
        assert queue.features[slots].equal(features)
        assert queue.features[queue.oldest_first()].equal(seen)
        distances, indices = queue.nearest()
        exact = torch.cdist(queue.features.double(), queue.features.double()).square().float()
        torch.testing.assert_close(distances, exact.sort().values[:, :neighbours], atol=0.02, rtol=1e-3)
        torch.testing.assert_close(distances, exact.gather(1, indices), atol=0.02, rtol=1e-3)
        assert indices[:, 0].tolist() == list(range(len(seen)))


def solved(features, seeds, distance, alpha, iterations):
    queue = NeighbourQueue(len(features), 52, features)
    for block in features.split(64):
        queue.add(block)
    distances, indices = queue.nearest()
    return propagate(
        affinities(distances, distance), indices, seeds, alpha, iterations, torch.arange(len(seeds))
    ).numpy()


def dense_system(features, distance, alpha):
    squared = ((features[:, None] - features[None]) ** 2).sum(-1)
    graph = np.zeros_like(squared)
    for row, nearest in enumerate(squared.argsort()[:, :52]):
        euclidean = 1 - squared[row, nearest] / squared[row, nearest].max()
        graph[row, nearest] = (
            euclidean if distance == "euclidean" else (1 + features[nearest] @ features[row]) / 2
        ) ** 3
    graph += graph.T.copy()
    return np.eye(len(graph)) - alpha * graph / np.sqrt(np.outer(graph.sum(1), graph.sum(1)))


def dense_cg(matrix, target, iterations):
    solution, residual, direction = np.zeros_like(target), target, target
    for _ in range(iterations):
        if np.linalg.norm(residual) <= 1e-6 * np.linalg.norm(target):
            break
        step = residual @ residual / (direction @ matrix @ direction)
        solution, before, residual = solution + step * direction, residual, residual - step * matrix @ direction
        direction = residual + residual @ residual / (before @ before) * direction
    return solution


@pytest.mark.parametrize("distance", ["euclidean", "cosine"])
def test_plca_matches_a_dense_reference_and_a_direct_solve(distance):
    features, p, _ = clustered(400)
    features = (features if distance == "euclidean" else torch.nn.functional.normalize(features)).double()
    seeds = p.double() / p.sum(0)
    matrix = dense_system(features.numpy(), distance, 0.99)
    for iterations in (3, 20):
        expected = np.stack([dense_cg(matrix, column, iterations) for column in seeds.numpy().T], axis=1)
        np.testing.assert_allclose(solved(features, seeds, distance, 0.99, iterations), expected, atol=1e-6)
        np.testing.assert_allclose(
            solved(features.float(), seeds.float(), distance, 0.99, iterations), expected, atol=2e-3
        )
    direct = np.linalg.solve(matrix, seeds.numpy())
    np.testing.assert_allclose(solved(features, seeds, distance, 0.99, 500), direct, atol=1e-5)
    assert np.abs(solved(features, seeds, distance, 0.99, 3) - direct).max() > 0.01


def test_the_benchmarks_plain_version_is_the_same_plca():
    features, p, truth = clustered(300)
    np.testing.assert_allclose(
        plain_system(features, 0.99).toarray(), dense_system(features.numpy(), "euclidean", 0.99), atol=1e-4
    )
    queue = LabelQueue(Plca(queue=200, neighbours=52, alpha=0.99, balance="full"), 50, 50, 6, features)
    for start in range(0, 300, 50):
        corrected = queue.correct(features[start : start + 50], p[start : start + 50], torch.arange(6))
    assert corrected.tolist() == plain_plca(features[50:], p[50:])[-50:].argmax(1).tolist()
    assert (corrected == truth[-50:]).sum() > (p.argmax(1) == truth)[-50:].sum() + 5


def test_only_full_balancing_breaks_a_stream_of_one_class():
    features, p, truth = clustered(1200)
    features, p = features[truth == 0], p[truth == 0]

    def accuracy(**settings):
        queue = LabelQueue(Plca(**settings), 8, 8, 6, features)
        labels = [queue.correct(*batch, torch.arange(6)) for batch in zip(features.split(8), p.split(8), strict=True)]
        return float((torch.cat(labels) == 0).float().mean())

    alone = float((p.argmax(1) == 0).float().mean())
    assert accuracy(alpha=0.99, balance="full") < alone < accuracy()


@pytest.mark.parametrize("remember", ["predicted", "corrected"])
def test_corrected_labels_are_stored_on_request_once_the_queue_is_full(remember):
    features, p, _ = clustered(30)
    queue = LabelQueue(Plca(queue=20, remember=remember), 10, 10, 6, features)
    for batch in zip(features.split(10), p.split(10), strict=True):
        queue.correct(*batch, torch.arange(6))
    assert (queue.state()["shares"][:, 0] == 1).tolist() == [False] * 20 + [remember == "corrected"] * 10


def test_a_state_is_the_same_under_either_distance():
    features, p, _ = clustered(30)
    by_angle, by_length = (LabelQueue(Plca(distance=name), 30, 30, 6, features) for name in ("cosine", "euclidean"))
    by_angle.correct(features, p, torch.arange(6))
    by_length.restore(by_angle.state())
    torch.testing.assert_close(by_length.state()["features"], features)


def test_copies_and_an_impossible_class_give_finite_labels():
    seeds = torch.tensor([[1.0, 1e-30, 0.0]]).expand(70, -1)
    found = solved(torch.ones(70, 12), seeds, "euclidean", 0.99, 20)
    assert np.isfinite(found).all()
    assert (found.argmax(1) == 0).all()


def test_the_loss_gradient_matches_autograd():
    logits, targets = (3 * seeded_randn(8, 5)).requires_grad_(), torch.eye(5)[[0, 0, 3, 0, 3, 1, 0, 0]]
    p = logits.detach().softmax(1)
    both_ways = -(targets * (logits.log_softmax(1) + logits.log_softmax(0))).sum() / 16
    (both_ways + (p * (p.log() - logits.log_softmax(1))).sum() / 8).backward()
    torch.testing.assert_close(loss_gradient(logits.detach(), targets), logits.grad)
