import numpy as np
import pytest

from benchmarks.common.measures import (
    bounded_worst_case,
    calibration_errors,
    equal_cell_weights,
    flip_scores,
    lowest_mixture,
    worst_of_large_cells,
)


def test_flip_scores_mix_the_cells_whatever_their_sizes():
    rows = []
    for y, z, size, right in [(0, 0, 10, 9), (0, 1, 20, 10), (1, 0, 50, 40), (1, 1, 5, 3)]:
        rows += [(y, y, z)] * right + [(y, 1 - y, z)] * (size - right)
    assert flip_scores(*np.transpose(rows)) == pytest.approx(
        {"train_like": 0.9 * 0.75 + 0.1 * 0.65, "flipped": 0.1 * 0.75 + 0.9 * 0.65, "worst_case": 0.55}
    )


def test_an_empty_cell_has_no_score():
    with pytest.raises(ValueError, match="no row"):
        flip_scores([0, 1, 1], [0, 1, 1], [0, 0, 1])


def test_equal_cell_weights():
    assert equal_cell_weights([0, 0, 0, 1], [0, 0, 1, 1]) == pytest.approx([2 / 3, 2 / 3, 4 / 3, 4 / 3])


@pytest.mark.parametrize("gap", [0, 0.1])
def test_debiased_calibration_finds_the_true_gap_in_small_weighted_samples(gap):
    rng = np.random.default_rng(0)
    draws = [
        calibration_errors(rng.random(300) < p + gap, p, rng.choice([1, 5], 300))
        for p in rng.uniform(0.1, 0.9, size=(500, 300))
    ]
    assert np.mean([draw["calibration_squared"] for draw in draws]) == pytest.approx(gap**2, abs=0.001)
    assert np.mean([draw["calibration_binned"] for draw in draws]) > 0.06


def test_the_measures_of_a_model_that_fails_one_class_at_one_site_in_twenty():
    y, z = np.divmod(np.arange(20_000) % 40, 20)
    right = ~((y == 1) & (z == 3))
    assert lowest_mixture(np.arange(20) != 3, np.full(20, 0.05)) == pytest.approx(0.75)
    assert bounded_worst_case(y, right, z) == pytest.approx(0.875, abs=0.01)
    assert worst_of_large_cells(y, right, z) == 0.5
