"""The bounded worst case with its interval, the gain of one model over another in it, and cells that are bad."""

from dataclasses import dataclass

import numpy as np
from scipy.stats import beta, norm
from scipy.stats import t as student

from . import intervals
from .bins import FINER
from .cell_scores import CellStats
from .cells import FEWEST_ROWS_A_CELL, MOST_GROWTH, Shift, fill
from .estimate import Estimate, WorstCase
from .intervals import TAIL

_SIZE_BANDS = (10, 100)  # effective rows; small sites may differ from large ones, and more among themselves
_POOLING_ROWS = 20
_MOST_IN_DOUBT = 0.02  # of the score: a stray class with tiny cells need not turn a figure into a range
_FEWEST_CELLS_FOR_A_SLOPE = 6
_FOR_THE_RANKING = 1.2  # on the variance, since other rows would also have ranked the cells otherwise
_MOST_DRAWS, _FEWEST_DRAWS, _MOST_DRAWN_VALUES = 1000, 100, 1_000_000
_SPREADS = np.linspace(0, 1, 41) ** 2  # of the cells' true scores, as a share of the rows' spread
# With one variance, the mean of the lowest fifth is 1.4 deviations down for a normal curve, and at most 2.
_LEAST_FAVOURABLE_SHAPE = 2 / 1.4
_LARGE_SHARE, _DOUBT = 0.04, 0.01


def figure(stats: CellStats) -> float:
    return stats.crosstab.cells.bounded_worst_case(stats.cell_means, stats.shift)


def bounded_worst_case(stats: CellStats, n_tried: int = 1) -> WorstCase:
    """`n_tried` is the number of binnings of which this one looked worst."""
    crosstab, shift = stats.crosstab, stats.shift
    if crosstab.cells.is_bound_idle:
        in_doubt = stats.cell_means.shares @ (crosstab.units.min(axis=1) < FEWEST_ROWS_A_CELL)
        return {**intervals.worst_case(stats, n_tried), "is_figure": bool(in_doubt <= _MOST_IN_DOUBT)}
    value = figure(stats)
    apart = float(np.vdot(np.square(shift.mix), stats.variances))
    of_shares = _errors_of_shares(stats, shift)
    together = stats.dependence.variance(
        shift.errors + of_shares, stats.dependence.design_effect(shift.row_weights)
    )
    variance = _FOR_THE_RANKING * max(together, float(np.vdot(shift.mean_squares, stats.variances)))
    # A bad spell makes its own cells look worst, which pulls the figure down.
    unbiased = max(value, stats.ranked_at_other_times()) if stats.dependence.is_serial else value
    high = unbiased + _quantile(stats, TAIL / n_tried) * np.sqrt(variance)

    rng = np.random.default_rng(0)
    draws = _plausible_scores(stats, rng)
    figures = (fill(draws, crosstab.cells.caps) * draws).sum(axis=2) @ stats.cell_means.shares
    figures += np.sqrt(max(together - apart, of_shares @ of_shares)) * rng.standard_normal(len(figures))
    # The draws show how far the figure may lie above the truth. Its own error comes on top of that.
    typical, lowest = np.quantile(figures, [0.5, TAIL])
    low = min(lowest, min(value, typical) - _quantile(stats, TAIL) * np.sqrt(variance))

    unknown = np.minimum((stats.is_unknown * crosstab.cells.caps).sum(axis=1), 1) @ stats.cell_means.shares
    unknown += stats.cell_means.shares @ (crosstab.stratum_units < FEWEST_ROWS_A_CELL)
    is_figure = unknown <= intervals.MOST_UNKNOWN
    return {**intervals.estimate(stats, value, low, high, shift.mix), "is_figure": bool(is_figure)}


def _at_mix(stats: CellStats, masses: np.ndarray) -> np.ndarray:
    masses = masses * stats.filled
    return (masses * stats.means).sum(axis=1) / masses.sum(axis=1)


def _quantile(stats: CellStats, tail: float) -> float:
    clusters = stats.dependence.clusters
    return float(norm.isf(tail) if clusters is None else student.isf(tail, max(clusters.max(), 2)))


def _errors_of_shares(stats: CellStats, shift: Shift) -> np.ndarray:
    """The levels' shares are estimates too. A little more of a bad level pushes out five times as much of the
    best one that is still in the mix."""
    crosstab, shares = stats.crosstab, stats.cell_means.shares[:, None]
    taken = shift.mix / (shares * crosstab.cells.caps)
    last = taken * (1 - taken).clip(0) * crosstab.cells.caps + 1e-9 * shift.mix
    marginal = (last * stats.centres).sum(axis=1, keepdims=True) / last.sum(axis=1, keepdims=True)
    # A tiny cell's distance from the rest is mostly noise, which the other errors count already.
    gaps = np.minimum(stats.means - marginal, 0) * stats.sizes / (stats.sizes + _POOLING_ROWS)
    effects = (MOST_GROWTH * (shares * taken * gaps).sum(axis=0) * (crosstab.cells.caps < 1))[
        crosstab.bins.codes
    ]
    weights = crosstab.weights / crosstab.weights.sum()
    return weights * (effects - weights @ effects)


def _plausible_scores(stats: CellStats, rng: np.random.Generator) -> np.ndarray:
    """Draws of the cells' true scores, from a normal hierarchy within each stratum and band of sizes.

    Noise hides which small cells are the worst, so the cross-ranked figure lies above the true one. The spread
    between cells still shows by how much.
    """
    n_draws = int(np.clip(_MOST_DRAWN_VALUES // stats.means.size, _FEWEST_DRAWS, _MOST_DRAWS))
    draws = np.broadcast_to(stats.lowest[:, None], (n_draws, *stats.means.shape)).copy()
    bands = np.digitize(stats.sizes * stats.filled, _SIZE_BANDS)
    # A model that leans is worst where a class is rarest, which is also where its cells are smallest.
    prevalence = np.sqrt(stats.crosstab.cells.prevalence)
    # A level whose errors are large in one range of a value has large ones in all, so their spreads rise together.
    together = None if stats.metric.is_share else rng.random(n_draws)
    for stratum, band in np.ndindex(len(bands), len(_SIZE_BANDS) + 1):
        members = (bands[stratum] == band) & ~stats.is_unknown[stratum]
        filled = stats.filled[stratum, members]
        if not filled.any():
            continue
        sizes, within = stats.sizes[stratum, members], stats.within[stratum]
        # A small cell's own spread is too rough to weigh it by. That of a loss also rises with its mean.
        pooling = _POOLING_ROWS * (1 if stats.metric.is_share else 10)
        noise = (stats.variances[stratum, members] * sizes**2 + pooling * within) / (sizes + pooling) / sizes
        own = prevalence[stratum, members]
        has_slope = filled.sum() >= _FEWEST_CELLS_FOR_A_SLOPE and np.ptp(own[filled]) > 0.01
        design = np.column_stack([np.ones(len(own)), own - own.mean()])[:, : 1 + has_slope]
        draws[:, stratum, members] = _from_hierarchy(
            stats.means[stratum, members],
            np.where(filled, noise + 1e-12, np.inf),
            design,
            0.5 if stats.metric.is_share else 2 * np.sqrt(within),
            rng.random(n_draws) if together is None else together,
            rng,
        )
    return draws.clip(stats.metric.floor, stats.metric.ceiling)


def _from_hierarchy(
    means: np.ndarray,
    noise: np.ndarray,
    design: np.ndarray,
    widest: float,
    quantiles: np.ndarray,
    rng: np.random.Generator,
) -> np.ndarray:
    """Fay and Herriot's posterior of θ: means ~ N(θ, noise), θ ~ N(design · β, τ²), with β and τ flat.

    Each draw takes τ at one of `quantiles`.
    """
    between = np.square(widest * _SPREADS)[:, None] + 1e-12
    precision = 1 / (between + noise)
    covariance = np.linalg.inv(np.einsum("tc,ca,cb->tab", precision, design, design))
    slopes = np.einsum("tab,tb->ta", covariance, (precision * means) @ design)
    misfit = (precision * np.square(means - slopes @ design.T)).sum(axis=1)
    volume = np.log(precision[:, np.isfinite(noise)]).sum(axis=1) + np.linalg.slogdet(covariance)[1]
    likelihood = (volume - misfit) / 2
    chances = np.exp(likelihood - likelihood.max()) * np.gradient(_SPREADS)
    at = np.searchsorted(chances.cumsum(), quantiles * chances.sum()).clip(max=len(_SPREADS) - 1)
    wobble = np.linalg.cholesky(covariance)[at] @ rng.standard_normal((len(at), design.shape[1], 1))
    centres, own = (slopes[at] + wobble[:, :, 0]) @ design.T, between[at] * precision[at]
    # The less a cell's own rows say, the more rests on the normal shape, which nothing vouches for.
    deviation = np.sqrt(between[at] * (1 - own)) * (1 + (_LEAST_FAVOURABLE_SHAPE - 1) * (1 - own))
    return centres + own * (means - centres) + deviation * rng.standard_normal(own.shape)


def gain(ours: CellStats, other: CellStats) -> Estimate:
    """Our bounded worst case less the other's, with an interval from each row's paired errors."""
    if ours.crosstab is other.crosstab and ours.crosstab.cells.is_bound_idle:
        return intervals.gains(ours, other)[1]
    value, margin = figure(ours) - figure(other), _quantile(other, TAIL) * paired_error(ours, other)
    return {"value": value, "low": value - margin, "high": value + margin}


def paired_error(ours: CellStats, other: CellStats, errors: np.ndarray | None = None) -> float:
    """The standard error of that gain, or of another difference with these rows' `errors`."""
    effect = other.dependence.design_effect(ours.shift.row_weights + other.shift.row_weights)
    errors = ours.shift.errors - other.shift.errors if errors is None else errors
    return float(np.sqrt(other.dependence.variance(errors, effect)))


@dataclass(frozen=True)
class WeakCell:
    nuisance: str
    level: str
    label: str
    rows: int
    score: float
    elsewhere: float  # the same stratum's score in its other cells


def surely_bad_cell(stats: CellStats, margin: float, guessing: float, n_tried: int) -> WeakCell | None:
    """The cell that is most surely over `margin` below its stratum, allowing for the number of cells.

    The bound can miss a broken site that is small, or that holds nearly all of its class.
    """
    tail = TAIL / (n_tried * np.count_nonzero(stats.filled))
    high, (rest, error) = _cell_bound(stats, 1 - tail), _elsewhere(stats)
    own = _at_mix(stats, stats.crosstab.totals)[:, None]
    margins = margin if stats.metric.is_share else np.maximum(margin, (stats.metric.ceiling - own) / 2)
    # A few easy rows elsewhere do not make the bulk of a class bad, unless it is about as bad as guessing.
    is_failing = high < guessing + margin if stats.metric.is_share else np.zeros(high.shape, dtype=bool)
    reference = np.where(is_failing, np.maximum(own, rest - norm.isf(TAIL) * error), own)
    is_judged = stats.filled & (stats.metric.is_share | (stats.crosstab.units >= FEWEST_ROWS_A_CELL))
    cell = _weakest(stats, np.where(is_judged, reference - margins - high, 0))
    if cell is None and stats.dependence.is_serial:
        # A spell of failure looks like drift, and would excuse itself. So one twice as deep counts as it stands.
        return surely_bad_cell(stats.without_drift, 2 * margin, guessing - 2 * margin, n_tried)
    return cell


def doubtful_cell(stats: CellStats, margin: float, guessing: float, n_tried: int) -> WeakCell | None:
    """A cell with about a twentieth of the rows or more, whose rows cannot rule out that the model fails there.
    Or one that only drift excuses."""
    if stats.dependence.is_serial and (
        cell := surely_bad_cell(stats.without_drift, margin, guessing, n_tried)
    ):
        return cell
    rest, low = _elsewhere(stats)[0], _cell_bound(stats, _DOUBT)
    failing = (
        np.minimum(rest - margin, guessing)
        if stats.metric.is_share
        else rest - (stats.metric.ceiling - rest) * 2
    )
    is_large = stats.crosstab.totals >= _LARGE_SHARE * stats.crosstab.totals.sum()
    return _weakest(stats, np.where(is_large, np.minimum(failing, rest - margin) - low, 0))


def _cell_bound(stats: CellStats, level: float) -> np.ndarray:
    """Clopper and Pearson's for a share, since the normal curve fails far out in a tiny cell's tail."""
    if not stats.metric.is_share:
        return stats.centres + norm.ppf(level) * np.sqrt(stats.variances)
    right, wrong = stats.sizes * stats.means, stats.sizes * (1 - stats.means)
    return beta.ppf(level, right + (level > 0.5) + 1e-9, wrong + (level < 0.5) + 1e-9)


def _elsewhere(stats: CellStats) -> tuple[np.ndarray, np.ndarray]:
    """For each cell, the score in the rest of its stratum, and that score's standard error."""
    totals = stats.crosstab.totals

    def others(values: np.ndarray) -> np.ndarray:
        return (values.sum(axis=1, keepdims=True) - values).clip(0 if values.min() >= 0 else -np.inf)

    rest = others(totals).clip(1e-300)
    is_alone = others(stats.filled.astype(int)) == 0
    return (
        np.where(is_alone, stats.means, others(totals * stats.means) / rest),
        np.where(is_alone, 0, np.sqrt(others(totals**2 * stats.variances)) / rest),
    )


def _weakest(stats: CellStats, shortfalls: np.ndarray) -> WeakCell | None:
    if shortfalls.max() <= 0:
        return None
    crosstab, at = stats.crosstab, np.unravel_index(shortfalls.argmax(), shortfalls.shape)
    return WeakCell(
        crosstab.nuisance_name.removesuffix(FINER),
        crosstab.bins.names[at[1]],
        crosstab.strata[1][at[0]],
        int(crosstab.counts[at]),
        float(stats.means[at]),
        float(_elsewhere(stats)[0][at]),
    )
