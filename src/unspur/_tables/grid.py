"""One file's cells, as each format hands them over."""

import datetime
import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import compress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .._errors import UnspurError, listing
from . import limits

_ROWS_FOR_ANNOTATIONS = 200
_TEXT = pa.large_string()


@dataclass(frozen=True, eq=False)
class Piece:
    """Some rows of a file."""

    rows: np.ndarray  # Their numbers, rising, as the grid's `place` takes them.
    columns: list[pa.ChunkedArray]
    _matches: dict[tuple[str, ...], np.ndarray] = field(default_factory=dict)

    def take(self, places: np.ndarray) -> "Piece":
        return Piece(self.rows[places], [_take(column, places) for column in self.columns])

    def texts(self) -> list[Sequence[str]]:
        """The rows of a piece of text, trimmed."""
        return list(
            zip(*([cell.strip() for cell in column.to_pylist()] for column in self.columns), strict=True)
        )

    def equal_to(self, row: Sequence[str]) -> np.ndarray:
        """Which rows of a piece of text hold these cells."""
        if (key := tuple(row)) not in self._matches:
            # Each column only looks at the rows that all before it matched, which is seldom any.
            among = np.arange(len(self.rows))
            for cell, column in zip(row, self.columns, strict=True):
                if len(among):
                    among = among[pc.equal(pc.utf8_trim_whitespace(_take(column, among)), cell).to_numpy()]
            self._matches[key] = np.zeros(len(self.rows), bool)
            self._matches[key][among] = True
        return self._matches[key]


@dataclass(frozen=True)
class Grid:
    source: str
    names: list[str] | None  # None where the file has no header.
    width: int
    rows: int  # 0 for text whose layout is yet to be found.
    pieces: Callable[[], Iterable[Piece]]  # Each call is a pass over the file. A column has one type in all.
    place: Callable[[int], str]
    separator: str | None = None
    positions: Sequence[int] = ()  # Where the columns stood, if the table was found among other cells.
    value_labels: Mapping[int, Mapping[str, str]] = field(
        default_factory=dict
    )  # By column, then by code as text.
    is_turned: bool = False
    marks: str = ""  # The decimal marks that the text of its typed columns proved.
    counts_from_1960: bool = False  # A bare count of days does in Stata and SAS.

    @classmethod
    def of(
        cls, source: str, names: list[str] | None, columns: list[pa.ChunkedArray], place: Callable[[int], str]
    ) -> "Grid":
        """A grid that is in memory."""
        if not columns or not (rows := len(columns[0])):
            raise no_rows(source)
        limits.check_shape(rows, len(columns), source)
        return cls(source, names, len(columns), rows, [Piece(np.arange(rows), columns)].__iter__, place)

    def checked_pieces(self) -> Iterator[Piece]:
        count = 0
        for piece in self.pieces():
            for column in piece.columns:
                if column.type in (pa.string(), pa.large_string()) and column.nbytes > limits.LONGEST_CELL:
                    lengths = pc.binary_length(column)
                    if (longest := pc.max(lengths).as_py() or 0) > limits.LONGEST_CELL:
                        row = piece.rows[pc.index(lengths, longest).as_py()]
                        raise limits.cell_too_long(self.place(int(row)))
            count += len(piece.rows)
            yield piece
        if count != self.rows:
            raise UnspurError(f"{self.source} changed while it was read. Wait until it is written.")

    def whole(self) -> Piece:
        pieces = list(self.checked_pieces())
        if len(pieces) == 1:
            return pieces[0]
        columns = [joined(parts) for parts in zip(*(piece.columns for piece in pieces), strict=True)]
        return Piece(np.concatenate([piece.rows for piece in pieces]), columns)


def turned(grid: Grid, has_header: bool, guesses: list[str]) -> Grid:
    """Rows as columns, all of text. The names become the first column, and with `has_header` that gives the names."""
    limits.check_shape(grid.width, grid.rows, f"Turned on its side, {grid.source}")
    lines = [as_texts(column).combine_chunks() for column in grid.whole().columns]
    if grid.names is not None:
        lines = [
            pa.concat_arrays([pa.array([name], _TEXT), line])
            for name, line in zip(grid.names, lines, strict=True)
        ]
    width = len(lines[0])
    names = [name or "" for name in lines.pop(0).to_pylist()] if has_header else None
    if not lines:
        raise no_rows(grid.source)
    numbers = np.array(grid.positions or range(grid.width))[int(has_header) :]
    if (is_note := _are_annotations(lines)).any():
        notes = listing(
            f"{at + 1} ({line[0]})" for at, line in compress(zip(numbers, lines, strict=True), is_note)
        )
        guesses.append(
            f"Left out these columns of {grid.source}, which annotate numbers and hold none: {notes}."
        )
        lines, numbers = list(compress(lines, ~is_note)), numbers[~is_note]
    cells = pa.concat_arrays(lines).take(np.arange(len(lines) * width).reshape(-1, width).T.ravel())
    columns = [chunked(cells.slice(at * len(lines), len(lines))) for at in range(width)]
    table = Grid.of(grid.source, names, columns, lambda row: f"column {numbers[row] + 1} of {grid.source}")
    return replace(table, separator=grid.separator, is_turned=True)


def _are_annotations(lines: list[pa.Array]) -> np.ndarray:
    """Descriptions of genes, or a flag beside each sample. As rows, they would turn every number into text."""
    below = [line[1 : _ROWS_FOR_ANNOTATIONS + 1].drop_null() for line in lines]
    filled, figures = (
        np.array([pc.sum(pc.match_substring_regex(cells, pattern), min_count=0).as_py() for cells in below])
        for pattern in (r"\S", r"^\s*[-+]?[.,]?\d[\d.,eE+-]*\s*$")
    )
    is_matrix = np.mean(figures > 0.8 * filled) >= 1 / 3
    return is_matrix & (filled > 2) & (figures == 0)


def as_texts(column: pa.ChunkedArray) -> pa.ChunkedArray:
    if column.type in (pa.string(), _TEXT):
        return column.cast(_TEXT)
    return chunked(pa.array([None if cell is None else as_text(cell) for cell in column.to_pylist()], _TEXT))


def _take(column: pa.ChunkedArray, places: np.ndarray) -> pa.ChunkedArray:
    """The cells at these ascending places, with no copy where they are a run."""
    if not len(places):
        return column[:0]
    span = column[int(places[0]) : int(places[-1]) + 1]
    return span if len(span) == len(places) else span.take(places - places[0])


def no_rows(source: str) -> UnspurError:
    return UnspurError(f"{source} has no rows of data. Check that it was saved or exported whole.")


def chunked(array: pa.Array | pa.ChunkedArray) -> pa.ChunkedArray:
    return array if isinstance(array, pa.ChunkedArray) else pa.chunked_array([array])


def joined(parts: Sequence[pa.ChunkedArray]) -> pa.ChunkedArray:
    return pa.chunked_array([chunk for part in parts for chunk in part.chunks], parts[0].type)


def as_text(value: Any) -> str:
    """A cell of a typed file, as it would stand in a plain text file."""
    match value:
        case None:
            return ""
        case str():
            return value
        case float() if value.is_integer() and abs(value) < 2**53:
            return str(int(value))
        case datetime.datetime():
            return value.isoformat(" ").removesuffix(" 00:00:00")
        case list() | dict():
            return json.dumps(value, ensure_ascii=False, default=str)
    return str(value)


def column_of(values: Sequence[Any]) -> pa.ChunkedArray:
    """Python values as a column of their one type, or as text if they have several."""
    kinds = set(map(type, values)) - {type(None)}
    if kinds and (kinds <= {int, float} or kinds in ({bool}, {datetime.datetime})):
        # Whole numbers that no 64-bit type holds exactly are codes.
        with suppress(OverflowError, pa.ArrowInvalid):
            return chunked(pa.array(values))
    return chunked(pa.array([None if value is None else as_text(value) for value in values], pa.string()))
