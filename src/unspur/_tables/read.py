"""The ways into the reader: `read_table` for users, and `read` and `stream` for the commands."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import pandas as pd

from .._data.numbers import warn_of_sentinels
from .._errors import UnspurError, listing
from .._process_state import keeps_warning_filters
from .options import LABEL_TYPE, TYPES, ReadOptions
from .reader import Batch, Reader, Reading
from .sources import Source
from .stack import Sources
from .table_format import TableFormat

_GUESS_ALL = ReadOptions()


@dataclass(frozen=True)
class Stream:
    guesses: list[str]
    names: tuple[str, ...]  # Of all the files' columns.
    batches: Iterator[Batch]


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
    options = ReadOptions(**{name: value for name, value in locals().items() if name != "path"})
    if LABEL_TYPE in (types or {}).values():  # That type is internal to the commands.
        raise UnspurError(
            f"types= has the unknown type {LABEL_TYPE!r}. Give one of {listing(map(repr, TYPES))}."
        )
    reading = read(path, options)
    warn_of_sentinels(reading.frame)
    reading.frame.attrs["guesses"] = reading.guesses
    return reading.frame


def read(
    sources: Sources,
    options: ReadOptions = _GUESS_ALL,
    *,
    like: TableFormat | None = None,
    only: Collection[str] | None = None,
    verbatim: Collection[str] = (),
    as_text: Collection[str] = (),
) -> Reading:
    """Read files, with the names and types of training if `like` is given, and keep `verbatim` columns as written.

    The frame has those columns of `only` that exist; a missing one is no error here. Those of `as_text` are read as
    text, unless the options give them a type.
    """
    return Reader(sources, False, options, like, only, verbatim, as_text).whole()


def stream(
    sources: Sources,
    options: ReadOptions,
    *,
    like: TableFormat | None = None,
    only: Collection[str] | None = None,
    verbatim: Collection[str] = (),
) -> Stream:
    """What `read` gives, a batch of rows at a time. The whole files' errors and notes come before any batch."""
    reader = Reader(sources, True, options, like, only, verbatim)
    return Stream(reader.survey(), reader.format.names, reader.batches())
