"""The files of one reading, opened and with their columns matched by name."""

import os
from collections.abc import Collection, Iterable
from typing import Any, NamedTuple

import pandas as pd
import pyarrow as pa

from .._errors import UnspurError, listing
from .folders import other_files, parquet_files
from .formats import read_grid, read_part
from .grid import Grid, Piece, as_text, chunked, no_rows
from .layout import Expected
from .names import find_column, name_key, respelt
from .options import ReadOptions, option
from .sources import Source
from .stack import aligned, file_labels
from .store import Store
from .table_format import TableFormat
from .values import ColumnFormat, Part, ValueOptions

Arrays = dict[str, pa.ChunkedArray]


class Table(NamedTuple):
    """A piece of a file, under the names of all files."""

    part: Part  # The columns to be typed.
    kept: Arrays


class Files:
    def __init__(
        self,
        sources: Source | Iterable[Source],
        store: Store,
        options: ReadOptions,
        like: TableFormat | None,
        only: Collection[str] | None,
        verbatim: Collection[str],
    ) -> None:
        self._options, self._like = options, like
        self.guesses: list[str] = []
        self.grids = _grids(sources, store, options, like, self.guesses)
        self.rows = sum(grid.rows for grid in self.grids)
        self._names, self._own_names = aligned(self.grids, options, like, self.guesses)
        self._affixes = like.file_affixes if like else ("", "")
        types = {}
        if options.file_column is not None:
            self._add_file_column(options.file_column)
            types[options.file_column] = "text"
        names = self._names
        types |= {find_column(name, names): kind for name, kind in (options.types or {}).items()}
        wanted = set(names if only is None else respelt(list(only), names))
        self.typed = [name for name in names if name in wanted]
        self.types = {name: kind for name, kind in types.items() if name in wanted}
        self.trained = (
            {name: like.columns[name] for name in self.typed if name in like.columns} if like else {}
        )
        self.value_options = ValueOptions(
            options.decimal, options.thousands, options.date_order, tuple(options.missing)
        )
        self.kept = list(dict.fromkeys(find_column(name, names) for name in verbatim))
        self._kept_types: dict[str, set[pa.DataType]] = {name: set() for name in self.kept}

    def table(self, at: int, piece: Piece) -> Table:
        """A piece of the file at this place."""
        grid, rows = self.grids[at], piece.rows
        columns = dict(zip(self._own_names[at], piece.columns, strict=True))
        if (name := self._options.file_column) is not None:
            columns[name] = chunked(pa.repeat(self._labels[at], len(rows)))
        if absent := [name for name in (*self.typed, *self.kept) if name not in columns]:
            columns |= dict.fromkeys(absent, chunked(pa.nulls(len(rows), pa.string())))
        for name, found in self._kept_types.items():
            if columns[name].null_count < len(rows):
                found.add(columns[name].type)
        typed = {name: columns[name] for name in self.typed}
        part = Part(typed, lambda row: grid.place(int(rows[row])), grid.separator)
        return Table(part, {name: columns[name] for name in self.kept})

    def as_written(self, kept: Arrays) -> Arrays:
        """The kept columns in one type for all files. Every piece must have been through `table` by now."""
        return {name: _in_one_type(column, self._kept_types[name]) for name, column in kept.items()}

    def format(self, columns: dict[str, ColumnFormat]) -> TableFormat:
        header = any(grid.names is not None for grid in self.grids)
        label = self._like.label if self._like else None
        return TableFormat(
            tuple(self._names), header, columns, label, self._options.file_column, self._affixes
        )

    def _add_file_column(self, name: str) -> None:
        labels, self._affixes = file_labels([grid.source for grid in self.grids], self._affixes)
        if name_key(name) in map(name_key, self._names):
            raise UnspurError(
                f"The data already has a column {name!r}. Give {option('file_column')} another name."
            )
        self._labels = list(map(valid_text, labels))
        self._names.append(name)


def valid_text(name: str) -> str:
    """A file's name need not be valid Unicode."""
    return name.encode(errors="surrogateescape").decode(errors="backslashreplace")


def _in_one_type(column: pa.ChunkedArray, types: set[pa.DataType]) -> pa.ChunkedArray:
    # Files that store the column in different types have only its text in common.
    kind = next(iter(types)) if len(types) == 1 else pa.string()
    if column.type == kind:
        return column
    return chunked(pa.array([None if cell is None else as_text(cell) for cell in column.to_pylist()], kind))


def _grids(
    sources: Source | Iterable[Source],
    store: Store,
    options: ReadOptions,
    like: TableFormat | None,
    guesses: list[str],
) -> list[Grid]:
    single = isinstance(sources, str | bytes | os.PathLike | pd.DataFrame) or hasattr(sources, "read")
    several: list[Any] = list(sources) if isinstance(sources, Iterable) and not single else [sources]
    if not several:
        raise UnspurError("No file was given. If a pattern was meant to match some, check the folder.")
    layouts = [list(options.names)] if options.names else like.layouts() if like else []
    header = not options.names and (like is None or like.header)
    grids: list[Grid] = []
    files_of_guess: dict[tuple[str, str], list[str]] = {}
    for source in several:
        keys = frozenset(name_key(name) for layout in layouts for name in layout)
        expected = Expected(keys, frozenset(map(len, layouts)), header)
        own: list[str] = []
        grids += _parts(source, store, guesses) or [read_grid(source, store, options, expected, own)]
        grid = grids[-1]
        for guess in own:
            before, name, after = guess.rpartition(f" {grid.source}")
            files_of_guess.setdefault((before, after), []).append(name.strip())
        if not layouts:
            layouts, header = [grid.names or [""] * grid.width], grid.names is not None
    # One line for a guess that several files share.
    for (before, after), files in files_of_guess.items():
        guesses.append(f"{before} {listing(dict.fromkeys(files), 3)}{after}" if before else after)
    return grids


def _parts(source: Source, store: Store, guesses: list[str]) -> list[Grid]:
    """Nothing, unless the source is a folder of Parquet files."""
    if not isinstance(source, str | os.PathLike) or not (paths := parquet_files(source)):
        return []
    if others := sorted(other_files(source)):
        guesses.append(f"Left out {listing(others, 3)}: only a folder's Parquet files are read.")
    grids = [grid for path in paths if (grid := read_part(path, os.fspath(source), store))]
    if not grids:
        raise no_rows(os.fspath(source))
    return grids
