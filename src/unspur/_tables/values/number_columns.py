"""A column of numbers over all files: its decimal mark in each, its unit and its dtype."""

from collections.abc import Callable

import numpy as np

from ..._errors import UnspurError, warn
from .booleans import truth_values
from .cells import stacked
from .formats import OTHER_MARK, ColumnFormat, ValueOptions
from .guesses import AS_TEXT, DECIMAL, Guesses
from .number_shapes import number_shape
from .numbers import Numbers, PlainNumbers, WrittenNumbers
from .shapes import shape_of

_MARK_NAMES = {".": "point", ",": "comma"}


def read_numbers(
    scans: list[Numbers],
    file_marks: list[set[str]],
    options: ValueOptions,
    like: ColumnFormat | None,
    guesses: Guesses,
) -> tuple[np.ndarray, ColumnFormat]:
    """`file_marks` has, for each file, the decimal marks that its columns of numbers prove."""
    pieces, marks, grouped = [], set(), False
    for scan, in_file in zip(scans, file_marks, strict=True):
        mark = decimal_mark(scan, in_file, options, like)
        scan = rescanned(scan, mark)
        pieces.append(number_rows(scan, mark))
        grouped |= _report_marks(scan, mark, options, guesses)
        marks.add(mark)
    rows = without_missing(stacked(pieces), options)
    unit = _unit(scans, like, guesses)
    marks.discard(None)
    column_format = ColumnFormat(
        "number",
        decimal=marks.pop() if len(marks) == 1 else None,
        grouped=grouped,
        unit=unit,
        binary=_throughout(rows, lambda some: (some == 0) | (some == 1) | np.isnan(some)),
        empty=_throughout(rows, np.isnan),
    )
    return as_integers_if_whole(rows), column_format


def rescanned(scan: Numbers, mark: str | None) -> Numbers:
    """A plain cast takes every point for a decimal mark, which may turn out wrong."""
    is_misread = isinstance(scan, PlainNumbers) and mark == "," and scan.ambiguous and not scan.marks
    return WrittenNumbers(scan.cells) if is_misread else scan


def number_rows(scan: Numbers, mark: str | None) -> np.ndarray:
    if isinstance(scan, PlainNumbers):
        return scan.rows
    values = scan.distinct_values(mark)
    if scan.odd.any():  # They got this far, so they are booleans in a column trained on 0 and 1.
        values[scan.odd] = truth_values(scan.cells)[scan.odd]
    return values[scan.cells.codes]


def as_integers_if_whole(rows: np.ndarray) -> np.ndarray:
    is_whole = rows.dtype.kind == "f" and _throughout(
        rows, lambda some: (some == np.floor(some)) & (abs(some) < 2**53)
    )
    return rows.astype(np.int64) if is_whole else rows


def _throughout(rows: np.ndarray, test: Callable[[np.ndarray], np.ndarray]) -> bool:
    """Most columns fail within a few rows, which spares the pass over all."""
    return bool(test(rows[:32]).all() and test(rows).all())


def decimal_mark(
    scan: Numbers, in_file: set[str], options: ValueOptions, like: ColumnFormat | None
) -> str | None:
    """The mark that settles the column's ambiguous cells. None if it has no such cell, or no need."""
    separator = scan.cells.part.separator
    # In a spreadsheet or JSON column that mixes types, true numbers have points whatever the rest has.
    may_mix = separator is None
    if len(scan.marks) == 2 and not options.mark and not may_mix:
        written = _written(scan)
        first, second = (scan.cells.quote(written.first_proving(mark)) for mark in ".,")
        raise UnspurError(
            f"Column {scan.cells.name!r} has {first} but {second}, so it has no one decimal mark. "
            f"Correct one of them, or read the column as text with {AS_TEXT}."
        )
    if mark := options.mark:
        if OTHER_MARK[mark] in scan.marks and not (may_mix and mark == ","):
            cell = scan.cells.quote(_written(scan).first_proving(OTHER_MARK[mark]))
            raise UnspurError(
                f"Column {scan.cells.name!r} has {cell}, which is no number with a decimal "
                f"{_MARK_NAMES[mark]}. Correct it, change {DECIMAL}, or read the column with {AS_TEXT}."
            )
        if may_mix and mark == "," and "." in scan.marks and "." in scan.ambiguous:
            if scan.marks == ".":
                return "."
            raise UnspurError(
                f"Column {scan.cells.name!r} mixes true numbers with text that has decimal commas, so "
                f"{scan.cells.quote(_written(scan).first_ambiguous())} has two readings. "
                "Store the whole column as numbers."
            )
        return mark
    if options.thousands:  # A space or an apostrophe, so any point or comma is a decimal mark.
        return scan.marks if len(scan.marks) == 1 else None
    if may_mix and "." in scan.ambiguous and "," in (scan.marks or in_file) and scan.marks != ".":
        raise _ambiguous(scan)
    if len(scan.marks) == 1:
        return scan.marks
    if scan.marks and scan.ambiguous:
        raise _ambiguous(scan)
    if len(in_file) == 1:
        return next(iter(in_file))
    # Between commas, 1.234 is a fraction whatever training used, unless that wrote thousands so.
    points_are_usual = separator in (",", None) and "," not in scan.ambiguous
    if like and like.decimal and not (points_are_usual and (may_mix or not like.grouped)):
        return like.decimal
    if points_are_usual:
        return "." if separator or scan.ambiguous else None
    if scan.ambiguous:
        raise _ambiguous(scan)
    return None


def _written(scan: Numbers) -> WrittenNumbers:
    return scan if isinstance(scan, WrittenNumbers) else WrittenNumbers(scan.cells)


def _ambiguous(scan: Numbers) -> UnspurError:
    return UnspurError(
        f"Column {scan.cells.name!r} has {scan.cells.quote(_written(scan).first_ambiguous())}, and the "
        "file does not show whether that mark sets off decimals or thousands. "
        f"Give the decimal mark, '.' or ',', with {DECIMAL}."
    )


def _report_marks(scan: Numbers, mark: str | None, options: ValueOptions, guesses: Guesses) -> bool:
    """Note what was guessed, and return whether a point or comma set off thousands."""
    if mark is None:
        return False
    bodies = [s.body for _, s in scan.groups if mark in s.marks] if isinstance(scan, WrittenNumbers) else []
    grouped = any(OTHER_MARK[mark] in body for body in bodies)
    if not options.mark:
        name = scan.cells.name
        unproven = mark in scan.ambiguous and not scan.marks and scan.cells.part.separator not in (",", None)
        if unproven or (mark == "," and any("," in body for body in bodies)):
            guesses.add(name, f"Read the {_MARK_NAMES[mark]} as the decimal mark", DECIMAL)
        if grouped:
            guesses.add(name, f"Read the {_MARK_NAMES[OTHER_MARK[mark]]} as a thousands separator", DECIMAL)
    return grouped


def without_missing(rows: np.ndarray, options: ValueOptions) -> np.ndarray:
    """A missing value given as -999 is also missing where it is stored as a number, or as -999.0."""
    for spelling in options.missing:
        if (shape := number_shape(shape_of(spelling))) and not shape.ambiguous:
            try:
                rows = np.where(rows == float(spelling.replace(",", ".")), np.nan, rows)
            except ValueError:
                continue
    return rows


def _unit(scans: list[Numbers], like: ColumnFormat | None, guesses: Guesses) -> str:
    name = scans[0].cells.name
    if not any(scan.unit for scan in scans) and not (like and like.unit):
        return ""
    places = {scan.unit: scan.cells for scan in reversed(scans) if scan.count()}
    where = {unit: f"at {cells.part.place(0)} and below" for unit, cells in places.items() if unit}
    if like and like.unit:
        where.setdefault(like.unit, "in training")
    if len(where) > 1:
        found = " but ".join(f"in {unit!r} {place}" for unit, place in where.items())
        raise UnspurError(
            f"Column {name!r} is {found}, so its numbers cannot be compared. Convert them to one unit."
        )
    unit = next(iter(where), "")
    if unit in places and unit:
        guesses.add(name, f"Dropped {unit!r} and kept the numbers as written", AS_TEXT)
    if unit == "%" and ("" in places or (like and not like.unit)):
        warn(
            f"Column {name!r} has percent signs {where[unit]}, but not in every file. 12% is read as 12, "
            "while a spreadsheet stores it as 0.12. Check that all files use one scale."
        )
    return unit
