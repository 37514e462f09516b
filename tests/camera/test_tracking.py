from types import SimpleNamespace

import numpy as np
import pytest
import torch

from tests.support import seeded_randn
from tpt_fast.camera.tracking import Confirmation, Stillness


def answer(index, score=0.99):
    scores = np.where(np.arange(3) == index, score, 1 - score)
    return SimpleNamespace(labels="abc", label="abc"[index], index=index, score=score, scores=scores)


def changes(pictures, last=None, interval=0.01):
    stillness = Stillness(12)
    clipped = (picture.clamp(0, 255).byte() for picture in pictures)
    return [n for n, picture in enumerate(clipped) if stillness.has_changed(picture, n * interval, last or answer(0))]


@pytest.fixture
def scene(frames):
    return torch.tensor(frames["coffee"]).float() * 0.85


def test_noise_and_exposure_are_no_change_but_dusk_is(scene):
    assert changes(scene * (1 + n / 100) + 8 * seeded_randn(*scene.shape, seed=n) for n in range(10)) == [0]
    assert len(changes(scene * (1 - n / 100) for n in range(70))) > 2


@pytest.mark.parametrize("light", [1, 0.15])
def test_a_small_thing_that_fades_in_slowly_is_noticed(scene, light):
    def faded(share):
        picture = scene.clone()
        picture[:12, -20:] *= 1 - share
        return light * picture

    assert 1 < len(changes(faded(n / 100) for n in range(101))) < 20


def test_a_close_call_is_looked_at_again_sooner(scene):
    assert changes([scene] * 12, interval=1) == [0, 10]
    assert changes([scene] * 6, answer(0, 0.55), interval=0.5) == [0, 2, 4]


@pytest.mark.parametrize(
    ("labels", "score", "expected"),
    [
        ("000110001110", 0.99, {2: 0, 10: 8}),
        ("000121212", 0.99, {2: 0, 7: 3}),
        ("000" + "1" * 6, 0.55, {2: 0}),
        ("000" + "1" * 12, 0.55, {2: 0, 12: 3}),
    ],
)
def test_a_change_needs_frames_in_a_row_and_more_of_them_if_they_are_close(labels, score, expected):
    confirmation = Confirmation(3)
    found = {n: confirmation.confirms(answer(int(label), score), n) for n, label in enumerate(labels)}
    assert {n: since for n, since in found.items() if since is not None} == expected
