"""Columns of dates, and the order of their day and month."""

import re

import numpy as np
import pandas as pd
import pyarrow as pa

from ..._errors import UnspurError
from .casting import castable_chunks
from .cells import Cells, holds_strings, stacked
from .date_shapes import NO_DATE, DateShape
from .formats import DATE_ORDERS, ColumnFormat, ValueOptions
from .guesses import AS_TEXT, DATE_ORDER, Guesses
from .shapes import groups, shape_of
from .zones import on_one_clock, stored_zone, with_zone, zone_for

_FIRST_DAY = np.datetime64("0001-01-01", "us")
_DATE_WORDS = frozenset(["date", "datetime", "timestamp", "dob", "birthdate", "birthday", "datum", "fecha"])
LIKELY_DAYS = np.datetime64("1900-01-01", "us"), np.datetime64("2100-01-01", "us")
_AS_NUMBER = "types= (--type COL=number)"
_ISO = re.compile(r"\d{4}-\d\d-\d\d(?:[T ][\d:.]+(?P<zone>Z|[+-][\d:]+)?)?")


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
            guesses.add(name, "Read numbers as a spreadsheet's days since 1900", _AS_NUMBER)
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
