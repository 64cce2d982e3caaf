"""The bounded worst case, against linear programming and simulation."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import linprog

from unspur._shift.bins import Bins
from unspur._shift.cells import Cells, deal, fill

HALVES = np.full(2, 0.5)


def cells_of(y, z):
    bins = Bins(z, tuple(map(str, range(z.max() + 1))), "levels")
    return Cells(y, bins, np.ones(len(y)), deal(np.arange(len(y))))


@given(st.integers(0, 10_000), st.integers(2, 40))
def test_filling_from_the_worst_cell_solves_the_linear_programme(seed, n_levels):
    rng = np.random.default_rng(seed)
    scores, caps = rng.random(n_levels), 5 * rng.dirichlet(np.full(n_levels, 0.5))
    best = linprog(scores, A_eq=np.ones((1, n_levels)), b_eq=[1], bounds=[(0, cap) for cap in caps])
    mix = fill(scores, caps)
    assert mix @ scores == pytest.approx(best.fun, abs=1e-6)
    assert (mix <= caps + 1e-12).all()


def test_a_bad_level_takes_five_times_its_share():
    y, z = np.divmod(np.arange(40_000) % 40, 20)
    scores = np.where((y == 1) & (z == 7), 0.0, 1.0)
    shift = cells_of(y, z).worst_shift(scores, HALVES)
    assert shift.value == pytest.approx(1 - 0.25 / 2, abs=0.005)
    assert shift.row_weights @ scores == shift.value


def test_tied_cells_do_not_bias_it_down_as_they_do_a_ranking_on_the_same_rows():
    rng, ours, naive = np.random.default_rng(0), [], []
    y, z = np.divmod(np.arange(2000) % 100, 50)
    cells = cells_of(y, z)
    for _ in range(40):
        right = 1.0 * (rng.random(2000) < 0.8)
        means = cells.means(right)
        ours.append(cells.worst_shift(right, HALVES).value)
        naive.append((fill(means, cells.caps) * means).sum() / 2)
    assert np.mean(ours) == pytest.approx(0.8, abs=0.012)
    assert np.mean(naive) < 0.7


def test_sites_too_small_to_rank_are_taken_by_the_rarity_of_the_class():
    rng = np.random.default_rng(0)
    z = rng.integers(400, size=8000)
    y = (rng.random(8000) < np.where(z % 2, 0.8, 0.2)).astype(int)
    right = 1.0 * (rng.random(8000) < np.where(y == z % 2, 0.9, 0.6))
    assert cells_of(y, z).worst_shift(right, HALVES).value == pytest.approx(0.6, abs=0.04)
