"""Cells: rows sorted into a table, with a row for each stratum of the label and a column for each bin of the nuisance.

A stratum is a class, or a range of a numeric label. Every estimate about a shift is computed on such a table.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from .._data.label import Label
from .bins import MISSING, Bins, cell_codes, compact
from .dependence import Dependence, groups_in_cells, groups_that_count

FEWEST_ROWS_A_CELL = 10  # With fewer rows or groups in some cell, the worst case is reported as a range.
MOST_GROWTH = 5  # In the bounded worst case, no bin grows past this many times its share of the rows.
N_PARTS = 20
_NEARLY_ALL = 0.95  # Five quantile ranges never hold exactly a fifth each, so a cap this high counts as none.


@dataclass(frozen=True, eq=False)
class Cells:
    """Make one with `Cells.of`. It knows no model, so all the models of a report share it."""

    label: Label
    strata: np.ndarray  # each row's, numbered from 0 with none absent
    stratum_names: list[str]
    bins: Bins
    nuisance_name: str
    weights: np.ndarray
    given_groups: np.ndarray | None  # numbered from 0; None if every row is independent
    times: np.ndarray | None  # Without them, the order of the rows stands for time.

    @classmethod
    def of(
        cls,
        label: Label,
        bins: Bins,
        weights: np.ndarray,
        groups: np.ndarray | None = None,
        nuisance_name: str = "nuisance",
        times: np.ndarray | None = None,
    ) -> "Cells":
        if groups is not None:
            groups = np.unique(groups, return_inverse=True)[1] if np.bincount(groups).max() > 1 else None
        return cls(label, *label.compact().strata(), compact(bins), nuisance_name, weights, groups, times)

    def with_bins(self, bins: Bins, nuisance_name: str) -> "Cells":
        """The same rows under another binning."""
        return replace(self, bins=compact(bins), nuisance_name=nuisance_name)

    # The table

    @cached_property
    def shape(self) -> tuple[int, int]:
        return len(self.stratum_names), len(self.bins.names)

    @cached_property
    def codes(self) -> np.ndarray:
        """Each row's position in the flattened table."""
        return cell_codes(self.strata, self.bins.codes, self.shape[1])

    def sums(self, values: np.ndarray | None) -> np.ndarray:
        return np.bincount(self.codes, values, self.shape[0] * self.shape[1]).reshape(self.shape)

    def means(self, values: np.ndarray) -> np.ndarray:
        """The weighted mean in each cell, or 0 in an empty one."""
        return self.sums(self.weights * values) / self.totals.clip(1e-300)

    def of_rows(self, table: np.ndarray) -> np.ndarray:
        """For each row, its cell's entry in the table."""
        return table.ravel()[self.codes]

    @cached_property
    def counts(self) -> np.ndarray:
        return self.sums(None)

    @cached_property
    def totals(self) -> np.ndarray:
        """The sum of the weights in each cell."""
        return self.sums(self.weights)

    @cached_property
    def is_filled(self) -> np.ndarray:
        return self.totals > 0

    # The effective sample size

    @cached_property
    def groups(self) -> np.ndarray | None:
        """The groups whose rows count as dependent under this binning."""
        return None if self.given_groups is None else groups_that_count(self.given_groups, self.bins.codes)

    @property
    def n_groups(self) -> int | None:
        """None also if the groups only join a few duplicate rows."""
        groups = self.given_groups
        return None if groups is None or groups.max() > 0.98 * len(groups) else int(groups.max() + 1)

    @cached_property
    def units(self) -> np.ndarray:
        """The number of sampling units in each cell: its groups, or else its rows."""
        if self.groups is None:
            return self.counts
        return groups_in_cells(self.codes, self.groups, self.counts.size).reshape(self.shape)

    @cached_property
    def stratum_units(self) -> np.ndarray:
        return self.counts.sum(axis=1) if self.groups is None else groups_in_cells(self.strata, self.groups)

    @property
    def are_large_enough(self) -> bool:
        return bool(self.units.min() >= FEWEST_ROWS_A_CELL)

    def effective_sizes(self, dependence: Dependence) -> np.ndarray:
        """The effective sample size of each cell, or 1 if it is empty."""
        return dependence.cell_sizes(self.weights, self.codes, self.counts.size).reshape(self.shape)

    @cached_property
    def kish_sizes(self) -> np.ndarray:
        """The effective sample sizes if the rows were independent, and 0 in an empty cell."""
        return self.effective_sizes(Dependence()) * self.is_filled

    @cached_property
    def parts(self) -> np.ndarray:
        """A random split of the rows into `N_PARTS`, which keeps each group whole."""
        return random_parts(np.arange(len(self.strata)) if self.groups is None else self.groups)

    # The association between the label and the nuisance

    @cached_property
    def bin_shares(self) -> np.ndarray:
        """p(z)."""
        return self.totals.sum(axis=0) / self.totals.sum()

    @cached_property
    def lift(self) -> np.ndarray:
        """p(z | y) / p(z), which is above 1 where the stratum is more common than overall."""
        return self.totals / self.totals.sum(axis=1, keepdims=True) / self.bin_shares

    @cached_property
    def prevalence(self) -> np.ndarray:
        """p(y | z), with a Dirichlet prior of two rows at p(y)."""
        overall = self.counts.sum(axis=1, keepdims=True) / self.counts.sum()
        return (self.counts + 2 * overall) / (self.counts.sum(axis=0) + 2)

    @cached_property
    def independent_weights(self) -> np.ndarray:
        """Row weights under which the label and the bins are independent, as far as empty cells allow."""
        return self.weights / self.of_rows(self.lift) / (self.is_filled @ self.bin_shares)[self.strata]

    def at_association(self, t: float) -> np.ndarray:
        """p_t(z | y) ∝ p(z) · [p(z | y) / p(z)]^t. Except today, at t = 1, an empty cell counts as half a row."""
        lift = self.lift
        if t < 1:
            expected = self.counts.sum(axis=1, keepdims=True) * self.bin_shares
            lift = np.where(self.is_filled, lift, np.minimum(0.5 / expected, 1))
        mass = self.bin_shares * lift**t
        return mass / mass.sum(axis=1, keepdims=True)

    def row_weights(self, mixture: np.ndarray) -> np.ndarray:
        """The weights under which each cell's total is its entry in `mixture`."""
        return self.of_rows(mixture / self.totals.clip(1e-300)) * self.weights

    @cached_property
    def caps(self) -> np.ndarray:
        """The largest share of a stratum that each bin may take in the bounded worst case."""
        shares, is_missing = self.bin_shares, np.array([name == MISSING for name in self.bins.names])
        if 0.5 < shares[is_missing].sum() < 1:
            # Rows without a recorded level still lie at some level, so the known levels are larger than they look.
            shares = np.where(is_missing, shares, shares / shares[~is_missing].sum())
        return np.minimum(MOST_GROWTH * shares, 1)

    @property
    def bound_is_inactive(self) -> bool:
        """Whether every bin may take a whole stratum, so that the bounded worst case is the worst case itself."""
        return bool(self.caps[self.caps > 0].min() >= _NEARLY_ALL)

    @cached_property
    def coarser(self) -> "Cells | None":
        """For cells that are too small: two bins, those where a row's stratum is usual and all the others."""
        is_rare = self.lift < 1
        if self.bins.kind in ("ranges", "statistic"):
            # Ranges are ordered, so start from a stratum's rarest, and add only as many as it takes to find rows.
            rarer = np.einsum("yab,yb->ya", self.lift[:, None, :] < self.lift[:, :, None], self.units)
            is_rare &= rarer < 2 * FEWEST_ROWS_A_CELL
        is_unusual = self.of_rows(is_rare)
        if self.are_large_enough or self.shape[1] <= 2 or not is_unusual.any():
            return None
        return replace(self, bins=Bins(is_unusual.astype(int), ("usual", "other"), "levels"))


def random_parts(units: np.ndarray) -> np.ndarray:
    """Assign each unit, which is a row or a cluster of rows, to one of `N_PARTS`. Gives each row's part."""
    return (np.random.default_rng(0).permutation(units.max() + 1) % N_PARTS)[units]
