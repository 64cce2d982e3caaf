"""The bounded worst case with its interval, the gain of one model over another in it, and cells that are bad."""

from dataclasses import dataclass

import numpy as np
from scipy.stats import beta, norm
from scipy.stats import t as student

from ..metrics._binnings import FINER
from ..metrics._cells import FEWEST_ROWS_A_CELL, MOST_GROWTH, Shift, fill
from . import intervals
from .grid import Table
from .intervals import TAIL
from .shift import shifted
from .summary import Estimate, WorstCase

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


def figure(table: Table) -> float:
    """A poor ranking must not lift it above today's score, or that of another shift within the bound."""
    within = [table.shift.value]
    for association in (1, 0, -1):
        mix = shifted(table.grid, association)
        if (mix <= table.grid.cells.caps * (1 + 1e-9)).all():
            within.append(float(table.scores.shares @ _at_mix(table, mix)))
    return max(min(within), table.scores.worst_case)


def bounded_worst_case(table: Table, n_tried: int = 1) -> WorstCase:
    """`n_tried` is the number of binnings of which this one looked worst."""
    grid, shift = table.grid, table.shift
    if grid.cells.is_bound_idle:
        in_doubt = table.scores.shares @ (grid.units.min(axis=1) < FEWEST_ROWS_A_CELL)
        return {**intervals.worst_case(table, n_tried), "is_figure": bool(in_doubt <= _MOST_IN_DOUBT)}
    value = figure(table)
    apart = float(np.vdot(np.square(shift.mix), table.variances))
    of_shares = _errors_of_shares(table, shift)
    together = table.dependence.variance(
        shift.errors + of_shares, table.dependence.design_effect(shift.row_weights)
    )
    variance = _FOR_THE_RANKING * max(together, float(np.vdot(shift.mean_squares, table.variances)))
    # A bad spell makes its own cells look worst, which pulls the figure down.
    unbiased = max(value, table.ranked_at_other_times()) if table.dependence.is_serial else value
    high = unbiased + _quantile(table, TAIL / n_tried) * np.sqrt(variance)

    rng = np.random.default_rng(0)
    draws = _plausible_scores(table, rng)
    figures = (fill(draws, grid.cells.caps) * draws).sum(axis=2) @ table.scores.shares
    figures += np.sqrt(max(together - apart, of_shares @ of_shares)) * rng.standard_normal(len(figures))
    # The draws show how far the figure may lie above the truth. Its own error comes on top of that.
    typical, lowest = np.quantile(figures, [0.5, TAIL])
    low = min(lowest, min(value, typical) - _quantile(table, TAIL) * np.sqrt(variance))

    unknown = np.minimum((table.is_unknown * grid.cells.caps).sum(axis=1), 1) @ table.scores.shares
    unknown += table.scores.shares @ (grid.stratum_units < FEWEST_ROWS_A_CELL)
    is_figure = unknown <= intervals.MOST_UNKNOWN
    return {**intervals.estimate(table, value, low, high), "is_figure": bool(is_figure)}


def _at_mix(table: Table, masses: np.ndarray) -> np.ndarray:
    masses = masses * table.filled
    return (masses * table.means).sum(axis=1) / masses.sum(axis=1)


def _quantile(table: Table, tail: float) -> float:
    clusters = table.dependence.clusters
    return float(norm.isf(tail) if clusters is None else student.isf(tail, max(clusters.max(), 2)))


def _errors_of_shares(table: Table, shift: Shift) -> np.ndarray:
    """The levels' shares are estimates too. A little more of a bad level pushes out five times as much of the
    best one that is still in the mix."""
    grid, shares = table.grid, table.scores.shares[:, None]
    taken = shift.mix / (shares * grid.cells.caps)
    last = taken * (1 - taken).clip(0) * grid.cells.caps + 1e-9 * shift.mix
    marginal = (last * table.centres).sum(axis=1, keepdims=True) / last.sum(axis=1, keepdims=True)
    # A tiny cell's distance from the rest is mostly noise, which the other errors count already.
    gaps = np.minimum(table.means - marginal, 0) * table.sizes / (table.sizes + _POOLING_ROWS)
    effects = (MOST_GROWTH * (shares * taken * gaps).sum(axis=0) * (grid.cells.caps < 1))[grid.bins.codes]
    weights = grid.weights / grid.weights.sum()
    return weights * (effects - weights @ effects)


def _plausible_scores(table: Table, rng: np.random.Generator) -> np.ndarray:
    """Draws of the cells' true scores, from a normal hierarchy within each stratum and band of sizes.

    Noise hides which small cells are the worst, so the cross-ranked figure lies above the true one. The spread
    between cells still shows by how much.
    """
    n_draws = int(np.clip(_MOST_DRAWN_VALUES // table.means.size, _FEWEST_DRAWS, _MOST_DRAWS))
    draws = np.broadcast_to(table.lowest[:, None], (n_draws, *table.means.shape)).copy()
    bands = np.digitize(table.sizes * table.filled, _SIZE_BANDS)
    # A model that leans is worst where a class is rarest, which is also where its cells are smallest.
    prevalence = np.sqrt(table.grid.cells.prevalence)
    # A level whose errors are large in one range of a value has large ones in all, so their spreads rise together.
    together = None if table.metric.is_share else rng.random(n_draws)
    for stratum, band in np.ndindex(len(bands), len(_SIZE_BANDS) + 1):
        members = (bands[stratum] == band) & ~table.is_unknown[stratum]
        filled = table.filled[stratum, members]
        if not filled.any():
            continue
        sizes, within = table.sizes[stratum, members], table.within[stratum]
        # A small cell's own spread is too rough to weigh it by. That of a loss also rises with its mean.
        pooling = _POOLING_ROWS * (1 if table.metric.is_share else 10)
        noise = (table.variances[stratum, members] * sizes**2 + pooling * within) / (sizes + pooling) / sizes
        own = prevalence[stratum, members]
        has_slope = filled.sum() >= _FEWEST_CELLS_FOR_A_SLOPE and np.ptp(own[filled]) > 0.01
        design = np.column_stack([np.ones(len(own)), own - own.mean()])[:, : 1 + has_slope]
        draws[:, stratum, members] = _from_hierarchy(
            table.means[stratum, members],
            np.where(filled, noise + 1e-12, np.inf),
            design,
            0.5 if table.metric.is_share else 2 * np.sqrt(within),
            rng.random(n_draws) if together is None else together,
            rng,
        )
    return draws.clip(table.metric.floor, table.metric.ceiling)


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


def gain(ours: Table, other: Table) -> Estimate:
    """Our bounded worst case less the other's, with an interval from each row's paired errors."""
    if ours.grid is other.grid and ours.grid.cells.is_bound_idle:
        return intervals.gains(ours, other)[1]
    value, margin = figure(ours) - figure(other), _quantile(other, TAIL) * paired_error(ours, other)
    return {"value": value, "low": value - margin, "high": value + margin}


def paired_error(ours: Table, other: Table) -> float:
    effect = other.dependence.design_effect(ours.shift.row_weights + other.shift.row_weights)
    return float(np.sqrt(other.dependence.variance(ours.shift.errors - other.shift.errors, effect)))


@dataclass(frozen=True)
class WeakCell:
    nuisance: str
    level: str
    label: str
    rows: int
    score: float
    elsewhere: float  # the same stratum's score in its other cells


def surely_bad_cell(table: Table, margin: float, guessing: float, n_tried: int) -> WeakCell | None:
    """The cell that is most surely over `margin` below its stratum, allowing for the number of cells.

    The bound can miss a broken site that is small, or that holds nearly all of its class.
    """
    tail = TAIL / (n_tried * np.count_nonzero(table.filled))
    high, (rest, error) = _cell_bound(table, 1 - tail), _elsewhere(table)
    own = _at_mix(table, table.grid.totals)[:, None]
    margins = margin if table.metric.is_share else np.maximum(margin, (table.metric.ceiling - own) / 2)
    # A few easy rows elsewhere do not make the bulk of a class bad, unless it is about as bad as guessing.
    is_failing = high < guessing + margin if table.metric.is_share else np.zeros(high.shape, dtype=bool)
    reference = np.where(is_failing, np.maximum(own, rest - norm.isf(TAIL) * error), own)
    is_judged = table.filled & (table.metric.is_share | (table.grid.units >= FEWEST_ROWS_A_CELL))
    cell = _weakest(table, np.where(is_judged, reference - margins - high, 0))
    if cell is None and table.dependence.is_serial:
        # A spell of failure looks like drift, and would excuse itself. So one twice as deep counts as it stands.
        return surely_bad_cell(table.without_drift, 2 * margin, guessing - 2 * margin, n_tried)
    return cell


def doubtful_cell(table: Table, margin: float, guessing: float, n_tried: int) -> WeakCell | None:
    """A cell with about a twentieth of the rows or more, whose rows cannot rule out that the model fails there.
    Or one that only drift excuses."""
    if table.dependence.is_serial and (
        cell := surely_bad_cell(table.without_drift, margin, guessing, n_tried)
    ):
        return cell
    rest, low = _elsewhere(table)[0], _cell_bound(table, _DOUBT)
    failing = (
        np.minimum(rest - margin, guessing)
        if table.metric.is_share
        else rest - (table.metric.ceiling - rest) * 2
    )
    is_large = table.grid.totals >= _LARGE_SHARE * table.grid.totals.sum()
    return _weakest(table, np.where(is_large, np.minimum(failing, rest - margin) - low, 0))


def _cell_bound(table: Table, level: float) -> np.ndarray:
    """Clopper and Pearson's for a share, since the normal curve fails far out in a tiny cell's tail."""
    if not table.metric.is_share:
        return table.centres + norm.ppf(level) * np.sqrt(table.variances)
    right, wrong = table.sizes * table.means, table.sizes * (1 - table.means)
    return beta.ppf(level, right + (level > 0.5) + 1e-9, wrong + (level < 0.5) + 1e-9)


def _elsewhere(table: Table) -> tuple[np.ndarray, np.ndarray]:
    """For each cell, the score in the rest of its stratum, and that score's standard error."""
    totals = table.grid.totals

    def others(values: np.ndarray) -> np.ndarray:
        return (values.sum(axis=1, keepdims=True) - values).clip(0 if values.min() >= 0 else -np.inf)

    rest = others(totals).clip(1e-300)
    is_alone = others(table.filled.astype(int)) == 0
    return (
        np.where(is_alone, table.means, others(totals * table.means) / rest),
        np.where(is_alone, 0, np.sqrt(others(totals**2 * table.variances)) / rest),
    )


def _weakest(table: Table, shortfalls: np.ndarray) -> WeakCell | None:
    if shortfalls.max() <= 0:
        return None
    grid, at = table.grid, np.unravel_index(shortfalls.argmax(), shortfalls.shape)
    return WeakCell(
        grid.nuisance_name.removesuffix(FINER),
        grid.bins.names[at[1]],
        grid.strata[1][at[0]],
        int(grid.counts[at]),
        float(table.means[at]),
        float(_elsewhere(table)[0][at]),
    )
