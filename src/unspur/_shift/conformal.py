"""Conformal cutoffs whose coverage holds when the association between the label and the nuisance changes.

A row is covered if its loss is at most its class's cutoff. If k of a cell's n held-out rows are, a new row of that
cell is covered with probability k / (n + 1) or more. A class's cutoff is the lowest at which that reaches the wanted
coverage in all of its cells, so no mixture of the cells can fall short.

A numeric label has one cutoff. It reaches the coverage in the mean, over the label's ranges, of each one's worst cell.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from .cells import FEWEST_ROWS_A_CELL, Cells
from .dependence import less_cell_means, within_groups
from .shifts import worst_mixture

# With more bins, the highest of their quantiles is mostly noise, and the bounded worst case is used.
MOST_BINS_FOR_ANY_SHIFT = 10
_ROUNDING = 1e-9  # Nine rows must be enough for a coverage of 0.9.


@dataclass(frozen=True)
class ConformalCells:
    """The held-out rows under one binning, and the cells in which the coverage must hold."""

    cells: Cells
    sizes: np.ndarray  # effective sample sizes
    is_used: np.ndarray

    @classmethod
    def of(cls, cells: Cells, losses: np.ndarray) -> list["ConformalCells"]:
        """A cell that is too small for a quantile of its own is pooled with others, in a second, coarser binning."""
        dependence = within_groups(less_cell_means(losses, cells.codes), cells.groups, cells.codes)
        sizes = cells.effective_sizes(dependence)
        if is_bounded(cells) or cells.coarser is None:
            return [cls(cells, sizes, cells.is_filled)]
        is_large = cells.is_filled & (cells.units >= FEWEST_ROWS_A_CELL)
        return [cls(cells, sizes, is_large), *cls.of(cells.coarser, losses)]

    def worst_coverage(self, is_covered: np.ndarray) -> np.ndarray:
        """For each stratum, the chance that a new row is covered after the worst shift."""
        found, sizes = self.cells.means(is_covered), self.sizes
        of_new_rows = found * sizes / (sizes + 1)
        if not is_bounded(self.cells):
            return np.where(self.is_used, of_new_rows, 1).min(axis=1)
        caps = self.cells.caps * self.is_used
        caps = caps / caps.sum(axis=1, keepdims=True).clip(1e-300, 1)
        # Ranked on their own rows, the cells look worse than they are, which is the safe side. The second ranking
        # finds a shift to cells whose few rows are all covered.
        mixtures = worst_mixture(np.stack([found, of_new_rows]), caps)
        inverse_sizes = (mixtures**2 / sizes).sum(axis=-1)
        return ((mixtures * found).sum(axis=-1) / (1 + inverse_sizes)).min(axis=0)


def is_bounded(cells: Cells) -> bool:
    """Whether the coverage holds in the bounded worst case, and not in every cell."""
    return cells.shape[1] > MOST_BINS_FOR_ANY_SHIFT


def unprotected(cells: Cells) -> np.ndarray:
    """The cells that are empty or were pooled, so that the coverage need not hold in them alone."""
    if is_bounded(cells):
        return np.zeros(cells.shape, bool)
    return ~cells.is_filled | ((cells.units < FEWEST_ROWS_A_CELL) & (cells.coarser is not None))


def conformal_cutoffs(binnings: Sequence[Cells], losses: np.ndarray, coverage: float) -> np.ndarray:
    """The highest loss that is covered, for each class or for all values. It is infinite if the rows are too few."""
    views = [view for cells in binnings for view in ConformalCells.of(cells, losses)]
    label, whole = binnings[0].label, binnings[0]
    classes, n_classes = label.task.class_codes(label.values), max(label.n_classes, 1)
    class_of_stratum = np.zeros(whole.shape[0], int)
    class_of_stratum[whole.strata] = classes
    totals = whole.totals.sum(axis=1)
    shares = totals / np.bincount(class_of_stratum, totals)[class_of_stratum].clip(1e-300)

    def are_enough(cutoffs: np.ndarray) -> np.ndarray:
        is_covered = losses <= cutoffs[classes]
        worst = np.min([view.worst_coverage(is_covered) for view in views], axis=0)
        return np.bincount(class_of_stratum, shares * worst, n_classes) >= coverage - _ROUNDING

    # Bisect for all classes at once.
    candidates = np.append(np.unique(losses), np.inf)
    low, high = np.zeros(n_classes, int), np.full(n_classes, len(candidates) - 1)
    while (low < high).any():
        middle = (low + high) // 2
        is_enough = are_enough(candidates[middle]) | (low == high)
        low, high = np.where(is_enough, low, middle + 1), np.where(is_enough, middle, high)
    return candidates[high]
