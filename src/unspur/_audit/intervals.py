"""Intervals for mixtures of cells, for their worst case, and for the gain of one model over another.

The minimum cannot be bootstrapped: when a model holds, its cells tie, and the lowest estimate is biased.
"""

import numpy as np
from scipy.optimize import brentq
from scipy.stats import norm

from .grid import Table
from .summary import CONFIDENCE, Estimate, WorstCase

TAIL = (1 - CONFIDENCE) / 2
Z = float(norm.isf(TAIL))
MOST_UNKNOWN = 0.1  # the share of a shift that may lie in empty cells, for its score to be a figure
_MOST_DRAWS, _FEWEST_DRAWS, _MOST_DRAWN_VALUES = 4000, 100, 1_000_000


def estimate(table: Table, value: float, low: float, high: float) -> Estimate:
    low, high = max(min(low, value), table.metric.floor), min(max(high, value), table.metric.ceiling)
    return {"value": float(value), "low": float(low) if np.isfinite(low) else None, "high": float(high)}


def mixture(table: Table, shift: np.ndarray) -> Estimate:
    """The score if each stratum had these shares of the bins.

    The value is over the cells that have rows. The others widen the interval by their share.
    """
    shares, known = table.scores.shares, (shift * table.filled).sum(axis=1)
    mix = shares[:, None] * shift * table.filled
    value = float(np.vdot(mix / known[:, None], table.means))
    margin = Z * np.sqrt(np.vdot(mix**2, table.variances) * table.inflation(mix))
    # Over many small cells the pseudo-rows' pull adds up, while the error does not.
    mean = float(np.vdot(mix, table.means))
    centre = float(np.clip(np.vdot(mix, table.centres), mean - margin / 2, mean + margin / 2))
    if table.filled.all():
        return estimate(table, value, centre - margin, centre + margin)
    unknown = shares * (1 - known)
    low, high = (
        centre - margin + unknown @ table.lowest,
        centre + margin + unknown.sum() * table.metric.ceiling,
    )
    return {**estimate(table, value, low, high), "is_figure": bool(unknown.sum() <= MOST_UNKNOWN)}


def cell(table: Table, at: tuple[int, int]) -> Estimate:
    margin = Z * np.sqrt(table.variances[at])
    return estimate(table, table.means[at], table.centres[at] - margin, table.centres[at] + margin)


def worst_mix(table: Table) -> np.ndarray:
    """Each class's share, placed on its worst cell."""
    mix = np.zeros(table.means.shape)
    mix[np.arange(len(mix)), np.nanargmin(table.scores.means, axis=1)] = table.scores.shares
    return mix


def worst_case(table: Table, n_tried: int = 1) -> WorstCase:
    """`n_tried` is the number of binnings of which this one looked worst."""
    variances = table.variances * table.inflation(worst_mix(table))
    bounds = estimate(
        table,
        table.scores.worst_case,
        _lower_bound(table, variances),
        _upper_bound(table, variances, n_tried),
    )
    return {**bounds, "is_figure": table.grid.gives_a_figure}


def _lower_bound(table: Table, variances: np.ndarray) -> float:
    """The least one-sided bound over all ways to pick a cell for each class.

    The true worst pick is one of them, so no correction for their number is needed. Since √V is the least of
    V / 2τ + τ / 2, each τ gives a bound that splits into a minimum for each class.
    """
    shares, is_whole = table.scores.shares, table.filled.all(axis=1)
    if not is_whole.all() and not np.isfinite(table.metric.floor):
        return -np.inf
    # A class with an empty cell could fall to the floor.
    fallen = 0.0 if is_whole.all() else float(shares[~is_whole].sum() * table.metric.floor)
    shares, variances = shares[is_whole, None], variances[is_whole]
    means = np.minimum(table.means, table.centres)[is_whole]
    if not len(means):
        return table.metric.floor
    ends = [np.sqrt(np.sum(shares[:, 0] ** 2 * pick(variances, axis=1))) + 1e-12 for pick in (np.min, np.max)]
    return fallen + max(
        float((shares * means - Z * shares**2 * variances / (2 * tau)).min(axis=1).sum() - Z * tau / 2)
        for tau in np.geomspace(ends[0], ends[1], 25)
    )


def _upper_bound(table: Table, variances: np.ndarray, n_tried: int = 1) -> float:
    """Raise every cell by c standard errors, with c large enough even if all cells tie."""
    errors, shares = np.sqrt(variances), table.scores.shares
    noise = np.where(table.filled, _draws(table, np.random.default_rng(0)) * errors, np.inf)

    def shortfall(c: float) -> float:
        return float(np.quantile((noise + c * errors).min(axis=2) @ shares, TAIL))

    c = brentq(shortfall, 0, 8, xtol=0.01) if shortfall(0) < 0 < shortfall(8) else Z
    c += norm.isf(TAIL / n_tried) - Z
    raised = np.minimum(np.maximum(table.means, table.centres) + c * errors, table.metric.ceiling)
    return float(np.where(table.filled, raised, np.inf).min(axis=1) @ shares)


def _draws(table: Table, rng: np.random.Generator) -> np.ndarray:
    n_draws = int(np.clip(_MOST_DRAWN_VALUES // table.means.size, _FEWEST_DRAWS, _MOST_DRAWS))
    return rng.standard_normal((n_draws, *table.means.shape))


def gains(ours: Table, plain: Table) -> tuple[Estimate, Estimate]:
    """Ours less plain, today and in the worst case, from paired draws of the cells.

    Tied cells pull a drawn minimum down, which makes the lower end safe. The upper end needs its own bound.
    """
    rng, correlations = np.random.default_rng(0), ours.correlations(plain)
    shared = _draws(ours, rng)
    paired = correlations * shared + np.sqrt(1 - correlations**2) * _draws(ours, rng)
    today = ours.grid.totals / ours.grid.totals.sum(axis=1, keepdims=True)
    shares, figures = ours.scores.shares, []
    for table, noise in ((ours, shared), (plain, paired)):
        drawn = table.means + noise * np.sqrt(table.variances * table.inflation(worst_mix(table)))
        figures.append(
            [(drawn * today).sum(axis=2) @ shares, np.where(table.filled, drawn, np.inf).min(axis=2) @ shares]
        )
    values = (ours.scores.today - plain.scores.today, ours.scores.worst_case - plain.scores.worst_case)
    low, high = np.quantile(np.subtract(figures[0], figures[1]), [TAIL, 1 - TAIL], axis=1)
    own, other = (table.variances * table.inflation(worst_mix(table)) for table in (ours, plain))
    unpaired = _upper_bound(ours, own) - _lower_bound(plain, other)
    high[1] = max(high[1], min(_most_gain(ours, plain, correlations), unpaired))
    first, second = (
        Estimate(value=value, low=min(float(low[k]), value), high=max(float(high[k]), value))
        for k, value in enumerate(values)
    )
    return first, second


def _most_gain(ours: Table, plain: Table, correlations: np.ndarray) -> float:
    """Our worst case is at most our score in the plain model's worst cells, whichever those truly are."""
    own, other = np.sqrt(ours.variances), np.sqrt(plain.variances)
    ceiling = np.where(plain.filled, plain.means + Z * other, np.inf).min(axis=1, keepdims=True)
    may_be_worst = plain.filled & (plain.means - Z * other <= ceiling)
    differences = np.where(may_be_worst, ours.means - plain.means, -np.inf).max(axis=1)
    variances = np.where(may_be_worst, own**2 + other**2 - 2 * correlations * own * other, 0).max(axis=1)
    shares = ours.scores.shares
    return float(
        shares @ differences + Z * np.sqrt(shares**2 @ variances * plain.inflation(worst_mix(plain)))
    )
