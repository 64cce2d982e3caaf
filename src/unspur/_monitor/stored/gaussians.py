"""A linear discriminant model of the scores [s, t]: each cell has its own mean, and all share one covariance."""

from functools import cached_property

import numpy as np

from ..._learners.linear import LinearModel
from ..._records import record
from ..._shift.small_cells import shrunk
from .cells import cell_sums, pooled_covariance

# Many scores, as of many classes, get fewer draws to save time. With so few for a numeric label and nuisance too, a
# plain model's estimated R² was 0.3 points further off.
_MIN_DRAWS, _MAX_DRAWS, _DRAWN_VALUES, _MAX_DRAWS_A_CELL = 8000, 24_000, 240_000, 400
_RIDGE = 1e-3  # on the correlation matrix, since the scores can be collinear
_EXACT = (
    1e-6  # Below this ratio of its variances within and between cells, a score is a function of the cell.
)
MIN_PSEUDO_ROWS, _MAX_PSEUDO_ROWS = 3, 300


@record("gaussian-cells")
class GaussianCells:
    """The variables are the scores, followed by the label if it is numeric."""

    means: np.ndarray  # one row for each cell
    covariance: np.ndarray
    width: int  # the number of scores

    @property
    def includes_label(self) -> bool:
        return self.width < self.means.shape[1]

    @cached_property
    def is_exact(self) -> np.ndarray:
        """Whether each score is constant within the cells but not between them, as a function of a known site is."""
        return (np.diag(self.covariance) < _EXACT * self.means.var(axis=0))[: self.width]

    @cached_property
    def whitening(self) -> np.ndarray:
        """The matrix that gives the scores unit covariance.

        An exact score is scaled by its spread between the cells, and then has only the ridge's variance. So it reveals
        the bin, and its rounding errors count for nothing.
        """
        covariance = self.covariance[: self.width, : self.width]
        variances = np.where(self.is_exact, self.means[:, : self.width].var(axis=0), np.diag(covariance))
        scales = np.sqrt(variances).clip(1e-12)
        spectrum, basis = np.linalg.eigh(covariance / np.outer(scales, scales))
        return basis / np.sqrt(spectrum.clip(0) + _RIDGE) / scales[:, None]

    @cached_property
    def likelihoods(self) -> LinearModel:
        """Maps a row's scores to each cell's log-likelihood, up to a term that all cells share."""
        means = self.means[:, : self.width]
        centre = means.mean(axis=0)
        white = (means - centre) @ self.whitening
        coef = self.whitening @ white.T
        return LinearModel(coef, -np.square(white).sum(axis=1) / 2 - centre @ coef)

    def distances(self, scores: np.ndarray) -> np.ndarray:
        """The squared Mahalanobis distance from each row to each cell."""
        means = self.means[:, : self.width]
        rows, cells = ((each - means.mean(axis=0)) @ self.whitening for each in (scores, means))
        # One product gives |row|² − 2 row · cell + |cell|².
        of_rows = np.column_stack([rows, np.einsum("ij,ij->i", rows, rows), np.ones(len(rows))])
        return of_rows @ np.column_stack([-2 * cells, np.ones(len(cells)), np.square(cells).sum(axis=1)]).T

    def noise(self, count: int) -> np.ndarray:
        """Centred draws in antithetic pairs, so that even a few have a mean of zero."""
        spectrum, basis = np.linalg.eigh(self.covariance)
        half = np.random.default_rng(0).normal(size=((count + 1) // 2, len(spectrum)))
        half = half @ (basis * np.sqrt(spectrum.clip(0))).T
        return np.stack([half, -half], axis=1).reshape(-1, len(spectrum))[:count]

    def draws(self) -> tuple[np.ndarray, np.ndarray]:
        """Simulated rows, equally many from each cell, and their cells."""
        n_draws = min(max(_DRAWN_VALUES // self.width, _MIN_DRAWS), _MAX_DRAWS)
        count = min(n_draws // len(self.means), _MAX_DRAWS_A_CELL)
        cells = np.repeat(np.arange(len(self.means)), count + count % 2)
        return self.means[cells] + self.noise(len(cells)), cells


def fit_gaussians(
    values: np.ndarray,
    cells: np.ndarray,
    weights: np.ndarray,
    sizes: np.ndarray,
    width: int,
    positions: np.ndarray | None,
) -> tuple[GaussianCells, float]:
    """Shrink each cell's mean toward an additive model, with an effect for its stratum and one for its bin.

    `sizes` is the table of the cells' effective sample sizes, to which the rows' `weights` add up. `positions` are the
    normal scores of a numeric nuisance. Also gives the weight of the additive model, in rows.
    """
    n_kept = values.shape[1]
    values = values if positions is None else np.column_stack([values, positions])
    (n_strata, n_bins), counts = sizes.shape, sizes.reshape(-1, 1)
    centre = np.average(values, 0, weights)
    sums = cell_sums(values - centre, cells, weights, sizes.size)
    design = np.hstack([np.repeat(np.eye(n_strata), n_bins, axis=0), np.tile(np.eye(n_bins), (n_strata, 1))])
    # The two sets of effects are collinear. The ridge is tiny, so that a function of the bin is fitted exactly.
    ridge = 1e-6 * np.eye(n_strata + n_bins)
    additive = design @ np.linalg.solve(design.T @ (counts * design) + ridge, design.T @ sums)
    about_additive = pooled_covariance(values - centre - additive[cells], cells, weights)
    rough = GaussianCells(additive, about_additive, width)
    errors = (sums / counts.clip(1e-12) - additive)[:, :width] @ rough.whitening
    freedom = int(np.count_nonzero(sizes)) - n_strata - n_bins + 1
    pseudo_rows = empirical_bayes_rows(errors, sizes.ravel(), width - rough.is_exact.sum(), freedom)
    means = centre + shrunk(sums, counts, additive, pseudo_rows)
    covariance = pooled_covariance(values - means[cells], cells, weights)
    # The training association also sorts a numeric label within each stratum, and a numeric nuisance within each bin,
    # which another association would not. So move every cell to its stratum's mean label and its bin's mean nuisance,
    # along the regression of the scores on those. Without the first, an eighth of the simulated shifts went unseen.
    # Without the second, a plain model's R² in a reversed batch's true cells was 7 points too high.
    targets, spreads = np.zeros_like(means), values.std(axis=0)
    numeric = [at for at in range(width, len(centre)) if covariance[at, at] > 1e-12 * spreads[at] ** 2]
    for column in numeric:
        totals, axis = sums[:, column].reshape(sizes.shape), int(column < n_kept)
        margin = totals.sum(axis, keepdims=True) / sizes.sum(axis, keepdims=True).clip(1e-12)
        targets[:, column] = centre[column] + np.broadcast_to(margin, sizes.shape).ravel()
    slopes = np.linalg.solve(covariance[np.ix_(numeric, numeric)], covariance[numeric])
    means += (targets - means)[:, numeric] @ slopes
    return GaussianCells(means[:, :n_kept], covariance[:n_kept, :n_kept], width), pseudo_rows


def empirical_bayes_rows(errors: np.ndarray, sizes: np.ndarray, dimension: float, freedom: int) -> float:
    """How many rows a model of the cells' means should count as, from its `errors` in those means.

    It is the variance within a cell, which sums to `dimension`, over the model's mean squared error beyond chance. One
    standard error is added to the latter. With a fixed weight for the moments, the estimated score was 2.5 to 4 points
    further off. With one for the additive model, `adapt` lost 2 points on the paper's Gaussians after a reversal.
    """
    if freedom < 1 or dimension < 1e-9:
        return MIN_PSEUDO_ROWS
    weights, share_left = np.minimum(sizes, _MAX_PSEUDO_ROWS), freedom / np.count_nonzero(sizes)
    by_chance = share_left * (weights / sizes.clip(1e-12)).sum()
    excess = max(weights @ np.square(errors).sum(axis=1) / dimension - by_chance, 0)
    standard_error = by_chance * np.sqrt(2 / (freedom * dimension))
    return float(
        np.clip(share_left * weights.sum() / (excess + standard_error), MIN_PSEUDO_ROWS, _MAX_PSEUDO_ROWS)
    )
