"""One column of a nuisance: categories, numbers, or a date with its cycles."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from pandas.api import types
from scipy import sparse

from .._data.dates import ISO_DATE, read_times
from .._data.ids import holds_identifiers, without_identities
from .._data.label import Label
from .._errors import UnspurError

MISSING, RARE = "(missing)", "(rare)"
_MOST_WHOLE_NUMBER_LEVELS = 30
_FEWEST_ROWS_A_LEVEL = 5
_FEWEST_ROWS_FOR_AN_ID = 30
_ID_NAME = re.compile(r"(^|[\W_])(?i:id|nbr|uuid|key|index)$|[a-z](Id|ID)$")

SECONDS_A_YEAR = 31_556_952
_MOST_DATES_AS_LEVELS = 30
_MONTHS = "January February March April May June July August September October November December"
_WEEKDAYS = "Monday Tuesday Wednesday Thursday Friday Saturday Sunday"
_DAYS = ("1 to 5", "6 to 10", "11 to 15", "16 to 20", "21 to 25", "26 to 31")


@dataclass(frozen=True, eq=False)
class NuisanceColumn:
    """Codes into `levels`, or numbers (NaN where missing) if there are no levels."""

    name: str
    values: np.ndarray
    levels: tuple[str, ...] | None = None
    pooled: tuple[str, ...] = ()  # levels too rare to stand alone
    guessed: bool = False  # numbers that were taken for categories
    describes: str | None = None  # the images or the text of which this is one descriptor
    date: str | None = None  # the column of dates of which this is the trend or a cycle
    lone: tuple[str, ...] = ()  # levels of a single row, which no model file holds

    @property
    def gaps(self) -> np.ndarray:
        if self.levels is None:
            return np.isnan(self.values)
        return np.array([level == MISSING for level in self.levels])[self.values]

    def take(self, index: np.ndarray) -> "NuisanceColumn":
        if self.levels is None:
            return replace(self, values=self.values[index])
        used, codes = np.unique(self.values[index], return_inverse=True)
        return replace(self, values=codes, levels=tuple(self.levels[code] for code in used))

    def with_strays_merged(self) -> "NuisanceColumn":
        """A pool too small to be a level joins the largest. That serves a bare score, but no table of levels."""
        is_stray = self.values == len(self.levels or ()) - 1
        if not self.pooled or is_stray.sum() >= _fewest_rows(len(is_stray)):
            return self
        merged = np.where(is_stray, np.bincount(self.values).argmax(), self.values)
        return replace(self, values=merged, levels=(self.levels or ())[:-1])


def read_column(
    name: str, series: pd.Series, categorical: bool | None, label: Label | None
) -> NuisanceColumn:
    """Without a label nothing is guessed: numbers stay numbers."""
    if series.dtype == object:
        series = series.infer_objects()
    numbers = _as_numbers(series)
    if numbers is None and categorical is False:
        parsed = pd.to_numeric(series.astype(object), errors="coerce")
        if (parsed.isna() & series.notna()).any():
            # Words have no order, so they stay categories whatever was asked.
            return _categories(name, series, label, guessed=False)
        numbers = _as_numbers(parsed)
    if numbers is None or categorical or (categorical is None and holds_identifiers(series.rename(name))):
        return _categories(name, series, label, guessed=False)
    if categorical is None and label is not None:
        distinct = pd.unique(numbers[~np.isnan(numbers)])
        is_whole = types.is_numeric_dtype(series) and bool((distinct == np.round(distinct)).all())
        if len(distinct) <= 2 or (is_whole and len(distinct) <= _most_levels(len(numbers))):
            return _categories(name, series, label, guessed=True)
        if is_whole and len(distinct) <= len(numbers) / 2 and _order_means_nothing(numbers, label):
            return _categories(name, series, label, guessed=True)
        if is_whole and _numbers_rows(name, distinct, len(numbers)):
            raise _id_error(
                name, "If it is a quantity, say so with categorical_nuisance (--numeric-nuisance)."
            )
    return NuisanceColumn(name, numbers)


def _order_means_nothing(numbers: np.ndarray, label: Label) -> bool:
    """Whether the label jumps between neighbouring values as much as between any, as it does for site codes."""
    known = ~np.isnan(numbers)
    strata = label.strata()[0][known]
    levels = np.unique(numbers[known], return_inverse=True)[1]
    counts = sparse.coo_array((np.ones(len(levels)), (levels, strata))).toarray()
    counts = counts[:, counts.any(axis=0)]
    sizes, prior = counts.sum(axis=1), counts.sum(axis=0) / counts.sum()
    shares, freedom = counts / sizes[:, None], max(1, len(prior) - 1)
    # Chi-squared statistics over their degrees of freedom: 1 where the level says nothing of the label.
    spread = np.mean(sizes * (np.square(shares - prior) / prior).sum(axis=1)) / freedom
    steps = (np.square(np.diff(shares, axis=0)) / prior).sum(axis=1) / (1 / sizes[1:] + 1 / sizes[:-1])
    roughness = steps.mean() / freedom
    return bool(roughness - 1 > max((spread - 1) / 3, 4 * np.sqrt(3 / (len(steps) * freedom))))


def _most_levels(n_rows: int) -> int:
    return int(np.clip(n_rows // _FEWEST_ROWS_A_LEVEL, 10, _MOST_WHOLE_NUMBER_LEVELS))


def _as_numbers(series: pd.Series) -> np.ndarray | None:
    if types.is_timedelta64_dtype(series):
        series = series / pd.Timedelta(days=1)
    if not types.is_numeric_dtype(series) or types.is_bool_dtype(series):
        return None
    numbers = series.to_numpy(dtype=float, na_value=np.nan)
    return np.where(np.isfinite(numbers), numbers, np.nan)


def _numbers_rows(name: str, distinct: np.ndarray, n_rows: int) -> bool:
    if len(distinct) < max(n_rows, _FEWEST_ROWS_FOR_AN_ID):
        return False
    return bool(_ID_NAME.search(name) or np.ptp(distinct) < 5 * n_rows or (np.diff(distinct) > 0).all())


def _categories(name: str, series: pd.Series, label: Label | None, guessed: bool) -> NuisanceColumn:
    if series.dtype == object:
        series = series.map(_level_name, na_action="ignore")
    series = without_identities(series.rename(name), None if label is None else label.values)
    codes, found = pd.factorize(series, sort=True)
    levels = [*map(_level_name, found), MISSING]
    codes = np.where(codes < 0, len(found), codes)
    counts = np.bincount(codes, minlength=len(levels))
    if len(codes) >= _FEWEST_ROWS_FOR_AN_ID and np.count_nonzero(counts == 1) > len(codes) / 2:
        raise _id_error(name, "If its rows belong together, pass it as groups (--group).")

    is_rare = (counts > 0) & (counts < _fewest_rows(len(codes)))
    if np.count_nonzero(counts) <= 2 or counts[is_rare].sum() > len(codes) / 5:
        # Pooling so much would hide the nuisance itself.
        is_rare &= counts == 1
    pooled = tuple(level for level, rare in zip(levels, is_rare, strict=True) if rare)
    codes, levels = np.where(is_rare[codes], len(levels), codes), [*levels, RARE]
    lone = tuple(levels[code] for code in np.flatnonzero(counts == 1))
    used, codes = np.unique(codes, return_inverse=True)
    return NuisanceColumn(name, codes, tuple(levels[code] for code in used), pooled, guessed, lone=lone)


def _fewest_rows(n_rows: int) -> int:
    return min(_FEWEST_ROWS_A_LEVEL, n_rows // 20)


def _level_name(value: Any) -> str:
    return str(int(value)) if isinstance(value, float | np.floating) and value % 1 == 0 else str(value)


def _id_error(name: str, remedy: str) -> UnspurError:
    return UnspurError(
        f"The nuisance {name!r} looks like an ID: most rows have a value of their own, so no two classes "
        f"can be compared at one value. Name what the rows share, such as a site or a period. {remedy}"
    )


def as_times(series: pd.Series) -> pd.DatetimeIndex | None:
    """On the column's own clock, if it holds dates. A few dates written as text name cohorts, and stay levels."""
    if isinstance(series.dtype, pd.PeriodDtype) or types.is_datetime64_any_dtype(series):
        return read_times(series, None)
    if types.is_bool_dtype(series) or types.is_timedelta64_dtype(series):
        return None
    if types.infer_dtype(series) in ("date", "datetime", "period"):
        return read_times(series, None)
    cells = series.dropna()
    if types.is_numeric_dtype(series):
        if cells.empty or not 19000101 <= cells.min() <= cells.max() <= 21001231 or (cells % 1).any():
            return None
        times = pd.DatetimeIndex(
            pd.to_datetime(series.astype("Int64").astype(str), format="%Y%m%d", errors="coerce")
        )
        return (
            times if times.notna().sum() == len(cells) and cells.nunique() > _MOST_DATES_AS_LEVELS else None
        )
    if not all(isinstance(cell, str) and ISO_DATE.fullmatch(cell) for cell in cells):
        return None
    # Databases write 0000-00-00 for a date that they lack.
    is_real = pd.to_datetime(series.astype(object).str[:10], format="%Y-%m-%d", errors="coerce").notna()
    return (
        read_times(series.where(is_real), None) if series[is_real].nunique() > _MOST_DATES_AS_LEVELS else None
    )


def date_columns(name: str, times: pd.DatetimeIndex) -> list[NuisanceColumn]:
    """The date as a number of years, and then its cycles."""
    years = 1970 + (times.to_numpy("datetime64[us]") - np.datetime64(0, "us")) / np.timedelta64(
        SECONDS_A_YEAR, "s"
    )
    cycles = []
    for cycle, places, levels in _cycles(times):
        used, codes = np.unique(np.nan_to_num(places, nan=len(levels)).astype(int), return_inverse=True)
        if np.count_nonzero(used < len(levels)) > 1:
            names = tuple((*levels, MISSING)[code] for code in used)
            cycles.append(NuisanceColumn(f"{name} ({cycle})", codes, names, date=name))
    return [NuisanceColumn(f"{name} (trend)" if cycles else name, years, date=name), *cycles]


def _cycles(times: pd.DatetimeIndex) -> Iterator[tuple[str, np.ndarray, tuple[str, ...]]]:
    """Those that come round more than once, and that the dates are fine enough to show."""
    days = np.unique(times.dropna().normalize().to_numpy("datetime64[D]")).astype(int)
    if len(days) < 2:
        return
    span, step = np.ptp(days), np.median(np.diff(days))
    if span > 366 and step < 100:
        yield "month", np.asarray(times.month - 1), tuple(_MONTHS.split())
    if span > 62 and step < 7:
        yield "day of the month", np.minimum((np.asarray(times.day) - 1) // 5, 5), _DAYS
    if span > 14 and step < 7:
        yield "weekday", np.asarray(times.day_of_week), tuple(_WEEKDAYS.split())
    yield "hour", np.asarray(times.hour), tuple(f"{hour:02}:00" for hour in range(24))
