"""Mutual information between coded values, and the G-test of their independence. All is in nats, summed over rows."""

import numpy as np
from scipy.special import chdtrc, xlogy

from .bins import cell_counts


def entropy(counts: np.ndarray) -> np.ndarray:
    """Along the last axis."""
    total = counts.sum(axis=-1)
    return xlogy(total, total) - xlogy(counts, counts).sum(axis=-1)


def information(tables: np.ndarray) -> np.ndarray:
    """Of the contingency tables in the last two axes. Twice this is the G statistic."""
    return entropy(tables.sum(axis=-2)) - entropy(tables).sum(axis=-1)


def explained_share(whole: float, observed: float, by_chance: float) -> float:
    """The share of the entropy `whole` that the `observed` information explains, beyond chance."""
    room = whole - by_chance
    return float(np.clip((observed - by_chance) / room, 0, 1)) if room > 1e-9 else 0.0


class GTest:
    """Tests one set of codes after another against the same bins, within strata."""

    def __init__(self, strata: np.ndarray, bins: np.ndarray) -> None:
        n_bins = int(bins.max()) + 1
        filled, self._cells = np.unique(strata * n_bins + bins, return_inverse=True)
        self._starts = np.unique(filled // n_bins, return_index=True)[1]  # The cells are in order of stratum.
        self.entropy = float(entropy(cell_counts(strata, bins)).sum())  # of the bins, given the stratum

    def __call__(self, codes: np.ndarray) -> tuple[float, float]:
        """The share of the bins' entropy that the codes explain, and the p-value. A code of -1 leaves a row out."""
        in_cells = cell_counts(self._cells, codes.astype(int) + 1)[:, 1:]
        in_strata = np.add.reduceat(in_cells, self._starts)
        observed = float(entropy(in_strata).sum() - entropy(in_cells).sum())
        n_bins, n_codes = np.add.reduceat(in_cells.any(axis=1), self._starts), (in_strata > 0).sum(axis=1)
        if not (freedom := (n_bins - 1).clip(0) @ (n_codes - 1)):
            return 0.0, 1.0
        return explained_share(self.entropy, observed, freedom / 2), float(chdtrc(freedom, 2 * abs(observed)))
