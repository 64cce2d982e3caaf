"""Deciding a column's type, over all files together."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np

from ..._errors import UnspurError, warn
from .cells import MISSING_MARKS, SPACES, Cells, shown
from .dates import Dates, PlainDates, WrittenDates, is_date, numbered_dates
from .formats import AS_TEXT, DATE_ORDER, LABEL_TYPE, ColumnFormat, Guesses, ValueOptions
from .numbers import Numbers, PlainNumbers, WrittenNumbers, is_known_unit, is_number, number_shape
from .shapes import shape_of
from .words import WORDS, holds_booleans, truth_values

# Digits and letters with no space: V57, E909, 12B, C-1043.
_CODE = re.compile(r"(?=.*[0-9])(?=.*[A-Za-z])[A-Za-z0-9][A-Za-z0-9./_-]*")
_STRAY_SHARE = 0.05
_FEW_STRAYS = 2
_FEW_SPELLINGS = 5
_MANY_VALUES = 20
_MOST_EXAMINED = 1000


@dataclass(frozen=True)
class Column:
    type: str
    parts: list[Cells]
    numbers: list[Numbers] = field(default_factory=list)
    dates: list[Dates] = field(default_factory=list)


@dataclass(frozen=True)
class _Strays:
    """The cells of a column that are not of its type."""

    scans: list[WrittenNumbers | WrittenDates]

    @classmethod
    def of(cls, scans: Sequence[Numbers | Dates]) -> "_Strays":
        return cls([s for s in scans if isinstance(s, WrittenNumbers | WrittenDates) and s.odd.any()])

    @property
    def rows(self) -> int:
        return sum(int(scan.cells.counts[scan.odd].sum()) for scan in self.scans)

    @property
    def texts(self) -> list[str]:
        found = (scan.cells.texts.filter(scan.odd)[:_MOST_EXAMINED].to_pylist() for scan in self.scans)
        return list(dict.fromkeys(text for texts in found for text in texts))

    def error(self, holds: str) -> UnspurError:
        scan = self.scans[0]
        index = int(np.argmax(scan.odd))
        misordered = isinstance(scan, WrittenDates) and scan.shaped[index]
        return _stray_error(
            scan.cells, index, self.rows, holds, f"check {DATE_ORDER}, " if misordered else ""
        )


def looks_typed(cell: str) -> bool:
    """Whether the cell is a number, a date, a boolean or a spelling of a missing value.

    Single letters such as y and t, and phrases such as "2020 sales", are not: they often name columns.
    """
    text = cell.strip(SPACES)
    folded = text.lower()
    if folded in MISSING_MARKS or (folded in WORDS and len(folded) > 1):
        return True
    if number := number_shape(shape_of(text)):
        return not number.unit or is_known_unit(number.unit)
    return is_date(text)


def decide(
    parts: list[Cells], given: str | None, like: ColumnFormat | None, options: ValueOptions, guesses: Guesses
) -> Column:
    """The column under the type that was given, or that it had in training, or that its cells show."""
    if given == LABEL_TYPE and (like is None or like.type != "text"):
        return _as_numbers(parts, guesses, label=True) or Column("text", parts)
    if given in (None, LABEL_TYPE) and like:
        return _forced(parts, like.type, like, options)
    if given:
        return _forced(parts, given, None, options)
    return (
        _as_plain_dates(parts)
        or _as_numbered_dates(parts, options)
        or _as_numbers(parts, guesses, label=False)
        or _as_dates(parts, options, guesses)
        or Column("text", parts)
    )


def _forced(parts: list[Cells], kind: str, like: ColumnFormat | None, options: ValueOptions) -> Column:
    reason = "held {} in training" if like else "is to be read as {}"
    if kind == "number":
        numbers = [PlainNumbers.scan(cells) or WrittenNumbers(cells) for cells in parts]
        strays = _Strays.of(numbers)
        booleans = like and like.binary and not any(_not_booleans(s.cells).any() for s in strays.scans)
        if strays.scans and not booleans:
            raise strays.error(reason.format("numbers"))
        return Column(kind, parts, numbers=numbers)
    if kind == "date":
        dates = [PlainDates.scan(c) or WrittenDates(c, options.date_order, bare_numbers=True) for c in parts]
        if (strays := _Strays.of(dates)).scans:
            raise strays.error(reason.format("dates"))
        return Column(kind, parts, dates=dates)
    if kind == "boolean":
        for cells in parts:
            if (odd := _not_booleans(cells)).any():
                index, rows = int(np.argmax(odd)), int(cells.counts[odd].sum())
                if like is None:
                    raise _stray_error(cells, index, rows, reason.format("booleans"))
                # A third answer is a category that training never saw, and prediction goes on with those.
                warn(
                    f"Column {cells.name!r} held booleans in training, but has {cells.quote(index)}"
                    f"{_more(rows)}. Such values are read as missing. Correct them if they mean yes or no."
                )
    elif like and like.levels:
        has_codes = any(cells.sample and all(map(is_number, cells.sample)) for cells in parts)
        if has_codes and not any(map(is_number, like.levels)):
            warn(
                f"Column {parts[0].name!r} held words such as {shown(like.levels[0])} in training, but has "
                "numbers, which the model does not know. If they are codes, give their labels instead."
            )
    return Column(kind, parts)


def _not_booleans(cells: Cells) -> np.ndarray:
    return cells.present & np.isnan(truth_values(cells))


def _as_plain_dates(parts: list[Cells]) -> Column | None:
    dates: list[Dates] = []
    for cells in parts:
        if (scan := PlainDates.scan(cells)) is None:
            return None
        dates.append(scan)
    return Column("date", parts, dates=dates)


def _as_numbered_dates(parts: list[Cells], options: ValueOptions) -> Column | None:
    dates = numbered_dates(parts, options.date_order)
    return Column("date", parts, dates=dates) if dates else None


def _as_numbers(parts: list[Cells], guesses: Guesses, label: bool) -> Column | None:
    """A column of numbers or of booleans, which some files may write as 0 and 1."""
    name = parts[0].name
    plain = [PlainNumbers.scan(cells) for cells in parts]
    if not all(plain) and not label and holds_booleans(parts):
        guesses.add(name, "Read the values as booleans", AS_TEXT)
        return Column("boolean", parts)
    if not any(plain) and not any(_may_hold(cells, is_number) for cells in parts):
        return None
    numbers: list[Numbers] = [scan or WrittenNumbers(cells) for scan, cells in zip(plain, parts, strict=True)]
    strays = _Strays.of(numbers)
    count = sum(scan.count() for scan in numbers)
    if not count and any(text for cells in parts for text in cells.texts.to_pylist()):
        return None  # Among no numbers, NA and None are words.
    if strays.scans and strays.rows >= count:
        return None
    if label and any(scan.unit and not is_known_unit(scan.unit) for scan in numbers):
        return None  # "1 star" is the name of a class.
    codes = sum(bool(_CODE.fullmatch(text)) and not is_number(text) for text in strays.texts)
    if 2 * codes > len(strays.texts) or any(scan.padded or scan.long for scan in numbers):
        guesses.add(name, "Kept codes of digits as text", "types= (--type COL=number)")
        return None
    if not strays.scans:
        return Column("number", parts, numbers=numbers)
    if not label or _has_many_values(parts):
        _refuse_or_note(strays, count, parts, "numbers", guesses)
    return None


def _as_dates(parts: list[Cells], options: ValueOptions, guesses: Guesses) -> Column | None:
    if not any(_may_hold(cells, is_date) for cells in parts):
        return None
    dates = [PlainDates.scan(c) or WrittenDates(c, options.date_order, bare_numbers=False) for c in parts]
    strays = _Strays.of(dates)
    if not strays.scans:
        return Column("date", parts, dates=dates)
    # Dates that only another order reads must not pass for words, however many they are.
    for scan in strays.scans:
        if isinstance(scan, WrittenDates) and scan.shaped[scan.odd].all():
            other = WrittenDates(scan.cells, None, bare_numbers=False) if options.date_order else scan
            if not other.odd.any() or _mixes_orders(scan):
                raise _Strays([scan]).error("holds dates")
    if (count := sum(scan.count() for scan in dates)) > strays.rows:
        _refuse_or_note(strays, count, parts, "dates", guesses)
    return None


def _mixes_orders(scan: WrittenDates) -> bool:
    day_first, month_first = (WrittenDates(scan.cells, order, False).odd for order in ("dmy", "mdy"))
    return not (day_first & month_first).any()


def _may_hold(cells: Cells, is_of_type: Callable[[str], bool]) -> bool:
    """A look at a few rows, which spares a column of words the parsing of all."""
    return bool(cells.sample) and 4 * sum(map(is_of_type, cells.sample)) >= len(cells.sample)


def _has_many_values(parts: list[Cells]) -> bool:
    return sum(int(cells.present.sum()) for cells in parts) > _MANY_VALUES


def _refuse_or_note(strays: _Strays, count: int, parts: list[Cells], holds: str, guesses: Guesses) -> None:
    """A few odd cells, or a word such as "unknown" among measurements, are faults. Others are categories."""
    few = strays.rows <= max(_FEW_STRAYS, _STRAY_SHARE * (count + strays.rows))
    if few or (len(strays.texts) <= _FEW_SPELLINGS and _has_many_values(parts)):
        raise strays.error(f"holds {holds}")
    guess = f"Read {holds} as text, since many cells are like {shown(strays.texts[0])},"
    guesses.add(parts[0].name, guess, "missing= (--missing)")


def _stray_error(cells: Cells, index: int, rows: int, holds: str, advice: str = "") -> UnspurError:
    return UnspurError(
        f"Column {cells.name!r} {holds}, but has {cells.quote(index)}{_more(rows)}. Correct it, {advice}"
        f"name it as a missing value with missing= (--missing), or read the column with {AS_TEXT}."
    )


def _more(rows: int) -> str:
    return f" (one of {rows:,} such rows)" if rows > 1 else ""
