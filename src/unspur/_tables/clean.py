"""The quick way through a long, clean CSV file: one pass that types each block while it is still in the cache.

The top of the file is read the ordinary way, to settle the dialect and the header. Anything below that could make
the ordinary reading differ ends the attempt.
"""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import NamedTuple

import pyarrow as pa

from .._errors import UnspurError
from .delimited import Parser, even_columns
from .dialect import LINE_END, Dialect, Quoting, Text, count_lines, quotes_pair_up, sample_of
from .grid import Grid, chunked, joined
from .layout import HEAD_ROWS, may_be_totals
from .names import name_key, tidy
from .options import ReadOptions
from .sources import SMALL_BLOCK, File
from .values import Part
from .values.cells import Cells
from .values.dates import PlainDates, names_a_date
from .values.numbers import PlainNumbers

BLOCK = 2**21
_MOST_COLUMNS = 256  # Beyond, a block has too few rows to be worth the calls on each column.

ReadText = Callable[[File, ReadOptions, list[str]], Grid]
Kind = type[PlainNumbers] | type[PlainDates] | None  # None for a column that stays text.


class _Block(NamedTuple):
    columns: list[pa.ChunkedArray]
    marks: str  # As in `PlainNumbers`, of all its columns.
    last_row: list[str]


class _NotCleanError(Exception):
    pass


def read_clean(file: File, options: ReadOptions, ordinary: ReadText, guesses: list[str]) -> Grid | None:
    """None unless the file is UTF-8 with a header on its first line, and nothing but rows below."""
    if (
        file.size > 2 * BLOCK
        and replace(options, types=None, separator=None, transpose=None) == ReadOptions()
    ):
        with suppress(_NotCleanError, UnspurError, UnicodeError):
            top, own = sample_of(file.head(2 * SMALL_BLOCK)), list[str]()
            top.decode()
            found = ordinary(file.store.kept(file.name, [top]), replace(options, totals=False), own)
            _require(found.separator and found.names and 1 < found.width <= _MOST_COLUMNS)
            _require(HEAD_ROWS < found.rows == count_lines(top) - 1)
            _require(len(own) == (found.separator != "," and not options.separator))
            grid = _read(file, next(LINE_END.finditer(top)).end(), found, options)
            guesses += own
            return grid
    return None


def _read(file: File, start: int, top: Grid, options: ReadOptions) -> Grid:
    dialect, given = Dialect(top.separator or ",", Quoting.STANDARD), set(map(name_key, options.types or ()))
    names = top.names or []
    kinds = [
        None if not name or name_key(own) in given else _kind(own, column)
        for name, own, column in zip(names, tidy(names)[0], top.whole().columns, strict=True)
    ]
    _require(any(kinds))
    lines, blocks = replace(file, start=start).lines(BLOCK), list[_Block]()
    with ThreadPoolExecutor(pa.cpu_count()) as pool:
        while some := list(islice(lines, 4 * pa.cpu_count())):
            blocks += pool.map(partial(_typed, dialect, kinds), some)
    _require(not may_be_totals(last := blocks[-1].last_row) and not last[-1].endswith("\x1a"))
    columns = []
    for parts in zip(*(block.columns for block in blocks), strict=True):
        is_mixed = len({part.type for part in parts}) > 1  # Whole numbers in some blocks only.
        columns.append(joined([part.cast(pa.float64()) for part in parts] if is_mixed else parts))
    parser = Parser(Text(file), dialect, top.width)
    grid = Grid.of(file.name, top.names, columns, lambda row: parser.place(row + 1))
    return replace(grid, separator=top.separator, marks=max(block.marks for block in blocks))


def _kind(name: str, column: pa.ChunkedArray) -> Kind:
    if dates := PlainDates.scan(_cells(column)):
        return None if dates.zoned else PlainDates
    numbers = None if names_a_date(name) else PlainNumbers.scan(_cells(column))
    return PlainNumbers if numbers and numbers.count() and not numbers.ambiguous else None


def _typed(dialect: Dialect, kinds: list[Kind], block: bytes) -> _Block:
    _require(block.isascii() or block.decode()[0] != "\ufeff")
    _require(b'"' not in block or (dialect.separator != "\t" and quotes_pair_up(block, dialect.separator)))
    columns = even_columns(block, dialect, len(kinds), 2**18, use_threads=False) or []
    _require(columns)
    last_row, marks, is_full = [column[-1].as_py().strip() for column in columns], "", False
    for at, kind in enumerate(kinds):
        if kind:
            scan = kind.scan(_cells(columns[at]))
            if scan is None or (scan.zoned if isinstance(scan, PlainDates) else scan.ambiguous):
                raise _NotCleanError
            marks = scan.marks or marks if isinstance(scan, PlainNumbers) else marks
            is_full = is_full or scan.count() == len(scan.rows)
            columns[at] = chunked(pa.array(scan.rows))
    _require(is_full)  # So no row is empty, a note or the header again.
    return _Block(columns, marks, last_row)


def _cells(column: pa.ChunkedArray) -> Cells:
    return Cells("", Part({"": column}, str, ","), ())


def _require(condition: object) -> None:
    if not condition:
        raise _NotCleanError
