"""Shifts, which are choices of q(z | y), and the search for the worst one.

The bounded worst case is the lowest score if no bin of the nuisance grows past five times its share:

    Σ_y p(y) · min { Σ_z q(z) · score(y, z) : q(z) ≤ 5 p(z) }

The minimum fills q from the worst cell upward. Cells that were ranked on their own rows would look worse than they
are, so the ranking is cross-fitted: each fifth of the rows is weighted by the ranking of the other four. If the
bound is inactive there are at most five bins, and a report takes each stratum's lowest cell, as other tools do.

Here `scores` has a value for each row, and `shares` is p(y): each stratum's share in the metric.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np

from .cells import N_PARTS, Cells
from .small_cells import residuals, shrunk_means

_FOLDS = 5
_MOST_REPEATS, _MOST_RANKED_CELLS = 20, 2_000_000  # Repeats of the cross-fitting steady the estimate.


@dataclass(frozen=True)
class Shift:
    """Weights under which the rows stand for another association. Their weighted mean score is the shifted one."""

    row_weights: np.ndarray  # with sum 1
    mixture: np.ndarray  # p(y) · q(z | y), which is their sum in each cell
    mean_squares: np.ndarray  # of the mixture, over the folds' rankings if it was cross-fitted


def shift_to(cells: Cells, q: np.ndarray, shares: np.ndarray) -> Shift:
    """The shift to this q(z | y), restricted to the cells that have rows."""
    mixture = _with_shares(q * cells.is_filled, shares)
    return Shift(cells.row_weights(mixture), mixture, np.square(mixture))


def shift_to_lowest(cells: Cells, table: np.ndarray, shares: np.ndarray) -> Shift:
    """The shift that puts each stratum wholly in the cell where `table` is lowest."""
    lowest = np.where(cells.is_filled, table, np.inf).argmin(axis=1)
    return shift_to(cells, np.arange(cells.shape[1]) == lowest[:, None], shares)


def worst_shift(cells: Cells, scores: np.ndarray, shares: np.ndarray) -> Shift:
    """The shift of the bounded worst case, as a report shows it."""
    if cells.bound_is_inactive:
        return shift_to_lowest(cells, cells.means(scores), shares)
    return held_out_shift(cells, scores, shares)


def held_out_shift(cells: Cells, scores: np.ndarray, shares: np.ndarray) -> Shift:
    """A bad shift within the bound, in which no row's score has helped to choose its own weight."""
    ranked = cross_fitted_shift(cells, scores, shares, cells.caps, cells.parts)
    if cells.bound_is_inactive:
        return ranked
    # Among hundreds of small sites no cell has the rows to be ranked. So also try moving each stratum to the bins
    # where it is rarest, which is where a model that leans does worst. Half the caps are used, so that the estimate
    # does not rest on cells with one row. For such a model at 400 sites of 20 rows, this cuts the bias from 3.2 points
    # to 0.6.
    rare = shift_to(cells, worst_mixture(cells.prevalence, cells.caps / 2 * cells.is_filled), shares)
    difference = ranked.row_weights - rare.row_weights
    return rare if difference @ scores > 2 * np.linalg.norm(difference * residuals(cells, scores)) else ranked


def cross_fitted_shift(
    cells: Cells, scores: np.ndarray, shares: np.ndarray, caps: np.ndarray, parts: np.ndarray
) -> Shift:
    """Weight each fold's rows by the worst mixture on the other folds. The folds are made of the rows' `parts`."""
    size, caps = cells.counts.size, caps * cells.is_filled
    is_held_out = _held_out_parts(int(np.clip(_MOST_RANKED_CELLS // (_FOLDS * size), 1, _MOST_REPEATS)))
    in_parts = parts * size + cells.codes

    def training_sums(values: np.ndarray) -> np.ndarray:
        by_part = np.bincount(in_parts, values, N_PARTS * size).reshape(N_PARTS, size)
        return ((1 - is_held_out) @ by_part).reshape(-1, *cells.shape)

    weights = cells.row_weights(cells.kish_sizes)
    sizes = training_sums(weights)
    # Cells are shrunk by their average size, since their size in one fold reveals how many rows are held out.
    means = shrunk_means(training_sums(weights * scores) / sizes.clip(1e-300), sizes, sizes.mean(axis=0))
    mixtures = _with_shares(worst_mixture(means, caps), shares)
    of_rows = (is_held_out.T @ mixtures.reshape(-1, size)).ravel()[in_parts]
    # Add 1e-9 so that no stratum has zero total weight, even if no ranking chose any of its rows.
    row_weights = (of_rows + 1e-9 * cells.of_rows(caps)) * cells.row_weights(np.ones(cells.shape))
    row_weights *= (shares / np.bincount(cells.strata, row_weights))[cells.strata]
    return Shift(row_weights, cells.sums(row_weights), np.square(mixtures).mean(axis=0))


def worst_mixture(scores: np.ndarray, caps: np.ndarray) -> np.ndarray:
    """The q ≤ caps with sum 1 that has the lowest mean score, along the last axis."""
    order = np.argsort(scores, axis=-1, kind="stable")
    room = np.take_along_axis(np.broadcast_to(caps, scores.shape), order, axis=-1)
    q = np.empty(scores.shape)
    np.put_along_axis(q, order, np.diff(np.minimum(room.cumsum(axis=-1), 1), prepend=0), axis=-1)
    return q


def _with_shares(q: np.ndarray, shares: np.ndarray) -> np.ndarray:
    return shares[:, None] * q / q.sum(axis=-1, keepdims=True)


@cache
def _held_out_parts(repeats: int) -> np.ndarray:
    """A row for each fold of each repeat, with a 1 for the parts that it holds out."""
    folds = np.random.default_rng(0).permuted(np.tile(np.arange(N_PARTS) % _FOLDS, (repeats, 1)), axis=1)
    return (folds[:, None, :] == np.arange(_FOLDS)[:, None]).reshape(-1, N_PARTS).astype(float)
