"""The strata and bins of the mixture, and sums over its cells.

They differ from the audit's. The monitor assumes that the rows within a cell stay alike, so numbers are cut more
finely. It also has to tell the cells apart by their scores, so small levels are pooled.
"""

from dataclasses import replace
from itertools import pairwise

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import ndtr, ndtri

from ..._data.label import Label
from ..._data.ranks import quantile_bins
from ..._nuisance.association import Association
from ..._nuisance.encoding import Nuisance
from ..._shift.bins import Bins, cell_codes, cell_counts

_MAX_CELLS, _MAX_STRATA = 200, 14  # These bound the time of each estimate, and the size of a model file.
_RANGE_WIDTH, _LAST_CUT = 0.3, 2.7  # in normal scores
_MIN_RANGE_ROWS = 30
_MAX_STRATUM_WIDTH = 0.8  # in standard deviations of the label
_LARGE_CELL_ROWS = 100

# A mix of many noisy cells can imitate any batch. Without pooling, a quarter of the shifts went unseen in simulations
# with 12 and 120 sites.
_MAX_UNPOOLED_LEVELS, _MAX_POOLS = 12, 5
_MIN_LEVEL_ROWS, _MIN_LEVEL_SHARE = 100, 0.015


def mixture_strata(label: Label) -> Bins:
    """The classes, or narrow ranges of the values."""
    codes, names = label.strata()
    strata = Bins(codes, tuple(names), "levels")
    if label.task.has_classes:
        return strata
    return _halved_if_wide(_subdivided(strata, label.values, _MAX_STRATA), label.values)


def mixture_bins(label: Label, nuisance: Nuisance, association: Association) -> Bins:
    """The association's bins, with ranges subdivided and small levels pooled."""
    bins, statistic = association.bins, association.statistic
    max_bins = max(_MAX_CELLS // len(mixture_strata(label).names), 2)
    is_ordered = bins.kind == "ranges" or (bins.kind != "levels" and statistic.shape[1] == 1)
    if not is_ordered or len(bins.names) > max_bins:
        return _pooled(bins, statistic, max_bins)
    values = nuisance.columns[0].values if bins.kind == "ranges" else statistic[:, 0]
    return _subdivided(bins, values, max_bins)


def sole_number(nuisance: Nuisance) -> np.ndarray | None:
    """The nuisance's values, if it is one number that later rows can have too. Their dates are new."""
    column, *others = nuisance.columns
    if others or column.levels is not None or column.date or column.describes or column.is_ranked_id:
        return None
    return column.values


def upper_edges(numbers: np.ndarray, bins: Bins) -> np.ndarray | None:
    """Where each bin ends, if the bins are ranges of these numbers. The bin of the missing ones gets NaN.

    An edge is the midpoint of two rows' values, so that a model file reveals neither.
    """
    ranges = pd.Series(numbers).groupby(bins.codes).agg(["min", "max"]).dropna().sort_values("min")
    ends, next_starts = ranges["max"].to_numpy(), np.append(ranges["min"].to_numpy()[1:], np.inf)
    if not len(ends) or (ends >= next_starts).any():  # With very many classes, the ranges are pooled.
        return None
    edges = np.full(len(bins.names), np.nan)
    edges[ranges.index] = ends / 2 + next_starts / 2
    return edges


def _subdivided(bins: Bins, values: np.ndarray, max_bins: int) -> Bins:
    """Cut each range at even steps of the normal scores, which resolves the tails."""
    is_known = ~np.isnan(values)
    ordered = np.sort(values[is_known])
    n_known = max(len(ordered), 1)
    last = min(-ndtri(min(_MIN_RANGE_ROWS / n_known, 0.5)), _LAST_CUT)
    width = max(_RANGE_WIDTH, 2 * last / max(max_bins - len(bins.names), 1e-9))
    edges = ndtri(np.append(0, np.bincount(bins.codes[is_known]).cumsum()) / n_known).clip(-last, last)
    parts = np.zeros(len(values), int)
    for low, high in pairwise(edges):
        cuts = np.linspace(low, high, round((high - low) / width) + 1)
        for quantile in ndtr(cuts[(np.abs(cuts) == last) | ((low < cuts) & (cuts < high))]):
            parts += values > ordered[int(quantile * n_known)]
    return _split(bins, parts)


def _halved_if_wide(ranges: Bins, values: np.ndarray) -> Bins:
    """A range can span the gap between two modes. Left whole, it tripled the error of a bimodal label's R²."""
    ordered, ends = np.sort(values), np.bincount(ranges.codes).cumsum()
    low, high = ordered[np.append(0, ends[:-1])], ordered[ends - 1]
    is_upper = values > (low + high)[ranges.codes] / 2
    has_rows = cell_counts(ranges.codes, is_upper.astype(int)).min(axis=1) >= _MIN_RANGE_ROWS
    is_halved = has_rows & (high - low > _MAX_STRATUM_WIDTH * values.std())
    return _split(ranges, is_upper & is_halved[ranges.codes])


def _split(bins: Bins, parts: np.ndarray) -> Bins:
    """Split each range by its rows' `parts`. The parts keep the range's name."""
    n_parts = int(parts.max()) + 1
    used, codes = np.unique(cell_codes(bins.codes, parts, n_parts), return_inverse=True)
    return Bins(codes, tuple(bins.names[code // n_parts] for code in used), "ranges")


def _pooled(bins: Bins, statistic: np.ndarray, max_bins: int) -> Bins:
    """If there are many levels, pool the small ones that have a similar association with the label."""
    used, codes, sizes = np.unique(bins.codes, return_inverse=True, return_counts=True)
    names, n_pools = [bins.names[code] for code in used], min(_MAX_POOLS, max_bins)
    is_small = sizes < max(_MIN_LEVEL_ROWS, _MIN_LEVEL_SHARE * len(codes))
    if len(names) > max_bins:
        is_small[np.argsort(-sizes, kind="stable")[max_bins - n_pools :]] = True
    elif len(names) <= _MAX_UNPOOLED_LEVELS or is_small.sum() <= n_pools:
        return replace(bins, codes=codes, names=tuple(names), kind="levels")
    rows = is_small[codes]
    n_pools = min(n_pools, max(rows.sum() // (2 * _MIN_LEVEL_ROWS), 2))
    if statistic.shape[1] == 1:
        pools = quantile_bins(statistic[rows, 0], n_pools)[0]
    else:
        pools = (statistic[rows] - statistic.mean(axis=0)).argmax(axis=1) % n_pools
    codes[rows] = len(names) + pools
    names += [f"(small levels {pool + 1})" for pool in range(n_pools)]
    used, codes = np.unique(codes, return_inverse=True)
    return Bins(codes, tuple(names[code] for code in used), "levels")


def sample_cells(cells: np.ndarray, max_rows: int) -> np.ndarray:
    """The positions of up to `max_rows` rows of each cell, at even steps."""
    counts = np.bincount(cells)
    if counts.max() <= max_rows:
        return np.arange(len(cells))
    order = np.argsort(cells.astype(np.int16), kind="stable")  # NumPy sorts 16-bit integers in linear time.
    taken = [
        start + np.arange(min(count, max_rows)) * count // min(count, max_rows)
        for start, count in zip(counts.cumsum() - counts, counts, strict=True)
        if count
    ]
    return np.sort(order[np.concatenate(taken)])


def cell_sums(values: np.ndarray, cells: np.ndarray, weights: np.ndarray, n_cells: int) -> np.ndarray:
    """The weighted sum of a matrix's rows in each cell."""
    return sparse.csc_matrix((weights, cells, np.arange(len(cells) + 1)), (n_cells, len(cells))) @ values


def cell_means(values: np.ndarray, cells: np.ndarray) -> np.ndarray:
    counts = np.bincount(cells)
    return cell_sums(values, cells, 1 / counts[cells], len(counts))


def pooled_covariance(residuals: np.ndarray, cells: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """All large cells get the same weight, since a shift may favour any of them.

    Weighting them by size raised the error of an adapted model's estimated score by a sixth after a reversal.
    """
    weights = weights * np.minimum(1, _LARGE_CELL_ROWS / np.bincount(cells, weights)[cells])
    scaled = residuals * np.sqrt(weights / weights.sum())[:, None]
    return scaled.T @ scaled  # NumPy computes only half of such a product.
