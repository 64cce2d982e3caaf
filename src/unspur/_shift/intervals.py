"""Confidence intervals for a model's score under a shift, for its worst cases, and for its gain over another model.

Under any one shift the score is a weighted mean, with a cluster-robust variance. A worst case is a minimum over
shifts, which the bootstrap gets wrong when cells tie, as they do for a robust model. So its ends are found apart:

- Any shift that was chosen on other rows scores at least the minimum, and so gives the upper end.
- The lower end must allow for bad cells that the estimate missed.
"""

import numpy as np
from scipy.special import ndtri, stdtrit

from .cell_scores import CellScores
from .cells import FEWEST_ROWS_A_CELL, MOST_GROWTH, Cells, random_parts
from .estimate import TAIL, Estimate, WorstCase, limits
from .metric import Metric
from .shifts import Shift, cross_fitted_shift, shift_to, shift_to_lowest, worst_mixture
from .small_cells import posterior_draws, shrunk_means

# An estimate is reported as a range if more than this share of it could lie in empty cells, or in tiny strata.
_MOST_UNKNOWN = 0.1
_MOST_IN_TINY_CELLS = 0.02  # The same for the strata that have a tiny cell, where the bound is inactive.
_FEWEST_EXPECTED = 3  # An empty cell means something if this many rows or groups were expected in it.
# The variance of a worst case is raised, since other rows would also have chosen other cells. Without this factor,
# or without `_influence_of_caps`, 90% intervals with one small, bad site covered in about 87% of simulations.
RANKING_FACTOR = 1.2


def estimate(metric: Metric, value: float, low: float, high: float) -> Estimate:
    # Row scores can be adjusted for the label or linearised, so their mean can leave the metric's range.
    value = float(np.clip(value, metric.floor, metric.ceiling))
    low, high = max(min(low, value), metric.floor), min(max(high, value), metric.ceiling)
    return {"value": value, "low": float(low) if np.isfinite(low) else None, "high": float(high)}


def under_shift(scores: CellScores, q: np.ndarray) -> Estimate:
    """The score under this q(z | y). The value is over the cells that have rows, and the others widen the interval."""
    cells, metric, means = scores.cells, scores.metric, scores.stratum_means(q)
    value, (low, high) = scores.shares @ means, _shift_limits(scores, shift_to(cells, q, scores.shares))
    if cells.is_filled.all():
        return estimate(metric, value, low, high)
    unknown = scores.shares * (q * ~cells.is_filled).sum(axis=1)
    low, high = low - unknown @ (means - _scores_if_empty(scores)), high + unknown @ (metric.ceiling - means)
    return {**estimate(metric, value, low, high), "is_figure": bool(unknown.sum() <= _MOST_UNKNOWN)}


def worst_case(scores: CellScores, n_tried: int = 1, tail: float = TAIL) -> WorstCase:
    """The unbounded worst case. `n_tried` is the number of binnings of which this one looked worst.

    `tail` is the error rate of the lower end, which that search does not raise.
    """
    cells, metric = scores.cells, scores.metric
    high = _shift_limits(scores, _held_out_worst_shift(scores), TAIL / n_tried, is_ranked=True)[1]
    # The lower limit of the truly worst cells is valid, and so is that of the cells whose limits are lowest.
    doubtful = shift_to_lowest(cells, scores.cell_intervals[0], scores.shares)
    low = min(_shift_limits(scores, shift, tail)[0] for shift in (doubtful, scores.worst_shift))
    if (has_empty := ~cells.is_filled.all(axis=1)).any():  # Such a stratum could fall to the floor.
        falls = scores.shares * (scores.stratum_means(doubtful.mixture) - metric.floor)
        low = low - falls[has_empty].sum() if metric.is_mean else metric.floor
    return {**estimate(metric, scores.worst_case, low, high), "is_figure": cells.are_large_enough}


def bounded_worst_case(scores: CellScores, n_tried: int = 1, tail: float = TAIL) -> WorstCase:
    cells, shares = scores.cells, scores.shares
    if cells.bound_is_inactive:
        in_tiny_cells = shares @ (cells.units.min(axis=1) < FEWEST_ROWS_A_CELL)
        return {**worst_case(scores, n_tried, tail), "is_figure": bool(in_tiny_cells <= _MOST_IN_TINY_CELLS)}
    value, shift, of_caps = scores.bounded_worst_case, scores.bounded_shift, _influence_of_caps(scores)
    below = scores.under(shift) - _shift_limits(scores, shift, tail, True, of_caps)[0]
    above = _shift_limits(scores, shift, TAIL / n_tried, True, of_caps)[1] - scores.under(shift)

    # Noise hides which small cells are worst, so the estimate is biased upward. The posterior shows by how much.
    is_unknown = _is_unknown(cells)
    median, lowest = np.quantile(_posterior_of_minimum(scores, is_unknown), [0.5, tail])
    low = min(lowest, min(value, median) - below)
    high = max(value, _ranked_at_other_times(scores)) + above

    unknown = np.minimum(is_unknown @ cells.caps, 1) + (cells.stratum_units < FEWEST_ROWS_A_CELL)
    return {**estimate(scores.metric, value, low, high), "is_figure": bool(shares @ unknown <= _MOST_UNKNOWN)}


def gain_today(ours: CellScores, other: CellScores) -> Estimate:
    """Our score less the other model's, on the same rows."""
    margin = _paired_margin(ours, ours.no_shift, other, other.no_shift)
    return _difference(ours.today - other.today, margin, margin)


def gain_in_worst_case(ours: CellScores, other: CellScores) -> Estimate:
    """The lowest of several noisy cells is biased downward, by at most its distance from the held-out estimate."""
    margin = _paired_margin(ours, ours.worst_shift, other, other.worst_shift)
    our_bias, other_bias = (
        max(each.under(_held_out_worst_shift(each)) - each.worst_case, 0) for each in (ours, other)
    )
    return _difference(ours.worst_case - other.worst_case, margin + other_bias, margin + our_bias)


def gain_in_bounded_worst_case(ours: CellScores, other: CellScores) -> Estimate:
    if ours.cells.bound_is_inactive and other.cells.bound_is_inactive:
        return gain_in_worst_case(ours, other)
    margin = _paired_margin(ours, ours.bounded_shift, other, other.bounded_shift)
    return _difference(ours.bounded_worst_case - other.bounded_worst_case, margin, margin)


def _paired_margin(ours: CellScores, our_shift: Shift, other: CellScores, other_shift: Shift) -> float:
    """The margin of error of the difference between two scores of the same rows."""
    influence = ours.influence(our_shift) - other.influence(other_shift)
    weights = our_shift.row_weights + other_shift.row_weights
    return _quantile(other, TAIL) * float(np.sqrt(other.dependence.variance(influence, weights)))


def _difference(value: float, below: float, above: float) -> Estimate:
    return {"value": value, "low": value - below, "high": value + above}


def _shift_limits(
    scores: CellScores,
    shift: Shift,
    tail: float = TAIL,
    is_ranked: bool = False,
    of_caps: np.ndarray | float = 0,
) -> tuple[float, float]:
    # The cluster-robust variance misses a cluster that sets its cell's mean, and a few residuals can all be small by
    # chance. The cells' own variances miss neither, but ignore the correlation between cells.
    robust = scores.dependence.robust_variance(scores.influence(shift) + of_caps)
    variance = max(robust, float(np.vdot(shift.mean_squares, scores.variances)))
    variance *= (RANKING_FACTOR if is_ranked else 1) * np.square(_quantile(scores, tail) / ndtri(tail))
    size = 1 / np.vdot(shift.mean_squares, 1 / scores.sizes)
    value = np.array(scores.under(shift))
    low, high = limits(
        scores.metric, value, variance + scores.variance_from_labels(shift), size, tail, scores.skewness
    )
    if scores.metric.is_share and not is_ranked:
        # A tiny cell at 0% has a large variance, but it cannot be any lower than its own limit. The limits of
        # cells that were ranked lowest would be biased.
        ends = scores.cell_intervals if tail == TAIL else scores.cell_limits(tail)
        low_of_cells, high_of_cells = (np.vdot(shift.mixture, end) for end in ends)
        low, high = np.maximum(low, low_of_cells), np.minimum(high, high_of_cells)
    return float(low), float(high)


def _quantile(scores: CellScores, tail: float) -> float:
    """The normal quantile, or Student's if the rows come in clusters."""
    clusters = scores.dependence.clusters
    return -float(ndtri(tail) if clusters is None else stdtrit(max(clusters.max(), 2), tail))


def _held_out_worst_shift(scores: CellScores) -> Shift:
    """Tiny cells would only widen its interval, so they are left out wherever a stratum has larger ones."""
    cells = scores.cells
    caps = cells.units >= np.minimum(cells.units.max(axis=1, keepdims=True), FEWEST_ROWS_A_CELL)
    return cross_fitted_shift(cells, scores.rows, scores.shares, caps.astype(float), cells.parts)


def _influence_of_caps(scores: CellScores) -> np.ndarray:
    """The caps are estimates too. Each row raises its bin's cap, which displaces the best cell still in the mixture."""
    cells = scores.cells
    means = shrunk_means(scores.means, cells.kish_sizes)
    best_in_mixture = means.max(
        axis=1, where=worst_mixture(means, cells.caps) > 0, initial=-np.inf, keepdims=True
    )
    effects = (MOST_GROWTH * scores.shares @ np.minimum(means - best_in_mixture, 0))[cells.bins.codes]
    weights = cells.weights / cells.weights.sum()
    return weights * (effects - weights @ effects)


def _posterior_of_minimum(scores: CellScores, is_unknown: np.ndarray) -> np.ndarray:
    """Draws of the true bounded worst case."""
    draws = posterior_draws(scores.cells, scores.rows, scores.sizes)
    draws = np.where(is_unknown, _scores_if_empty(scores)[:, None], draws)
    draws = draws.clip(scores.metric.floor, scores.metric.ceiling)
    return (worst_mixture(draws, scores.cells.caps) * draws).sum(axis=2) @ scores.shares


def _ranked_at_other_times(scores: CellScores) -> float:
    """The bounded worst case with each period held out whole, since a run of errors makes its own cells rank worst.

    With a drifting date as the nuisance, the upper end was otherwise too low in 15% of simulations, against 8%.
    """
    cells, periods = scores.cells, scores.dependence.clusters
    if periods is None or not scores.dependence.is_serial:
        return scores.bounded_worst_case
    return scores.under(
        cross_fitted_shift(cells, scores.rows, scores.shares, cells.caps, random_parts(periods))
    )


def _is_unknown(cells: Cells) -> np.ndarray:
    """The empty cells, except those of bins so small that chance alone would leave them empty."""
    expected = cells.units.sum(axis=0) * cells.stratum_units[:, None] / cells.stratum_units.sum()
    empty_by_chance = np.exp(-expected).sum(axis=1, keepdims=True)  # The counts are roughly Poisson.
    are_too_many = (~cells.is_filled).sum(axis=1, keepdims=True) > 2 * empty_by_chance + 3
    return ~cells.is_filled & ((expected >= _FEWEST_EXPECTED) | are_too_many)


def _scores_if_empty(scores: CellScores) -> np.ndarray:
    """How bad an empty cell may be, in each stratum: an accuracy of 0, or else the mean of its worst 5% of rows."""
    if scores.metric.is_share:
        return np.zeros(len(scores.shares))
    by_stratum = (scores.rows[scores.cells.strata == stratum] for stratum in range(len(scores.shares)))
    return np.array([rows[rows <= np.quantile(rows, 0.05)].mean() for rows in by_stratum])
