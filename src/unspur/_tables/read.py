"""Read one or several files as one table."""

import json
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass

import pandas as pd
import pyarrow as pa

from .._data.label import HIGHER_CODES
from .._data.numbers import warn_of_sentinels
from .._process_state import keeps_warning_filters
from .grid import joined
from .options import ReadOptions
from .sources import Source, Store
from .stack import Files, TableFormat
from .values import read_columns
from .values.formats import check_type

_GUESS_ALL = ReadOptions()


@dataclass(frozen=True)
class Reading:
    frame: pd.DataFrame
    guesses: list[str]
    format: TableFormat
    verbatim: dict[str, pa.ChunkedArray]


@keeps_warning_filters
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
    transpose: bool = False,
    file_column: str | None = None,
    decimal: str | None = None,
    thousands: str | None = None,
    date_order: str | None = None,
    missing: Sequence[str] = (),
    types: Mapping[str, str] | None = None,
) -> pd.DataFrame:
    """Read a table as people save it: delimited text, a workbook, Parquet, JSON Lines, .npy or .npz.

    Stata, SAS and SPSS files, .xls and .ods need the extra `formats`.

    What an option leaves open is guessed, and `frame.attrs["guesses"]` has a line for each guess. Where
    a file can be read in two ways, `UnspurError` names the option that settles it. Labels such as
    `None`, `NA` and `007` stay as written.

    Parameters
    ----------
    path : path, open file, or a list of them
        `"-"` is standard input. gzip, bzip2, xz and zip are unpacked. Several files stack by column name,
        as do those of a folder of Parquet files.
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
    transpose : bool
        Turn the table on its side: each column of the file is a row, and the first column has the names.
    file_column : str, optional
        Add a column of this name with each row's file name, cut to the part that differs between files.
    decimal, thousands : str, optional
        The marks in numbers.
    date_order : {"dmy", "mdy", "ymd"}, optional
        The order in dates such as 01/02/2024.
    missing : list of str
        More spellings of a missing value.
    types : dict, optional
        "number", "text", "date" or "boolean" for any of the columns. "number" gives the codes of a column
        with value labels.

    Examples
    --------
    >>> import io
    >>> table = read_table(io.StringIO("Visits in May\\nward;dose\\nNone;1,5\\n007;2,25\\n"))
    >>> table.to_dict("list")
    {'ward': ['None', '007'], 'dose': [1.5, 2.25]}
    >>> table.attrs["guesses"][0]
    'Found a semicolon between cells; separator= (--separator) overrules that.'
    """
    for name, kind in (types or {}).items():
        check_type(name, kind)
    options = ReadOptions(
        separator=separator,
        encoding=encoding,
        header=header,
        names=names,
        skip_rows=skip_rows,
        sheet=sheet,
        quotes=quotes,
        totals=totals,
        transpose=transpose,
        file_column=file_column,
        decimal=decimal,
        thousands=thousands,
        date_order=date_order,
        missing=missing,
        types=types,
    )
    reading = read(path, options)
    warn_of_sentinels(reading.frame)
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
    return read_whole(Files(sources, Store(), options, like, only, verbatim))


def read_whole(files: Files) -> Reading:
    tables = [files.table(at, grid.whole()) for at, grid in enumerate(files.grids)]
    parts = [table.part for table in tables]
    columns = read_columns(parts, files.value_options, files.types, files.trained)
    frame = columns.frame if files.typed else pd.DataFrame(index=range(files.rows))
    if higher := files.higher_codes(frame):
        frame.attrs[HIGHER_CODES] = json.dumps(higher)
    pieces = [files.as_written(table.kept) for table in tables]
    return Reading(
        frame,
        list(dict.fromkeys(files.guesses + columns.guesses)),
        files.format(columns.formats),
        {name: joined([piece[name] for piece in pieces]) for name in files.kept},
    )
