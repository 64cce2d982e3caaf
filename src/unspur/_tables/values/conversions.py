"""The second pass over a column. Each type has a class that chooses each file's format and converts the cells."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from ..._errors import UnspurError, warn
from ..grid import Grid
from ..options import AS_TEXT, DATE_ORDERS, ReadOptions
from ..table_format import ColumnFormat
from .categories import TrainedLevels, levels_of, warn_of_near_spellings
from .cells import ColumnBlock, is_among, replaced
from .choices import OPTIONS, Values, choose_format, only, possible_formats, unit_of
from .dates import NO_TIME, to_times, with_zone
from .numbers import MARKS, OTHER_MARK, missing_numbers, to_numbers
from .survey import Guesses
from .words import to_truths

Parts = Sequence[tuple[int, ColumnBlock]]  # Blocks of a column, each paired with the index of its file.


@dataclass(frozen=True)
class Evidence:
    """What is known of a column once every block is surveyed. The sequences have an item for each file."""

    name: str
    grids: Sequence[Grid]
    values: Sequence[Values]
    proven: Sequence[str | None]  # The only format that fits the file's other columns of this type, if any.
    trained: ColumnFormat | None  # None unless it had this type in training.
    options: ReadOptions
    guesses: Guesses

    def note(self, guess: str, option: str = AS_TEXT) -> None:
        self.guesses.add(self.name, guess, option)


class Numbers:
    def __init__(self, evidence: Evidence, missing_ranges: Sequence[tuple[float, float]]) -> None:
        self._evidence, self._trained = evidence, evidence.trained or ColumnFormat("number")
        self._missing = [*missing_ranges, *missing_numbers(tuple(evidence.options.missing))]
        self._is_grouped = False
        self._marks = list(map(self._decimal_mark, evidence.values, evidence.grids, evidence.proven))
        self._unit = self._shared_unit()

    def convert(self, parts: Parts) -> np.ndarray:
        blocks = [cells.by_row(self._floats(cells, self._marks[file])) for file, cells in parts]
        rows = np.concatenate(blocks)
        is_whole = all((block == np.floor(block)).all() for block in blocks)
        fits_integers = is_whole and max(rows.max(initial=0), -rows.min(initial=0)) < 2**53
        return rows.astype(np.int64) if fits_integers else rows

    def describe(self, blocks: Sequence[ColumnBlock], rows: Any) -> ColumnFormat:
        # Checking the first rows usually saves a pass over all of them.
        is_binary = all(((some == 0) | (some == 1) | np.isnan(some)).all() for some in (rows[:32], rows))
        is_empty = is_binary and bool(np.isnan(rows).all())
        return ColumnFormat(
            "number", only(self._marks), self._is_grouped, self._unit, is_binary, empty=is_empty
        )

    def _floats(self, cells: ColumnBlock, mark: str | None) -> np.ndarray:
        floats = to_numbers(cells, mark)
        if self._trained.binary and not cells.is_stored:
            floats = np.where(np.isnan(floats), to_truths(cells), floats)
        for low, high in self._missing:
            floats = np.where((low <= floats) & (floats <= high), np.nan, floats)
        return floats

    def _decimal_mark(self, values: Values, grid: Grid, of_file: str | None) -> str | None:
        """The decimal mark in one file, or None if it makes no difference. `of_file` is that of its other columns."""
        options, possible = self._evidence.options, possible_formats(values, "number")
        marks_seen = {mark for seen in values for mark in MARKS if mark in seen.kind.trait}
        # In a sheet or in JSON, stored numbers always have a decimal point, whatever the text cells or the options say.
        is_clear = possible or not any(seen.kind.is_ambiguous for seen in values)
        if grid.separator is None and "," not in possible and is_clear:
            self._is_grouped |= bool(possible) and "," in marks_seen
            return only(possible)
        # If spaces set off the thousands, any point or comma is a decimal mark.
        hints = [only(marks_seen) if options.thousands else None, of_file]
        if grid.separator in (",", None) and "," not in marks_seen:
            # Between commas, 1.234 is a fraction, unless training used the point as a thousands separator.
            hints += [
                self._trained.decimal if self._trained.grouped and grid.separator else None,
                "." if grid.separator or marks_seen else None,
            ]
        given = options.decimal or OTHER_MARK.get(options.thousands or "")
        if grid.separator is None and not given and "," in (only(possible), of_file):
            self._refuse_unclear_points(values)
        mark = choose_format(self._evidence.name, values, "number", given, [*hints, self._trained.decimal])
        is_grouped = OTHER_MARK.get(mark or "") in marks_seen
        self._is_grouped |= is_grouped
        if mark and not given:
            was_in_doubt = len(possible) == 2 and grid.separator not in (",", None)
            if mark in marks_seen and (mark == "," or was_in_doubt):
                self._evidence.note(f"Read the {MARKS[mark]} as the decimal mark", OPTIONS["number"])
            if is_grouped:
                self._evidence.note(
                    f"Read the {MARKS[OTHER_MARK[mark]]} as a thousands separator", OPTIONS["number"]
                )
        return mark

    def _refuse_unclear_points(self, values: Values) -> None:
        for seen in values:
            if seen.kind.is_ambiguous and seen.kind.trait == ".":
                raise UnspurError(
                    f"Column {self._evidence.name!r} has {seen.quote()}, which may be a true number, or text with a "
                    f"thousands separator. Store it as a number, or give the decimal mark with {OPTIONS['number']}."
                )

    def _shared_unit(self) -> str:
        """The one unit of all files and of training. Any of them may leave it out."""
        evidence = self._evidence
        found = {unit_of(values): f"at {values[0].place} and below" for values in evidence.values if values}
        where = ({evidence.trained.unit: "in training"} if evidence.trained else {}) | found
        if len(units := [unit for unit in where if unit]) > 1:
            both = " but ".join(f"in {unit!r} {where[unit]}" for unit in units)
            raise UnspurError(f"Column {evidence.name!r} is {both}. Convert its numbers to one unit.")
        if units and units[0] in found:
            evidence.note(f"Dropped {units[0]!r} and kept the numbers as written")
        if units == ["%"] and "" in where:
            warn(
                f"Column {evidence.name!r} has percent signs {where['%']}, but not in every file. 12% is read as "
                "12, while a spreadsheet stores it as 0.12. Check that all files use one scale."
            )
        return "".join(units)


class Dates:
    def __init__(self, evidence: Evidence) -> None:
        self._evidence = evidence
        self._orders = list(map(self._order, evidence.values, evidence.proven))
        self._zone = self._shared_zone()

    def convert(self, parts: Parts) -> np.ndarray | pd.DatetimeIndex:
        rows = np.concatenate([cells.by_row(self._times(cells, file)) for file, cells in parts])
        return with_zone(rows, self._zone) if self._zone else rows

    def describe(self, blocks: Sequence[ColumnBlock], rows: Any) -> ColumnFormat:
        return ColumnFormat("date", date_order=only(self._orders), zone=self._zone)

    def _times(self, cells: ColumnBlock, file: int) -> np.ndarray:
        how = self._orders[file] or "dmy", self._zone, self._evidence.grids[file].has_1960_epoch
        times = to_times(cells, *how)
        if missing := self._evidence.options.missing:
            return np.where(np.isin(times, to_times(ColumnBlock(pa.array(missing)), *how)), NO_TIME, times)
        return times

    def _order(self, values: Values, of_file: str | None) -> str | None:
        """The order of day, month and year in one file. None if no cell depends on it."""
        evidence, years = self._evidence, {seen.kind.trait for seen in values} - {""}
        trained = evidence.trained.date_order if evidence.trained else None
        given = evidence.options.date_order
        # Only the option or training can say that a year of two digits comes first.
        if not given and trained == "ymd" and all("ymd" in seen.kind.formats for seen in values):
            return trained
        order = choose_format(evidence.name, values, "date", given, [of_file, trained])
        if order and years and not given:
            century = ", and years of two digits as 1969 to 2068," * ("short" in years)
            evidence.note(f"Read dates with the {DATE_ORDERS[order]}{century}", OPTIONS["date"])
        return order if years else None

    def _shared_zone(self) -> str | None:
        """The column's time zone: that of training, or the only one that the cells have, or else UTC."""
        found = {str(seen.kind.unit) for values in self._evidence.values for seen in values}
        zones, trained = found - {""}, self._evidence.trained
        zone = trained.zone if trained else "UTC" if len(zones) > 1 else "".join(zones)
        if zone and "" in found:
            self._evidence.note(f"Took times without a zone to be in {zone}")
        elif zones and not zone:
            self._evidence.note(
                f"Read times {'as they are written' if zone == '' else 'in UTC'}, as training did,"
            )
        elif len(zones) > 1 and not trained:
            self._evidence.note("Moved times with an offset to UTC")
        return zone


class Booleans:
    def convert(self, parts: Parts) -> np.ndarray | pd.arrays.BooleanArray:
        rows = np.concatenate([cells.by_row(to_truths(cells)) for _, cells in parts])
        is_missing = np.isnan(rows)
        return pd.arrays.BooleanArray(rows == 1, is_missing) if is_missing.any() else rows == 1

    def describe(self, blocks: Sequence[ColumnBlock], rows: Any) -> ColumnFormat:
        return ColumnFormat("boolean")


class Texts:
    def __init__(self, evidence: Evidence, levels: TrainedLevels | None, is_label: bool) -> None:
        self._evidence, self._levels, self._is_label = evidence, levels, is_label
        if levels:
            found = [seen for values in evidence.values for seen in values]
            levels.report(evidence.name, found, evidence.guesses)

    def convert(self, parts: Parts) -> pd.Series:
        return pa.chunked_array([cells.by_row(self._texts(cells)) for _, cells in parts]).to_pandas()

    def describe(self, blocks: Sequence[ColumnBlock], rows: Any) -> ColumnFormat:
        if self._evidence.trained:
            return ColumnFormat("text", levels=self._evidence.trained.levels)
        levels = levels_of(blocks)
        if not self._is_label:  # The commands ask what to do with a label's near spellings.
            warn_of_near_spellings(self._evidence.name, levels)
        return ColumnFormat("text", levels=levels)

    def _texts(self, cells: ColumnBlock) -> pa.Array:
        texts = (self._levels.respelt(cells) if self._levels else cells.values).cast(pa.large_string())
        is_blank = is_among(texts, [""])
        return replaced(texts, is_blank, [None] * int(is_blank.sum()))
