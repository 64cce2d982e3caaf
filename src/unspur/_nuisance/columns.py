"""One column of a nuisance: categories, numbers, or a date with its cycles."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from .._data.categories import level_name
from .._data.ids import holds_identifiers, is_row_id, without_identities
from .._data.kinds import ColumnKind, as_times, stored_kind
from .._data.label import Label
from .._data.numbers import read_numbers
from .._errors import UnspurError
from .._shift.bins import MISSING
from .._shift.independence import independence_test

RARE = "(rare)"
MOST_COLUMNS_TO_GUESS = (
    30  # A wider nuisance is pixels or measurements, even where a column takes few values.
)
_MOST_LEVELS = 30  # Whole numbers, or dates stored as text, with more distinct values are quantities.
_FEWEST_ROWS_A_LEVEL = 5  # Rarer levels are pooled.
_FEWEST_ROWS_FOR_AN_ID = 30  # In fewer rows, an ordinary column can be unique by chance.

SECONDS_A_YEAR = 31_556_952
SECONDS_A_DAY = 86_400
_MONTHS = "January February March April May June July August September October November December"
_WEEKDAYS = "Monday Tuesday Wednesday Thursday Friday Saturday Sunday"
_DAYS = ("1 to 5", "6 to 10", "11 to 15", "16 to 20", "21 to 25", "26 to 31")


@dataclass(frozen=True, eq=False)
class NuisanceColumn:
    """Codes into `levels`, or numbers (NaN where missing) if there are no levels."""

    name: str
    values: np.ndarray
    levels: tuple[str, ...] | None = None
    pooled: tuple[str, ...] = ()  # the levels that were merged into `RARE`
    guessed: bool = False  # numbers that were taken for categories
    describes: str | None = None  # the images or the text of which this is one descriptor
    date: str | None = None  # the column of dates of which this is the trend or a cycle
    lone: tuple[str, ...] = ()  # levels of a single row, which no model file holds
    is_ranked_id: bool = False  # ranks, in place of numbers that may identify people
    is_inferred: bool = False  # the groups that `Inferred` found, and not something that was recorded

    @property
    def gaps(self) -> np.ndarray:
        """Whether each row's value is missing."""
        if self.levels is None:
            return np.isnan(self.values)
        return np.array([level == MISSING for level in self.levels])[self.values]

    def take(self, index: np.ndarray) -> "NuisanceColumn":
        if self.levels is None:
            return replace(self, values=self.values[index])
        used, codes = np.unique(self.values[index], return_inverse=True)
        return replace(self, values=codes, levels=tuple(self.levels[code] for code in used))

    def with_strays_merged(self) -> "NuisanceColumn":
        """Merge a pool of rare levels that is itself rare into the largest level, for scores that list no levels."""
        is_stray = self.values == len(self.levels or ()) - 1
        if not self.pooled or is_stray.sum() >= _fewest_rows(len(is_stray)):
            return self
        merged = np.where(is_stray, np.bincount(self.values).argmax(), self.values)
        return replace(self, values=merged, levels=(self.levels or ())[:-1])


def read_column(
    series: pd.Series, kind: ColumnKind, categorical: bool | None, label: Label | None
) -> NuisanceColumn:
    """The column as categories or as numbers. `categorical` is the user's choice, if there is one.

    Without a label, numbers are never guessed to be codes.
    """
    name = str(series.name)
    numeric = ("number", "duration", *(("numerals", "digits") if categorical is False else ()))
    if categorical or kind not in numeric:
        return _categories(series, label, guessed=False)
    numbers = read_numbers(series) / (SECONDS_A_DAY if kind == "duration" else 1)
    numbers[np.isinf(numbers)] = np.nan
    if categorical is False:
        return NuisanceColumn(name, numbers)
    is_personal = holds_identifiers(series)
    if is_personal and not _is_mostly_unique(series.value_counts(dropna=False).to_numpy()):
        return _categories(series, label, guessed=False)
    if label is not None:
        distinct = pd.unique(numbers[~np.isnan(numbers)])
        is_whole = kind == "number" and bool((distinct == np.round(distinct)).all())
        if len(distinct) <= 2 or (is_whole and len(distinct) <= _most_levels(len(numbers))):
            return _categories(series, label, guessed=True)
        if is_whole and len(distinct) <= len(numbers) / 2 and _order_means_nothing(numbers, label):
            return _categories(series, label, guessed=True)
        if len(distinct) >= max(len(numbers), _FEWEST_ROWS_FOR_AN_ID) and is_row_id(series, by_name=False):
            raise _id_error(
                name, "If it is a quantity, say so with categorical_nuisance (--numeric-nuisance)."
            )
    if is_personal or (is_row_id(series) and not is_row_id(series, by_name=False)):
        # Only the name suggests an ID, so the fit goes on. Ranks keep the numbers out of reports and model files.
        return NuisanceColumn(name, pd.Series(numbers).rank().to_numpy(), is_ranked_id=True)
    return NuisanceColumn(name, numbers)


def _order_means_nothing(numbers: np.ndarray, label: Label) -> bool:
    """Whether the label differs between neighbouring values about as much as between any, as it does for site codes."""
    known = ~np.isnan(numbers)
    strata, levels = label.strata()[0][known], np.unique(numbers[known], return_inverse=True)[1]
    between_all = independence_test(strata, levels)
    # There are two ways to pair neighbouring values. A single step in the label shows in only one of them.
    in_pairs = [independence_test(strata, levels % 2, strata=(levels + shift) // 2) for shift in (0, 1)]
    # Pairs hold half the effect of codes in a random order, and almost none of the effect of a trend.
    is_rough = all(test.effect > between_all.effect / 6 for test in in_pairs)
    return is_rough and any(test.is_significant(MOST_COLUMNS_TO_GUESS) for test in in_pairs)


def _most_levels(n_rows: int) -> int:
    return int(np.clip(n_rows // _FEWEST_ROWS_A_LEVEL, 10, _MOST_LEVELS))


def _is_mostly_unique(counts: np.ndarray) -> bool:
    """Whether most rows have a value of their own, given the rows of each value."""
    return bool(counts.sum() >= _FEWEST_ROWS_FOR_AN_ID and 2 * np.count_nonzero(counts == 1) > counts.sum())


def _categories(series: pd.Series, label: Label | None, guessed: bool) -> NuisanceColumn:
    name = str(series.name)
    if series.dtype == object:
        series = series.map(level_name, na_action="ignore")
    series = without_identities(series, None if label is None else label.values)
    codes, found = pd.factorize(series, sort=True)
    levels = [*map(level_name, found), MISSING]
    codes = np.where(codes < 0, len(found), codes)
    counts = np.bincount(codes, minlength=len(levels))
    if _is_mostly_unique(counts):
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


def _id_error(name: str, remedy: str) -> UnspurError:
    return UnspurError(
        f"The nuisance {name!r} looks like an ID: most rows have a value of their own, so no two classes "
        f"can be compared at one value. Name what the rows share, such as a site or a period. {remedy}"
    )


def nuisance_times(series: pd.Series, categorical: bool | None = None) -> pd.DatetimeIndex | None:
    """The times, if the nuisance is to be taken as a date. A few dates stored as text or numbers are levels instead."""
    kind = stored_kind(series)
    if categorical or (categorical is False and kind == "number") or (times := as_times(series)) is None:
        return None
    most_levels = _MOST_LEVELS if kind != "date" else 0 if categorical is False else 2
    return times if times.nunique() > most_levels else None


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
    """The cycles that the dates span more than once, at a fine enough resolution."""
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
