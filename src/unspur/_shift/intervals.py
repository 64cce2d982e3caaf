"""Intervals for mixtures of cells, for their worst case, and for the gain of one model over another.

The minimum cannot be bootstrapped: when a model holds, its cells tie, and the lowest estimate is biased.
"""

from functools import cache

import numpy as np
from scipy.optimize import brentq
from scipy.stats import norm

from .cell_scores import CellStats
from .estimate import CONFIDENCE, Estimate, WorstCase
from .metric import Metric

TAIL = (1 - CONFIDENCE) / 2
Z = float(norm.isf(TAIL))
MOST_UNKNOWN = 0.1  # the share of a shift that may lie in empty cells, for its score to be a figure
_MOST_DRAWS, _FEWEST_DRAWS, _MOST_DRAWN_VALUES = 4000, 100, 1_000_000


def estimate(
    stats: CellStats, value: float, low: float, high: float, mix: np.ndarray | None = None
) -> Estimate:
    """The ends are for these rows' labels. With the shift's `mix`, they widen by the labels' own error."""
    if mix is not None:
        margin = Z * np.sqrt(stats.variance_by_labels(mix))
        low, high = (
            value - np.hypot(max(value - low, 0), margin),
            value + np.hypot(max(high - value, 0), margin),
        )
    # Row scores are adjusted for the label, or are a tangent, so their mean in a cell can leave the metric's range.
    value = float(np.clip(value, stats.metric.floor, stats.metric.ceiling))
    low, high = max(min(low, value), stats.metric.floor), min(max(high, value), stats.metric.ceiling)
    return {"value": float(value), "low": float(low) if np.isfinite(low) else None, "high": float(high)}


def row_errors(scores: np.ndarray, strata: np.ndarray, weights: np.ndarray, metric: Metric) -> np.ndarray:
    """Each row's part in the sampling error of the metric on these rows."""
    totals = np.bincount(strata, weights)
    means = np.bincount(strata, weights * scores) / totals
    return weights * (metric.stratum_shares(totals) / totals)[strata] * (scores - means[strata])


def mixture(stats: CellStats, shift: np.ndarray) -> Estimate:
    """The score if each stratum had these shares of the bins.

    The value is over the cells that have rows. The others widen the interval by their share.
    """
    shares, known = stats.cell_means.shares, (shift * stats.filled).sum(axis=1)
    mix = shares[:, None] * shift * stats.filled
    value = float(np.vdot(mix / known[:, None], stats.means))
    margin = Z * np.sqrt(np.vdot(mix**2, stats.variances) * stats.inflation(mix))
    # Over many small cells the pseudo-rows' pull would add up, while the error does not. So a stratum gets one set.
    n_cells = np.square(mix.sum(axis=1)) / np.square(mix).sum(axis=1)
    pulls = (mix * (stats.centres - stats.means)).sum(axis=1) / n_cells
    centre = float(np.vdot(mix, stats.means) + np.clip(pulls.sum(), -margin / 2, margin / 2))
    if stats.filled.all():
        return estimate(stats, value, centre - margin, centre + margin, mix)
    unknown = shares * (1 - known)
    low, high = (
        centre - margin + unknown @ stats.lowest,
        centre + margin + unknown.sum() * stats.metric.ceiling,
    )
    return {**estimate(stats, value, low, high, mix), "is_figure": bool(unknown.sum() <= MOST_UNKNOWN)}


def cell(stats: CellStats, at: tuple[int, int]) -> Estimate:
    margin = Z * np.sqrt(stats.variances[at])
    return estimate(stats, stats.means[at], stats.centres[at] - margin, stats.centres[at] + margin)


def worst_mix(stats: CellStats) -> np.ndarray:
    """Each class's share, placed on its worst cell."""
    mix = np.zeros(stats.means.shape)
    mix[np.arange(len(mix)), np.nanargmin(stats.cell_means.means, axis=1)] = stats.cell_means.shares
    return mix


def worst_case(stats: CellStats, n_tried: int = 1) -> WorstCase:
    """`n_tried` is the number of binnings of which this one looked worst."""
    variances = stats.variances * stats.inflation(worst_mix(stats))
    bounds = estimate(
        stats,
        stats.cell_means.worst_case,
        _lower_bound(stats, variances),
        _upper_bound(stats, variances, n_tried),
        worst_mix(stats),
    )
    return {**bounds, "is_figure": stats.crosstab.gives_a_figure}


def _lower_bound(stats: CellStats, variances: np.ndarray) -> float:
    """The least one-sided bound over all ways to pick a cell for each class.

    The true worst pick is one of them, so no correction for their number is needed. Since √V is the least of
    V / 2τ + τ / 2, each τ gives a bound that splits into a minimum for each class.
    """
    shares, is_whole = stats.cell_means.shares, stats.filled.all(axis=1)
    if not is_whole.all() and not (stats.metric.is_mean and np.isfinite(stats.metric.floor)):
        return stats.metric.floor
    # A class with an empty cell could fall to the floor.
    fallen = 0.0 if is_whole.all() else float(shares[~is_whole].sum() * stats.metric.floor)
    shares, variances = shares[is_whole, None], variances[is_whole]
    means = np.minimum(stats.means, stats.centres)[is_whole]
    if not len(means):
        return stats.metric.floor
    ends = [np.sqrt(np.sum(shares[:, 0] ** 2 * pick(variances, axis=1))) + 1e-12 for pick in (np.min, np.max)]
    return fallen + max(
        float((shares * means - Z * shares**2 * variances / (2 * tau)).min(axis=1).sum() - Z * tau / 2)
        for tau in np.geomspace(ends[0], ends[1], 25)
    )


def _upper_bound(stats: CellStats, variances: np.ndarray, n_tried: int = 1) -> float:
    """Raise every cell by c standard errors, with c large enough even if all cells tie."""
    errors, shares = np.sqrt(variances), stats.cell_means.shares
    noise = np.where(stats.filled, _draws(stats, np.random.default_rng(0)) * errors, np.inf)
    # Bins first: NumPy is slow to take a minimum along a short last axis.
    noise, steps = np.ascontiguousarray(noise.T), errors.T[:, :, None]

    @cache
    def shortfall(c: float) -> float:
        return float(np.quantile(shares @ (noise + c * steps).min(axis=0), TAIL))

    c = brentq(shortfall, 0, 8, xtol=0.01) if shortfall(0) < 0 < shortfall(8) else Z
    c += norm.isf(TAIL / n_tried) - Z
    raised = np.minimum(np.maximum(stats.means, stats.centres) + c * errors, stats.metric.ceiling)
    return float(np.where(stats.filled, raised, np.inf).min(axis=1) @ shares)


def _draws(stats: CellStats, rng: np.random.Generator) -> np.ndarray:
    n_draws = int(np.clip(_MOST_DRAWN_VALUES // stats.means.size, _FEWEST_DRAWS, _MOST_DRAWS))
    return rng.standard_normal((n_draws, *stats.means.shape))


def gains(ours: CellStats, plain: CellStats) -> tuple[Estimate, Estimate]:
    """Ours less plain, today and in the worst case, from paired draws of the cells.

    Tied cells pull a drawn minimum down, which makes the lower end safe. The upper end needs its own bound.
    """
    rng, correlations = np.random.default_rng(0), ours.correlations(plain)
    shared = _draws(ours, rng)
    paired = correlations * shared + np.sqrt(1 - correlations**2) * _draws(ours, rng)
    today = ours.crosstab.totals / ours.crosstab.totals.sum(axis=1, keepdims=True)
    shares, figures = ours.cell_means.shares, []
    for stats, noise in ((ours, shared), (plain, paired)):
        drawn = stats.means + noise * np.sqrt(stats.variances * stats.inflation(worst_mix(stats)))
        figures.append(
            [(drawn * today).sum(axis=2) @ shares, np.where(stats.filled, drawn, np.inf).min(axis=2) @ shares]
        )
    values = (
        ours.cell_means.today - plain.cell_means.today,
        ours.cell_means.worst_case - plain.cell_means.worst_case,
    )
    low, high = np.quantile(np.subtract(figures[0], figures[1]), [TAIL, 1 - TAIL], axis=1)
    own, other = (stats.variances * stats.inflation(worst_mix(stats)) for stats in (ours, plain))
    unpaired = _upper_bound(ours, own) - _lower_bound(plain, other)
    high[1] = max(high[1], min(_most_gain(ours, plain, correlations), unpaired))
    first, second = (
        Estimate(value=value, low=min(float(low[k]), value), high=max(float(high[k]), value))
        for k, value in enumerate(values)
    )
    return first, second


def _most_gain(ours: CellStats, plain: CellStats, correlations: np.ndarray) -> float:
    """Our worst case is at most our score in the plain model's worst cells, whichever those truly are."""
    own, other = np.sqrt(ours.variances), np.sqrt(plain.variances)
    ceiling = np.where(plain.filled, plain.means + Z * other, np.inf).min(axis=1, keepdims=True)
    may_be_worst = plain.filled & (plain.means - Z * other <= ceiling)
    differences = np.where(may_be_worst, ours.means - plain.means, -np.inf).max(axis=1)
    variances = np.where(may_be_worst, own**2 + other**2 - 2 * correlations * own * other, 0).max(axis=1)
    shares = ours.cell_means.shares
    return float(
        shares @ differences + Z * np.sqrt(shares**2 @ variances * plain.inflation(worst_mix(plain)))
    )
