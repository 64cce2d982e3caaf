"""Typed columns from files that come a piece at a time, read as if they had come whole."""

from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from .booleans import read_booleans
from .cells import Cells, stacked
from .dates import PlainDates, WrittenDates, settled_order, settled_zone
from .digest import Digest
from .formats import LABEL_TYPE, ColumnFormat, Part, ValueOptions
from .guesses import Guesses
from .number_columns import as_integers_if_whole, decimal_mark, number_rows, rescanned, without_missing
from .numbers import PlainNumbers, WrittenNumbers
from .read import Typing, frame_of
from .text import read_text
from .zones import on_one_clock, with_zone

Reader = Callable[[Cells], Any]


class PieceReader:
    """`survey` each file, `settle`, then `read` its pieces. The arguments are those of `read_columns`."""

    def __init__(
        self,
        names: list[str],
        options: ValueOptions,
        types: Mapping[str, str],
        like: Mapping[str, ColumnFormat],
    ) -> None:
        self._typing, self._options = Typing(names, options, types, like), options
        self._digests: list[dict[str, Cells]] = []
        self._readers: dict[str, list[Reader]] = {}

    def survey(self, parts: Iterable[tuple[np.ndarray, Part]], place: Callable[[int], str]) -> None:
        """The pieces of the next file, each after its rows' numbers."""
        digests = {name: self._digest(name) for name in self._typing.names}
        for rows, part in parts:
            for digest in digests.values():
                digest.add(part, rows)
        for digest in digests.values():
            digest.compact()
        self._digests.append({name: digest.cells(place) for name, digest in digests.items()})

    def settle(self) -> list[str]:
        """Raise, warn and return the guesses, as the whole files would."""
        typing, files = self._typing, range(len(self._digests))
        typing.decide(lambda name: [digests.pop(name) for digests in self._digests], len(files))
        for name in typing.names:
            self._readers[name] = [self._reader(name, file) for file in files]
            typing.read(name)
        return typing.guesses.lines()

    def read(self, file: int, part: Part) -> pd.DataFrame:
        return frame_of(
            {name: own[file](self._typing.cells(name, part)) for name, own in self._readers.items()}
        )

    def _digest(self, name: str) -> Digest:
        given, like = self._typing.types.get(name), self._typing.trained.get(name)
        kind = None if given == LABEL_TYPE else given or (like.type if like else None)
        return Digest(name, kind, like if like and like.type == kind else None, self._options.missing)

    def _reader(self, name: str, file: int) -> Reader:
        typing = self._typing
        column, known = typing.columns[name], typing.known(name)
        if column.type == "number":
            mark = decimal_mark(column.numbers[file], typing.marks[file], self._options, known)
            is_plain = isinstance(rescanned(column.numbers[file], mark), PlainNumbers)
            return partial(_numbers, "." if is_plain else mark, self._options)
        if column.type == "date":
            scan, dates = column.dates[file], partial(_dates, settled_zone(column.dates, known))
            if isinstance(scan, PlainDates):
                return partial(dates, "ymd")
            return partial(dates, settled_order(scan, typing.orders[file], known) or scan.likely_orders[0])
        if column.type == "boolean":
            return lambda cells: read_booleans([cells])
        return lambda cells: read_text([cells], known, Guesses())[0]


def _numbers(mark: str | None, options: ValueOptions, cells: Cells) -> np.ndarray:
    scan = rescanned(PlainNumbers.scan(cells) or WrittenNumbers(cells), mark)
    return as_integers_if_whole(without_missing(stacked([number_rows(scan, mark)]), options))


def _dates(zone: str | None, order: str, cells: Cells) -> np.ndarray | pd.DatetimeIndex:
    scan = PlainDates.scan(cells) or WrittenDates(cells, order, bare_numbers=True)
    rows = scan.rows if isinstance(scan, PlainDates) else scan.readings[order][cells.codes]
    rows = stacked([on_one_clock(rows, cells, scan.zoned, zone)])
    return with_zone(rows, zone) if zone else rows
