"""Find the table among the cells of a text file or a sheet: its header, its rows and its columns, without totals."""

import math
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .._errors import listing
from .grid import Grid, Piece, no_rows
from .header import Row, could_be_names, count_titles, filled, is_figure, is_header, is_rule, is_units, shown
from .options import ReadOptions, option

_TAIL_ROWS = 32  # Enough for the closing notes and the totals above them.

HEAD_ROWS = 50
_MOST_NOTES = 10

TOTAL = re.compile(
    r"(grand |sub-?)?(totals?|totaal|totale|sum|summe|summa|suma|gesamt|average|mean|итого|合计|合計)\s*:?",
    re.IGNORECASE,
)
_MARKS = ((".", ","), (",", "."))  # Of decimals and of thousands.


@dataclass(frozen=True)
class Tally:
    """Some rows, as a message needs them."""

    count: int = 0
    first: int = 0

    @classmethod
    def of(cls, rows: np.ndarray) -> "Tally":
        return cls(len(rows), int(rows[0])) if len(rows) else cls()

    def then(self, later: "Tally") -> "Tally":
        return Tally(self.count + later.count, self.first) if self.count else later


class Body:
    def __init__(self, cells: Grid) -> None:
        self._cells = cells
        self.top = sys.maxsize  # The table's first row, which may be its header.
        self.start, self.stop = 0, sys.maxsize
        self.header: Row | None = None  # Rows that repeat it are no data.
        self.count = 0
        self._tail: list[Piece] = []

    @property
    def tail(self) -> np.ndarray:
        """The numbers of the last rows."""
        return np.concatenate([piece.rows for piece in self._tail] or [np.empty(0, int)])

    def pieces(self, stop: int = sys.maxsize) -> Iterator[Piece]:
        for piece in self._cells.pieces():
            empty, _, kept = self._sorted(piece)
            if self._cells.width == 1:
                kept |= empty  # Missing values.
            if (kept := kept & (piece.rows < min(stop, self.stop))).any():
                yield piece.take(np.flatnonzero(kept))

    def above_last(self) -> Iterator[Piece]:
        return self.pieces(self.tail[-1])

    def head(self, count: int) -> tuple[np.ndarray, list[Row]]:
        """The first rows that are not empty: their numbers and their cells."""
        numbers: list[int] = []
        rows: list[Row] = []
        for piece in self._cells.pieces():
            some = piece.take(np.flatnonzero(self._sorted(piece)[2])[: count - len(rows)])
            numbers += some.rows.tolist()
            rows += some.texts()
            if len(rows) == count:
                break
        return np.array(numbers), rows

    def survey(self) -> tuple[Tally, Tally]:
        """Count the rows and keep the last. Returns the repeats of the header, and the empty rows inside."""
        repeats = inner = trailing = Tally()
        for piece in self._cells.pieces():
            empty, repeated, kept = self._sorted(piece)
            repeats = repeats.then(Tally.of(piece.rows[repeated]))
            gaps, places = piece.rows[empty], np.flatnonzero(kept)
            if len(places):
                self.count, self.stop = self.count + len(places), piece.rows[places[-1]] + 1
                inner, trailing = inner.then(trailing).then(Tally.of(gaps[gaps < self.stop])), Tally()
                gaps = gaps[gaps >= self.stop]
                self._tail.append(piece.take(places[-_TAIL_ROWS:]))
                while len(self.tail) - len(self._tail[0].rows) >= _TAIL_ROWS:
                    del self._tail[0]
            trailing = trailing.then(Tally.of(gaps))
        self.count += inner.count if self._cells.width == 1 else 0
        return repeats, inner

    def last(self, count: int) -> list[Row]:
        first = self.tail[-count]
        return [
            row for piece in self._tail for row in piece.take(np.flatnonzero(piece.rows >= first)).texts()
        ]

    def drop(self, count: int) -> None:
        self.count, self.stop = self.count - count, self.tail[-count]
        self._tail = [piece.take(np.flatnonzero(piece.rows < self.stop)) for piece in self._tail]

    def _sorted(self, piece: Piece) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Which rows are empty and below the top, which repeat the header, and which hold data."""
        empty, inside = piece.equal_to([""] * self._cells.width), piece.rows >= self.start
        repeated = inside & (piece.equal_to(self.header) if self.header else False)
        return empty & (piece.rows > self.top), repeated, inside & ~empty & ~repeated


class Expected(NamedTuple):
    """What training, the options or an earlier file lead one to expect."""

    keys: frozenset[str] = frozenset()  # Names, as `name_key` gives them.
    widths: frozenset[int] = frozenset()
    header: bool = True
    is_turned: bool = False
    needs_text: bool = (
        True  # Whether another file, training or the caller may want numbers as they are written.
    )


def find_layout(cells: Grid, options: ReadOptions, expected: Expected, guesses: list[str]) -> Grid:
    """The table within a grid of text. Rows keep their numbers."""
    layout = _Layout(cells, options, guesses)
    names = layout.find_top(expected)
    layout.find_bottom()
    used = layout.used_columns(names, expected)
    body = layout.body

    def pieces() -> Iterator[Piece]:
        return (Piece(piece.rows, [piece.columns[at] for at in used]) for piece in body.pieces())

    if not used or not body.count:
        raise no_rows(cells.source)
    kept = None if names is None else [names[at] for at in used]
    return replace(cells, names=kept, width=len(used), rows=body.count, pieces=pieces, positions=used)


class _Layout:
    def __init__(self, cells: Grid, options: ReadOptions, guesses: list[str]) -> None:
        self.cells, self.options, self.guesses = cells, options, guesses
        self.body = Body(cells)

    def find_top(self, expected: Expected) -> Row | None:
        body = self.body
        rows, head = body.head(HEAD_ROWS)
        if not head:
            raise no_rows(self.cells.source)
        if self.options.skip_rows is None and (titles := count_titles(head, expected.is_turned)):
            remedy = f"{option('skip_rows')} overrules that"
            self._left_out(f"above the table ({shown(head[0])})", Tally.of(rows[:titles]), remedy)
            body.start = rows[titles]
            rows, head = body.head(HEAD_ROWS)
        body.top = rows[0]
        return self._split_header(rows, head, expected)

    def find_bottom(self) -> None:
        repeats, inner = self.body.survey()
        self._left_out("repeating the header", repeats, f"{option('header', True)} keeps such rows")
        if not self.body.count:
            raise no_rows(self.cells.source)
        if self.cells.width == 1 and inner.count:
            self.guesses.append(
                f"Took the empty lines of {self.cells.source}, which has one column, as missing values."
            )
        else:
            self._left_out("with no values", inner)
        if self.options.totals is not False:
            self._drop_notes()
            self._drop_totals()

    def used_columns(self, names: Row | None, expected: Expected) -> list[int]:
        used = list(range(self.cells.width))
        if names is not None:
            empty = self._empty_columns([at for at in used if not names[at]])
            used = [at for at in used if at not in empty]
        elif len(used) not in expected.widths and self._empty_columns(used[-1:]):
            # Without names a column is known by its place, so only those at the end can go.
            empty = self._empty_columns(used)
            while used and len(used) not in expected.widths and used[-1] in empty:
                used.pop()
        if unused := sorted(set(range(self.cells.width)) - set(used)):
            self.guesses.append(
                f"Left out column {listing(at + 1 for at in unused)}, with no name and no values."
            )
        return used

    def _split_header(self, rows: np.ndarray, head: list[Row], expected: Expected) -> Row | None:
        options, body, keeps_it = self.options, self.body, f"{option('header', True)} keeps it"
        header = options.header
        if header is None and len(head) > 2 and is_rule(head[1]) and could_be_names(head[0]):
            self._left_out("of dashes", Tally.of(rows[1:2]), keeps_it)
            body.start = rows[1] + 1
            return head[0]
        if header is None:
            place = self.cells.place(int(rows[0]))
            verdict = is_header(head, expected.keys, place)
            header = expected.header if verdict is None else verdict
            if not header:
                self.guesses.append(
                    f"Took {place} as data, not as names; {option('header', True)} overrules that."
                )
            elif verdict is None or not could_be_names(head[0]):
                self.guesses.append(
                    f"Took {place} as the columns' names; {option('header', False)} overrules that."
                )
        if not header:
            return None
        body.start = rows[0] + 1
        if options.header is None and len(head) > 2 and is_units(head[1], head[2:], options.missing):
            self._left_out(f"of units ({shown(head[1])})", Tally.of(rows[1:2]), keeps_it)
            body.start = rows[1] + 1
        if options.header is None and len(head[0]) > 1 and could_be_names(head[0]):
            body.header = head[0]
        return head[0]

    def _drop_notes(self) -> None:
        """Remarks in the first column that an empty row parts from the table."""
        tail = self.body.tail[-_MOST_NOTES:]
        gaps = np.flatnonzero(np.diff(tail) > 1)
        if self.cells.width < 3 or not len(gaps):
            return
        below = tail[gaps[-1] + 1 :]
        notes = self.body.last(len(below))
        if all(len(filled(note)) == 1 and note[0] and could_be_names(note) for note in notes):
            remedy = f"{option('totals', False)} keeps such rows"
            self._left_out(f"of notes ({shown(notes[0])})", Tally.of(below), remedy)
            self.body.drop(len(below))

    def _drop_totals(self) -> None:
        body = self.body
        if self.options.totals:
            self._left_out("of totals", Tally.of(body.tail[-1:]))
            body.drop(1)
            return
        while len(body.tail) > 1 and may_be_totals(last := body.last(1)[0]):
            is_named = any(map(TOTAL.fullmatch, last))
            if not is_totals(last, body.last(2)[0], body.count - 1, body.above_last):
                if is_named:
                    self.guesses.append(
                        f"Kept {self.cells.place(int(body.tail[-1]))} ({shown(last)}) as data; "
                        f"{option('totals', True)} leaves it out."
                    )
                return
            remedy = f"{option('totals', False)} keeps it"
            self._left_out(f"of totals ({shown(last)})", Tally.of(body.tail[-1:]), remedy)
            body.drop(1)
            if not is_named:
                return

    def _empty_columns(self, among: list[int]) -> set[int]:
        for piece in self.body.pieces() if among else ():
            for rows in (1, None):  # The first row settles most columns.
                trimmed = (pc.utf8_trim_whitespace(piece.columns[at][:rows]) for at in among)
                blank = [pc.all(pc.equal(cells, "")).as_py() for cells in trimmed]
                among = [at for at, is_blank in zip(among, blank, strict=True) if is_blank]
            if not among:
                break
        return set(among)

    def _left_out(self, what: str, rows: Tally, remedy: str = "") -> None:
        if rows.count:
            count, where = ("1 row", "at") if rows.count == 1 else (f"{rows.count:,} rows", "from")
            line = f"Left out {count} {what} {where} {self.cells.place(rows.first)}"
            self.guesses.append(f"{line}; {remedy}." if remedy else f"{line}.")


def may_be_totals(row: Row) -> bool:
    """Whether the row is figures with one word such as Total, or figures and blanks."""
    cells = filled(row)
    if len(cells) == len(row) and not any(map(TOTAL.fullmatch, cells)):
        return False
    words = [cell for cell in cells if not is_figure(cell) and cell != "-"]
    return len(words) < len(cells) and len(words) <= 1 and all(map(TOTAL.fullmatch, words))


def is_totals(row: Row, previous: Row, n_above: int, above: Callable[[], Iterable[Piece]]) -> bool:
    """Each call of `above` is a pass over the rows above."""

    def occurs(cell: str, at: int) -> bool:
        return any(pc.any(pc.equal(piece.columns[at], cell)).as_py() for piece in above())

    at = next((at for at, cell in enumerate(row) if TOTAL.fullmatch(cell)), None)
    if at is None:
        blank_under_full = any(not cell and not occurs("", at) for at, cell in enumerate(row))
        return n_above > 2 and blank_under_full and all(_are_sums(row, above))
    if occurs(row[at], at):
        return False
    return "" in row or is_figure(previous[at]) or any(_are_sums(row, above))


def _are_sums(row: Row, above: Callable[[], Iterable[Piece]]) -> Iterator[bool]:
    """For each figure of the row. The first mostly settles the matter, so it has a pass of its own."""
    figures = [at for at, cell in enumerate(row) if is_figure(cell)]
    for some in filter(None, (figures[:1], figures[1:])):
        tallies = sum(np.array([_tallies(piece.columns[at]) for at in some]) for piece in above())
        for at, own in zip(some, np.asarray(tallies), strict=True):
            totals = (_numbers(pa.array([row[at]]), *marks) for marks in _MARKS)
            # Small counts add up by chance: 1 is the sum of 0, 1 and 0.
            yield any(
                len(total) and terms > 1 and math.isclose(added, total[0].as_py(), rel_tol=1e-4)
                for total, (added, terms) in zip(totals, own, strict=True)
            )


def _tallies(column: pa.ChunkedArray) -> list[tuple[float, int]]:
    """The sum and the count of terms other than 0, under each decimal mark."""
    readings = (_numbers(column, *marks).to_numpy() for marks in _MARKS)
    return [(float(numbers.sum()), int(np.count_nonzero(numbers))) for numbers in readings]


def _numbers(cells: pa.ChunkedArray, decimal: str, thousands: str) -> pa.ChunkedArray:
    bare = pc.replace_substring_regex(cells, f"[{thousands} \u00a0\u202f'$€£]", "")
    bare = pc.replace_substring(bare, decimal, ".")
    return bare.filter(pc.match_substring_regex(bare, r"^-?[0-9]+(\.[0-9]*)?$")).cast(pa.float64())
