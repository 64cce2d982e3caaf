"""The held-out rows sorted into cells, and one model's mean score in each."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from .._learners.labels import Label
from .._nuisance.bins import Bins, cell_counts
from .._nuisance.cells import FEWEST_ROWS_A_CELL, CellScores

_FEWEST_GROUPS_FOR_A_VARIANCE = 10
_SKEW_TERM = 0.65  # (2z² + 1) / 6z
_PSEUDO_ROWS = 3.0  # about z², as in Agresti and Coull's interval


@dataclass(frozen=True)
class Grid:
    label: Label
    nuisance_name: str
    bins: Bins
    groups: np.ndarray | None  # numbered from 0; None if every row stands alone
    weights: np.ndarray
    alone: dict[str, Bins]  # of single nuisance columns, which may hurt more than `bins`

    @classmethod
    def of(
        cls,
        label: Label,
        nuisance_name: str,
        bins: Bins,
        groups: np.ndarray,
        weights: np.ndarray,
        alone: dict[str, Bins],
    ) -> "Grid":
        used, codes = np.unique(bins.codes, return_inverse=True)
        bins = replace(bins, codes=codes, names=tuple(bins.names[code] for code in used))
        is_grouped = np.bincount(groups).max() > 1
        return cls(
            label,
            nuisance_name,
            bins,
            np.unique(groups, return_inverse=True)[1] if is_grouped else None,
            weights,
            alone,
        )

    def least_favourable(self, row_scores: np.ndarray, metric: str) -> "Grid":
        grids = [self, *(replace(self, nuisance_name=name, bins=bins) for name, bins in self.alone.items())]
        return min(
            grids,
            key=lambda grid: (
                CellScores.of(grid.label, grid.bins.codes, row_scores, metric, grid.weights).worst_case
            ),
        )

    @cached_property
    def strata(self) -> tuple[np.ndarray, list[str]]:
        return self.label.compact().strata()

    @cached_property
    def cells(self) -> np.ndarray:
        """Each row's place in the flattened table."""
        return self.strata[0] * len(self.bins.names) + self.bins.codes

    @cached_property
    def counts(self) -> np.ndarray:
        return cell_counts(self.strata[0], self.bins.codes)

    @cached_property
    def totals(self) -> np.ndarray:
        return cell_counts(self.strata[0], self.bins.codes, self.weights)

    @cached_property
    def lift(self) -> np.ndarray:
        """p(z | y) / p(z): above 1 where the class is usual."""
        totals = self.totals
        return totals * totals.sum() / totals.sum(axis=1, keepdims=True) / totals.sum(axis=0)

    @cached_property
    def independent_weights(self) -> np.ndarray:
        """Row weights under which the bins say nothing of the label, as far as empty cells allow."""
        reached = (self.totals > 0) @ (self.totals.sum(axis=0) / self.totals.sum())
        return self.weights / self.lift.ravel()[self.cells] / reached[self.strata[0]]

    @cached_property
    def units(self) -> np.ndarray:
        """How many independent rows or groups each cell has."""
        if self.groups is None:
            return self.counts
        return self.by_group(np.ones(len(self.weights))).getnnz(axis=0).reshape(self.counts.shape)

    @property
    def gives_a_figure(self) -> bool:
        return bool(self.units.min() >= FEWEST_ROWS_A_CELL)

    def by_group(self, values: np.ndarray) -> sparse.csr_matrix:
        """Sums with a row for each group and a column for each cell."""
        groups = np.arange(len(values)) if self.groups is None else self.groups
        return sparse.csr_matrix((values, (groups, self.cells)), shape=(groups.max() + 1, self.counts.size))

    def coarser(self) -> "Grid | None":
        """Each class's usual bins against all its others: a question that many tiny cells can still answer."""
        is_rare = self.lift < 1
        if self.bins.kind != "levels":
            # Ranges have an order, so go only as far in from a class's rarest as it takes to find rows.
            rarer = np.einsum("yab,yb->ya", self.lift[:, None, :] < self.lift[:, :, None], self.units)
            is_rare &= rarer < 2 * FEWEST_ROWS_A_CELL
        is_unusual = is_rare.ravel()[self.cells]
        if self.gives_a_figure or len(self.bins.names) <= 2 or not is_unusual.any():
            return None
        return replace(self, bins=Bins(is_unusual.astype(int), ("usual", "other"), "levels"))


class Table:
    """One model's scores on a grid, with their sampling variances."""

    def __init__(self, grid: Grid, row_scores: np.ndarray, metric: str) -> None:
        self.grid, self.is_share = grid, metric.endswith("accuracy")
        self.floor, self.ceiling = (
            (0.0 if self.is_share else -np.inf),
            (0.0 if metric.startswith("neg") else 1.0),
        )
        self.scores = CellScores.of(grid.label, grid.bins.codes, row_scores, metric, grid.weights)
        self.filled = grid.counts > 0
        self.means = np.nan_to_num(self.scores.means)
        deviations = row_scores - self.means.ravel()[grid.cells]
        row_shares = grid.weights / grid.totals.ravel()[grid.cells]
        # Each group's part in each cell's error.
        self.errors = grid.by_group(row_shares * deviations)

        spread = self._per_cell(row_shares * deviations**2)
        size = self._effective_sizes(spread, 1 / np.where(self.filled, self._per_cell(row_shares**2), 1))
        # A few pseudo-rows keep a tiny or a perfect cell from looking certain.
        if self.is_share:
            self.centres = (size * self.means + _PSEUDO_ROWS / 2) / (size + _PSEUDO_ROWS)
            self.variances = self.centres * (1 - self.centres) / (size + _PSEUDO_ROWS)
        else:
            pooled = np.var(row_scores)
            self.centres = self.means
            self.variances = (size * spread + _PSEUDO_ROWS * pooled) / (size - 1 + _PSEUDO_ROWS) / size
            # Losses are skewed, so a sample that misses the large ones looks both better and surer than it is.
            # This is the first Cornish–Fisher term for a studentised mean, as a factor on the standard error.
            skew = abs(np.mean(deviations**3)) / (np.mean(deviations**2) ** 1.5 + 1e-300)
            self.variances *= np.square(1 + np.minimum(_SKEW_TERM * skew / np.sqrt(size), 1))

    def _per_cell(self, values: np.ndarray) -> np.ndarray:
        return np.bincount(self.grid.cells, values, self.means.size).reshape(self.means.shape)

    def _effective_sizes(self, spread: np.ndarray, of_rows: np.ndarray) -> np.ndarray:
        """Between the number of groups, if their rows agree, and that of rows, if they are unrelated."""
        if self.grid.groups is None:
            return of_rows
        shares = self.grid.by_group(self.grid.weights / self.grid.totals.ravel()[self.grid.cells])
        of_groups = 1 / np.where(self.filled, _column_squares(shares).reshape(spread.shape), 1)
        units = self.grid.units
        clustered = _column_squares(self.errors).reshape(spread.shape) * units / np.maximum(units - 1, 1)
        is_measured = (units >= _FEWEST_GROUPS_FOR_A_VARIANCE) & (clustered > 1e-15)
        measured = spread / np.where(is_measured, clustered, 1)
        return np.where(is_measured, np.clip(measured, np.minimum(of_groups, of_rows), of_rows), of_groups)

    def inflation(self, mix: np.ndarray) -> float:
        """How much the variance of Σ mix · means grows because groups span several cells."""
        if self.grid.groups is None:
            return 1.0
        apart = np.square(mix.ravel()) @ _column_squares(self.errors)
        return max(1.0, float(np.square(self.errors @ mix.ravel()).sum() / apart)) if apart > 1e-15 else 1.0

    def correlations(self, other: "Table") -> np.ndarray:
        """Of each cell's error with the other model's."""
        products = np.asarray(self.errors.multiply(other.errors).sum(axis=0)).ravel()
        scale = np.sqrt(_column_squares(self.errors) * _column_squares(other.errors))
        return (products / np.where(scale > 0, scale, 1)).clip(-1, 1).reshape(self.means.shape)


def _column_squares(matrix: sparse.csr_matrix) -> np.ndarray:
    return np.bincount(matrix.indices, np.square(matrix.data), matrix.shape[1])
