"""Dates and times: the ways to write one, and a column's order of day and month, and its zone."""

import re
from collections.abc import Sequence
from datetime import timezone

import numpy as np
import pandas as pd
import pyarrow as pa

from ..._errors import UnspurError
from .cells import Cells, castable_chunks, holds_strings, stacked
from .formats import AS_TEXT, DATE_ORDER, DATE_ORDERS, ColumnFormat, Guesses, ValueOptions
from .shapes import Group, groups, shape_of

# English, German, French, Spanish, Italian, Portuguese and Dutch.
_MONTH_NAMES = [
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
    if name[:length] != "jui"  # It opens both juin and juillet.
}
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? +)?"
_TIME = (
    r"(?:(?:T|,? +(?:at )?)(?P<hour>99?)(?::(?P<minute>99)(?::(?P<second>99)(?:[.,](?P<fraction>9+))?)?)?"
    r"(?: ?(?P<half>[ap])\.?m\.?)?"
    r"(?P<zone> ?(?:Z|UTC|GMT)?(?:(?P<sign>[+-])(?P<zone_hours>99)(?::?(?P<zone_minutes>99))?)?))?"
)
_NAME, _DAY, _YEAR = r"(?P<name>[^\W\d_]{3,10})\.?", r"(?P<day>99?)(?:st|nd|rd|th|\.)?", r"(?P<year>9999|99)"
_FORMS = [
    re.compile(_WEEKDAY + date + _TIME, re.IGNORECASE)
    for date in (
        r"(?P<year>9999)(?P<gap>[-/.])(?P<month>99?)(?P=gap)(?P<day>99?)",
        r"(?P<year>9999)[年년] ?(?P<month>99?)[月월] ?(?P<day>99?)[日일]",
        r"(?P<first>99?)(?P<gap>[-/]|\. ?)(?P<middle>99?)(?P=gap)(?P<last>9999)",
        r"(?P<first>99?)/(?P<middle>99?)/(?P<last>99)",
        # Both digits are needed here: 1.2.10 is a version.
        r"(?P<first>99)(?P<gap>[-.])(?P<middle>99)(?P=gap)(?P<last>99)",
        rf"{_DAY}(?:[-/ ]| de | of )?{_NAME}(?:[-/ ]|, | de )?{_YEAR}",
        rf"{_NAME}[-/ ]{_DAY}(?:[-/ ]|, ?){_YEAR}",
        rf"(?P<year>9999)[-/ ]{_NAME}[-/ ]{_DAY}",
    )
]
_COMPACT = re.compile(r"(?P<year>9999)(?P<month>99)(?P<day>99)")
# A month, a quarter or a week, as pandas writes a Period. It stands for its first day.
_PERIODS = [
    re.compile(r"(?P<year>9999)-(?P<month>99)"),
    re.compile(r"(?P<year>9999)Q(?P<quarter>9)"),
    re.compile(r"(?P<year>9999)-(?P<month>99)-(?P<day>99)/9999-99-99"),
]
_SERIAL = re.compile(r"(?P<serial>99999(?:[.,]9+)?)")
_SERIAL_ZERO = np.datetime64("1899-12-30", "us")
_FIELDS = {
    "dmy": ("last", "middle", "first"),
    "mdy": ("last", "first", "middle"),
    "ymd": ("first", "middle", "last"),
}
_FIRST_OF_LAST_CENTURY = 69  # As POSIX reads a year of two digits.
_LONGEST = 80
NO_DATE, NO_OFFSET = np.datetime64("NaT", "us"), np.timedelta64("NaT", "us")

_FIRST_DAY = np.datetime64("0001-01-01", "us")
_DATE_WORDS = frozenset(["date", "datetime", "timestamp", "dob", "birthdate", "birthday", "datum", "fecha"])
LIKELY_DAYS = np.datetime64("1900-01-01", "us"), np.datetime64("2100-01-01", "us")
_AS_NUMBER = "types= (--type COL=number)"
_ISO = re.compile(r"\d{4}-\d\d-\d\d(?:[T ][\d:.]+(?P<zone>Z|[+-][\d:]+)?)?")

# Nearer to the ends of Python's calendar, a zone's rules cannot be looked up.
_FIRST, _LAST = np.datetime64("0001-01-03", "us"), np.datetime64("9999-12-29", "us")


class DateShape:
    def __init__(self, match: re.Match[str]) -> None:
        self._match = match
        self._fields = {name: text for name, text in match.groupdict().items() if text}
        self.needs_order = "first" in self._fields
        self.zoned = "zone" in self._fields
        self.serial = "serial" in self._fields
        self.compact = match.re is _COMPACT
        self.short_year = len(self._fields.get("year") or self._fields.get("last", "")) == 2

    @classmethod
    def of(cls, shape: str, bare_numbers: bool = False) -> "DateShape | None":
        """With `bare_numbers`, 20240131, a spreadsheet's count of days and periods are dates too."""
        if len(shape) > _LONGEST:
            return None
        shape = shape.replace("0", "9")
        for form in [*_FORMS, _COMPACT, _SERIAL, *_PERIODS] if bare_numbers else _FORMS:
            match = form.fullmatch(shape)
            if match and match.groupdict().get("name", "may").lower() in _MONTHS:
                return cls(match)
        return None

    def values(self, group: Group, order: str) -> np.ndarray:
        """Times in UTC where an offset is given, and NaT for what is not on the calendar or the clock."""
        if self.serial:
            return self._from_serial(group)
        names = _FIELDS[order] if self.needs_order else ("year", "month", "day")
        year, month, day = (self._field(group, name) for name in names)
        if "name" in self._fields:
            month += _MONTHS[self._fields["name"].lower()]
        if "quarter" in self._fields:
            month = 3 * self._field(group, "quarter") - 2
        if names[2] not in self._fields:
            day += 1
        if len(self._fields[names[0]]) <= 2:
            year += np.where(year < _FIRST_OF_LAST_CENTURY, 2000, 1900)
        months = ((year - 1970) * 12 + month - 1).astype("datetime64[M]")
        days = months.astype("datetime64[D]") + (day - 1).astype("timedelta64[D]")
        valid = (year >= 1) & (month >= 1) & (month <= 12) & (days.astype("datetime64[M]") == months)
        time, on_clock = self._time(group)
        return np.where(valid & on_clock, days + time, NO_DATE)

    def offsets(self, group: Group) -> np.ndarray:
        minutes = 60 * self._field(group, "zone_hours") + self._field(group, "zone_minutes")
        return (-minutes if self._fields.get("sign") == "-" else minutes).astype("timedelta64[m]")

    def _time(self, group: Group) -> tuple[np.ndarray, np.ndarray]:
        hour, minute, second, zone_hours, zone_minutes = (
            self._field(group, name) for name in ("hour", "minute", "second", "zone_hours", "zone_minutes")
        )
        valid = (hour < 24) | ((hour == 24) & (minute + second == 0))
        valid &= (minute < 60) & (second <= 60) & (zone_hours < 24) & (zone_minutes < 60)
        if half := self._fields.get("half"):
            valid &= hour <= 12
            hour = hour % 12 + (12 if half.lower() == "p" else 0)
        seconds = (hour * 60 + minute) * 60 + second
        fraction = self._field(group, "fraction") * 10 ** max(0, 6 - len(self._fields.get("fraction", "")))
        return (seconds * 10**6 + fraction).astype("timedelta64[us]") - self.offsets(group), valid

    def _field(self, group: Group, name: str) -> np.ndarray:
        """The number under a field, from at most six digits; zeros if the shape lacks the field."""
        if name not in self._fields:
            return np.zeros(len(group.indexes), dtype=np.int64)
        start, end = self._match.span(name)
        digits = group.characters(start, min(end, start + 6)).astype(np.int64) - ord("0")
        return digits @ 10 ** np.arange(digits.shape[1], dtype=np.int64)[::-1]

    def _from_serial(self, group: Group) -> np.ndarray:
        characters = group.characters(0, len(group.shape))
        characters[characters == ord(",")] = ord(".")
        days = characters.view(f"S{len(group.shape)}")[:, 0].astype(float)
        # Written to about ten decimals, a fraction of a day is exact only to the millisecond.
        return _SERIAL_ZERO + np.round(days * 86_400_000).astype(np.int64).astype("timedelta64[ms]")


class PlainDates:
    """Dates that were stored as such, or that a plain cast reads."""

    def __init__(self, cells: Cells, rows: np.ndarray, zoned: bool = False) -> None:
        self.cells, self.rows, self.zoned = cells, rows, zoned

    @classmethod
    def scan(cls, cells: Cells) -> "PlainDates | None":
        if pa.types.is_timestamp(cells.array.type):
            return None if cells.missing else cls(cells, cells.array.to_numpy(), bool(stored_zone(cells)))
        if not holds_strings(cells.array):
            return None
        head = [_ISO.fullmatch(text) for text in cells.head]
        if not head or not all(head):
            return None
        zoned = any(match and match["zone"] for match in head)
        kind = pa.timestamp("us", "UTC" if zoned else None)
        try:
            pieces = [chunk.cast(kind).to_numpy(zero_copy_only=False) for chunk in castable_chunks(cells)]
        except pa.ArrowInvalid:
            return None
        rows = np.concatenate(pieces)
        return None if (rows < _FIRST_DAY).any() else cls(cells, rows, zoned)

    def count(self) -> int:
        return self.cells.count(~np.isnat(self.rows))


class WrittenDates:
    """Dates in any form, perhaps among cells that are none."""

    def __init__(self, cells: Cells, given_order: str | None, bare_numbers: bool) -> None:
        self.cells = cells
        found = [(g, shape) for g in groups(cells) if (shape := DateShape.of(g.shape, bare_numbers))]
        self.shapes = [shape for _, shape in found]
        self.zoned = bool(stored_zone(cells)) or any(shape.zoned for shape in self.shapes)
        self.needs_order = any(shape.needs_order for shape in self.shapes)
        orders = [given_order] if given_order else list(DATE_ORDERS) if self.needs_order else ["ymd"]
        readings = {order: np.full(len(cells.present), NO_DATE) for order in orders}
        for group, shape in found:
            for order, values in readings.items():
                values[group.indexes] = shape.values(group, order)
                if shape.serial and cells.part.counts_from_1960:
                    values[group.indexes] += np.datetime64("1960-01-01") - _SERIAL_ZERO
        counts = {order: int(cells.counts[~np.isnat(values)].sum()) for order, values in readings.items()}
        self._count = max(counts.values())
        # The orders that read the most rows.
        self.readings = {order: values for order, values in readings.items() if counts[order] == self._count}
        self.odd = cells.present & np.isnat(next(iter(self.readings.values())))
        self.shaped = np.zeros_like(self.odd)
        for group, shape in found:
            self.shaped[group.indexes] = shape.needs_order

    def count(self) -> int:
        return self._count

    @property
    def likely_orders(self) -> list[str]:
        """Nearly any 31/01/24 could also be a day in 2031, but few write the year first with two digits."""
        return [order for order in self.readings if order != "ymd"] or ["ymd"]

    @property
    def proven_order(self) -> str | None:
        return self.likely_orders[0] if self.needs_order and len(self.likely_orders) == 1 else None


Dates = PlainDates | WrittenDates


def is_date(text: str) -> bool:
    return DateShape.of(shape_of(text)) is not None


def numbered_dates(parts: list[Cells], order: str | None) -> list[Dates] | None:
    """Dates written as 45365 or 20240314, which only the column's name tells from other numbers."""
    if not names_a_date(parts[0].name):
        return None
    scans = [PlainDates.scan(cells) or WrittenDates(cells, order, bare_numbers=True) for cells in parts]
    written = [scan for scan in scans if isinstance(scan, WrittenDates)]
    if not any(shape.serial or shape.compact for scan in written for shape in scan.shapes):
        return None
    for scan in written:
        days = next(iter(scan.readings.values()))
        if scan.odd.any() or ((days < LIKELY_DAYS[0]) | (days >= LIKELY_DAYS[1])).any():
            return None
    return scans


def names_a_date(name: str) -> bool:
    words = re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())
    # "Sales to date" and "miles since date" are amounts.
    is_amount = "since" in words or "to" in words[1:]
    return not is_amount and not _DATE_WORDS.isdisjoint(words)


def read_dates(
    scans: list[Dates],
    file_orders: list[set[str]],
    options: ValueOptions,
    like: ColumnFormat | None,
    guesses: Guesses,
) -> tuple[np.ndarray | pd.DatetimeIndex, ColumnFormat]:
    """`file_orders` has, for each file, the orders that its columns of dates prove."""
    name = scans[0].cells.name
    pieces, orders, zone = [], set(), settled_zone(scans, like)
    for scan, in_file in zip(scans, file_orders, strict=True):
        if scan.zoned and not zone:
            clock = (
                "as they are written, since training had no zone,"
                if zone == ""
                else "in UTC, as training did,"
            )
            guesses.add(name, f"Read times {clock}", AS_TEXT)
        elif zone and not scan.zoned:
            guesses.add(name, f"Took times without a zone to be in {zone}", AS_TEXT)
        elif zone == "UTC" and not like and not stored_zone(scan.cells):
            guesses.add(name, "Moved times with an offset to UTC", AS_TEXT)
        if isinstance(scan, PlainDates):
            pieces.append(on_one_clock(scan.rows, scan.cells, scan.zoned, zone))
            continue
        order = settled_order(scan, in_file, like)
        rows = scan.readings[order or scan.likely_orders[0]][scan.cells.codes]
        pieces.append(on_one_clock(rows, scan.cells, scan.zoned, zone))
        if order and scan.needs_order:
            orders.add(order)
            if not options.date_order:
                guesses.add(name, f"Read dates with the {DATE_ORDERS[order]}", DATE_ORDER)
        if any(shape.short_year for shape in scan.shapes):
            guesses.add(name, "Read years of two digits as 1969 to 2068", AS_TEXT)
        if any(shape.serial for shape in scan.shapes):
            days = (
                "days since 1960" if scan.cells.part.counts_from_1960 else "a spreadsheet's days since 1900"
            )
            guesses.add(name, f"Read numbers as {days}", _AS_NUMBER)
        if any(shape.compact for shape in scan.shapes):
            guesses.add(name, "Read numbers of eight digits as year, month and day", _AS_NUMBER)
    column_format = ColumnFormat("date", date_order=orders.pop() if len(orders) == 1 else None, zone=zone)
    return with_zone(stacked(pieces), zone) if zone else stacked(pieces), column_format


def settled_zone(scans: list[Dates], like: ColumnFormat | None) -> str | None:
    return zone_for([scan.cells for scan in scans if scan.zoned], like)


def settled_order(scan: WrittenDates, in_file: set[str], like: ColumnFormat | None) -> str | None:
    """None if every likely order gives the same dates."""
    trained = like.date_order if like else None
    if trained == "ymd" and trained in scan.readings:
        return trained
    if scan.proven_order:
        return scan.proven_order
    for order in (*(in_file if len(in_file) == 1 else ()), trained):
        if order in scan.readings:
            return order
    first, *others = (scan.readings[order].view(np.int64) for order in scan.likely_orders)
    if others and (differ := np.flatnonzero(first != others[0])).size:
        raise UnspurError(
            f"Column {scan.cells.name!r} has {scan.cells.quote(differ[0])}, and the file does not show "
            f"whether the day or the month comes first. Give 'dmy' or 'mdy' with {DATE_ORDER}."
        )
    return None


def stored_zone(cells: Cells) -> str | None:
    return cells.array.type.tz if pa.types.is_timestamp(cells.array.type) else None


def written_offsets(cells: Cells) -> np.ndarray:
    """For each distinct cell, or NaT where it has none."""
    offsets = np.full(len(cells.present), NO_OFFSET)
    for group in groups(cells):
        if (shape := DateShape.of(group.shape)) and shape.zoned:
            offsets[group.indexes] = shape.offsets(group)
    return offsets


def zone_for(zoned: Sequence[Cells], like: ColumnFormat | None) -> str | None:
    """That of training, or the one that all these cells have, or UTC. The values are those of `ColumnFormat.zone`."""
    if like is not None:
        return like.zone
    zones: set[str] = set()
    for cells in zoned:
        if stored := stored_zone(cells):
            zones.add(stored)
        else:
            offsets = pd.unique(written_offsets(cells))
            zones.update(str(timezone(offset.item())) for offset in offsets[~np.isnat(offsets)])
    return "" if not zones else zones.pop() if len(zones) == 1 else "UTC"


def on_one_clock(rows: np.ndarray, cells: Cells, is_zoned: bool, zone: str | None) -> np.ndarray:
    """In UTC if there is a zone, in which a time without an offset then lies. With "", as they are written."""
    if zone is None or not (zone or is_zoned):
        return rows
    if stored := stored_zone(cells):
        return rows if zone else with_zone(rows, stored).tz_localize(None).to_numpy()
    offsets = written_offsets(cells)[cells.codes] if is_zoned else np.full(len(rows), NO_OFFSET)
    is_bare = np.isnat(offsets)
    if not zone:
        return np.where(is_bare, rows, rows + offsets)
    if not is_bare.any():
        return rows
    # An hour that the clocks repeat or skip is read as summer time.
    placed = pd.DatetimeIndex(rows.clip(_FIRST, _LAST)).tz_localize(
        zone, ambiguous=np.ones(len(rows), bool), nonexistent="shift_forward"
    )
    return np.where(is_bare, placed.tz_convert(None).to_numpy(), rows)


def with_zone(rows: np.ndarray, zone: str) -> pd.DatetimeIndex:
    """`rows` are in UTC."""
    return pd.DatetimeIndex(rows.clip(_FIRST, _LAST), tz="UTC").tz_convert(zone)
