"""The bounded worst case, against linear programming and simulation."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import linprog

from unspur._data.label import read_label
from unspur._shift.bins import Bins
from unspur._shift.cells import Cells
from unspur._shift.shifts import worst_mixture, worst_shift

HALVES = np.full(2, 0.5)


def cells_of(y, z):
    bins = Bins(z, tuple(map(str, range(z.max() + 1))), "levels")
    return Cells.of(read_label(y), bins, np.ones(len(y)))


@given(st.integers(0, 10_000), st.integers(2, 40))
def test_filling_from_the_worst_cell_solves_the_linear_programme(seed, n_levels):
    rng = np.random.default_rng(seed)
    scores, caps = rng.random(n_levels), 5 * rng.dirichlet(np.full(n_levels, 0.5))
    best = linprog(scores, A_eq=np.ones((1, n_levels)), b_eq=[1], bounds=[(0, cap) for cap in caps])
    mix = worst_mixture(scores, caps)
    assert mix @ scores == pytest.approx(best.fun, abs=1e-6)
    assert (mix <= caps + 1e-12).all()


def test_a_bad_level_takes_five_times_its_share():
    y, z = np.divmod(np.arange(40_000) % 40, 20)
    scores = np.where((y == 1) & (z == 7), 0.0, 1.0)
    shift = worst_shift(cells_of(y, z), scores, HALVES)
    assert shift.row_weights @ scores == pytest.approx(1 - 0.25 / 2, abs=0.005)
    assert shift.mixture.sum(axis=1) == pytest.approx(HALVES)


def test_tied_cells_do_not_bias_it_down_as_they_do_a_ranking_on_the_same_rows():
    rng, ours, naive = np.random.default_rng(0), [], []
    y, z = np.divmod(np.arange(2000) % 100, 50)
    cells = cells_of(y, z)
    for _ in range(40):
        right = 1.0 * (rng.random(2000) < 0.8)
        means = cells.means(right)
        ours.append(worst_shift(cells, right, HALVES).row_weights @ right)
        naive.append((worst_mixture(means, cells.caps) * means).sum() / 2)
    assert np.mean(ours) == pytest.approx(0.8, abs=0.012)
    assert np.mean(naive) < 0.7


def test_sites_too_small_to_rank_are_taken_by_the_rarity_of_the_class():
    rng = np.random.default_rng(0)
    z = rng.integers(400, size=8000)
    y = (rng.random(8000) < np.where(z % 2, 0.8, 0.2)).astype(int)
    right = 1.0 * (rng.random(8000) < np.where(y == z % 2, 0.9, 0.6))
    assert worst_shift(cells_of(y, z), right, HALVES).row_weights @ right == pytest.approx(0.6, abs=0.04)
