"""One reading of one or several files: a pass that surveys every block of rows, and then a pass that converts them.

Any row can change how the others are read, as a late 1,5 sets the decimal mark. So every error and note comes from the
first pass, before a row is given out. A whole reading keeps the blocks in between, and a stream reads them again.
"""

import json
from collections.abc import Collection, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from .._data.label import HIGHER_CODES
from .._errors import UnspurError, listing
from . import limits
from .grid import Block, Coding, as_texts, holds_strings
from .names import find_column, name_key, respelt
from .options import AS_NUMBER, AS_TEXT, LABEL_TYPE, ReadOptions, option
from .sources import Source
from .stack import file_labels, match_names, merged_notes, open_grids, valid_text
from .table_format import ColumnFormat, TableFormat
from .value_labels import Labels, are_complete, distinct_labels, label_of_higher_code, with_labels
from .values.cells import Cells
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
    cells: dict[str, Cells]  # Of the columns that are to be typed.
    kept: dict[str, pa.Array]


class Reader:
    def __init__(
        self,
        sources: Source | Iterable[Source],
        is_streamed: bool,
        options: ReadOptions,
        like: TableFormat | None,
        only: Collection[str] | None,
        verbatim: Collection[str],
    ) -> None:
        self._options, self._notes = options, list[str]()
        self._grids = grids = open_grids(sources, is_streamed, options, like, self._notes)
        names, self._own_names = match_names(grids, options, like, self._notes)
        sites, affixes, types = list[str](), like.file_affixes if like else ("", ""), {}
        if (added := options.file_column) is not None:
            if name_key(added) in map(name_key, names):
                raise UnspurError(
                    f"The data already has a column {added!r}. Give {option('file_column')} another name."
                )
            sites, affixes = file_labels([grid.source for grid in grids], affixes)
            names, types = [*names, added], {added: "text"}
        self._sites = list(map(valid_text, sites))
        has_header, is_turned = any(grid.names for grid in grids), any(grid.is_turned for grid in grids)
        self.format = TableFormat(
            tuple(names), has_header, {}, like.label if like else None, added, affixes, is_turned
        )

        types |= {find_column(name, names): kind for name, kind in (options.types or {}).items()}
        wanted, trained = (
            set(names if only is None else respelt(list(only), names)),
            like.columns if like else {},
        )
        self._codings = [
            {own[at]: coding for at, coding in grid.codings.items()}
            for grid, own in zip(grids, self._own_names, strict=True)
        ]
        self._labels = self._choose_labels(types, trained)
        types = {name: "text" for name in self._labels if name not in trained} | types
        self._columns = {
            name: Column(name, types.get(name), trained.get(name), grids, options)
            for name in names
            if name in wanted
        }
        # The types in which the files store each column that is kept as written.
        self._kept: dict[str, set[pa.DataType]] = {find_column(name, names): set() for name in verbatim}

    def whole(self) -> Reading:
        blocks = list(self._surveyed())
        guesses, values, formats = self._settle(), {}, {}
        if not all(
            self._columns[name].can_convert(own) for block in blocks for name, own in block.cells.items()
        ):
            blocks = list(self._blocks())
        for name, column in self._columns.items():
            own = [
                (block.file, block.cells.pop(name)) for block in blocks
            ]  # They are freed as the frame grows.
            values[name] = column.converted(own)
            formats[name] = replace(column.described(own, values[name]), **self._declared_missing(name))
        frame = _frame_of(values, sum(len(block.numbers) for block in blocks))
        higher = {
            name: label
            for name in self._labels.keys() & values.keys()
            for labels in self._labels[name]
            if (label := label_of_higher_code(frame[name], labels))
        }
        if higher:
            frame.attrs[HIGHER_CODES] = json.dumps(higher, sort_keys=True)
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
                name: self._columns[name].converted([(block.file, own)]) for name, own in block.cells.items()
            }
            frame, kept = _frame_of(values, len(block.numbers)), self._as_written([block])
            for start in range(0, len(frame), BATCH_ROWS):
                rows = slice(start, start + BATCH_ROWS)
                yield Batch(frame.iloc[rows], {name: column[rows] for name, column in kept.items()})

    def _blocks(self) -> Iterator[_Rows]:
        for file, grid in enumerate(self._grids):
            for numbers, arrays in _one_ahead(iter(grid.blocks())) if pa.cpu_count() > 1 else grid.blocks():
                for column in arrays:
                    if holds_strings(column) and column.get_total_buffer_size() > limits.LONGEST_CELL:
                        is_long = pc.fill_null(pc.binary_length(column), 0).to_numpy() > limits.LONGEST_CELL
                        if is_long.any():
                            raise limits.cell_too_long(grid.place(int(numbers[is_long.argmax()])))
                columns = dict(zip(self._own_names[file], arrays, strict=True))
                for name, labels in self._labels.items():
                    if labels[file]:
                        columns[name] = with_labels(columns[name], labels[file], self._options.missing)
                if self._options.file_column is not None:
                    columns[self._options.file_column] = pa.repeat(self._sites[file], len(numbers))
                absent = pa.nulls(len(numbers))
                cells = {
                    name: column.cells(columns.get(name, absent)) for name, column in self._columns.items()
                }
                yield _Rows(file, numbers, cells, {name: columns.get(name, absent) for name in self._kept})

    def _surveyed(self) -> Iterator[_Rows]:
        for block in self._blocks():
            for name, cells in block.cells.items():
                self._columns[name].survey(block.file, cells, block.numbers)
            for name, column in block.kept.items():
                self._kept[name] |= {column.type} if column.null_count < len(column) else set()
            yield block

    def _settle(self) -> list[str]:
        of_values = settle(list(self._columns.values()), len(self._grids))
        return merged_notes(self._notes, self._grids) + of_values

    def _as_written(self, blocks: list[_Rows]) -> Arrays:
        """Files that store a column in different types have only its text in common."""
        kinds = {
            name: next(iter(types)) if len(types) == 1 else pa.string() for name, types in self._kept.items()
        }
        return {
            name: pa.chunked_array([_as_type(block.kept[name], kind) for block in blocks], kind)
            for name, kind in kinds.items()
        }

    def _choose_labels(
        self, types: Mapping[str, str], trained: Mapping[str, ColumnFormat]
    ) -> dict[str, list[Labels]]:
        """Each file's value labels for the columns that give them: as asked, as in training, or if complete."""
        known = {name: each.type for name, each in trained.items() if not each.empty}
        known |= {name: kind for name, kind in types.items() if kind != LABEL_TYPE}
        labels = {
            name: [
                distinct_labels(own[name].labels, trained[name].levels if name in trained else ())
                if name in own
                else {}
                for own in self._codings
            ]
            for name in dict.fromkeys(name for own in self._codings for name in own if own[name].labels)
        }
        guessed = [name for name in labels if name not in known]
        tops = [
            dict(zip(own, next(iter(grid.blocks())).columns, strict=True))
            for grid, own in zip(self._grids, self._own_names, strict=True)
            if guessed
        ]
        for name in guessed:
            files = [(top[name], own) for top, own in zip(tops, labels[name], strict=True) if name in top]
            known[name] = "text" if are_complete(files, self._options.missing) else "number"
        if full := [repr(name) for name in guessed if known[name] == "text"]:
            self._notes.append(f"Read the value labels of {listing(full, 4)}; {AS_NUMBER} gives the codes.")
        if partial := [repr(name) for name in guessed if known[name] != "text"]:
            self._notes.append(
                f"Kept the codes of {listing(partial, 4)}, since only some have a value label; {AS_TEXT} gives the "
                f"labels, and {option('missing')} names a code that means no answer."
            )
        return {name: own for name, own in labels.items() if known[name] in ("text", "boolean")}

    def _declared_missing(self, name: str) -> dict[str, Any]:
        """What every file that has the column declares missing, as fields of its format."""
        if not any(name in own for own in self._codings):
            return {}
        files = zip(self._codings, self._own_names, strict=True)
        _, codes, ranges = zip(
            *(own.get(name, Coding({})) for own, names in files if name in names), strict=True
        )
        shared = [tuple(sorted(set.intersection(*map(set, each)))) for each in (codes, ranges)]
        return {"missing_codes": shared[0], "missing_ranges": shared[1]}


def _one_ahead(blocks: Iterator[Block]) -> Iterator[Block]:
    """Arrow lets go of the interpreter's lock, so a second thread can parse the next block meanwhile."""
    block = next(blocks, None)
    with ThreadPoolExecutor(1) as pool:
        while block is not None:
            following = pool.submit(next, blocks, None)
            yield block
            block = following.result()


def _frame_of(columns: dict[str, Any], n_rows: int) -> pd.DataFrame:
    # pandas is slow with hundreds of separate columns, so those are copied into blocks.
    return pd.DataFrame(columns, pd.RangeIndex(n_rows), copy=len(columns) > _MOST_SEPARATE_COLUMNS)


def _as_type(column: pa.Array, kind: pa.DataType) -> pa.Array:
    if column.type == kind:
        return column
    return pa.nulls(len(column), kind) if column.null_count == len(column) else as_texts(column).cast(kind)
