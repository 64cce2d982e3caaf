"""Whether the prediction depends on the nuisance, given the label.

The measure is the conditional mutual information of binned values, so it sees any shape of dependence: through
the mean, the spread or the tails.
"""

import numpy as np
import pandas as pd
from scipy.special import xlogy
from scipy.stats import random_table

from .._data.label import Label
from .._data.task import quantile_bins
from .._nuisance.directions import residuals
from .grid import Grid
from .summary import Carrier, Leakage

_PERMUTATIONS, _FEWER_PERMUTATIONS, _MOST_CELLS_FOR_ALL = 999, 199, 2000
_SIGNIFICANCE = 0.05
_ROWS_A_VALUE_STRATUM, _MOST_VALUE_STRATA = 80, 200
_MOST_BINS = 8
_MOST_GROUPS_AS_STRATA = 100


def measure_leakage(
    grid: Grid, prediction: np.ndarray, carriers: list[Carrier] | None, rng: np.random.Generator
) -> Leakage:
    rows, strata = exchangeable_rows(grid, rng)
    label = grid.label.take(rows)
    tables = contingency_tables(strata, grid.bins.codes[rows], _binned(label, prediction[rows], strata))
    n_permutations = _PERMUTATIONS if grid.counts.size <= _MOST_CELLS_FOR_ALL else _FEWER_PERMUTATIONS

    observed, permuted = 0.0, np.zeros(n_permutations)
    for table in tables:
        if min(table.shape) > 1:
            # Shuffling within a class keeps its table's margins, so tables are drawn instead of rows.
            drawn = random_table.rvs(
                table.sum(axis=1), table.sum(axis=0), size=n_permutations, random_state=rng
            )
            observed, permuted = observed + float(information(table)), permuted + information(drawn)
    p_value = (1 + int(np.count_nonzero(permuted >= observed - 1e-9))) / (1 + n_permutations)
    # The bins were the least favourable of several.
    p_value = min(1.0, p_value * grid.n_tried)
    return {
        "dependence": explained_share(tables, observed, float(permuted.mean())),
        "p_value": float(p_value),
        "is_found": bool(p_value <= _SIGNIFICANCE),
        "permutations": n_permutations,
        "units": len(rows),
        "carriers": carriers,
    }


def exchangeable_rows(grid: Grid, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Rows, and the strata within which their nuisance may be shuffled.

    Rows of different groups are not exchangeable, but one row of each is. Where a few large groups each span
    the nuisance, rows are shuffled within their group instead.
    """
    if grid.groups is None:
        return np.arange(len(grid.places)), fine_strata(grid.label)
    order = rng.permutation(len(grid.places))
    rows = order[np.unique(grid.groups[order], return_index=True)[1]]
    spans = np.bincount(grid.groups, grid.bins.codes != grid.bins.codes[rows][grid.groups]) > 0
    if len(rows) <= _MOST_GROUPS_AS_STRATA and spans.mean() > 0.5 and grid.label.classes is not None:
        pairs = grid.groups * len(grid.label.classes) + grid.label.values
        return np.arange(len(grid.places)), np.unique(pairs, return_inverse=True)[1]
    return rows, fine_strata(grid.label.take(rows))


def fine_strata(label: Label) -> np.ndarray:
    """The classes, or ranges so narrow that the label is nearly fixed within each."""
    if label.classes is not None:
        return label.values
    return quantile_bins(
        label.values, int(np.clip(len(label) // _ROWS_A_VALUE_STRATUM, 2, _MOST_VALUE_STRATA))
    )[0]


def ranks_within(strata: np.ndarray, values: np.ndarray, label: Label) -> np.ndarray:
    """Quantile bins of the values in each stratum, as many as its rows can fill."""
    if label.classes is None:
        values = residuals(values[:, None], label, np.ones(len(values)))[:, 0].round(12)
    sizes = np.bincount(strata)[strata]
    n_bins = np.clip(np.sqrt(sizes / 8).astype(int), 2, _MOST_BINS)
    middle_ranks = pd.Series(values).groupby(strata).rank().to_numpy() - 0.5
    return (middle_ranks / sizes * n_bins).astype(int)


def _binned(label: Label, prediction: np.ndarray, strata: np.ndarray) -> np.ndarray:
    if label.classes is None:
        return ranks_within(strata, prediction, label)
    if prediction.ndim == 1:
        return prediction + 1
    own = ranks_within(strata, prediction[np.arange(len(label)), label.values], label)
    if prediction.shape[1] == 2:
        return own
    # With more classes, it matters too which wrong one is taken.
    best = prediction.argmax(axis=1)
    return np.where(best == label.values, own, _MOST_BINS + best)


def contingency_tables(strata: np.ndarray, bins: np.ndarray, codes: np.ndarray) -> list[np.ndarray]:
    """For each stratum, the nuisance's bins against the codes, without empty rows or columns."""
    tables, bins = [], bins.astype(int)
    for rows in np.split(np.argsort(strata, kind="stable"), np.cumsum(np.bincount(strata))[:-1]):
        if len(rows):
            width = codes[rows].max() + 1
            flat = np.bincount(bins[rows] * width + codes[rows], minlength=(bins[rows].max() + 1) * width)
            table = flat.reshape(-1, width)
            tables.append(table[table.any(axis=1)][:, table.any(axis=0)])
    return tables


def information(tables: np.ndarray) -> np.ndarray:
    """The mutual information in each table, times its number of rows."""
    return (
        _entropy(tables.sum(axis=-1))
        + _entropy(tables.sum(axis=-2))
        - _entropy(tables.reshape(*tables.shape[:-2], -1))
    )


def explained_share(tables: list[np.ndarray], observed: float, by_chance: float) -> float:
    """The share of the nuisance's entropy given the label that is explained, beyond chance."""
    room = sum(float(_entropy(table.sum(axis=1))) for table in tables) - by_chance
    return float(np.clip((observed - by_chance) / room, 0, 1)) if room > 1e-9 else 0.0


def _entropy(counts: np.ndarray) -> np.ndarray:
    total = counts.sum(axis=-1)
    return xlogy(total, total) - xlogy(counts, counts).sum(axis=-1)
