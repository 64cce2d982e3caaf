"""The spellings of dates and times."""

import re
from datetime import timezone
from functools import lru_cache

import numpy as np
import pandas as pd

from ..options import DATE_ORDERS
from .cells import ColumnBlock, Group, Kind

# These patterns match shapes, in which every digit is 9. The date order gives the meaning of first, middle and last.
_NAME, _DAY, _YEAR = r"(?P<name>[^\W\d_]{3,10})\.?", r"(?P<day>99?)(?:st|nd|rd|th|\.)?", r"(?P<year>9999|99)"
_DATES = [
    r"(?P<year>9999)(?P<gap>[-/.])(?P<month>99?)(?P=gap)(?P<day>99?)",  # 2024-03-14
    r"(?P<year>9999)[年년] ?(?P<month>99?)[月월] ?(?P<day>99?)[日일]",  # 2024年3月14日
    r"(?P<first>99?)(?P<gap>[-/]|\. ?)(?P<middle>99?)(?P=gap)(?P<last>9999)",  # 14.03.2024
    r"(?P<first>99?)/(?P<middle>99?)/(?P<last>99)",  # 3/14/24
    r"(?P<first>99)(?P<gap>[-.])(?P<middle>99)(?P=gap)(?P<last>99)",  # 14.03.24, but not the version 1.2.10
    rf"{_DAY}(?:[-/ ]| de | of )?{_NAME}(?:[-/ ]|, | de )?{_YEAR}",  # 14 Mar 2024
    rf"{_NAME}[-/ ]{_DAY}(?:[-/ ]|, ?){_YEAR}",  # March 14th, 2024
    rf"(?P<year>9999)[-/ ]{_NAME}[-/ ]{_DAY}",  # 2024-Mar-14
]
# These count only in a column that is known to hold dates. A period stands for its first day.
_BARE_DATES = [
    r"(?P<year>9999)(?P<month>99)(?P<day>99)",  # 20240314
    r"(?P<serial>99999)(?:[.,](?P<part>9+))?",  # 45365, a count of days
    r"(?P<year>9999)-(?P<month>99)",  # 2024-03
    r"(?P<year>9999)Q(?P<quarter>9)",  # 2024Q1
    r"(?P<year>9999)-(?P<month>99)-(?P<day>99)/9999-99-99",  # 2024-03-11/2024-03-17
]
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? +)?"
_TIME = (
    r"(?:(?:T|:|,? +(?:at )?)(?P<hour>99?)(?::(?P<minute>99)(?::(?P<second>99)(?:[.,](?P<fraction>9+))?)?)?"
    r"(?: ?(?P<half>[ap])\.?m\.?)?"
    r"(?P<zone> ?(?:Z|UTC|GMT)?(?:(?P<sign>[+-])(?P<zone_hours>99)(?::?(?P<zone_minutes>99))?)?))?"
)
_MONTH_NAMES = [  # In English, German, French, Spanish, Italian, Portuguese and Dutch.
    "january januar jänner janvier enero gennaio janeiro januari",
    "february februar février febrero febbraio fevereiro februari",
    "march märz mrz mars marzo março maart mrt",
    "april avril abril aprile",
    "may mai mayo maggio maio mei",
    "june juni juin junio giugno junho",
    "july juli juillet julio luglio julho",
    "august août agosto augustus",
    "september septembre septiembre settembre setembro",
    "october oktober octobre octubre ottobre outubro",
    "november novembre noviembre novembro",
    "december dezember décembre diciembre dicembre dezembro",
]
_MONTHS = {
    name[:length]: month
    for month, names in enumerate(_MONTH_NAMES, start=1)
    for name in names.split()
    for length in (3, 4, len(name))
    if name[:length] != "jui"  # It could be juin or juillet.
}
_FORMS = [re.compile(_WEEKDAY + date + _TIME, re.IGNORECASE) for date in _DATES]
_BARE_FORMS = list(map(re.compile, _BARE_DATES))
_YEAR_MONTH_DAY = {
    "dmy": ("last", "middle", "first"),
    "mdy": ("last", "first", "middle"),
    "ymd": ("first", "middle", "last"),
}
_TYPOGRAPHIC = str.maketrans("0–‐‑\u00a0\u2009\u202f\u3000", "9---    ")
_FIRST_OF_LAST_CENTURY = 69  # As POSIX reads a year of two digits.
_LONGEST = 80
NO_TIME, _NO_OFFSET = np.datetime64("NaT", "us"), np.timedelta64("NaT", "us")
# Nearer to the ends of Python's calendar, a zone's rules cannot be looked up.
_FIRST, _LAST = np.datetime64("0001-01-03", "us"), np.datetime64("9999-12-29", "us")


@lru_cache(maxsize=2**14)
def date_spelling(shape: str, takes_bare: bool = False) -> re.Match[str] | None:
    if len(shape) <= _LONGEST and "9" in (shape := shape.translate(_TYPOGRAPHIC)):
        for form in _FORMS + _BARE_FORMS * takes_bare:
            if (match := form.fullmatch(shape)) and match.groupdict().get("name", "may").lower() in _MONTHS:
                return match
    return None


def date_kinds(group: Group, match: re.Match[str]) -> tuple[list[Kind], np.ndarray]:
    """The kinds among the cells of one shape, and each cell's position among them."""
    fields = match.groupdict()
    readings = [_times(group, match, order) for order in (DATE_ORDERS if "first" in fields else ["ymd"])]
    local, offsets = np.array([times for times, _ in readings] * (3 // len(readings))), readings[0][1]
    is_valid = ~np.isnat(local)
    is_ambiguous = is_valid[0] & is_valid[1] & (local[0] != local[1])
    codes, _ = pd.factorize([1, 2, 4] @ is_valid + 8 * is_ambiguous + 16 * offsets.view(np.int64))
    trait = "" if "first" not in fields else "short" if len(fields["last"]) == 2 else "long"
    kinds = []
    for at in (np.argmax(codes == code) for code in range(codes.max() + 1)):
        if orders := tuple(np.array(list(DATE_ORDERS))[is_valid[:, at]].tolist()):
            zone = "" if np.isnat(offsets[at]) else str(timezone(offsets[at].item()))
            kinds.append(Kind("date", orders, bool(is_ambiguous[at]), zone, trait))
        else:  # MySQL writes a missing date as 0000-00-00.
            kinds.append(Kind("mark" if group.shape.startswith("0999-09-09") else "word"))
    return kinds, codes


def to_times(cells: ColumnBlock, order: str, zone: str | None, has_1960_epoch: bool) -> np.ndarray:
    """A time for each of the values: in UTC, unless `zone` is "". A time with no offset is taken to be in `zone`."""
    if cells.is_stored:
        local = cells.values.to_numpy(zero_copy_only=False)
        if stored_zone := cells.values.type.tz:
            return with_zone(local, stored_zone).tz_localize(None).to_numpy() if zone == "" else local
        offsets = np.full(len(local), _NO_OFFSET)
    else:
        local, offsets = np.full(len(cells.values), NO_TIME), np.full(len(cells.values), _NO_OFFSET)
        for group, match in cells.groups(lambda shape: date_spelling(shape, takes_bare=True)):
            local[group.members], offsets[group.members] = _times(group, match, order, has_1960_epoch)
    if zone == "":
        return local
    # An hour that the clocks repeat or skip is read as summer time.
    placed = pd.DatetimeIndex(local.clip(_FIRST, _LAST) if zone else local).tz_localize(
        zone or "UTC", ambiguous=np.ones(len(local), bool), nonexistent="shift_forward"
    )
    return np.where(np.isnat(offsets), placed.tz_convert(None).to_numpy(), local - offsets)


def with_zone(in_utc: np.ndarray, zone: str) -> pd.DatetimeIndex:
    return pd.DatetimeIndex(in_utc.clip(_FIRST, _LAST), tz="UTC").tz_convert(zone)


def _times(
    group: Group, match: re.Match[str], order: str, has_1960_epoch: bool = False
) -> tuple[np.ndarray, np.ndarray]:
    """The local times, with NaT for invalid dates, and their offsets from UTC, with NaT where there is none."""
    fields = {name: text for name, text in match.groupdict().items() if text}

    def number(name: str, default: int = 0, digits: int = 18) -> np.ndarray:
        if name not in fields:
            return np.full(len(group.members), default)
        characters = group.characters(range(*match.span(name))[:digits]) - ord("0")
        return characters @ 10 ** np.arange(characters.shape[1])[::-1]

    def fraction(name: str, digits: int) -> np.ndarray:
        return number(name, digits=digits) / 10 ** len(fields.get(name, "")[:digits])

    offsets = np.full(len(group.members), _NO_OFFSET)
    if "serial" in fields:
        # Written to about ten decimals, a fraction of a day is exact only to the millisecond.
        milliseconds = np.round((number("serial") + fraction("part", 15)) * 86_400_000)
        start = np.datetime64("1960-01-01" if has_1960_epoch else "1899-12-30", "us")
        return start + milliseconds.astype("timedelta64[ms]"), offsets

    names = _YEAR_MONTH_DAY[order] if "first" in fields else ("year", "month", "day")
    year, month, day = (number(name, default=1) for name in names)
    if "name" in fields:
        month *= _MONTHS[fields["name"].lower()]
    if "quarter" in fields:
        month = 3 * number("quarter") - 2
    if len(fields[names[0]]) <= 2:
        year += np.where(year < _FIRST_OF_LAST_CENTURY, 2000, 1900)
    months = ((year - 1970) * 12 + month - 1).astype("datetime64[M]")
    local = (months + (day - 1).astype("timedelta64[D]")).astype("datetime64[us]")
    is_valid = (
        (year >= 1) & (month >= 1) & (month <= 12) & (day >= 1) & (local < months + np.timedelta64(1, "M"))
    )
    if "hour" in fields:
        hour, minute, second = map(number, ("hour", "minute", "second"))
        is_valid &= ((hour < 24) | ((hour == 24) & (minute + second == 0))) & (minute < 60) & (second <= 60)
        if "half" in fields:
            is_valid &= hour <= 12
            hour = hour % 12 + 12 * (fields["half"].lower() == "p")
        seconds = (hour * 60 + minute) * 60 + second + fraction("fraction", 6)
        local += np.round(seconds * 1e6).astype("timedelta64[us]")
    if "zone" in fields:
        minutes = 60 * number("zone_hours") + number("zone_minutes")
        is_valid &= minutes < 24 * 60
        offsets[:] = (-minutes if fields.get("sign") == "-" else minutes).astype("timedelta64[m]")
    return np.where(is_valid, local, NO_TIME), offsets
