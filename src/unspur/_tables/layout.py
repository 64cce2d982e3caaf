"""Find the table among the cells of a text file or a sheet: its header, its rows and its columns."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow.compute as pc

from .._errors import listing
from .body import Body, Tally
from .grid import Grid, Piece, no_rows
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
        rows, head = body.head(_HEAD_ROWS)
        if not head:
            raise no_rows(self.cells.source)
        if self.options.skip_rows is None and (titles := count_titles(head)):
            remedy = f"{option('skip_rows')} overrules that"
            self._left_out(f"above the table ({shown(head[0])})", Tally.of(rows[:titles]), remedy)
            body.start = rows[titles]
            rows, head = body.head(_HEAD_ROWS)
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
