"""Correlation between rows of one group or close in time, and the design effects and variances that follow from it."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.stats import chi2

from .._learners.base import effective_size

_CORRELATIONS = np.concatenate([[0], np.geomspace(1e-4, 0.1, 19), np.linspace(0.15, 0.95, 17), [0.999]])
_LEAST_LIKELIHOOD_GAIN = 1.35  # a one-sided test at 5%
_BLOCK_COUNTS = (20, 40, 80, 160)
_DRIFT_LEVEL = 0.002  # of the test for autocorrelation at each of those counts, or under 1% for all four
_FEWEST_UNITS_A_BLOCK, _MOST_SCALES = 5, 4
_LEAST_DESIGN_EFFECT = 1.3  # Less drift than this widens an interval by under 15%, and is ignored.


@dataclass(frozen=True)
class Dependence:
    """Clusters with an exchangeable correlation between their rows. Without clusters, the rows are independent."""

    clusters: np.ndarray | None = None
    correlation: float = 0.0
    is_serial: bool = False  # whether the clusters are runs of neighbouring rows
    nested: "tuple[Dependence, ...]" = ()  # shorter runs, or groups, each with the correlation that it adds

    def effective_size(self, weights: np.ndarray) -> float:
        """Kish's effective sample size, divided by the design effect."""
        weights = weights / weights.max()  # Tiny ones would underflow when squared.
        return effective_size(weights) / self.design_effect(weights)

    def cell_sizes(self, weights: np.ndarray, cells: np.ndarray, n_cells: int = 0) -> np.ndarray:
        """The effective size of each cell, or 1 if it is empty."""
        totals = np.bincount(cells, weights, n_cells)
        shares = weights / totals[cells]
        variances = apart = np.bincount(cells, shares**2, n_cells)
        for level in (self, *self.nested):
            if level.clusters is not None and level.correlation:
                together = column_squares(by_cluster(shares, level.clusters, cells, len(totals)))
                variances = variances + level.correlation * (together - apart)
        return 1 / np.where(totals > 0, variances, 1)

    def design_effect(self, weights: np.ndarray) -> float:
        """How many times the variance of a weighted mean exceeds that of independent rows."""
        if self.clusters is None:
            return 1.0
        together = np.square(np.bincount(self.clusters, weights)).sum() / (weights @ weights)
        added = sum(level.design_effect(weights) - 1 for level in self.nested)
        return float(1 + self.correlation * (together - 1) + added)

    def variance(self, influence: np.ndarray, weights: np.ndarray) -> float:
        """The variance of a mean with these weights, from each row's contribution to its error.

        It is the larger of the cluster-robust and the model-based estimate. The first misses the error of a cluster
        so large that it sets the mean.
        """
        return max(
            self.robust_variance(influence), float(influence @ influence) * self.design_effect(weights)
        )

    def cell_variances(self, influence: np.ndarray, weights: np.ndarray, cells: np.ndarray) -> np.ndarray:
        """`variance`, for the mean in each cell. Each cluster must lie in one cell, as `within_groups` arranges."""
        apart = np.bincount(cells, np.square(influence))
        if self.clusters is None:
            return apart
        cell_of = np.zeros(self.clusters.max() + 1, dtype=np.intp)
        cell_of[self.clusters] = cells
        robust, together = (
            np.bincount(cell_of, np.square(np.bincount(self.clusters, each))) for each in (influence, weights)
        )
        design_effects = 1 + self.correlation * (together / np.bincount(cells, np.square(weights)) - 1)
        return np.maximum(robust, apart * design_effects)

    def robust_variance(self, influence: np.ndarray) -> float:
        """The cluster-robust variance of a mean, from each row's contribution to its error."""
        sums = influence if self.clusters is None else np.bincount(self.clusters, influence)
        return float(sums @ sums)

    def row_shares(self, n_rows: int) -> np.ndarray:
        """Each row's effective weight: 1 / (1 + (m − 1) ρ) in a cluster of m rows."""
        if self.clusters is None:
            return np.ones(n_rows)
        return 1 / (1 + (np.bincount(self.clusters)[self.clusters] - 1) * self.correlation)


def within_groups(
    values: np.ndarray, groups: np.ndarray | None, cells: np.ndarray | None = None
) -> Dependence:
    """The correlation of the values within groups. With `cells`, a group's rows in each cell are one cluster."""
    if groups is None or np.bincount(groups).max() == 1:
        return Dependence()
    clusters = groups if cells is None else crossed(groups, cells)
    return Dependence(clusters, intraclass_correlation(values, clusters))


def crossed(*codes: np.ndarray) -> np.ndarray:
    """A code for each combination of codes that occurs."""
    return pd.factorize(np.ravel_multi_index(codes, [int(each.max()) + 1 for each in codes]))[0]


def by_cluster(
    values: np.ndarray, clusters: np.ndarray, cells: np.ndarray, n_cells: int
) -> sparse.csr_matrix:
    """Sums with a row for each cluster and a column for each cell."""
    return sparse.csr_matrix((values, (clusters, cells)), shape=(clusters.max() + 1, n_cells))


def column_squares(matrix: sparse.csr_matrix) -> np.ndarray:
    matrix.sum_duplicates()  # SciPy 1.13.0 leaves them apart when it builds a matrix.
    return np.bincount(matrix.indices, np.square(matrix.data), matrix.shape[1])


def less_cell_means(values: np.ndarray, cells: np.ndarray) -> np.ndarray:
    return values - (np.bincount(cells, values) / np.bincount(cells).clip(1))[cells]


def of_errors(
    scores: np.ndarray,
    cells: np.ndarray,
    strata: np.ndarray,
    groups: np.ndarray | None,
    order: np.ndarray | None,
) -> Dependence:
    """The correlation of a model's errors within groups, and between neighbours in `order` if that is given."""
    errors = less_cell_means(scores, cells)
    units = np.arange(len(scores)) if groups is None else np.unique(groups, return_inverse=True)[1]
    blocks = [] if order is None else _drifting_blocks(errors, strata, units, np.nan_to_num(order))
    scales = [*blocks, *([units] if np.bincount(units).max() > 1 else [])]
    if not scales:
        return Dependence()
    # An offset in a cluster's predictions helps one class and hurts another, so correlations are within strata.
    apart = [clusters * (strata.max() + 1) + strata for clusters in scales]
    pairs = np.array([np.square(np.bincount(each)).sum() - len(each) for each in apart], dtype=float)
    totals = pairs * [intraclass_correlation(errors, each) for each in apart]
    # The correlation of two rows that share one scale's cluster but no finer one, and what each scale adds.
    shared = np.diff(totals, append=0) / np.diff(pairs, append=0).clip(max=-1)
    added = np.diff(np.maximum.accumulate(shared.clip(0, 1)), prepend=0)
    finer = tuple(Dependence(*each) for each in zip(scales[1:], added[1:], strict=True))
    return Dependence(scales[0], float(added[0]), bool(blocks), finer)


def intraclass_correlation(values: np.ndarray, groups: np.ndarray) -> float:
    """The maximum-likelihood ρ of the one-way random-effects model, or 0 if it is not significant."""
    counts = np.bincount(groups)
    sizes = counts[counts > 0]
    values = values - values.mean()
    means = np.bincount(groups, values)[counts > 0] / sizes
    total = float(values @ values)
    if sizes.max() == 1 or len(sizes) < 2 or total < 1e-20:
        return 0.0
    within = max(total - sizes @ np.square(means), 0.0)
    # Groups of equal size have the same weight, so they are summed once and not again for each ρ.
    distinct, kind, number = np.unique(sizes, return_inverse=True, return_counts=True)
    rho = _CORRELATIONS[:, None]
    precision = distinct / (1 + (distinct - 1) * rho)
    sums, squares = (precision @ np.bincount(kind, means**power) for power in (1, 2))
    spread = within / (1 - rho[:, 0]) + squares - sums**2 / (precision @ number)
    determinant = ((distinct - 1) * np.log1p(-rho) + np.log1p((distinct - 1) * rho)) @ number
    likelihood = -(len(values) * np.log(spread.clip(1e-300)) + determinant) / 2
    best = int(likelihood.argmax())
    return float(_CORRELATIONS[best]) if likelihood[best] - likelihood[0] > _LEAST_LIKELIHOOD_GAIN else 0.0


def _drifting_blocks(
    errors: np.ndarray, strata: np.ndarray, units: np.ndarray, order: np.ndarray
) -> list[np.ndarray]:
    """Blocks of consecutive units at several lengths, longest first. Empty unless the errors are autocorrelated.

    The test compares the variance of the blocks' sums with what independent units would give.
    """
    n_units, n_strata = units.max() + 1, strata.max() + 1
    ranks = np.empty(n_units, dtype=np.int64)
    ranks[np.argsort(np.bincount(units, order) / np.bincount(units), kind="stable")] = np.arange(n_units)
    by_unit = by_cluster(errors, units, strata, n_strata).tocoo()
    unit, stratum, sums = by_unit.row, by_unit.col, by_unit.data
    effects, is_found = {}, False
    for count in _BLOCK_COUNTS:
        if n_units < count * _FEWEST_UNITS_A_BLOCK or not sums.any():
            break
        places = ranks[unit] * count // n_units * n_strata + stratum
        apart, fourth = np.bincount(places, np.square(sums)), np.sum(sums**4)
        effects[count] = np.square(np.bincount(places, sums)).sum() / apart.sum()
        # Satterthwaite's degrees of freedom, for the products of two different units' errors.
        freedom = apart.sum() ** 2 / max(apart @ apart - fourth, 1e-300)
        is_found |= chi2.sf(effects[count] * freedom, freedom) < _DRIFT_LEVEL
    if not is_found or max(effects.values()) < _LEAST_DESIGN_EFFECT:
        return []
    counts = max(effects, key=effects.__getitem__) * 4 ** np.arange(_MOST_SCALES)
    return [(ranks * count // n_units)[units] for count in counts if count * _FEWEST_UNITS_A_BLOCK <= n_units]


def file_order(scores: np.ndarray, cells: np.ndarray) -> np.ndarray | None:
    """The rows' positions, to stand for time. None if they are sorted by prediction, which would look like drift."""
    order = np.argsort(cells, kind="stable")
    steps, cell = np.diff(scores[order]) * (np.diff(cells[order]) == 0), cells[order][1:]
    rises, falls = (np.bincount(cell, moves) for moves in (steps > 1e-12, steps < -1e-12))
    sizes = np.bincount(cell) * (rises + falls > 0)
    return None if sizes @ (np.minimum(rises, falls) == 0) > sizes.sum() / 2 else np.arange(len(scores))


def groups_that_count(groups: np.ndarray, levels: np.ndarray) -> np.ndarray | None:
    """The groups, or None if each level lies within one group, as when the groups are the sites.

    A group's effect is then part of its level's true score, and not sampling error.
    """
    one_of_level = np.zeros(levels.max() + 1, dtype=groups.dtype)
    one_of_level[levels] = groups
    return None if (one_of_level[levels] == groups).all() else groups


def groups_in_cells(cells: np.ndarray, groups: np.ndarray, n_cells: int = 0) -> np.ndarray:
    """For each cell or class, how many groups have a row in it."""
    width = int(cells.max()) + 1
    return np.bincount(pd.unique(groups.astype(np.int64) * width + cells) % width, minlength=n_cells)
