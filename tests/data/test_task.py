import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import log_loss, mean_squared_error

from unspur._data.ranks import quantile_bins
from unspur._data.task import Classification, Regression, as_scores


def draw(task, seed=0):
    rng = np.random.default_rng(seed)
    if not task.has_classes:
        return rng.normal(size=(50, 1)), rng.normal(size=50), rng.random(50)
    return as_scores(rng.normal(size=(50, task.n_classes))), np.arange(50) % task.n_classes, rng.random(50)


@pytest.mark.parametrize("task", [Classification(2), Classification(4), Regression()], ids=repr)
def test_the_loss_of_the_predictions_is_scikit_learns_and_the_constant_minimises_it(task):
    scores, target, weights = draw(task)
    peer = log_loss if task.has_classes else mean_squared_error
    expected = peer(target, task.predictions(scores, None), sample_weight=weights)
    assert scores.shape[1] == task.n_outputs
    assert np.average(task.losses(scores, target), weights=weights) == pytest.approx(expected)

    best = np.tile(task.constant(target, weights), (50, 1))
    for step in 0.01 * scores[:5]:
        assert weights @ task.losses(best, target) < weights @ task.losses(best + step, target)


@pytest.mark.parametrize("n_classes", [2, 4])
def test_a_prior_multiplies_the_odds_and_a_margin_is_positive_where_the_row_is_right(n_classes):
    task, prior = Classification(n_classes), np.arange(1, n_classes + 1) / sum(range(n_classes + 1))
    scores, target, _ = draw(task)
    equal, shifted = task.predictions(scores, None), task.predictions(scores, prior)
    assert shifted[:, 1] / shifted[:, 0] == pytest.approx(2 * equal[:, 1] / equal[:, 0])
    assert np.array_equal(task.margins(scores, target) > 0, equal.argmax(axis=1) == target)


@given(st.lists(st.integers(-9, 9), min_size=1, max_size=40), st.integers(1, 6))
def test_each_range_is_named_for_its_own_lowest_and_highest_value(values, n_bins):
    values = np.array(values, dtype=float)
    codes, names = quantile_bins(values, n_bins)
    assert len(names) == codes.max() + 1 <= n_bins
    for code, name in enumerate(names):
        ends = [float(end) for end in name.split(" to ")]
        assert (ends[0], ends[-1]) == (values[codes == code].min(), values[codes == code].max())
