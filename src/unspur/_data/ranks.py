"""Transformations of a numeric column that depend only on its order: bins, normal scores and splines."""

import numpy as np
from scipy.special import ndtri
from scipy.stats import rankdata
from sklearn.preprocessing import SplineTransformer


def quantile_bins(
    values: np.ndarray, most: int, *, rows_a_bin: int = 1, fewest: int = 2
) -> tuple[np.ndarray, list[str]]:
    """Cut numbers into ranges with about equal counts. Returns each row's code, and each range's name.

    There are as many ranges as can have `rows_a_bin` rows, within the limits `fewest` and `most`. Equal values share
    a range, which can leave fewer. None is empty.
    """
    n_bins = min(max(len(values) // rows_a_bin, fewest), most)
    ordered = np.sort(values)
    cuts = np.unique(np.quantile(ordered, np.arange(1, n_bins) / n_bins, method="lower"))
    if len(cuts) and cuts[-1] == ordered[-1]:
        # The top value fills a bin alone, so cut just under it.
        cuts = np.unique([*cuts[:-1], *ordered[ordered < cuts[-1]][-1:]])
    codes = np.searchsorted(cuts, values, side="left")
    ends = np.cumsum(np.bincount(codes))
    ranges = ordered[np.column_stack([np.append(0, ends[:-1]), ends - 1])]
    return codes, [
        _number(low) if low == high else f"{_number(low)} to {_number(high)}" for low, high in ranges
    ]


def _number(value: float) -> str:
    return f"{value:,.0f}" if 1e4 <= abs(value) < 1e15 else f"{value:.4g}"


def normal_scores(values: np.ndarray) -> np.ndarray:
    """Van der Waerden's scores: the normal quantiles of the ranks, which are robust to outliers."""
    return ndtri((rankdata(values) - 0.5) / len(values))


def splines(values: np.ndarray, n_knots: int = 6) -> np.ndarray:
    """The normal scores and their B-splines. Under a ridge penalty the fit stays near a line unless the data bend."""
    ranks = normal_scores(values)[:, None]
    if np.ptp(ranks) == 0:
        return np.zeros_like(ranks)
    return np.hstack([ranks, SplineTransformer(n_knots=n_knots, degree=2).fit_transform(ranks)])
