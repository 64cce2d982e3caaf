"""The limits of a mean, the posterior of small cells and the rule for a verdict, against known answers."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest, chi2

from unspur import audit
from unspur._data.label import read_label
from unspur._shift.bins import Bins
from unspur._shift.catalogue import NegMeanSquaredError
from unspur._shift.cells import Cells
from unspur._shift.estimate import limits
from unspur._shift.small_cells import posterior_draws
from unspur._shift.verdict import verdict


@given(st.integers(1, 200), st.floats(0, 1))
def test_a_cells_interval_is_clopper_and_pearsons(n_rows, share):
    right = round(share * n_rows)
    y, site = np.repeat([0, 0, 1, 1], [n_rows, 50, 50, 50]), np.repeat(list("abab"), [n_rows, 50, 50, 50])
    prediction = np.append(np.arange(n_rows) >= right, y[n_rows:]).astype(int)
    cell = audit(y, prediction, nuisance=site).to_dict()["model"]["cells"][0]["score"]
    assert (cell["low"], cell["high"]) == pytest.approx(binomtest(right, n_rows).proportion_ci(0.9), abs=1e-6)


def test_the_limits_of_a_squared_error_are_those_of_a_normal_variance():
    loss, n_rows = 3.0, 12
    low, high = limits(
        NegMeanSquaredError(), np.array(-loss), np.array(2 * loss**2 / n_rows), np.array(n_rows), 0.05
    )
    assert [-low, -high] == pytest.approx(loss * n_rows / chi2.ppf([0.05, 0.95], n_rows))


@pytest.mark.parametrize(("tau", "rows_a_cell"), [(0.0, 5), (0.5, 5), (0.5, 200)])
def test_the_posterior_recovers_the_spread_between_cells_however_noisy_their_means(tau, rows_a_cell):
    rng = np.random.default_rng(0)
    y, z = np.divmod(np.repeat(np.arange(600), rows_a_cell), 300)
    truth = rng.normal(0, tau, (2, 300))
    cells = Cells.of(read_label(y), Bins(z, tuple(map(str, range(300))), "levels"), np.ones(len(y)))
    draws = posterior_draws(cells, rng.normal(truth[y, z]), cells.kish_sizes)
    assert draws.std(axis=2).mean() == pytest.approx(tau, abs=0.13 if tau == 0 else 0.05)
    if tau:
        low, high = np.quantile(draws, [0.05, 0.95], axis=0)
        assert np.mean((low < truth) & (truth < high)) == pytest.approx(0.9, abs=0.04)


@pytest.mark.parametrize(
    ("low", "high", "expected"),
    [
        (0.03, 0.05, "found"),
        (0.03, None, "found"),
        (0.01, 0.09, "ruled out"),
        (None, 0.09, "ruled out"),
        (0.01, 0.11, "undecided"),
        (None, None, "undecided"),
    ],
)
def test_an_effect_is_found_above_a_fifth_of_the_margin_and_ruled_out_below_it(low, high, expected):
    assert verdict(low, high, 0.10) == expected
