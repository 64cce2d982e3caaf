import numpy as np
import pytest
from scipy.signal import lfilter

from unspur import nuisance_weights
from unspur._shift.dependence import Dependence, file_order, intraclass_correlation, of_errors

pytestmark = pytest.mark.filterwarnings("ignore::unspur.UnspurWarning")
ONE = np.zeros(6000, dtype=int)


@pytest.mark.parametrize("correlation", [0, 0.3, 0.8])
def test_the_correlation_is_found_among_groups_of_very_unequal_size(correlation):
    rng = np.random.default_rng(0)
    groups = np.repeat(np.arange(600), [2000, 1000, *rng.integers(1, 9, size=598)])
    shared, own = rng.normal(size=600)[groups], rng.normal(size=len(groups))
    values = np.sqrt(correlation) * shared + np.sqrt(1 - correlation) * own
    assert intraclass_correlation(values, groups) == pytest.approx(correlation, abs=0.06)


def test_the_design_effect_is_that_of_the_covariance_matrix():
    rng = np.random.default_rng(0)
    groups, weights = rng.integers(5, size=40), rng.random(40)
    covariance = 0.4 * (groups[:, None] == groups) + 0.6 * np.eye(40)
    expected = weights @ covariance @ weights / (weights @ weights)
    assert Dependence(groups, 0.4).design_effect(weights) == pytest.approx(expected)


def test_drift_is_found_along_the_rows_times():
    rng = np.random.default_rng(0)
    errors, order = lfilter([1], [1, -0.8], rng.normal(size=6000)), rng.permutation(6000)
    found = of_errors(errors[order], ONE, ONE, None, order)
    assert found.design_effect(np.ones(6000)) == pytest.approx(1.8 / 0.2, rel=0.5)
    assert of_errors(errors[order], ONE, ONE, None, np.arange(6000)).clusters is None


def test_independent_rows_and_rows_sorted_by_score_are_not_taken_for_drift():
    rng = np.random.default_rng(0)
    draws = [1.0 * (rng.random(6000) < 0.8) for _ in range(60)]
    assert sum(of_errors(right, ONE, ONE, None, np.arange(6000)).is_serial for right in draws) <= 2
    assert file_order(np.sort(draws[0]), ONE) is None
    assert file_order(draws[0], ONE) is not None


def test_a_patients_rows_weigh_as_one_and_a_hospitals_patients_in_full():
    rng = np.random.default_rng(0)
    groups = np.repeat(np.arange(300), [900, *rng.integers(1, 6, size=299)])
    site = rng.integers(2, size=300)[groups]

    def share_of_the_largest(y):
        return nuisance_weights(y, site, groups=groups)[groups == 0].sum() / len(groups)

    assert share_of_the_largest(rng.integers(2, size=300)[groups]) < 0.01
    assert share_of_the_largest(rng.integers(2, size=len(groups))) == pytest.approx(0.5, abs=0.06)
