"""Numbers: the ways to write one, and a column's decimal mark, unit and dtype."""

import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..._errors import UnspurError, warn
from .cells import Cells, buffers, castable_chunks, holds_strings, is_digit, stacked
from .formats import AS_TEXT, DECIMAL, OTHER_MARK, ColumnFormat, Guesses, ValueOptions
from .shapes import Group, groups, shape_of
from .words import truth_values

MOST_DIGITS = 15  # A float holds no more exactly, so a longer run of digits is a code.

_CURRENCY = r"(?:[A-Z]{0,2}\$|[¢£¥\u20a0-\u20bf]|USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD|kr\.?|zł|Kč|円|元)"
_MEASURES = (
    "% ‰ ° °C °F ℃ mg g kg lb lbs oz nm µm μm mm cm m km ft mi m² m³ ml mL ms sec min h hr hrs yr yrs "
    "Hz kHz MHz GHz kB KB MB GB TB kW kWh mAh mph km/h m/s bpm mmHg kcal px cc"
)
# Only these may touch the digits: 4G, 12B and 10th are words.
_KNOWN_UNIT = re.compile("|".join([_CURRENCY, *map(re.escape, _MEASURES.split())]))
_NUMBER = re.compile(
    rf"(?P<before>[(+\- ]*(?:(?P<currency>{_CURRENCY})[(+\- ]*)?)"
    r"(?P<body>[.,]?[0-9](?:[0-9.,]|[ '](?=[0-9]))*)(?P<exponent>[eE][+-]?[0-9]+)?"
    r"(?P<after>[)\- ]*(?P<unit>[^\s0-9()+\-.,<>=*?][^\s0-9()+\-,<>=*?]{0,11})?[)\- ]*)"
)
_INFINITY = re.compile(r"[+-]?(?:inf|infinity|∞)", re.IGNORECASE)
# A spreadsheet's accounting format shows zero as a dash beside the currency.
_ACCOUNTING_ZERO = re.compile(rf"({_CURRENCY}) *-|- *({_CURRENCY})")
_IS_NEGATIVE = {"#": False, "+#": False, "-#": True, "#-": True, "(#)": True}
_LONGEST = 400

_PLAIN = re.compile(r"[+-]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?")
_MAYBE_THOUSANDS = r"^[+-]?[1-9][0-9]{0,2}\.[0-9]{3}$"
_PADDED = re.compile(r"09[09.]*")
_TO_INTEGERS, _TO_FLOATS = pc.CastOptions.safe(pa.int64()), pc.CastOptions.safe(pa.float64())

_MARK_NAMES = {".": "point", ",": "comma"}


def _body_pattern(mark: str) -> re.Pattern[str]:
    lakhs = r"|99?(?:,[09]9)+,[09]99" if mark == "." else ""
    grouped = rf"9{{1,3}}(?P<gap>[{OTHER_MARK[mark]} '])[09]99(?:(?P=gap)[09]99)*{lakhs}"
    return re.compile(rf"(?:[09]+|{grouped})(?:[{mark}][09]*)?|[{mark}][09]+")


_BODY = {mark: _body_pattern(mark) for mark in ".,"}


@dataclass(frozen=True)
class NumberShape:
    negative: bool
    marks: str = ".,"  # The decimal marks under which it is a number.
    body: str = ""  # Its digits and their separators.
    span: tuple[int, int] = (0, 0)  # Of the body and the exponent.
    unit: str = ""
    fixed: float = np.inf  # Its size, if it has no digits.

    @property
    def ambiguous(self) -> bool:
        """Whether its value depends on the decimal mark, as that of 1.234 does."""
        return len(self.marks) == 2 and ("." in self.body or "," in self.body)

    def values(self, group: Group, mark: str) -> np.ndarray:
        sign = -1.0 if self.negative else 1.0
        if not self.body:
            return np.full(len(group.indexes), sign * self.fixed)
        characters = group.characters(*self.span)
        characters = characters[:, ~np.isin(characters[0], list(f" '{OTHER_MARK[mark]}".encode()))]
        characters[characters == ord(",")] = ord(".")
        with np.errstate(over="ignore"):
            return sign * np.ascontiguousarray(characters).view(f"S{characters.shape[1]}")[:, 0].astype(float)


def number_shape(shape: str) -> NumberShape | None:
    if _INFINITY.fullmatch(shape):
        return NumberShape(shape.startswith("-"))
    if zero := _ACCOUNTING_ZERO.fullmatch(shape):
        return NumberShape(False, unit=zero[1] or zero[2], fixed=0.0)
    if len(shape) > _LONGEST or not (match := _NUMBER.fullmatch(shape)):
        return None
    body, currency, unit = match["body"], match["currency"] or "", match["unit"] or ""
    if unit and (currency or not _is_unit(unit, spaced=shape[match.start("unit") - 1] == " ")):
        return None
    signs = f"{match['before'].replace(currency, '')}#{match['after'].replace(unit, '')}".replace(" ", "")
    marks = "".join(mark for mark in ".," if _BODY[mark].fullmatch(body))
    if match["exponent"]:
        marks = "".join(mark for mark in marks if OTHER_MARK[mark] not in body)
    if signs not in _IS_NEGATIVE or not marks:
        return None
    return NumberShape(
        _IS_NEGATIVE[signs], marks, body, (match.start("body"), match.start("after")), currency or unit
    )


def _is_unit(unit: str, spaced: bool) -> bool:
    is_word = spaced and (unit[0].isalpha() or unit[0] == "°") and unit.lower() not in ("am", "pm")
    return is_word or is_known_unit(unit)


def is_known_unit(unit: str) -> bool:
    return bool(_KNOWN_UNIT.fullmatch(unit))


def is_currency(unit: str) -> bool:
    return bool(re.fullmatch(_CURRENCY, unit))


class PlainNumbers:
    """Numbers that were stored as such, or that a plain cast reads."""

    unit = ""
    padded = long = False

    def __init__(self, cells: Cells, rows: np.ndarray, marks: str = "", ambiguous: str = "") -> None:
        self.cells, self.rows = cells, rows
        self.marks = marks  # The decimal marks that some cell proves.
        self.ambiguous = ambiguous  # The marks in cells such as 1.234, which prove nothing.

    @classmethod
    def scan(cls, cells: Cells) -> "PlainNumbers | None":
        array = cells.array
        if pa.types.is_floating(array.type):
            return cls(cells, array.to_numpy())
        if pa.types.is_integer(array.type):
            rows = array.to_numpy()
            return (
                None if _has_long(rows) else cls(cells, rows if array.null_count else rows.astype(np.int64))
            )
        if not holds_strings(array) or not all(map(_PLAIN.fullmatch, cells.head)):
            return None
        try:
            return cls._from_strings(cells)
        except pa.ArrowInvalid:
            return None

    @classmethod
    def _from_strings(cls, cells: Cells) -> "PlainNumbers | None":
        pieces = []
        pointed = False
        proven = any("." in text and not re.match(_MAYBE_THOUSANDS, text) for text in cells.head)
        for chunk in castable_chunks(cells):
            offsets, data = buffers(chunk)
            if _has_padded(offsets, data):
                return None
            points = bool((data == ord(".")).any())
            # Letters rule out the cast to integers, which would take 0x10 for 16.
            whole = not points and data.max(initial=0) <= ord("9")
            pieces.append(pc.cast(chunk, options=_TO_INTEGERS if whole else _TO_FLOATS).to_numpy(False))
            if points and not proven:
                with_point = chunk.filter(pc.match_substring(chunk, "."))
                pointed |= len(with_point) > 0
                proven = pc.any(pc.invert(pc.match_substring_regex(with_point, _MAYBE_THOUSANDS))).as_py()
        rows = np.concatenate(pieces) if pieces else np.empty(0)
        if proven:
            return cls(cells, rows, marks=".")
        return None if _has_long(rows) else cls(cells, rows, ambiguous="." if pointed else "")

    def count(self) -> int:
        return self.cells.count(~np.isnan(self.rows))

    def first_with_point(self) -> list[int]:
        """The first row with a point, and the first whose point proves to be the decimal mark."""
        if not self.marks and not self.ambiguous:
            return []
        for size in (64, None):  # The first rows mostly have both.
            texts = pc.ascii_trim_whitespace(self.cells.array[:size])
            pointed = np.asarray(pc.fill_null(pc.match_substring(texts, "."), False))
            pointed = pointed & ~np.isnan(self.rows[:size])
            unsure = np.asarray(pc.fill_null(pc.match_substring_regex(texts, _MAYBE_THOUSANDS), False))
            if (proving := pointed & ~unsure).any() or (pointed.any() and not self.marks):
                break
        return [int(pointed.argmax()), int(proving.argmax())]


def _has_long(rows: np.ndarray) -> bool:
    return (
        max(float(np.fmax.reduce(rows, initial=0)), -float(np.fmin.reduce(rows, initial=0)))
        >= 10**MOST_DIGITS
    )


def _has_padded(offsets: np.ndarray, data: np.ndarray) -> bool:
    """Whether some cell opens with a zero and another digit."""
    if len(data) < 2:
        return False
    zero_then_digit = (data[:-1] == ord("0")) & is_digit(data[1:])
    return bool((zero_then_digit.take(offsets[:-1], mode="clip") & (offsets[1:] - offsets[:-1] > 1)).any())


class WrittenNumbers:
    """Numbers in any form, perhaps among cells that are none."""

    def __init__(self, cells: Cells) -> None:
        self.cells = cells
        found = [(group, shape) for group in groups(cells) if (shape := number_shape(group.shape))]
        units: Counter[str] = Counter()
        for group, shape in found:
            if group.shape != "0":  # Zero needs no unit.
                units[shape.unit] += int(cells.counts[group.indexes].sum())
        signs = [unit for unit in units if unit]
        # A currency sign on some cells changes no value; 50% beside 0.5, or 5 kg beside 70, may.
        optional = len(signs) == 1 and is_currency(signs[0])
        self.unit = signs[0] if optional else max(units, key=units.__getitem__, default="")
        self.groups: list[tuple[Group, NumberShape]] = [
            (group, shape)
            for group, shape in found
            if shape.unit == self.unit or optional or group.shape == "0"
        ]
        self.odd = cells.present.copy()
        for group, _ in self.groups:
            self.odd[group.indexes] = False

        shapes = [shape for _, shape in self.groups]
        self.marks = "".join(mark for mark in ".," if any(shape.marks == mark for shape in shapes))
        unsure = "".join(shape.body for shape in shapes if shape.ambiguous)
        self.ambiguous = "".join(mark for mark in ".," if mark in unsure)
        self.padded = any(_PADDED.fullmatch(group.shape) for group, _ in self.groups)
        self.long = not self.marks and any(s.body.isdigit() and len(s.body) > MOST_DIGITS for s in shapes)

    def count(self) -> int:
        return int(self.cells.counts[self.cells.present & ~self.odd].sum())

    def first_ambiguous(self) -> int:
        return min(group.indexes[0] for group, shape in self.groups if shape.ambiguous)

    def first_proving(self, mark: str) -> int:
        return min(group.indexes[0] for group, shape in self.groups if shape.marks == mark)

    def distinct_values(self, mark: str | None) -> np.ndarray:
        """With no mark given, the point or comma of an ambiguous cell is its decimal mark."""
        values = np.full(len(self.odd), np.nan)
        for group, shape in self.groups:
            own = shape.marks if len(shape.marks) == 1 else mark or ("," if "," in shape.body else ".")
            values[group.indexes] = shape.values(group, own)
        return values


Numbers = PlainNumbers | WrittenNumbers


def is_number(text: str) -> bool:
    return number_shape(shape_of(text)) is not None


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
                value = float(spelling.replace(",", "."))
            except ValueError:
                continue
            # Stata's usual float has 32 bits, in which -99.9 is -99.9000015.
            stored = value if value.is_integer() else float(np.float32(value))
            rows = np.where((rows == value) | (rows == stored), np.nan, rows)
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
