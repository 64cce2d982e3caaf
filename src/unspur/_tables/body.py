"""The rows of a grid of text that hold data, as a rule that picks them from any piece."""

import sys
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from .grid import Grid, Piece
from .header import Row

_TAIL_ROWS = 32  # Enough for the closing notes and the totals above them.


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
