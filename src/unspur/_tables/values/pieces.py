"""Typed columns from files that come a piece at a time, read as if they had come whole."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from ..grid import joined
from .cells import Cells, as_mask, holds_strings, stacked
from .dates import (
    LIKELY_DAYS,
    DateShape,
    PlainDates,
    WrittenDates,
    names_a_date,
    on_one_clock,
    settled_order,
    settled_zone,
    with_zone,
    written_offsets,
)
from .formats import DATE_ORDERS, LABEL_TYPE, ColumnFormat, Guesses, Part, ValueOptions
from .numbers import (
    PlainNumbers,
    WrittenNumbers,
    as_integers_if_whole,
    decimal_mark,
    number_rows,
    number_shape,
    rescanned,
    without_missing,
)
from .read import Typing, frame_of
from .shapes import groups
from .words import MOST_COUNTED, read_booleans, read_text, respellings, truth_values

Reader = Callable[[Cells], Any]

_FIRST_CELLS = 128  # More than the spellings of booleans, or the values of a category, that are looked for.
_MOST_PIECES = 32


class Digest:
    """A few cells that stand for a whole column of one file.

    It has the first cell of each kind that the reading tells apart, in the file's order, with its row and the count
    of its kind. So it gets the type, the marks, the guesses and the errors that the whole column would.
    """

    def __init__(
        self, name: str, kind: str | None, like: ColumnFormat | None, missing: tuple[str, ...]
    ) -> None:
        """`kind` is the column's type, if that is known beforehand."""
        self._name, self._kind, self._like, self._missing = name, kind, like, missing
        self._pieces: list[tuple[pa.ChunkedArray, np.ndarray, np.ndarray]] = []  # Cells, rows and weights.
        self._separator: str | None = None
        self._from_1960 = False

    def add(self, part: Part, rows: np.ndarray) -> None:
        self._separator, self._from_1960 = part.separator, part.counts_from_1960
        cells = Cells(self._name, part, self._missing, self._like)
        kinds = self._plain_kinds(cells)
        self._pieces.append(self._reduced(cells, rows, self._kinds(cells) if kinds is None else kinds))
        if len(self._pieces) >= _MOST_PIECES:
            self.compact()

    def compact(self) -> None:
        if len(self._pieces) > 1:
            cells, rows = self.cells(str), np.concatenate([rows for _, rows, _ in self._pieces])
            self._pieces = [self._reduced(cells, rows, self._kinds(cells))]

    def cells(self, place: Callable[[int], str]) -> Cells:
        arrays, numbers, weights = zip(*self._pieces, strict=True)
        array = joined(arrays)
        rows = np.concatenate(numbers)
        part = Part(
            {self._name: array}, lambda at: place(int(rows[at])), self._separator, np.concatenate(weights)
        )
        return Cells(self._name, replace(part, counts_from_1960=self._from_1960), self._missing, self._like)

    def _reduced(
        self, cells: Cells, rows: np.ndarray, kinds: np.ndarray
    ) -> tuple[pa.ChunkedArray, np.ndarray, np.ndarray]:
        """The first row of each kind."""
        first = np.full(kinds.max() + 1, len(kinds))
        np.minimum.at(first, kinds, np.arange(len(kinds)))
        places = np.sort(first[first < len(kinds)])
        weights = np.bincount(kinds, cells.part.weights).astype(np.int64)[kinds[places]]
        return cells.array.take(places), rows[places], weights

    def _plain_kinds(self, cells: Cells) -> np.ndarray | None:
        """Each row's kind, where a plain cast reads them all: far quicker than by their shapes."""
        if self._kind in ("date", None) and (dates := PlainDates.scan(cells)):
            kinds = np.isnat(dates.rows).astype(np.intp)
            if dates.zoned and self._like is None:  # Their offsets settle the zone.
                kinds += (
                    2 * np.unique(written_offsets(cells).view(np.int64), return_inverse=True)[1][cells.codes]
                )
            return kinds
        is_number = self._kind == "number" or (self._kind is None and not names_a_date(self._name))
        # Among true numbers, each point must be seen: in such files another piece may bring commas.
        if not is_number or (self._separator is None and holds_strings(cells.array)):
            return None
        if (numbers := PlainNumbers.scan(cells)) is None:
            return None
        rows = numbers.rows
        kinds = (rows == 0) + 2 * (rows == 1) + 3 * np.isnan(rows)
        alone = [*numbers.first_with_point(), *(() if self._kind else range(min(_FIRST_CELLS, len(rows))))]
        kinds[alone] = 4 + np.arange(len(alone))
        return kinds

    def _kinds(self, cells: Cells) -> np.ndarray:
        """Each row's kind. Words are each a kind until there are too many to be categories."""
        count = len(cells.texts)
        kinds = np.where(cells.present, 0, 1)
        if self._kind in ("text", "boolean"):
            is_alone = np.arange(count) <= (_FIRST_CELLS if self._like else MOST_COUNTED)
        else:
            self._sort_by_shape(cells, kinds)
            is_alone = (np.arange(count) < _FIRST_CELLS) | (
                (kinds == 0) & (np.cumsum(kinds == 0) <= MOST_COUNTED)
            )
        if self._kind != "text":
            is_alone |= ~np.isnan(truth_values(cells))
        elif changes := respellings(cells, self._like):
            is_alone |= as_mask(pc.is_in(cells.texts, pa.array(changes, cells.texts.type)))
        kinds[is_alone] = kinds.max() + 1 + np.arange(is_alone.sum())
        return kinds[cells.codes]

    def _sort_by_shape(self, cells: Cells, kinds: np.ndarray) -> None:
        may_be_dates = self._kind != "number"
        free = 2
        for group in groups(cells):
            date = DateShape.of(group.shape, bare_numbers=True) if may_be_dates else None
            if date:
                days = [date.values(group, order) for order in DATE_ORDERS]
                is_likely = (days[0] >= LIKELY_DAYS[0]) & (days[0] < LIKELY_DAYS[1])
                flags = np.column_stack([*map(np.isnat, days), days[0] == days[1], is_likely])
                offsets, offset_of = np.unique(date.offsets(group), return_inverse=True)
                kinds[group.indexes] = (
                    free + flags @ 2 ** np.arange(flags.shape[1]) + (offset_of << flags.shape[1])
                )
                free += len(offsets) << flags.shape[1]
            elif number_shape(group.shape):
                kinds[group.indexes], free = free, free + 1


class PieceReader:
    """`survey` each file, `settle`, then `read` its pieces. The arguments are those of `read_columns`."""

    def __init__(
        self,
        names: list[str],
        options: ValueOptions,
        types: Mapping[str, str],
        like: Mapping[str, ColumnFormat],
    ) -> None:
        self._typing, self._options = Typing(names, options, types, like), options
        self._digests: list[dict[str, Cells]] = []
        self._readers: dict[str, list[Reader]] = {}

    def survey(self, parts: Iterable[tuple[np.ndarray, Part]], place: Callable[[int], str]) -> None:
        """The pieces of the next file, each after its rows' numbers."""
        digests = {name: self._digest(name) for name in self._typing.names}
        for rows, part in parts:
            for digest in digests.values():
                digest.add(part, rows)
        for digest in digests.values():
            digest.compact()
        self._digests.append({name: digest.cells(place) for name, digest in digests.items()})

    def settle(self) -> list[str]:
        """Raise, warn and return the guesses, as the whole files would."""
        typing, files = self._typing, range(len(self._digests))
        typing.decide(lambda name: [digests.pop(name) for digests in self._digests], len(files))
        for name in typing.names:
            self._readers[name] = [self._reader(name, file) for file in files]
            typing.read(name)
        return typing.guesses.lines()

    def read(self, file: int, part: Part) -> pd.DataFrame:
        return frame_of(
            {name: own[file](self._typing.cells(name, part)) for name, own in self._readers.items()}
        )

    def _digest(self, name: str) -> Digest:
        given, like = self._typing.types.get(name), self._typing.trained.get(name)
        kind = None if given == LABEL_TYPE else given or (like.type if like else None)
        return Digest(name, kind, like if like and like.type == kind else None, self._options.missing)

    def _reader(self, name: str, file: int) -> Reader:
        typing = self._typing
        column, known = typing.columns[name], typing.known(name)
        if column.type == "number":
            mark = decimal_mark(column.numbers[file], typing.marks[file], self._options, known)
            is_plain = isinstance(rescanned(column.numbers[file], mark), PlainNumbers)
            return partial(_numbers, "." if is_plain else mark, self._options)
        if column.type == "date":
            scan, dates = column.dates[file], partial(_dates, settled_zone(column.dates, known))
            if isinstance(scan, PlainDates):
                return partial(dates, "ymd")
            return partial(dates, settled_order(scan, typing.orders[file], known) or scan.likely_orders[0])
        if column.type == "boolean":
            return lambda cells: read_booleans([cells])
        return lambda cells: read_text([cells], known, Guesses())[0]


def _numbers(mark: str | None, options: ValueOptions, cells: Cells) -> np.ndarray:
    scan = rescanned(PlainNumbers.scan(cells) or WrittenNumbers(cells), mark)
    return as_integers_if_whole(without_missing(stacked([number_rows(scan, mark)]), options))


def _dates(zone: str | None, order: str, cells: Cells) -> np.ndarray | pd.DatetimeIndex:
    scan = PlainDates.scan(cells) or WrittenDates(cells, order, bare_numbers=True)
    rows = scan.rows if isinstance(scan, PlainDates) else scan.readings[order][cells.codes]
    rows = stacked([on_one_clock(rows, cells, scan.zoned, zone)])
    return with_zone(rows, zone) if zone else rows
