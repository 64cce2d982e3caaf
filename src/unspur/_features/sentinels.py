"""Numbers such as -9999, which many files have in place of a missing value."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from .._errors import listing, warn
from .numbers import Survey
from .table import row_blocks

_NINES = [10.0**digits - 1 for digits in range(3, 10)] + [999.9, 9999.9, 99999.9, 999.99, 9999.99]
# 99 is too often an age, a price or a percentage. The last is the lowest 16-bit integer.
_SENTINELS = np.array([*_NINES, *np.negative(_NINES), -99, -99.9, -99.99, -32768])
_LEAST_GAP = 2  # in ranges of the other values. A cap such as "99999 or more" lies nearer to them.


def warn_of_sentinels(*tables: Any) -> None:
    """Takes frames, series and arrays, and passes over whatever else it is given."""
    places: defaultdict[float, dict[str, None]] = defaultdict(dict)
    for table in tables:
        for name, values in _suspect_columns(table):
            for sentinel in _sentinels_among(values):
                places[sentinel][name] = None
    for sentinel, names in places.items():
        warn(
            f"{sentinel:.10g} lies far from every other value of {listing(names)}, but counts as a real number. If "
            f"it marks a missing value, add --missing {sentinel:.10g} (missing= of read_table), or replace it with NaN."
        )


def warn_of_training_sentinels(features: Any, label: Any, nuisance: Any) -> None:
    """`label` is a `Label`. Among a few whole numbers, a sentinel would be a class of its own."""
    labels = pd.Series(label.values if label.classes is None else label.classes, name=label.name)
    is_flat = isinstance(nuisance, np.ndarray | list) and np.ndim(nuisance) == 1
    warn_of_sentinels(features, labels, pd.Series(nuisance, name="nuisance") if is_flat else nuisance)


def _suspect_columns(table: Any) -> Iterator[tuple[str, np.ndarray]]:
    """Only a column's lowest or highest value can be one, which spares nearly all of them a closer look."""
    is_array = isinstance(table, np.ndarray) and table.ndim in (1, 2) and table.dtype.kind in "if"
    if not (is_array or isinstance(table, pd.DataFrame | pd.Series)) or not len(table):
        return
    frame = pd.DataFrame(table, copy=False)
    numbers = np.flatnonzero([dtype.kind in "iuf" for dtype in frame.dtypes])
    if not len(numbers):
        return
    frame = frame if len(numbers) == frame.shape[1] else frame.iloc[:, numbers]
    blocks = (pd.DataFrame(rows).to_numpy(dtype=float, na_value=np.nan) for rows in row_blocks(frame))
    extremes = Survey.of(blocks).extremes
    for position in np.flatnonzero(_as_sentinels(extremes).any(axis=0)):
        column = frame.iloc[:, position]
        name = repr(column.name) if isinstance(column.name, str) else f"column {column.name}"
        yield name, column.to_numpy(dtype=float, na_value=np.nan)


def _as_sentinels(values: np.ndarray) -> np.ndarray:
    """The sentinel that each value is, in single precision too, or 0."""
    rounded = values.clip(-1e12, 1e12).round(2)
    return np.where(np.isin(rounded, _SENTINELS), rounded, 0)


def _sentinels_among(values: np.ndarray) -> list[float]:
    distinct = np.unique(values[np.isfinite(values)])
    marks = _as_sentinels(distinct)
    others = distinct[marks == 0]
    if len(others) < 2:
        return []
    low, high = others[0], others[-1]
    reach = _LEAST_GAP * (high - low)
    # Among amounts that are never negative, a negative one stands out however wide they range.
    floor = 0 if low >= 0 else low - reach
    return [float(mark) for mark in np.unique(marks[marks != 0]) if mark < floor or mark > high + reach]
