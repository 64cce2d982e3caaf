"""A date as the nuisance. The shortcut may lie in the years, or in the season, the week or the day."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from pandas.api import types

from .._features.dates import ISO_DATE, read_times
from .kinds import MISSING, Column

SECONDS_A_YEAR = 31_556_952
_MOST_DATES_AS_LEVELS = 30
_MONTHS = "January February March April May June July August September October November December"
_WEEKDAYS = "Monday Tuesday Wednesday Thursday Friday Saturday Sunday"
_DAYS = ("1 to 5", "6 to 10", "11 to 15", "16 to 20", "21 to 25", "26 to 31")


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


def date_columns(name: str, times: pd.DatetimeIndex) -> list[Column]:
    """The date as a number of years, and then its cycles."""
    years = 1970 + (times.to_numpy("datetime64[us]") - np.datetime64(0, "us")) / np.timedelta64(
        SECONDS_A_YEAR, "s"
    )
    cycles = []
    for cycle, places, levels in _cycles(times):
        used, codes = np.unique(np.nan_to_num(places, nan=len(levels)).astype(int), return_inverse=True)
        if np.count_nonzero(used < len(levels)) > 1:
            names = tuple((*levels, MISSING)[code] for code in used)
            cycles.append(Column(f"{name} ({cycle})", codes, names, date=name))
    return [Column(f"{name} (trend)" if cycles else name, years, date=name), *cycles]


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
