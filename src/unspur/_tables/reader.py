"""Read one or several files in two passes: the first surveys every block of rows, and the second converts them.

Any row can change how the others are read: a 1,5 near the end decides the decimal mark. So all errors and notes come
from the first pass, before any row is returned. `whole` keeps the blocks in memory between the passes, and a stream
reads them again.
"""

import json
from collections.abc import Collection, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from .._data.label import HIGHER_CODES
from . import limits
from .grid import Block, Coding, Grid, as_texts, holds_strings
from .names import find_column, respelt
from .options import LABEL_TYPE, ReadOptions
from .stack import Sources, merged_notes, stacked
from .table_format import ColumnFormat, TableFormat
from .value_labels import ValueLabels
from .values.cells import ColumnBlock
from .values.columns import Column, settle

Arrays = dict[str, pa.ChunkedArray]
BATCH_ROWS = 2**14  # A model's own memory grows with the rows that it predicts at once.
_MOST_SEPARATE_COLUMNS = 64


@dataclass(frozen=True)
class Reading:
    frame: pd.DataFrame
    guesses: list[str]
    format: TableFormat
    verbatim: Arrays


class Batch(NamedTuple):
    frame: pd.DataFrame
    verbatim: Arrays


class _Rows(NamedTuple):
    """A block of one file."""

    file: int
    numbers: np.ndarray
    cells: dict[str, ColumnBlock]  # Of the columns that are to be typed.
    kept: dict[str, pa.Array]  # The columns that stay as written.


class Reader:
    """Reads files either with `whole`, or with `survey` and then `batches`."""

    def __init__(
        self,
        sources: Sources,
        is_streamed: bool,
        options: ReadOptions,
        like: TableFormat | None,
        only: Collection[str] | None,
        verbatim: Collection[str],
        as_text: Collection[str] = (),
    ) -> None:
        self._notes: list[str] = []
        self._grids, self.format = stacked(sources, is_streamed, options, like, self._notes)
        names, trained = self.format.names, like.columns if like else {}
        wanted = set(names if only is None else respelt(list(only), names))

        given = {} if self.format.file_column is None else {self.format.file_column: "text"}
        given |= {name: "text" for name in respelt(list(as_text), names) if name in names}
        given |= {find_column(name, names): kind for name, kind in (options.types or {}).items()}
        known = {name: each.type for name, each in trained.items() if not each.empty}
        known |= {name: kind for name, kind in given.items() if kind != LABEL_TYPE}
        self._labels = ValueLabels(self._grids, known, trained, options.missing)
        self._notes += self._labels.notes(wanted)
        given = dict.fromkeys(self._labels.complete, "text") | given

        self._columns = {
            name: Column(name, given.get(name), trained.get(name), self._grids, options)
            for name in names
            if name in wanted
        }
        # The types in which the files store each column that stays as written.
        self._kept: dict[str, set[pa.DataType]] = {find_column(name, names): set() for name in verbatim}

    def whole(self) -> Reading:
        blocks = list(self._surveyed())
        guesses, values, formats = self._settle(), {}, {}
        surveyed = ((self._columns[name], cells) for block in blocks for name, cells in block.cells.items())
        if not all(column.can_convert(cells) for column, cells in surveyed):
            blocks = list(self._blocks())
        for name, column in self._columns.items():
            # Each column's cells are freed as the frame grows.
            parts = [(block.file, block.cells.pop(name)) for block in blocks]
            values[name] = column.conversion.convert(parts)
            found = column.conversion.describe([cells for _, cells in parts], values[name])
            formats[name] = _with_declared_missing(found, name, self._grids)
        frame = _frame_of(values, sum(len(block.numbers) for block in blocks))
        if higher := self._labels.of_higher_code(frame):
            frame.attrs[HIGHER_CODES] = json.dumps(higher)
        return Reading(frame, guesses, replace(self.format, columns=formats), self._as_written(blocks))

    def survey(self) -> list[str]:
        """The first pass of a stream. Returns the guesses."""
        for _ in self._surveyed():
            pass
        return self._settle()

    def batches(self) -> Iterator[Batch]:
        """The second pass of a stream."""
        for block in self._blocks():
            values = {
                name: column.conversion.convert([(block.file, block.cells[name])])
                for name, column in self._columns.items()
            }
            frame, kept = _frame_of(values, len(block.numbers)), self._as_written([block])
            for start in range(0, len(frame), BATCH_ROWS):
                rows = slice(start, start + BATCH_ROWS)
                yield Batch(frame.iloc[rows], {name: column[rows] for name, column in kept.items()})

    def _blocks(self) -> Iterator[_Rows]:
        for file, grid in enumerate(self._grids):
            for block in _read_ahead(iter(grid.blocks())) if pa.cpu_count() > 1 else grid.blocks():
                _check_lengths(block, grid)
                arrays, absent = (
                    dict(zip(grid.names or [], block.columns, strict=True)),
                    pa.nulls(len(block.rows)),
                )
                self._labels.apply(file, arrays)
                cells = {name: own.cells(arrays.get(name, absent)) for name, own in self._columns.items()}
                yield _Rows(file, block.rows, cells, {name: arrays.get(name, absent) for name in self._kept})

    def _surveyed(self) -> Iterator[_Rows]:
        for block in self._blocks():
            for name, cells in block.cells.items():
                self._columns[name].survey(block.file, cells, block.numbers)
            for name, array in block.kept.items():
                if array.null_count < len(array):
                    self._kept[name].add(array.type)
            yield block

    def _settle(self) -> list[str]:
        return merged_notes(self._notes, self._grids) + settle(list(self._columns.values()), len(self._grids))

    def _as_written(self, blocks: list[_Rows]) -> Arrays:
        """The columns that are kept as written. One whose type differs between files is converted to text."""
        arrays = {}
        for name, types in self._kept.items():
            kind = next(iter(types)) if len(types) == 1 else pa.string()
            arrays[name] = pa.chunked_array([_as_type(block.kept[name], kind) for block in blocks], kind)
        return arrays


def _read_ahead(blocks: Iterator[Block]) -> Iterator[Block]:
    """Parse the next block in a second thread while this one is used. Arrow releases the GIL."""
    block = next(blocks, None)
    with ThreadPoolExecutor(1) as pool:
        while block is not None:
            following = pool.submit(next, blocks, None)
            yield block
            block = following.result()


def _check_lengths(block: Block, grid: Grid) -> None:
    for column in block.columns:
        if holds_strings(column) and column.get_total_buffer_size() > limits.LONGEST_CELL:
            is_long = pc.fill_null(pc.binary_length(column), 0).to_numpy() > limits.LONGEST_CELL
            if is_long.any():
                raise limits.cell_too_long(grid.place(int(block.rows[is_long.argmax()])))


def _with_declared_missing(found: ColumnFormat, name: str, grids: Iterable[Grid]) -> ColumnFormat:
    """The format, plus the missing-value codes and ranges that all the files with this column declare."""
    if not any(grid.codings for grid in grids):
        return found
    positions = [(grid, grid.names.index(name)) for grid in grids if grid.names and name in grid.names]
    first, *others = (grid.codings.get(at, Coding({})) for grid, at in positions)
    codes = (code for code in first.missing_codes if all(code in other.missing_codes for other in others))
    ranges = (pair for pair in first.missing_ranges if all(pair in other.missing_ranges for other in others))
    return replace(found, missing_codes=tuple(codes), missing_ranges=tuple(ranges))


def _frame_of(columns: dict[str, Any], n_rows: int) -> pd.DataFrame:
    # pandas is slow with hundreds of separate columns, so those are copied into blocks.
    return pd.DataFrame(columns, pd.RangeIndex(n_rows), copy=len(columns) > _MOST_SEPARATE_COLUMNS)


def _as_type(column: pa.Array, kind: pa.DataType) -> pa.Array:
    if column.type == kind:
        return column
    return pa.nulls(len(column), kind) if column.null_count == len(column) else as_texts(column).cast(kind)
