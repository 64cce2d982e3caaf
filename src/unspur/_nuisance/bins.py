"""The bins of a nuisance: its levels if it has any, and otherwise ranges."""

import numpy as np
import pandas as pd

from .._data.label import Label
from .._data.ranks import quantile_bins
from .._shift.bins import MISSING, Bins, joint_bins
from .columns import SECONDS_A_YEAR, NuisanceColumn
from .encoding import Nuisance

_FEWEST_ROWS_A_CELL = (
    20  # on average, for a third range, a combination of levels or the missing values to be a bin
)


def levels_of(nuisance: Nuisance, n_strata: int) -> Bins | None:
    """The levels of one categorical column, or the combinations of several if there are enough rows to count them."""
    if nuisance.numbers:
        return None
    bins, *others = (column_bins(column, n_strata) for column in nuisance.columns)
    most = max(4, len(nuisance) // (_FEWEST_ROWS_A_CELL * n_strata))
    for other in others:
        if len((bins := joint_bins(bins, other, "levels")).names) > most:
            return None
    return bins


def column_bins(
    column: NuisanceColumn, n_strata: int, *, rows_a_cell: int = 150, fewest: int = 3, most: int = 5
) -> Bins:
    """The column's levels, or ranges that have about `rows_a_cell` rows for each stratum of the label.

    Three ranges are the fewest that can show a U shape, but a tiny table gets two: with 40 rows, a third range made
    a scan miss a plain shortcut in a quarter more of the simulations.
    """
    if column.levels is not None:
        return Bins(column.values, column.levels, "levels")
    known = ~column.gaps
    if not known.any():
        return Bins(np.zeros(len(known), dtype=int), (MISSING,), "ranges")
    values = column.values[known]
    fewest = fewest if len(known) >= 3 * _FEWEST_ROWS_A_CELL * n_strata else 2
    known_codes, names = quantile_bins(values, most, rows_a_bin=rows_a_cell * n_strata, fewest=fewest)
    if column.date:
        names = _date_ranges(values, known_codes)

    middle, n_missing = len(names) // 2, len(known) - len(values)
    codes = np.full(len(known), middle)
    codes[known] = known_codes
    if n_missing >= max(1, min(len(known) // 20, _FEWEST_ROWS_A_CELL * n_strata)):
        codes[~known] = len(names)
        names.append(MISSING)
    elif n_missing:  # They are too few for a bin of their own, and stay in the middle range.
        names[middle] += f" or {MISSING}"
    return Bins(codes, tuple(names), "ranges")


def _date_ranges(years: np.ndarray, codes: np.ndarray) -> list[str]:
    ends = pd.Series(years).groupby(codes).agg(["min", "max"]).to_numpy()
    times = np.datetime64(0, "s") + ((ends - 1970) * SECONDS_A_YEAR).round().astype("timedelta64[s]")
    return [f"{first} to {last}" for first, last in times.astype("datetime64[D]")]


def statistic_bins(statistic: np.ndarray, label: Label) -> Bins:
    """For a nuisance of several columns: bins of the label that the nuisance alone predicts."""
    strata_names = label.strata()[1]
    if np.ptp(statistic, axis=0).max() == 0:
        return Bins(np.zeros(len(statistic), dtype=int), ("any",), "statistic")
    if statistic.shape[1] > 1:
        used, codes = np.unique((statistic - statistic.mean(axis=0)).argmax(axis=1), return_inverse=True)
        return Bins(codes, tuple(f"typical of {strata_names[k]}" for k in used), "statistic")
    ranges = column_bins(NuisanceColumn("statistic", statistic[:, 0]), len(strata_names))
    low, high = strata_names if label.task.has_classes else ("a low label", "a high label")
    middle = {
        3: ["between"],
        4: [f"leaning to {low}", f"leaning to {high}"],
        5: [f"leaning to {low}", "between", f"leaning to {high}"],
    }
    names = [f"typical of {low}", *middle.get(len(ranges.names), []), f"typical of {high}"]
    return Bins(ranges.codes, tuple(names[: len(ranges.names)]), "statistic")
