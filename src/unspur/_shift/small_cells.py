"""The one model of a cell with few rows: Fay and Herriot's normal hierarchy, within each stratum.

    mean ~ N(θ, σ² / n)        θ ~ N(μ, τ²)

θ is the cell's true score, n its effective sample size, and σ² the variance of a row's score. `shrunk_means` is the
posterior mean at a fixed τ² = σ² / 20, which is cheap enough for every fold of every binning. `posterior_draws`
integrates over τ, for the lower end of the bounded worst case.
"""

import numpy as np

from .cells import Cells

PRIOR_ROWS = 20
_SIZE_BANDS = (10, 100)
_FEWEST_CELLS_FOR_A_SLOPE = 6
_TAU_GRID = np.linspace(0, 1, 41) ** 2  # as fractions of the largest τ
# The lowest fifth of a normal curve lies 1.4 standard deviations below its mean, and that of any other at most 2.
_LEAST_FAVOURABLE_SHAPE = 2 / 1.4
_MOST_DRAWS, _FEWEST_DRAWS, _MOST_DRAWN_VALUES = 1000, 100, 1_000_000


def shrunk_means(means: np.ndarray, sizes: np.ndarray, trusted_as: np.ndarray | None = None) -> np.ndarray:
    """The cells' means, shrunk toward their stratum's. The bins are on the last axis.

    With `trusted_as`, those sizes decide how far each mean is shrunk.
    """
    centres = (sizes * means).sum(axis=-1, keepdims=True) / sizes.sum(axis=-1, keepdims=True).clip(1e-300)
    rows = sizes if trusted_as is None else trusted_as * (sizes > 0)
    return centres + (means - centres) * rows / (rows + PRIOR_ROWS)


def residuals(cells: Cells, scores: np.ndarray) -> np.ndarray:
    """Each row's score less its cell's shrunk mean. In a tiny cell, the cell's own mean would hide the row's error."""
    return scores - cells.of_rows(shrunk_means(cells.means(scores), cells.kish_sizes))


def sampling_variances(cells: Cells, scores: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """σ² / n for each cell. Its own σ² is shrunk toward its stratum's in the same way as its mean."""
    squares = np.square(scores - cells.of_rows(cells.means(scores)))
    # One more row with the overall variance serves a stratum in which every cell has a single row.
    pooled = (cells.sums(squares).sum(axis=1) + scores.var()) / ((cells.counts - 1).clip(0).sum(axis=1) + 1)
    return (sizes * cells.means(squares) + PRIOR_ROWS * pooled[:, None]) / (sizes - 1 + PRIOR_ROWS) / sizes


def posterior_draws(
    cells: Cells, means: np.ndarray, variances: np.ndarray, sizes: np.ndarray, is_modelled: np.ndarray
) -> np.ndarray:
    """Draws of the table of true scores, with NaN for a cell that is not modelled or has no filled peer.

    Small sites may differ from large ones, so each band of sizes has its own μ and τ. And μ is linear in the stratum's
    prevalence, since a model that leans is worst where a class is rarest.
    """
    rng = np.random.default_rng(0)
    n_draws = int(np.clip(_MOST_DRAWN_VALUES // means.size, _FEWEST_DRAWS, _MOST_DRAWS))
    draws, bands = np.full((n_draws, *cells.shape), np.nan), np.digitize(sizes, _SIZE_BANDS)
    quantiles = rng.random(
        n_draws
    )  # of τ. They are shared, since a site that is bad in one stratum often is in all.
    for stratum, band in np.ndindex(len(bands), bands.max() + 1):
        members = (bands[stratum] == band) & is_modelled[stratum]
        is_filled, at = cells.is_filled[stratum, members], (stratum, members)
        if not is_filled.any():
            continue
        covariate = np.sqrt(cells.prevalence[at])
        has_slope = is_filled.sum() >= _FEWEST_CELLS_FOR_A_SLOPE and np.ptp(covariate[is_filled]) > 0.01
        design = np.column_stack([np.ones(len(covariate)), covariate - covariate.mean()])[:, : 1 + has_slope]
        noise = np.where(is_filled, variances[at] + 1e-12, np.inf)
        largest_tau = 2 * np.sqrt(np.mean(variances[at] * sizes[at]))  # twice σ
        draws[:, stratum, members] = _fay_herriot_draws(means[at], noise, design, largest_tau, quantiles, rng)
    return draws


def _fay_herriot_draws(
    means: np.ndarray,
    noise: np.ndarray,
    design: np.ndarray,
    largest_tau: float,
    quantiles: np.ndarray,
    rng: np.random.Generator,
) -> np.ndarray:
    """Draws of θ, where means ~ N(θ, noise) and θ ~ N(design · β, τ²), with flat priors on β and τ.

    Each draw takes τ at one of the `quantiles` of its posterior, which is evaluated on a grid.
    """
    between = np.square(largest_tau * _TAU_GRID)[:, None] + 1e-12
    precision = 1 / (between + noise)
    covariance = np.linalg.inv(np.einsum("tc,ca,cb->tab", precision, design, design))
    slopes = np.einsum("tab,tb->ta", covariance, (precision * means) @ design)
    misfit = (precision * np.square(means - slopes @ design.T)).sum(axis=1)
    volume = np.log(precision[:, np.isfinite(noise)]).sum(axis=1) + np.linalg.slogdet(covariance)[1]
    log_likelihood = (volume - misfit) / 2
    posterior = np.exp(log_likelihood - log_likelihood.max()) * np.gradient(_TAU_GRID)
    at = np.searchsorted(posterior.cumsum(), quantiles * posterior.sum()).clip(max=len(_TAU_GRID) - 1)
    slope_errors = np.linalg.cholesky(covariance)[at] @ rng.standard_normal((len(at), design.shape[1], 1))
    centres, reliability = (slopes[at] + slope_errors[:, :, 0]) @ design.T, between[at] * precision[at]
    # The less a cell's own rows say, the more its draw rests on the normal shape, and the wider it is made.
    widening = 1 + (_LEAST_FAVOURABLE_SHAPE - 1) * (1 - reliability)
    deviations = np.sqrt(between[at] * (1 - reliability)) * widening
    return centres + reliability * (means - centres) + deviations * rng.standard_normal(reliability.shape)
