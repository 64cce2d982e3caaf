"""Columns of dates and times: a trend, and the positions in the year, week and day."""

import re
from contextlib import suppress

import numpy as np
import pandas as pd

from .._records import record
from .categories import MISSING_MARKS, as_text, distinct_cells, unreadable
from .numbers import Standardiser

ISO_DATE = re.compile(
    r"\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d(?::\d\d(?:\.\d+)?)?(?P<offset> ?(?:Z|[+-]\d[\d:]+))?)?"
)
# A month, a quarter or a week, as pandas writes a Period.
WRITTEN_PERIOD = re.compile(r"\d{4}(?:-\d\d|Q\d|-\d\d-\d\d/\d{4}-\d\d-\d\d)")
_PERIODS = {"month": 12, "day_of_week": 7, "hour": 24}
# A single sine wave cannot represent two rush hours in a day, or a weekend.
_HARMONICS = (1, 2, 3)


@record("date-column")
class DateColumn:
    zone: str | None  # Times are converted to this zone. With None, they are taken as written.
    cycles: tuple[str, ...]
    trend: Standardiser

    @classmethod
    def fit(cls, column: pd.Series) -> "DateColumn | None":
        """Find the time zone, the cycles that vary and the scale of the trend. None if the column is constant."""
        zone = _zone_of(column)
        times = read_times(column, zone)
        if times.nunique(dropna=False) < 2:
            return None
        cycles = tuple(cycle for cycle in _PERIODS if getattr(times, cycle).nunique() > 1)
        return cls(zone, cycles, Standardiser.fit(_days(times)))

    @property
    def linear_width(self) -> int:
        return len(self.trend.sources) + 2 * len(_HARMONICS) * len(self.cycles)

    @property
    def tree_width(self) -> int:
        return 1 + len(self.cycles)

    def linear(self, column: pd.Series) -> np.ndarray:
        parts = self.trees(column)
        turns = parts[:, 1:] / [_PERIODS[cycle] for cycle in self.cycles]
        waves = [wave(2 * np.pi * k * turns) for k in _HARMONICS for wave in (np.sin, np.cos)]
        return np.nan_to_num(np.hstack([self.trend.transform(parts[:, :1]), *waves]))

    def trees(self, column: pd.Series) -> np.ndarray:
        times = read_times(column, self.zone)
        return np.column_stack([_days(times), *(getattr(times, cycle) for cycle in self.cycles)])


def read_times(column: pd.Series, zone: str | None, strict: bool = True) -> pd.DatetimeIndex:
    """The local times in `zone`, as naive timestamps. A time without an offset is taken to be in `zone` already.

    A cell that is not a date raises an error if `strict`, and is missing otherwise.
    """
    if isinstance(column.dtype, pd.PeriodDtype):
        column = column.dt.to_timestamp()
    if column.dtype.kind == "M":
        return _as_local(pd.DatetimeIndex(column), zone)

    codes, cells = distinct_cells(column)
    texts = [as_text(cell.start_time if isinstance(cell, pd.Period) else cell) for cell in cells]
    local: list[str | None] = [None] * len(texts)
    zoned = local.copy()
    for code, text in enumerate(texts):
        if match := ISO_DATE.fullmatch(text):
            if match["offset"] and zone is not None:
                zoned[code] = text
            else:
                local[code] = text.removesuffix(match["offset"] or "")
        elif WRITTEN_PERIOD.fullmatch(text):
            with suppress(ValueError):
                local[code] = pd.Period(text.partition("/")[0]).start_time.isoformat()
    as_written = _as_local(pd.to_datetime(local, format="ISO8601", errors="coerce"), None)
    converted = _as_local(pd.to_datetime(zoned, format="ISO8601", errors="coerce", utc=True), zone)
    times = as_written.where(as_written.notna(), converted).to_numpy(copy=True)
    for failed in np.flatnonzero(np.isnat(times)):
        with suppress(ValueError):  # pandas 2 parses no year outside 1677 to 2262.
            times[failed] = np.datetime64(local[failed], "us")
        if strict and np.isnat(times[failed]) and texts[failed].lower() not in MISSING_MARKS:
            raise unreadable(column, int(np.argmax(codes == failed)), "dates (such as 2024-01-31)")
    return pd.DatetimeIndex(times[codes])


def _as_local(times: pd.DatetimeIndex, zone: str | None) -> pd.DatetimeIndex:
    if times.tz is not None and zone is not None:
        times = times.tz_convert(zone)
    return times.tz_localize(None).as_unit("us")


def _days(times: pd.DatetimeIndex) -> np.ndarray:
    return ((times.to_numpy() - np.datetime64(0, "us")) / np.timedelta64(1, "D"))[:, None]


def _zone_of(column: pd.Series) -> str | None:
    """The name of the column's time zone, "UTC" for text with offsets, or None if the times are naive."""
    if column.dtype == object:
        column = column.infer_objects()
    if isinstance(column.dtype, pd.DatetimeTZDtype):
        name = str(column.dtype.tz)
        try:
            pd.Timestamp(0, tz=name)
        except (KeyError, ValueError):  # The printed name of some zones cannot be parsed again.
            return "UTC"
        return name
    if column.dtype.kind == "M":
        return None
    matches = (ISO_DATE.fullmatch(as_text(cell)) for cell in distinct_cells(column)[1])
    return "UTC" if any(match and match["offset"] for match in matches) else None
