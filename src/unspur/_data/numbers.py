"""Columns of numbers, truth values and durations, dense or sparse."""

import datetime
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from .._errors import listing, warn
from .._records import record
from .categories import MISSING_MARKS, TRUTH_VALUES, as_text, distinct_cells, unreadable

LARGEST = 1e100  # Infinities are clipped to this. It exceeds any measurement, and its square is finite.
# Values are clipped this many widths beyond their central 98%. For a Gaussian that is 16 standard deviations.
_CLIP_WIDTHS = 3.0
# The scale is at least the range divided by this. At unit variance, the few non-zero values of a rare column would be
# in the hundreds.
_WIDEST_RANGE = 20.0
_CELLS_AT_ONCE = 2**22

FENCE = 50.0  # Scaled sparse values are clipped to plus or minus this.

_NINES = [10.0**digits - 1 for digits in range(3, 10)] + [999.9, 9999.9, 99999.9, 999.99, 9999.99]
# Numbers that commonly stand for a missing value. 99 is left out, since it is often a real age or price. -32768 is the
# lowest 16-bit integer.
_SENTINELS = np.array([*_NINES, *np.negative(_NINES), -99, -99.9, -99.99, -32768])
# A sentinel lies this many ranges away from the other values. A cap such as "99999 or more" lies nearer.
_MIN_SENTINEL_GAP = 2


def as_number(cell: Any, duration: bool = False) -> float:
    """The cell as a number, with durations in seconds. Raises ValueError if it is none."""
    if isinstance(cell, datetime.timedelta | np.timedelta64):
        return pd.Timedelta(cell).total_seconds()
    if isinstance(cell, float | np.floating):
        return float(cell)
    text = as_text(cell)
    folded = text.lower()
    if folded in MISSING_MARKS:
        return np.nan
    if folded in TRUTH_VALUES:
        return TRUTH_VALUES[folded]
    if "_" in text:  # Python reads the code "12_3" as 123.
        raise ValueError(text)
    try:
        return float(text)
    except ValueError:
        if duration:
            return pd.Timedelta(text).total_seconds()
        raise


def read_numbers(column: pd.Series, duration: bool = False) -> np.ndarray:
    if column.dtype == object and pd.api.types.infer_dtype(column, skipna=False) == "floating":
        return column.to_numpy(dtype=float)
    if column.dtype.kind in "biuf":
        return column.to_numpy(dtype=float, na_value=np.nan)
    if column.dtype.kind == "m":
        return column.dt.total_seconds().to_numpy(dtype=float)
    codes, cells = distinct_cells(column)
    numbers = np.empty(len(cells))
    for code, cell in enumerate(cells):
        try:
            numbers[code] = as_number(cell, duration)
        except ValueError:
            expected = "durations" if duration else "numbers"
            raise unreadable(column, int(np.argmax(codes == code)), expected) from None
    return numbers[codes]


class ColumnRanges(NamedTuple):
    """Facts about each number column that need a pass over all rows, and cannot come from a sample."""

    varies: np.ndarray  # A missing value counts as a distinct value.
    has_missing: np.ndarray
    is_finite: bool
    extremes: np.ndarray  # a row of the lowest values, and one of the highest

    @classmethod
    def of(cls, blocks: Iterable[np.ndarray]) -> "ColumnRanges":
        parts = [
            (np.fmin.reduce(block), np.fmax.reduce(block), np.isnan(block).any(axis=0)) for block in blocks
        ]
        lows, highs, gaps = zip(*parts, strict=True)
        extremes, has_missing = np.array([np.fmin.reduce(lows), np.fmax.reduce(highs)]), np.any(gaps, axis=0)
        varies = (extremes[0] < extremes[1]) | (has_missing & ~np.isnan(extremes[0]))
        return cls(varies, has_missing, bool(np.isfinite(extremes).all() and not has_missing.any()), extremes)


def without_infinities(values: np.ndarray) -> np.ndarray:
    is_beyond = (values > LARGEST).any() or (values < -LARGEST).any()  # abs would copy a large table
    return np.clip(values, -LARGEST, LARGEST) if is_beyond else values


@record("standardiser")
class Standardiser:
    """Clips extreme outliers, standardises, imputes the mean, and adds an indicator for missing values."""

    low: np.ndarray
    high: np.ndarray
    centre: np.ndarray
    scale: np.ndarray
    flagged: np.ndarray  # The columns that had missing values in training.

    @classmethod
    def fit(cls, values: np.ndarray, has_missing: np.ndarray | None = None) -> "Standardiser":
        """If `values` are a sample, `has_missing` says which columns have missing values in the whole table."""
        has_missing = np.isnan(values).any(axis=0) if has_missing is None else has_missing
        step = max(1, _CELLS_AT_ONCE // len(values))
        starts = range(0, values.shape[1], step)
        blocks = [_limits_and_scale(values[:, start : start + step]) for start in starts]
        low, high, centre, scale = np.hstack(blocks) if blocks else np.empty((4, 0))
        return cls(low, high, centre, scale, np.flatnonzero(has_missing))

    @property
    def sources(self) -> np.ndarray:
        return np.concatenate([np.arange(len(self.centre)), self.flagged])

    def transform(self, values: np.ndarray) -> np.ndarray:
        standard = np.clip(values, self.low, self.high)
        standard -= self.centre
        standard /= self.scale
        missing = np.isnan(standard)
        standard[missing] = 0.0
        return np.hstack([standard, missing[:, self.flagged]]) if len(self.flagged) else standard


def _limits_and_scale(values: np.ndarray) -> np.ndarray:
    """The lower and upper clipping limits, the centre and the scale of each column, from its finite values."""
    ordered = np.array(values.T, order="C")
    ordered[~(np.abs(ordered) < LARGEST)] = np.nan
    ordered.sort(axis=1)
    count = np.count_nonzero(~np.isnan(ordered), axis=1)
    ordered[count == 0, 0] = 0.0
    count = np.maximum(count, 1)

    def central_range(trimmed: np.ndarray | int) -> tuple[np.ndarray, np.ndarray]:
        each = np.arange(len(ordered))
        return ordered[each, trimmed], ordered[each, count - 1 - trimmed]

    least, most = central_range(0)
    bottom, top = central_range(np.where(count < 20, 0, 1 + count // 100))
    mostly_one_value = bottom == top
    bottom, top = np.where(mostly_one_value, least, bottom), np.where(mostly_one_value, most, top)
    width = np.where(top > bottom, top - bottom, np.maximum(np.abs(top), 1.0))
    low, high = bottom - _CLIP_WIDTHS * width, top + _CLIP_WIDTHS * width

    np.clip(ordered, low[:, None], high[:, None], out=ordered)
    least, most = central_range(0)
    scale = np.maximum(np.nanstd(ordered, axis=1), (most - least) / _WIDEST_RANGE)
    return np.array(
        [low, high, np.nanmean(ordered, axis=1), np.where((most > least) & (scale > 0), scale, width)]
    )


def sparse_varies(matrix: sparse.csr_matrix) -> np.ndarray:
    """For each column, whether two rows differ. Missing counts as a value."""
    data = np.nan_to_num(matrix.data, nan=-np.inf)
    filled = sparse.csr_matrix((data, matrix.indices, matrix.indptr), shape=matrix.shape).tocsc()
    return (filled.max(axis=0).toarray() != filled.min(axis=0).toarray()).ravel()


@record("sparse-scaler")
class SparseScaler:
    """Shrinks each column until its non-zero entries are about 1, and never enlarges one.

    Unit variance would give the most weight to the rarest words, and centring would fill the matrix.
    """

    scale: np.ndarray

    @classmethod
    def fit(cls, matrix: sparse.csr_matrix) -> "SparseScaler":
        usable = (matrix.data != 0) & (np.abs(matrix.data) < LARGEST)
        columns, width = matrix.indices[usable], matrix.shape[1]
        squares = np.bincount(columns, weights=matrix.data[usable] ** 2, minlength=width)
        mean_square = squares / np.maximum(np.bincount(columns, minlength=width), 1)
        return cls(np.sqrt(np.maximum(mean_square, 1.0)))

    @property
    def sources(self) -> np.ndarray:
        return np.arange(len(self.scale))

    def transform(self, matrix: sparse.csr_matrix) -> sparse.csr_matrix:
        scaled = matrix.copy()
        scaled.data = np.nan_to_num(np.clip(scaled.data / self.scale[scaled.indices], -FENCE, FENCE))
        return scaled


def warn_of_sentinels(*tables: Any) -> None:
    """Warn of numbers such as -999 that may stand for missing values.

    Arguments other than frames, series and arrays are ignored.
    """
    places: defaultdict[float, dict[str, None]] = defaultdict(dict)
    for table in tables:
        for name, values in _suspect_columns(table):
            for sentinel in sentinels_among(values):
                places[sentinel][name] = None
    for sentinel, names in places.items():
        warn(
            f"{sentinel:.10g} lies far from every other value of {listing(names)}, but counts as a real number. If "
            f"it marks a missing value, add --missing {sentinel:.10g} (missing= of read_table), or replace it with NaN."
        )


def warn_of_training_sentinels(features: Any, label: Any, nuisance: Any) -> None:
    """`warn_of_sentinels` for a fit. The classes of the `Label` are checked too, since -999 could be one of them."""
    labels = pd.Series(label.class_names if label.task.has_classes else label.values, name=label.name)
    is_flat = isinstance(nuisance, np.ndarray | list) and np.ndim(nuisance) == 1
    warn_of_sentinels(features, labels, pd.Series(nuisance, name="nuisance") if is_flat else nuisance)


def _suspect_columns(table: Any) -> Iterator[tuple[str, np.ndarray]]:
    """The name and values of each column whose minimum or maximum is a sentinel or infinite."""
    is_array = isinstance(table, np.ndarray) and table.ndim in (1, 2) and table.dtype.kind in "if"
    if not (is_array or isinstance(table, pd.DataFrame | pd.Series)) or not len(table):
        return
    frame = pd.DataFrame(table, copy=False)
    numbers = np.flatnonzero([dtype.kind in "iuf" for dtype in frame.dtypes])
    if not len(numbers):
        return
    frame = frame if len(numbers) == frame.shape[1] else frame.iloc[:, numbers]
    extremes = np.array([each.to_numpy(dtype=float, na_value=np.nan) for each in (frame.min(), frame.max())])
    for position in np.flatnonzero((np.isinf(extremes) | (_as_sentinels(extremes) != 0)).any(axis=0)):
        column = frame.iloc[:, position]
        name = repr(column.name) if isinstance(column.name, str) else f"column {column.name}"
        yield name, column.to_numpy(dtype=float, na_value=np.nan)


def _as_sentinels(values: np.ndarray) -> np.ndarray:
    """For each value, the sentinel that it equals after rounding away float32 error, or else 0."""
    rounded = values.clip(-1e12, 1e12).round(2)
    return np.where(np.isin(rounded, _SENTINELS), rounded, 0)


def sentinels_among(values: np.ndarray) -> list[float]:
    """The sentinels that occur in the values and lie far from all the others."""
    others, marks = values if (is_finite := np.isfinite(values)).all() else values[is_finite], list[float]()
    # Only the lowest and the highest values can lie far from the others.
    while len(others) and (found := _as_sentinels(ends := np.array([others.min(), others.max()]))).any():
        others, marks = others[~np.isin(others, ends[found != 0])], [*marks, *found[found != 0]]
    low, high = float(others.min(initial=np.inf)), float(others.max(initial=-np.inf))
    if low >= high:
        return []
    reach = _MIN_SENTINEL_GAP * (high - low)
    # If the other values are never negative, any negative sentinel counts, however wide their range.
    floor = 0 if low >= 0 else low - reach
    return [float(mark) for mark in np.unique(marks) if mark < floor or mark > high + reach]
