"""Typed columns from the cells of one or more files."""

from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import pandas as pd
import pyarrow as pa

from ..._errors import no_such_column
from .cells import Cells
from .dates import WrittenDates, read_dates
from .formats import LABEL_TYPE, ColumnFormat, Columns, Guesses, Part, ValueOptions, check_type
from .kinds import Column, decide
from .numbers import read_numbers
from .words import read_booleans, read_text, warn_of_clashes

_MOST_SEPARATE_COLUMNS = 64
_FEWEST_ROWS_FOR_THREADS = 50_000


def read_columns(
    parts: Sequence[Part], options: ValueOptions, types: Mapping[str, str], like: Mapping[str, ColumnFormat]
) -> Columns:
    """Stack the parts. A column has one type in all of them, but each has its own number and date format.

    `types` overrules `like`, the formats of training, which overrules what the cells suggest.
    """
    names = list(parts[0].columns)
    is_long = bool(names) and len(parts[0].columns[names[0]]) >= _FEWEST_ROWS_FOR_THREADS
    typing = Typing(names, options, types, like)
    typing.decide(lambda name: [typing.cells(name, part) for part in parts], len(parts), is_long)
    values, formats = {}, {}
    for name in names:
        values[name], formats[name] = typing.read(name)
    return Columns(frame_of(values), formats, typing.guesses.lines())


def frame_of(values: dict[str, Any]) -> pd.DataFrame:
    # Pandas is slow with hundreds of separate columns, so those are copied into blocks.
    return pd.DataFrame(values, copy=len(values) > _MOST_SEPARATE_COLUMNS)


class Typing:
    """First every column's type is decided, since each is evidence for how the others are written."""

    def __init__(
        self,
        names: list[str],
        options: ValueOptions,
        types: Mapping[str, str],
        like: Mapping[str, ColumnFormat],
    ) -> None:
        _check_types(types, names)
        self.names, self.options, self.types = names, options, types
        # Text that is asked for stays as written, without the spellings of training.
        self.trained = {
            name: known for name, known in like.items() if not known.empty and types.get(name) != "text"
        }
        self.guesses = Guesses()
        self.columns: dict[str, Column] = {}

    def decide(self, cells: Callable[[str], list[Cells]], files: int, in_threads: bool = False) -> None:
        def decided(name: str) -> tuple[Column, Guesses]:
            own = Guesses()
            return decide(cells(name), self.types.get(name), self.trained.get(name), self.options, own), own

        # Arrow lets go of the interpreter's lock, so long columns can be read side by side.
        with ThreadPoolExecutor(pa.cpu_count()) as pool:
            found = (pool.map if in_threads else map)(decided, self.names)
            for name, (column, own) in zip(self.names, found, strict=True):
                self.columns[name] = column
                self.guesses.extend(own)
        self.marks, self.orders = _evidence(list(self.columns.values()), files)

    def cells(self, name: str, part: Part) -> Cells:
        return Cells(name, part, self.options.missing, self.trained.get(name))

    def known(self, name: str) -> ColumnFormat | None:
        trained = self.trained.get(name)
        return trained if trained and trained.type == self.columns[name].type else None

    def read(self, name: str) -> tuple[Any, ColumnFormat]:
        known = self.known(name)
        column = self.columns.pop(name)  # Frees its cells as the frame grows.
        if column.type == "number":
            return read_numbers(column.numbers, self.marks, self.options, known, self.guesses)
        if column.type == "date":
            return read_dates(column.dates, self.orders, self.options, known, self.guesses)
        if column.type == "boolean":
            return read_booleans(column.parts), ColumnFormat("boolean")
        values, found = read_text(column.parts, known, self.guesses)
        if known is None and self.types.get(name) != LABEL_TYPE:
            warn_of_clashes(name, found.levels)
        return values, found


def _check_types(types: Mapping[str, str], names: list[str]) -> None:
    present = set(names)
    for name, kind in types.items():
        if kind != LABEL_TYPE:
            check_type(name, kind)
        if name not in present:
            raise no_such_column(name, names)


def _evidence(columns: list[Column], files: int) -> tuple[list[set[str]], list[set[str]]]:
    """For each file, the decimal marks and the date orders that some column proves."""
    marks: list[set[str]] = [set() for _ in range(files)]
    orders: list[set[str]] = [set() for _ in range(files)]
    for column in columns:
        for found, numbers in zip(marks, column.numbers, strict=False):
            found.update(numbers.marks, numbers.cells.part.marks)
        for found, dates in zip(orders, column.dates, strict=False):
            if isinstance(dates, WrittenDates) and dates.proven_order:
                found.add(dates.proven_order)
    return marks, orders
