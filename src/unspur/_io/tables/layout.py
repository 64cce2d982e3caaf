"""Find the table among the cells of a text file or a sheet: its header, its rows and its columns."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..._errors import listing
from .grid import no_rows
from .header import Row, could_be_names, count_titles, filled, is_header, is_rule, is_units, shown
from .options import ReadOptions, option
from .totals import TOTAL, is_totals, may_be_totals

_HEAD_ROWS = 50
_MOST_NOTES = 10


class Expected(NamedTuple):
    """What training, the options or an earlier file lead one to expect."""

    keys: frozenset[str] = frozenset()  # Names, as `name_key` gives them.
    widths: frozenset[int] = frozenset()
    header: bool = True


class Layout(NamedTuple):
    names: list[str] | None
    rows: np.ndarray
    columns: list[int]


class Cells:
    """Columns of text, with the means to say what became of a row."""

    def __init__(self, columns: Sequence[pa.ChunkedArray], place: Callable[[int], str], guesses: list[str]):
        self.columns, self.place, self.guesses = columns, place, guesses

    def rows(self, rows: np.ndarray) -> list[Row]:
        columns = ([cell.strip() for cell in take(column, rows).to_pylist()] for column in self.columns)
        return list(zip(*columns, strict=True))

    def rows_equal_to(self, row: Row, among: np.ndarray) -> np.ndarray:
        # Each column only looks at the rows that all before it matched, which is seldom any.
        for cell, column in zip(row, self.columns, strict=True):
            if not len(among):
                break
            among = among[pc.equal(pc.utf8_trim_whitespace(take(column, among)), cell).to_numpy()]
        return among

    def left_out(self, what: str, rows: np.ndarray, remedy: str = "") -> None:
        if len(rows):
            count, where = ("1 row", "at") if len(rows) == 1 else (f"{len(rows):,} rows", "from")
            line = f"Left out {count} {what} {where} {self.place(int(rows[0]))}"
            self.guesses.append(f"{line}; {remedy}." if remedy else f"{line}.")


def take(column: pa.ChunkedArray, rows: np.ndarray) -> pa.ChunkedArray:
    """The cells in these ascending rows, with no copy where they are a run."""
    if not len(rows):
        return column[:0]
    span = column[int(rows[0]) : int(rows[-1]) + 1]
    return span if len(span) == len(rows) else span.take(rows - rows[0])


def find_layout(cells: Cells, source: str, options: ReadOptions, expected: Expected) -> Layout:
    everything = np.arange(len(cells.columns[0]))
    empty = cells.rows_equal_to([""] * len(cells.columns), everything)
    rows = np.delete(everything, empty)
    if not len(rows):
        raise no_rows(source)
    if options.skip_rows is None:
        rows = _below_titles(cells, rows)
    first = rows[0]
    names, rows = _split_header(cells, rows, options, expected)
    if not len(rows):
        raise no_rows(source)
    inner = empty[(empty > first) & (empty < rows[-1])]
    if len(cells.columns) == 1 and len(inner):
        cells.guesses.append(f"Took the empty lines of {source}, which has one column, as missing values.")
        rows = np.union1d(rows, inner)
    else:
        cells.left_out("with no values", inner)
    if options.totals is not False:
        rows = _above_totals(cells, _above_notes(cells, rows), options.totals)
    columns = _used_columns(cells, names, rows, expected)
    return Layout(None if names is None else [names[at] for at in columns], rows, columns)


def _below_titles(cells: Cells, rows: np.ndarray) -> np.ndarray:
    head = cells.rows(rows[:_HEAD_ROWS])
    titles = count_titles(head)
    cells.left_out(
        f"above the table ({shown(head[0])})", rows[:titles], f"{option('skip_rows')} overrules that"
    )
    return rows[titles:]


def _split_header(
    cells: Cells, rows: np.ndarray, options: ReadOptions, expected: Expected
) -> tuple[Row | None, np.ndarray]:
    head = cells.rows(rows[:_HEAD_ROWS])
    header = options.header
    if header is None and len(head) > 2 and is_rule(head[1]) and could_be_names(head[0]):
        cells.left_out("of dashes", rows[1:2], f"{option('header', True)} keeps it")
        return head[0], rows[2:]
    if header is None:
        place = cells.place(int(rows[0]))
        verdict = is_header(head, expected.keys, place)
        header = expected.header if verdict is None else verdict
        if not header:
            cells.guesses.append(
                f"Took {place} as data, not as names; {option('header', True)} overrules that."
            )
        elif verdict is None or not could_be_names(head[0]):
            cells.guesses.append(
                f"Took {place} as the columns' names; {option('header', False)} overrules that."
            )
    if not header:
        return None, rows
    rows = rows[1:]
    if options.header is None and len(head) > 2 and is_units(head[1], head[2:], options.missing):
        cells.left_out(f"of units ({shown(head[1])})", rows[:1], f"{option('header', True)} keeps it")
        rows = rows[1:]
    if options.header is None and len(head[0]) > 1 and could_be_names(head[0]):
        repeats = cells.rows_equal_to(head[0], rows)
        cells.left_out("repeating the header", repeats, f"{option('header', True)} keeps such rows")
        rows = np.delete(rows, np.searchsorted(rows, repeats))
    return head[0], rows


def _above_notes(cells: Cells, rows: np.ndarray) -> np.ndarray:
    """Drop remarks in the first column that an empty row parts from the table."""
    tail = rows[-_MOST_NOTES:]
    gaps = np.flatnonzero(np.diff(tail) > 1)
    if len(cells.columns) < 3 or not len(gaps):
        return rows
    below = tail[gaps[-1] + 1 :]
    notes = cells.rows(below)
    if not all(len(filled(note)) == 1 and note[0] and could_be_names(note) for note in notes):
        return rows
    cells.left_out(f"of notes ({shown(notes[0])})", below, f"{option('totals', False)} keeps such rows")
    return rows[: -len(below)]


def _above_totals(cells: Cells, rows: np.ndarray, totals: bool | None) -> np.ndarray:
    if totals:
        cells.left_out("of totals", rows[-1:])
        return rows[:-1]
    (last,) = cells.rows(rows[-1:])
    if len(rows) < 2 or not may_be_totals(last):
        return rows
    if is_totals(last, [take(column, rows[:-1]) for column in cells.columns]):
        cells.left_out(f"of totals ({shown(last)})", rows[-1:], f"{option('totals', False)} keeps it")
        return _above_totals(cells, rows[:-1], None) if any(map(TOTAL.fullmatch, last)) else rows[:-1]
    if any(map(TOTAL.fullmatch, last)):
        cells.guesses.append(
            f"Kept {cells.place(int(rows[-1]))} ({shown(last)}) as data; {option('totals', True)} leaves it out."
        )
    return rows


def _used_columns(cells: Cells, names: Row | None, rows: np.ndarray, expected: Expected) -> list[int]:
    def is_empty(at: int) -> bool:
        parts = (take(cells.columns[at], some) for some in (rows[:1], rows))
        return all(pc.all(pc.equal(pc.utf8_trim_whitespace(part), ""), min_count=0).as_py() for part in parts)

    used = list(range(len(cells.columns)))
    if names is not None:
        used = [at for at in used if names[at] or not is_empty(at)]
    else:
        # Without names a column is known by its place, so only those at the end can go.
        while used and len(used) not in expected.widths and is_empty(used[-1]):
            used.pop()
    if unused := sorted(set(range(len(cells.columns))) - set(used)):
        cells.guesses.append(
            f"Left out column {listing(at + 1 for at in unused)}, with no name and no values."
        )
    return used
