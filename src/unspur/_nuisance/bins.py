"""The nuisance's side of the cells: its levels where they are few, and ranges where they are not."""

import numpy as np
import pandas as pd

from .._data.task import quantile_bins
from .._shift.bins import MISSING, Bins, joint_bins
from .columns import SECONDS_A_YEAR, NuisanceColumn
from .encoding import Nuisance

_FEWEST_ROWS_A_JOINT_CELL = 20
_ROWS_A_BIN_AND_CLASS = 150
_MOST_BINS = 5


def levels_of(nuisance: Nuisance, n_strata: int) -> Bins | None:
    """The levels of one categorical column, or the combinations of several if rows are enough to count."""
    if nuisance.numbers:
        return None
    bins, *others = (column_bins(column, n_strata) for column in nuisance.columns)
    most = max(4, len(nuisance) // (_FEWEST_ROWS_A_JOINT_CELL * n_strata))
    for other in others:
        if len((bins := joint_bins(bins, other, "levels")).names) > most:
            return None
    return bins


def column_bins(column: NuisanceColumn, n_strata: int, n_ranges: int | None = None) -> Bins:
    if column.levels is not None:
        return Bins(column.values, column.levels, "levels")
    known = ~np.isnan(column.values)
    if not known.any():
        return Bins(np.zeros(len(known), dtype=int), (MISSING,), "ranges")
    known_codes, names = quantile_bins(column.values[known], n_ranges or _n_bins(len(known), n_strata))
    if column.date:
        ends = pd.Series(column.values[known]).groupby(known_codes).agg(["min", "max"]).to_numpy()
        days = np.datetime64(0, "s") + ((ends - 1970) * SECONDS_A_YEAR).round().astype("timedelta64[s]")
        names = [f"{first} to {last}" for first, last in days.astype("datetime64[D]")]
    # A handful of gaps join the middle range, whose name then says so.
    is_a_bin = np.count_nonzero(~known) >= max(1, min(len(known) // 20, _FEWEST_ROWS_A_JOINT_CELL * n_strata))
    codes = np.full(len(known), len(names) if is_a_bin else len(names) // 2)
    codes[known] = known_codes
    if not (is_a_bin or known.all()):
        names[len(names) // 2] += f" or {MISSING}"
    return Bins(codes, tuple([*names, MISSING] if is_a_bin else names), "ranges")


def statistic_bins(statistic: np.ndarray, strata_names: list[str], is_class: bool) -> Bins:
    """Rows sorted by the label that their nuisance alone suggests."""
    if np.ptp(statistic, axis=0).max() == 0:
        return Bins(np.zeros(len(statistic), dtype=int), ("any",), "statistic")
    if statistic.shape[1] > 1:
        used, codes = np.unique((statistic - statistic.mean(axis=0)).argmax(axis=1), return_inverse=True)
        return Bins(codes, tuple(f"typical of {strata_names[k]}" for k in used), "statistic")
    codes, ranges = quantile_bins(statistic[:, 0], _n_bins(len(statistic), len(strata_names)))
    low, high = strata_names if is_class else ("a low label", "a high label")
    middle = {3: ["between"], 4: [f"leaning to {low}", f"leaning to {high}"]}
    middle[5] = [middle[4][0], "between", middle[4][1]]
    names = [f"typical of {low}", *middle.get(len(ranges), []), f"typical of {high}"]
    return Bins(codes, tuple(names[: len(ranges)]), "statistic")


def _n_bins(n_rows: int, n_strata: int) -> int:
    fewest = 3 if n_rows >= _ROWS_A_BIN_AND_CLASS * n_strata / 2 else 2  # two bins cannot show a U shape
    return int(np.clip(n_rows // (_ROWS_A_BIN_AND_CLASS * n_strata), fewest, _MOST_BINS))
