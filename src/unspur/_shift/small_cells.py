"""The model of a cell with few rows: Fay and Herriot's normal hierarchy, within each stratum.

    mean ~ N(θ, σ² / n)        θ ~ N(μ, τ²)

θ is the cell's true score, n its effective sample size, and σ² the variance of a row's score. `shrunk_means` is the
posterior mean at a fixed τ² = σ² / 20, which is cheap enough for every fold of every binning. `posterior_draws`
integrates over τ, for the lower end of the bounded worst case. The weights, the choice of strength and the monitor
shrink other quantities than scores, with the same formula: `shrunk`.
"""

import numpy as np
from scipy.special import softmax

from .cells import Cells

PRIOR_ROWS = 20
_TAU_GRID = 2 * np.linspace(0, 1, 41) ** 2  # in units of σ
# The slope's prior standard deviation, in units of σ. Without a slope, the lower end of the bounded worst case was
# too high in 19% of simulations of a leaning model at 50 sites, and with it in 1%.
_SLOPE_PRIOR = 5
_MOST_DRAWS, _FEWEST_DRAWS, _MOST_DRAWN_VALUES = 1000, 100, 1_000_000


def shrunk(
    sums: np.ndarray, sizes: np.ndarray, centre: np.ndarray | float, prior_rows: float = PRIOR_ROWS
) -> np.ndarray:
    """The posterior mean at τ² = σ² / `prior_rows`: as if each cell had that many more rows, with the mean `centre`."""
    return (sums + prior_rows * centre) / (sizes + prior_rows)


def shrunk_means(means: np.ndarray, sizes: np.ndarray, trusted_as: np.ndarray | None = None) -> np.ndarray:
    """The cells' means, shrunk toward their stratum's. The bins are on the last axis.

    With `trusted_as`, those sizes decide how far each mean is shrunk.
    """
    centres = (sizes * means).sum(axis=-1, keepdims=True) / sizes.sum(axis=-1, keepdims=True).clip(1e-300)
    rows = sizes if trusted_as is None else trusted_as * (sizes > 0)
    return shrunk(rows * means, rows, centres)


def residuals(cells: Cells, scores: np.ndarray) -> np.ndarray:
    """Each row's score less its cell's shrunk mean. In a tiny cell, the cell's own mean would hide the row's error."""
    return scores - cells.of_rows(shrunk_means(cells.means(scores), cells.kish_sizes))


def sampling_variances(cells: Cells, scores: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """σ² / n for each cell, where the cell's own σ² is shrunk toward its stratum's in the same way as its mean."""
    own, pooled = _row_variances(cells, scores)
    return shrunk(sizes * own, sizes - 1, pooled) / sizes


def posterior_draws(cells: Cells, scores: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Draws of the table of θ, with flat priors on each stratum's mean and τ.

    μ is linear in the square root of the stratum's prevalence in the bin, since a model that leans is worst where a
    class is rarest. σ² is the stratum's, since a cell's own rises with its loss and would shrink the worst cells most.
    """
    means, variance = cells.means(scores), _row_variances(cells, scores)[1] + 1e-24

    # For each τ on the grid, which is the first axis, fit μ by weighted least squares.
    between = variance * np.square(_TAU_GRID)[:, None, None]
    precision = cells.is_filled / (between + variance / sizes)

    def total(table: np.ndarray | float) -> np.ndarray:
        return (precision * table).sum(axis=2, keepdims=True)

    x = np.sqrt(cells.prevalence)
    x = x - total(x) / total(1)
    slope_precision = 1 / (_SLOPE_PRIOR**2 * variance)
    of_mean, of_slope = total(1), total(x**2) + slope_precision
    slope = total(x * means) / of_slope
    mu = total(means) / of_mean + slope * x

    # The posterior of τ, with μ integrated out.
    misfit = total(np.square(means - mu)) + slope_precision * slope**2
    log_determinant = np.log(np.where(cells.is_filled, precision, 1)).sum(axis=2, keepdims=True)
    log_likelihood = (log_determinant - np.log(of_mean) - np.log(of_slope) - misfit)[:, :, 0] / 2
    cumulative = (softmax(log_likelihood, axis=0) * np.gradient(_TAU_GRID)[:, None]).cumsum(axis=0)

    # Draw τ, at the same quantile in all strata, then μ, and then θ.
    rng = np.random.default_rng(0)
    n_draws = int(np.clip(_MOST_DRAWN_VALUES // means.size, _FEWEST_DRAWS, _MOST_DRAWS))
    at = (cumulative / cumulative[-1] < rng.random((n_draws, 1, 1))).sum(axis=1), np.arange(len(means))
    mean_error, slope_error = (rng.normal(0, 1 / np.sqrt(each[at])) for each in (of_mean, of_slope))
    centres, shrinkage = mu[at] + mean_error + slope_error * x[at], 1 - between[at] * precision[at]
    return rng.normal(means + shrinkage * (centres - means), np.sqrt(between[at] * shrinkage))


def _row_variances(cells: Cells, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The variance of the scores within each cell, and pooled over each stratum's cells."""
    squares = np.square(scores - cells.of_rows(cells.means(scores)))
    freedom = (cells.counts - 1).clip(0).sum(axis=1, keepdims=True)
    # One more row with the overall variance serves a stratum in which every cell has a single row.
    return cells.means(squares), (cells.sums(squares).sum(axis=1, keepdims=True) + scores.var()) / (
        freedom + 1
    )
