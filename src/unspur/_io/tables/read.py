"""Read one or several files as one table."""

import os
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass

import pandas as pd
import pyarrow as pa

from ..._errors import UnspurError, listing
from .formats import read_grid
from .grid import Grid, as_text, chunked
from .layout import Expected
from .names import find_column, name_key, respelt
from .options import ReadOptions, option
from .sources import Source
from .stack import aligned, file_labels
from .table_format import TableFormat
from .values import Part, ValueOptions, read_columns

_GUESS_ALL = ReadOptions()


@dataclass(frozen=True)
class Reading:
    frame: pd.DataFrame
    guesses: list[str]
    format: TableFormat
    verbatim: dict[str, pd.Series]


def read_table(
    path: Source | Iterable[Source],
    *,
    separator: str | None = None,
    encoding: str | None = None,
    header: bool | None = None,
    names: Sequence[str] | None = None,
    skip_rows: int | None = None,
    sheet: str | int | None = None,
    quotes: bool | None = None,
    totals: bool | None = None,
    file_column: str | None = None,
    decimal: str | None = None,
    thousands: str | None = None,
    date_order: str | None = None,
    missing: Sequence[str] = (),
    types: Mapping[str, str] | None = None,
) -> pd.DataFrame:
    """Read a table as people save it: delimited text, xlsx, Parquet, JSON Lines, .npy or .npz.

    What an option leaves open is guessed, and `frame.attrs["guesses"]` has a line for each guess. Where
    a file can be read in two ways, `UnspurError` names the option that settles it. Labels such as
    `None`, `NA` and `007` stay as written.

    Parameters
    ----------
    path : path, open file, or a list of them
        `"-"` is standard input. gzip, bzip2, xz and zip are unpacked. Several files stack by column name.
    separator : str, optional
        One character, or "comma", "semicolon", "tab", "pipe", "space", or "none" for a single column.
    encoding : str, optional
        Any that Python knows, such as "cp1251".
    header : bool, optional
        Whether the first row holds names. True also keeps every row below it as data.
    names : list of str, optional
        A name for each column, in place of the header or of `column_1`, `column_2` and so on.
    skip_rows : int, optional
        How many lines stand above the header, empty ones included.
    sheet : str or int, optional
        A workbook's sheet or an .npz file's array, by name or by number from 1.
    quotes : bool, optional
        Whether double quotes enclose cells. False takes them as text.
    totals : bool, optional
        True leaves the last row out. False keeps it, whatever it looks like.
    file_column : str, optional
        Add a column of this name with each row's file name, cut to the part that differs between files.
    decimal, thousands : str, optional
        The marks in numbers.
    date_order : {"dmy", "mdy", "ymd"}, optional
        The order in dates such as 01/02/2024.
    missing : list of str
        More spellings of a missing value.
    types : dict, optional
        "number", "text", "date", "boolean" or "label" for any of the columns.

    Examples
    --------
    >>> import io
    >>> table = read_table(io.StringIO("Visits in May\\nward;dose\\nNone;1,5\\n007;2,25\\n"))
    >>> table.to_dict("list")
    {'ward': ['None', '007'], 'dose': [1.5, 2.25]}
    >>> table.attrs["guesses"][0]
    'Found a semicolon between cells; separator= (--separator) overrules that.'
    """
    options = ReadOptions(
        separator=separator,
        encoding=encoding,
        header=header,
        names=names,
        skip_rows=skip_rows,
        sheet=sheet,
        quotes=quotes,
        totals=totals,
        file_column=file_column,
        decimal=decimal,
        thousands=thousands,
        date_order=date_order,
        missing=missing,
        types=types,
    )
    reading = read(path, options)
    reading.frame.attrs["guesses"] = reading.guesses
    return reading.frame


def read(
    sources: Source | Iterable[Source],
    options: ReadOptions = _GUESS_ALL,
    *,
    like: TableFormat | None = None,
    only: Collection[str] | None = None,
    verbatim: Collection[str] = (),
) -> Reading:
    """Read files, with the names and types of training if `like` is given.

    The frame holds those of `only` that the files have; the caller says what a lacking one means.
    """
    guesses: list[str] = []
    grids = _grids(sources, options, like, guesses)
    tables = aligned(grids, options, like, guesses)
    types = {}
    affixes = like.file_affixes if like else ("", "")
    if options.file_column is not None:
        labels, affixes = file_labels([grid.source for grid in grids], affixes)
        _add_file_column(tables, options.file_column, labels)
        types[options.file_column] = "text"
    names = list(tables[0])
    types |= {find_column(name, names): kind for name, kind in (options.types or {}).items()}
    wanted = set(names if only is None else respelt(list(only), names))
    typed = [name for name in names if name in wanted]

    parts = [
        Part({name: table[name] for name in typed}, grid.place, grid.separator)
        for grid, table in zip(grids, tables, strict=True)
    ]
    columns = read_columns(
        parts,
        ValueOptions(options.decimal, options.thousands, options.date_order, tuple(options.missing)),
        {name: kind for name, kind in types.items() if name in wanted},
        {name: like.columns[name] for name in typed if name in like.columns} if like else {},
    )
    frame = columns.frame if typed else pd.DataFrame(index=range(sum(grid.rows for grid in grids)))
    header = any(grid.names is not None for grid in grids)
    return Reading(
        frame,
        list(dict.fromkeys(guesses + columns.guesses)),
        TableFormat(
            tuple(names), header, columns.formats, like.label if like else None, options.file_column, affixes
        ),
        {name: _as_written(tables, name) for name in (find_column(name, names) for name in verbatim)},
    )


def _grids(
    sources: Source | Iterable[Source], options: ReadOptions, like: TableFormat | None, guesses: list[str]
) -> list[Grid]:
    single = isinstance(sources, str | bytes | os.PathLike | pd.DataFrame) or hasattr(sources, "read")
    several = list(sources) if isinstance(sources, Iterable) and not single else [sources]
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
        grids.append(grid := read_grid(source, options, expected, own))  # type: ignore[arg-type]
        for guess in own:
            before, name, after = guess.rpartition(f" {grid.source}")
            files_of_guess.setdefault((before, after), []).append(name.strip())
        if not layouts:
            layouts, header = [grid.names or [""] * len(grid.columns)], grid.names is not None
    # One line for a guess that several files share.
    for (before, after), files in files_of_guess.items():
        guesses.append(f"{before} {listing(dict.fromkeys(files), 3)}{after}" if before else after)
    return grids


def _add_file_column(tables: list[dict[str, pa.ChunkedArray]], name: str, labels: list[str]) -> None:
    if name_key(name) in map(name_key, tables[0]):
        raise UnspurError(
            f"The data already has a column {name!r}. Give {option('file_column')} another name."
        )
    for table, label in zip(tables, labels, strict=True):
        # A file's name need not be valid Unicode.
        text = label.encode(errors="surrogateescape").decode(errors="backslashreplace")
        table[name] = chunked(pa.repeat(text, len(next(iter(table.values())))))


def _as_written(tables: list[dict[str, pa.ChunkedArray]], name: str) -> pd.Series:
    columns = [table[name] for table in tables]
    if len({column.type for column in columns if column.null_count < len(column)}) > 1:
        # Files that store the column in different types have only its text in common.
        texts = [None if cell is None else as_text(cell) for column in columns for cell in column.to_pylist()]
        return pd.Series(texts, name=name)
    # Nullable whole numbers, or one empty cell would turn every ID into a float.
    pieces = [column.to_pandas(types_mapper={pa.int64(): pd.Int64Dtype()}.get) for column in columns]
    return pd.concat(pieces, ignore_index=True).rename(name)
