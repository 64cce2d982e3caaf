"""A few cells that stand for a whole column of one file.

A digest has the first cell of each kind that the reading tells apart, in the file's order, with its row and the
count of its kind. So it gets the type, the marks, the guesses and the errors that the whole column would.
"""

from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..grid import joined
from .booleans import truth_values
from .cells import Cells, as_mask, holds_strings
from .date_shapes import DateShape
from .dates import LIKELY_DAYS, PlainDates, names_a_date
from .formats import DATE_ORDERS, ColumnFormat, Part
from .number_shapes import number_shape
from .numbers import PlainNumbers
from .shapes import groups
from .text import MOST_COUNTED, respellings
from .zones import written_offsets

_FIRST_CELLS = 128  # More than the spellings of booleans, or the values of a category, that are looked for.
_MOST_PIECES = 32


class Digest:
    def __init__(
        self, name: str, kind: str | None, like: ColumnFormat | None, missing: tuple[str, ...]
    ) -> None:
        """`kind` is the column's type, if that is known beforehand."""
        self._name, self._kind, self._like, self._missing = name, kind, like, missing
        self._pieces: list[tuple[pa.ChunkedArray, np.ndarray, np.ndarray]] = []  # Cells, rows and weights.
        self._separator: str | None = None

    def add(self, part: Part, rows: np.ndarray) -> None:
        self._separator = part.separator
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
        return Cells(self._name, part, self._missing, self._like)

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
