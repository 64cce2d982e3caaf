"""The files of one reading, with their columns matched by name so that their rows can be stacked."""

import os
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import takewhile
from pathlib import PurePath
from typing import Any, NamedTuple

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from .._errors import UnspurError, listing
from .._records import record
from .formats import read_grid, read_part
from .grid import Grid, Piece, as_texts, chunked, no_rows
from .layout import Expected
from .names import find_column, name_key, numbered, respelt, tidy
from .options import ReadOptions, option
from .parquet import other_files, parquet_files
from .sources import Source, Store
from .values import ColumnFormat, Part, ValueOptions
from .values.formats import AS_TEXT, LABEL_TYPE

Arrays = dict[str, pa.ChunkedArray]

_TOKENS = re.compile(r"[^\W_]+|[\W_]")


@record("table-format")
class TableFormat:
    names: tuple[str, ...]  # In the file's order, then the column of file names if there is one.
    header: bool
    columns: dict[str, ColumnFormat]
    label: str | None = None
    file_column: str | None = None
    file_affixes: tuple[str, str] = ("", "")  # What was cut from the start and end of each file's name.
    transposed: bool = False

    def layouts(self) -> list[list[str]]:
        """The columns that a file with no header may have: those of training, with or without the label."""
        stored = [name for name in self.names if name != self.file_column]
        return [stored, [name for name in stored if name != self.label]]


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
        self.grids = _grids(sources, store, options, like, bool(verbatim), self.guesses)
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
        self._labelled = self._settle_value_labels()

    def table(self, at: int, piece: Piece) -> Table:
        """A piece of the file at this place."""
        grid, rows = self.grids[at], piece.rows
        columns = dict(zip(self._own_names[at], piece.columns, strict=True))
        for place, labels in grid.value_labels.items():
            if (name := self._own_names[at][place]) in self._labelled:
                columns[name] = _with_labels(columns[name], labels, self.value_options.missing)
        if (added := self._options.file_column) is not None:
            columns[added] = chunked(pa.repeat(self._labels[at], len(rows)))
        if absent := [name for name in (*self.typed, *self.kept) if name not in columns]:
            columns |= dict.fromkeys(absent, chunked(pa.nulls(len(rows), pa.string())))
        for name, found in self._kept_types.items():
            if columns[name].null_count < len(rows):
                found.add(columns[name].type)
        typed = {name: columns[name] for name in self.typed}
        about = grid.separator, None, grid.marks, grid.counts_from_1960
        part = Part(typed, lambda row: grid.place(int(rows[row])), *about)
        return Table(part, {name: columns[name] for name in self.kept})

    def as_written(self, kept: Arrays) -> Arrays:
        """The kept columns in one type for all files. Every piece must have been through `table` by now."""
        return {name: _in_one_type(column, self._kept_types[name]) for name, column in kept.items()}

    def format(self, columns: dict[str, ColumnFormat]) -> TableFormat:
        header = any(grid.names is not None for grid in self.grids)
        affixes, transposed = self._affixes, any(grid.is_turned for grid in self.grids)
        label = self._like.label if self._like else None
        return TableFormat(
            tuple(self._names), header, columns, label, self._options.file_column, affixes, transposed
        )

    def _settle_value_labels(self) -> set[str]:
        """The columns whose codes give way to their labels: as asked, as in training, or if every code has one.

        Where only some have one, as the two ends of a scale do, the numbers are the values.
        """
        is_complete: dict[str, bool] = {}
        words: dict[str, set[str]] = {}
        known = {name: each.type for name, each in self.trained.items() if not each.empty}
        known |= {name: kind for name, kind in self.types.items() if kind != LABEL_TYPE}
        for grid, names in zip(self.grids, self._own_names, strict=True):
            columns = grid.whole().columns if grid.value_labels else []
            for at, labels in grid.value_labels.items():
                if codes := self._values(columns[at]):
                    is_complete[names[at]] = is_complete.get(names[at], True) and codes <= labels.keys()
                    words.setdefault(names[at], set()).update(labels.values())
        guessed = [name for name in self.typed if name in is_complete and name not in known]
        # A file without the labels goes with them only if it spells them out.
        for grid, names in zip(self.grids, self._own_names, strict=True):
            for at, name in enumerate(names):
                if name in words and name not in known and at not in grid.value_labels:
                    top = self._values(next(iter(grid.pieces())).columns[at][:1000])
                    is_complete[name] &= not top or not top.isdisjoint(words[name])
        if full := [name for name in guessed if is_complete[name]]:
            self.types = dict.fromkeys(full, "text") | self.types
            self.guesses.append(
                f"Read the value labels of {listing(map(repr, full), 4)}; types= (--type COL=number) gives the codes."
            )
        if partial := [name for name in guessed if not is_complete[name]]:
            self.guesses.append(
                f"Kept the codes of {listing(map(repr, partial), 4)}, since only some have a value label; "
                f"{AS_TEXT} gives the labels, and {option('missing')} names a code that means no answer."
            )
        return {
            name
            for name, complete in is_complete.items()
            if (known[name] in ("text", "boolean") if name in known else complete)
        }

    def higher_codes(self, frame: pd.DataFrame) -> dict[str, str]:
        """For each column of two value labels, that of the higher code."""
        found = {}
        for grid, names in zip(self.grids, self._own_names, strict=True):
            for at, labels in grid.value_labels.items():
                if names[at] in self._labelled and names[at] in frame:
                    words = set(frame[names[at]].dropna().unique())
                    codes = pd.to_numeric(
                        pd.Series({word: code for code, word in labels.items() if word in words}),
                        errors="coerce",
                    )
                    if len(words) == codes.count() == 2:
                        found[names[at]] = str(codes.idxmax())
        return found

    def _values(self, column: pa.ChunkedArray) -> set[str]:
        texts = as_texts(chunked(column.drop_null().unique())).to_pylist()
        return set(texts) - {"", *self.value_options.missing}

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


def _with_labels(
    column: pa.ChunkedArray, labels: Mapping[str, str], missing: Collection[str]
) -> pa.ChunkedArray:
    distinct = column.unique()
    texts = [
        None if code in missing else labels.get(code, code)
        for code in as_texts(chunked(distinct)).to_pylist()
    ]
    return pa.array(texts, pa.string()).take(pc.index_in(column, distinct))


def _in_one_type(column: pa.ChunkedArray, types: set[pa.DataType]) -> pa.ChunkedArray:
    # Files that store the column in different types have only its text in common.
    kind = next(iter(types)) if len(types) == 1 else pa.string()
    if column.type == kind:
        return column
    return as_texts(column).cast(kind) if kind == pa.string() else chunked(pa.nulls(len(column), kind))


def _grids(
    sources: Source | Iterable[Source],
    store: Store,
    options: ReadOptions,
    like: TableFormat | None,
    has_verbatim: bool,
    guesses: list[str],
) -> list[Grid]:
    single = isinstance(sources, str | bytes | os.PathLike | pd.DataFrame) or hasattr(sources, "read")
    several: list[Any] = list(sources) if isinstance(sources, Iterable) and not single else [sources]
    if not several:
        raise UnspurError("No file was given. If a pattern was meant to match some, check the folder.")
    layouts = [list(options.names)] if options.names else like.layouts() if like else []
    header = not options.names and (like is None or like.header)
    needs_text = has_verbatim or like is not None or len(several) > 1 or not store.is_whole
    grids: list[Grid] = []
    files_of_guess: dict[tuple[str, str], list[str]] = {}
    for source in several:
        keys = frozenset(name_key(name) for layout in layouts for name in layout)
        expected = Expected(
            keys, frozenset(map(len, layouts)), header, bool(like and like.transposed), needs_text
        )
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


def aligned(
    grids: Sequence[Grid], options: ReadOptions, like: TableFormat | None, guesses: list[str]
) -> tuple[list[str], list[list[str]]]:
    """The names of all columns, and those of each file in the same spelling."""
    layouts = [tidy(grid.names)[0] for grid in grids if grid.names and not options.names]
    layouts = [*like.layouts(), *layouts] if like else layouts
    names: dict[str, None] = {}
    tables: list[list[str]] = []
    for grid in grids:
        own = _own_names(grid, options, layouts or [numbered(grids[0].width)], guesses)
        own = respelt(respelt(own, like.names if like else ()), names)
        if names and 2 * len(names.keys() & own) < min(len(own), len(tables[0])):
            raise UnspurError(
                f"{grid.source} has the columns {listing(own)}, and {grids[0].source} has {listing(tables[0])}. "
                f"Files are stacked by name, so rename them, or give {option('names')} to stack by position."
            )
        names |= dict.fromkeys(own)
        tables.append(own)
    for grid, table in zip(grids, tables, strict=True):
        present = set(table)
        if absent := [name for name in names if name not in present]:
            guesses.append(
                f"{grid.source} has no column {listing(map(repr, absent))}; its rows are missing there."
            )
    return list(names), tables


def _own_names(grid: Grid, options: ReadOptions, layouts: list[list[str]], guesses: list[str]) -> list[str]:
    width = grid.width
    if options.names:
        if len(options.names) != width:
            raise UnspurError(
                f"{option('names')} has {len(options.names)} names, but {grid.source} has {width} columns. "
                f"Give one for each, or {option('separator')} if the cells were parted wrongly."
            )
        given, renamed = tidy(options.names)
        if renamed:
            twice = renamed[0].rpartition(".")[0]
            raise UnspurError(f"{option('names')} repeats {twice!r}. Give each column a name of its own.")
        return given
    if grid.names is not None:
        own, renamed = tidy(grid.names)
        if renamed:
            guesses.append(
                f"The header of {grid.source} repeats names, so the later columns are called "
                f"{listing((repr(name[-60:]) for name in renamed), 4)}; {option('names')} overrules that."
            )
        return own
    names = next((layout for layout in layouts if len(layout) == width), None)
    if names is None:
        raise UnspurError(
            f"{grid.source} has {width} columns with no names, where {len(layouts[0])} were expected "
            f"({listing(layouts[0])}), so they cannot be matched. Add a header, or give {option('names')}."
        )
    guesses.append(
        f"Named the columns by position, {names[0]} to {names[-1]}; {option('names')} overrules that."
    )
    return names


def file_labels(sources: Sequence[str], affixes: tuple[str, str]) -> tuple[list[str], tuple[str, str]]:
    """Each file's name cut to the part that differs, and what was cut. Training's `affixes` come first."""
    paths = [re.sub(r" \(sheet .*\)$", "", source) for source in sources]
    names = [PurePath(path).name for path in paths]
    start, end = affixes
    if len(set(names)) < len(set(paths)):
        # With as few folders as tell the files apart. A model of version 0.1 holds the start of the whole path.
        whole = [PurePath(os.path.abspath(path)).as_posix().split("/") for path in paths]  # noqa: PTH100
        depth = max(map(len, whole)) if "/" in start else 2
        while len({tuple(parts[-depth:]) for parts in whole}) < len(set(map(tuple, whole))):
            depth += 1
        names = ["/".join(parts[-depth:]) for parts in whole]
    fits = all(
        name.startswith(start) and name.endswith(end) and len(name) > len(start + end) for name in names
    )
    if not (start + end and fits):
        start, end = _shared_affixes(names)
    return [name.removeprefix(start).removesuffix(end) for name in names], (start, end)


def _shared_affixes(names: Sequence[str]) -> tuple[str, str]:
    if len(set(names)) == 1:
        extension = re.search(r"(?<=.)\.\w+(\.(gz|bz2|xz|zip))?$", names[0])
        return "", extension[0] if extension else ""
    # Whole words only, or cleveland and switzerland would lose their "land".
    words = [_TOKENS.findall(name) for name in names]
    room = min(map(len, words)) - 1
    end = _shared_start([tokens[::-1] for tokens in words])[:room]
    start = _shared_start(words)[: room - len(end)]
    return "".join(start), "".join(end[::-1])


def _shared_start(words: Sequence[list[str]]) -> list[str]:
    return [same[0] for same in takewhile(lambda same: len(set(same)) == 1, zip(*words, strict=False))]
