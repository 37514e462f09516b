import numpy as np
import pytest
import torch
from torchmetrics.functional.classification import binary_average_precision

from tpt_fast.evaluate.metrics import average_precision, calibration_error, paired_difference


def test_calibration_error_weighs_bins_by_their_size():
    sure = [{"score": 1.0, "correct": correct} for correct in (True, True, False)]
    unsure = [{"score": 0.4, "correct": True}]
    assert calibration_error(sure + unsure) == pytest.approx(3 / 4 * 1 / 3 + 1 / 4 * 0.6)


@pytest.mark.parametrize("count", [40, 500])
def test_the_interval_covers_the_true_gain(count):
    rng, covered, widths = np.random.default_rng(0), 0, []
    for _ in range(1000):
        draw = rng.random(count)  # wins 6% of the pictures and loses 2%
        gain, error = paired_difference((draw > 0.02) & (draw < 0.7), draw < 0.64)
        covered += abs(gain - 0.04) <= error
        widths.append(error)
    assert covered >= 930
    assert np.mean(widths) < 0.7 / count**0.5  # an unpaired interval would be 1.3 / √n


@pytest.mark.parametrize("seed", range(5))
def test_average_precision_is_the_usual_one_with_ties_and_falls_with_unlisted_positives(seed):
    rng = np.random.default_rng(seed)
    is_there = rng.random(60) < 0.3
    chances = ((rng.random(60) + 0.3 * is_there) / 1.3).round(1)
    expected = float(binary_average_precision(torch.tensor(chances), torch.tensor(is_there)))
    assert average_precision(chances, is_there, is_there.sum()) == pytest.approx(expected, abs=1e-6)
    assert average_precision(chances, is_there, 2 * is_there.sum()) == pytest.approx(expected / 2, abs=1e-6)
