"""Typed columns from the cells of one or more files."""

from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import pandas as pd
import pyarrow as pa

from ...._errors import UnspurError, listing, no_such_column
from .booleans import read_booleans
from .cells import Cells
from .dates import WrittenDates, read_dates
from .formats import TYPES, ColumnFormat, Columns, Part, ValueOptions
from .guesses import Guesses
from .kinds import Column, decide
from .number_columns import read_numbers
from .text import read_text, warn_of_clashes

_MOST_SEPARATE_COLUMNS = 64
_FEWEST_ROWS_FOR_THREADS = 50_000


def read_columns(
    parts: Sequence[Part], options: ValueOptions, types: Mapping[str, str], like: Mapping[str, ColumnFormat]
) -> Columns:
    """Stack the parts. A column has one type in all of them, but each has its own number and date format.

    `types` overrules `like`, the formats of training, which overrules what the cells suggest.
    """
    names = list(parts[0].columns)
    _check_types(types, names)
    # Text that is asked for stays as written, without the spellings of training.
    trained = {name: known for name, known in like.items() if not known.empty and types.get(name) != "text"}
    guesses = Guesses()

    def decided(name: str) -> tuple[Column, Guesses]:
        cells, own = [Cells(name, part, options.missing) for part in parts], Guesses()
        return decide(cells, types.get(name), trained.get(name), options, own), own

    columns = {}
    is_long = bool(names) and len(parts[0].columns[names[0]]) >= _FEWEST_ROWS_FOR_THREADS
    # Arrow lets go of the interpreter's lock, so long columns can be read side by side.
    with ThreadPoolExecutor(pa.cpu_count()) as pool:
        for name, (column, own) in zip(names, (pool.map if is_long else map)(decided, names), strict=True):
            columns[name] = column
            guesses.extend(own)
    marks, orders = _evidence(list(columns.values()), len(parts))

    values: dict[str, Any] = {}
    formats = {}
    for name in names:
        column = columns.pop(name)  # Frees its cells as the frame grows.
        known = trained[name] if name in trained and trained[name].type == column.type else None
        if column.type == "number":
            values[name], formats[name] = read_numbers(column.numbers, marks, options, known, guesses)
        elif column.type == "date":
            values[name], formats[name] = read_dates(column.dates, orders, options, known, guesses)
        elif column.type == "boolean":
            values[name], formats[name] = read_booleans(column.parts), ColumnFormat("boolean")
        else:
            values[name], formats[name] = read_text(column.parts, known, guesses)
            if known is None and types.get(name) != "label":
                warn_of_clashes(name, formats[name].levels)
    # Pandas is slow with hundreds of separate columns, so those are copied into blocks.
    return Columns(pd.DataFrame(values, copy=len(values) > _MOST_SEPARATE_COLUMNS), formats, guesses.lines())


def _check_types(types: Mapping[str, str], names: list[str]) -> None:
    present = set(names)
    for name, kind in types.items():
        if kind not in TYPES:
            raise UnspurError(
                f"types= (--type) gives column {name!r} the unknown type {kind!r}. "
                f"Give one of {listing(map(repr, TYPES))}."
            )
        if name not in present:
            raise no_such_column(name, names)


def _evidence(columns: list[Column], files: int) -> tuple[list[set[str]], list[set[str]]]:
    """For each file, the decimal marks and the date orders that some column proves."""
    marks: list[set[str]] = [set() for _ in range(files)]
    orders: list[set[str]] = [set() for _ in range(files)]
    for column in columns:
        for found, numbers in zip(marks, column.numbers, strict=False):
            found.update(numbers.marks)
        for found, dates in zip(orders, column.dates, strict=False):
            if isinstance(dates, WrittenDates) and dates.proven_order:
                found.add(dates.proven_order)
    return marks, orders
