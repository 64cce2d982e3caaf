"""Read a column over all its files: survey every block, settle how it is written, and then convert the blocks."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from ..._errors import UnspurError, warn
from ..grid import Grid
from ..options import AS_TEXT, LABEL_TYPE, TYPES, ReadOptions
from ..table_format import ColumnFormat
from . import choices, dates
from .categories import TrainedLevels, levels_of, warn_of_near_spellings
from .cells import Cells, Kind, is_among, replaced
from .choices import FORMATS, Values, only
from .numbers import MARKS, OTHER_MARK, missing_numbers, to_numbers
from .survey import MANY_VALUES, Guesses, Seen, classify, examples, plain_kinds, quote_first, tally
from .words import MISSING_AMONG_WORDS, to_truths, truth_of

_FEW_ROWS = 1000  # Their text takes no memory to speak of.


class Column:
    """It has one type in all files, but each file has its own decimal mark and date order."""

    def __init__(
        self,
        name: str,
        given: str | None,
        trained: ColumnFormat | None,
        grids: Sequence[Grid],
        options: ReadOptions,
    ) -> None:
        """A `given` type overrules that of training, which overrules what the cells suggest."""
        self.name, self._given, self._grids, self._options = name, given, grids, options
        known = trained or ColumnFormat("text", empty=True)
        # Text that is asked for stays as written, without the spellings of training.
        self._trained = None if given == "text" or known.empty else known
        is_trained = self._trained and (given is None or (given == LABEL_TYPE and known.type == "text"))
        self._wanted = known.type if is_trained else given
        self._levels = TrainedLevels(known) if is_trained and known.type == "text" and known.levels else None
        # A model that was trained on a data frame may know "?" as a category of its own.
        always = [mark for mark in MISSING_AMONG_WORDS if mark not in known.levels]
        self._missing, self._missing_ranges = (
            (*always, *options.missing, *known.missing_codes),
            known.missing_ranges,
        )
        # Where a file stores values in one of these types, they need not be read as text.
        self._stored_types = [kind for kind in FORMATS if self._wanted in (None, kind)]
        self._stored_types += ["number"] * (self._wanted == LABEL_TYPE)
        self._found: list[dict[Kind, Seen]] = [{} for _ in grids]
        self._formats: list[str | None] = []  # Of each file.
        self.format = known

    def cells(self, column: pa.Array) -> Cells:
        return Cells(column, self._missing, self._stored_types)

    def survey(self, file: int, cells: Cells, rows: np.ndarray) -> None:
        if self._wanted == "text" and not self._levels:
            return
        plain = plain_kinds(cells) if "number" in self._stored_types else None
        kinds = self._levels.kinds(cells) if self._levels else plain or classify(cells, self._wanted)
        tally(self._found[file], cells, kinds, rows, self._grids[file].place)
        if plain and len(rows) > _FEW_ROWS:
            cells.keep_only_floats()

    def can_convert(self, cells: Cells) -> bool:
        """False for cells that were surveyed as numbers or times, in a column that turned out to be text."""
        return not cells.is_stored or cells.stored_type == self.format.type

    def values(self) -> list[Values]:
        return [[s for s in found.values() if s.kind.type not in ("blank", "mark")] for found in self._found]

    def choose_type(self, guesses: Guesses) -> None:
        files, kind = self.values(), self._wanted
        if kind in TYPES:
            self._check_type(kind, [] if kind == "text" else choices.strays(files, kind))
        elif any(files):
            kind = choices.guess_type(self.name, files, kind == LABEL_TYPE, guesses)
        else:  # Among no numbers, NA and None are words.
            kind = "text" if any(Kind("mark") in found for found in self._found) else "number"
        if kind == "number" and self._wanted is None:
            choices.warn_of_numbered_dates(self.name, [seen for values in files for seen in values])
        self._trained = self._trained if self._trained and self._trained.type == kind else None
        self.format, self._stored_types = ColumnFormat(kind), [kind] * (kind in FORMATS)

    def _check_type(self, kind: str, odd: Values) -> None:
        if odd and self._given:
            raise choices.stray_error(self.name, f"is to be read as {kind}s", odd)
        if odd and kind == "boolean":
            # A third answer is a category that training never saw, and prediction goes on with those.
            warn(
                f"Column {self.name!r} held booleans in training, but has {quote_first(odd)}. Such values are read "
                "as missing. Correct them if they mean yes or no."
            )
        elif odd:
            are_booleans = len(texts := examples(odd)) <= MANY_VALUES and None not in map(truth_of, texts)
            if not (self._trained and self._trained.binary and are_booleans):
                raise choices.stray_error(self.name, f"held {kind}s in training", odd)

    def settle(self, proven: Sequence[str | None], guesses: Guesses) -> None:
        """`proven` has, for each file, the one format that its columns of this type prove."""
        kind, files = self.format.type, self.values()
        if kind not in FORMATS:
            if self._levels:
                self._levels.report(self.name, [seen for values in files for seen in values], guesses)
            return
        for values, grid, of_file in zip(files, self._grids, proven, strict=True):
            if grid.separator is None and kind == "number" and choices.mixes_marks_safely(values):
                self._formats.append(None)
                continue
            given, hints = (self._mark_hints if kind == "number" else self._order_hints)(
                values, grid, of_file
            )
            self._formats.append(chosen := choices.choose_format(self.name, values, kind, given, hints))
            if chosen and not given:
                choices.note_format(self.name, values, chosen, grid.separator, guesses)
        pairs = [
            (chosen, seen.kind)
            for chosen, values in zip(self._formats, files, strict=True)
            for seen in values
        ]
        if kind == "number":
            is_grouped = any(OTHER_MARK[mark] in each.trait for mark, each in pairs if mark)
            self.format = ColumnFormat(
                kind, only(self._formats), is_grouped, self._shared_unit(files, guesses)
            )
        else:
            order = only([order for order, each in pairs if each.trait])
            self.format = ColumnFormat(kind, date_order=order, zone=self._shared_zone(files, guesses))

    def _mark_hints(
        self, values: Values, grid: Grid, of_file: str | None
    ) -> tuple[str | None, list[str | None]]:
        """The decimal mark that is given, and those to try if the column proves none."""
        options, trained = self._options, self._trained or ColumnFormat("number")
        given = options.decimal or OTHER_MARK.get(options.thousands or "")
        if grid.separator is None and choices.possible_formats(values, "number") == ["."]:
            given = (
                None  # Beside text in a sheet or in JSON, a true number has a point whatever the option says.
            )
        held = {mark for seen in values for mark in MARKS if mark in seen.kind.trait}
        # If spaces set off the thousands, any point or comma is a decimal mark.
        hints = [only(held) if options.thousands else None, of_file]
        if grid.separator in (",", None) and "," not in held:
            # Here 1.234 is a fraction whatever training used, unless that wrote thousands so.
            return given, [
                *hints,
                trained.decimal if trained.grouped else None,
                "." if grid.separator or held else None,
            ]
        return given, [*hints, trained.decimal]

    def _order_hints(
        self, values: Values, grid: Grid, of_file: str | None
    ) -> tuple[str | None, list[str | None]]:
        """Only training or the option can say that a year of two digits comes first."""
        trained = self._trained.date_order if self._trained else None
        has_year_first = trained == "ymd" and all("ymd" in seen.kind.formats for seen in values)
        return self._options.date_order or (trained if has_year_first else None), [of_file, trained]

    def _shared_unit(self, files: list[Values], guesses: Guesses) -> str:
        """The one unit of all files and of training. Any of them may leave it out."""
        found = {choices.unit_of(values): f"at {values[0].place} and below" for values in files if values}
        where = ({self._trained.unit: "in training"} if self._trained else {}) | found
        if len(units := [unit for unit in where if unit]) > 1:
            both = " but ".join(f"in {unit!r} {where[unit]}" for unit in units)
            raise UnspurError(
                f"Column {self.name!r} is {both}, so its numbers cannot be compared. Use one unit."
            )
        if units and units[0] in found:
            guesses.add(self.name, f"Dropped {units[0]!r} and kept the numbers as written", AS_TEXT)
        if units == ["%"] and "" in where:
            warn(
                f"Column {self.name!r} has percent signs {where['%']}, but not in every file. 12% is read as 12, "
                "while a spreadsheet stores it as 0.12. Check that all files use one scale."
            )
        return "".join(units)

    def _shared_zone(self, files: list[Values], guesses: Guesses) -> str | None:
        """That of training, or the only one that the cells have, or else UTC."""
        found = {str(seen.kind.unit) for values in files for seen in values}
        zones = found - {""}
        zone = self._trained.zone if self._trained else "UTC" if len(zones) > 1 else "".join(zones)
        if len(found | {zone}) > 1 and (zones or zone) and not (self._trained and zone and "" not in found):
            clock = "as they are written" if zone == "" else f"on the clock of {zone or 'UTC'}"
            guesses.add(self.name, f"Read all times, with an offset or without, {clock},", AS_TEXT)
        return zone

    def converted(self, blocks: Sequence[tuple[int, Cells]]) -> Any:
        """Blocks, each after its file, as a column of a frame."""
        kind = self.format.type
        parts = [cells.by_row(self._converted(file, cells)) for file, cells in blocks]
        if kind == "text":
            return pa.chunked_array(parts).to_pandas()
        rows = np.concatenate(parts)
        if kind == "date":
            return dates.with_zone(rows, self.format.zone) if self.format.zone else rows
        if kind == "boolean":
            return pd.arrays.BooleanArray(rows == 1, np.isnan(rows)) if np.isnan(rows).any() else rows == 1
        # The first rows mostly spare the pass over all.
        is_whole = all((some == np.floor(some)).all() for some in (rows[:32], *parts))
        return (
            rows.astype(np.int64)
            if is_whole and max(rows.max(initial=0), -rows.min(initial=0)) < 2**53
            else rows
        )

    def described(self, blocks: Sequence[tuple[int, Cells]], rows: Any) -> ColumnFormat:
        """The format for a model to remember, given all the blocks and what they were converted to."""
        if self.format.type == "number":
            is_binary = all(((some == 0) | (some == 1) | np.isnan(some)).all() for some in (rows[:32], rows))
            return replace(self.format, binary=is_binary, empty=is_binary and bool(np.isnan(rows).all()))
        if self.format.type != "text" or self._trained:
            return self._trained if self._trained and self.format.type == "text" else self.format
        levels = levels_of([cells for _, cells in blocks])
        if self._given != LABEL_TYPE:
            warn_of_near_spellings(self.name, levels)
        return replace(self.format, levels=levels)

    def _converted(self, file: int, cells: Cells) -> np.ndarray | pa.Array:
        """A missing value given as -999 is also missing where it is stored as a number, or written as -999.0."""
        kind, missing = self.format.type, self._options.missing
        if kind == "boolean":
            return to_truths(cells)
        if kind == "text":
            texts = (self._levels.respelt(cells) if self._levels else cells.values).cast(pa.large_string())
            return replaced(texts, is_blank := is_among(texts, [""]), [None] * int(is_blank.sum()))
        if kind == "date":
            how = self._formats[file] or "dmy", self.format.zone, self._grids[file].counts_from_1960
            times = dates.to_times(cells, *how)
            if not missing:
                return times
            return np.where(
                np.isin(times, dates.to_times(Cells(pa.array(missing)), *how)), dates.NO_TIME, times
            )
        numbers = to_numbers(cells, self._formats[file])
        if self._trained and self._trained.binary and not cells.is_stored:
            numbers = np.where(np.isnan(numbers), to_truths(cells), numbers)
        for low, high in (*self._missing_ranges, *missing_numbers(tuple(missing))):
            numbers = np.where((low <= numbers) & (numbers <= high), np.nan, numbers)
        return numbers


def settle(columns: Sequence[Column], n_files: int) -> list[str]:
    """Raise, warn and return the guesses. All types come first, since each column is evidence about the others."""
    guesses = Guesses()
    proven: dict[str, list[set[str]]] = {kind: [set() for _ in range(n_files)] for kind in TYPES}
    for column in columns:
        column.choose_type(guesses)
        if (kind := column.format.type) in FORMATS:
            for of_file, values in zip(proven[kind], column.values(), strict=True):
                if len(possible := choices.possible_formats(values, kind)) == 1:
                    of_file.update(possible)
    for column in columns:
        column.settle(list(map(only, proven[column.format.type])), guesses)
    return guesses.lines()


def read_as_trained(grid: Grid, trained: Mapping[str, ColumnFormat], options: ReadOptions) -> dict[str, Any]:
    """The columns of a grid of one block, which are those of `trained`."""
    columns = [Column(name, None, known, [grid], options) for name, known in trained.items()]
    ((rows, arrays),) = grid.blocks()
    blocks = [(column, column.cells(array)) for column, array in zip(columns, arrays, strict=True)]
    for column, cells in blocks:
        column.survey(0, cells, rows)
    settle(columns, 1)
    return {column.name: column.converted([(0, cells)]) for column, cells in blocks}
