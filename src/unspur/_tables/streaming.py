"""Read files a batch of rows at a time, as `read` would read them whole.

Any row can change how the others are read: a late accent sets the encoding, and a late 1,5 the decimal mark.
So all of a file is looked at, in passes that keep next to nothing, before the first batch is given.
"""

from collections.abc import Collection, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

import pandas as pd

from .grid import joined
from .options import ReadOptions
from .read import read_whole
from .sources import Source, Store
from .stack import Arrays, Files, TableFormat
from .values import PieceReader

BLOCK = 4 * 2**20
BATCH_CELLS = 2**19
_BATCH_ROWS = 64, 2**14


class Batch(NamedTuple):
    frame: pd.DataFrame
    verbatim: Arrays

    def cut(self, start: int, stop: int | None = None) -> "Batch":
        verbatim = {name: column[start:stop] for name, column in self.verbatim.items()}
        return Batch(self.frame.iloc[start:stop], verbatim)


@dataclass(frozen=True)
class Stream:
    rows: int
    guesses: list[str]
    names: tuple[str, ...]  # Of all the files' columns.
    batches: Iterator[Batch]


@contextmanager
def stream(
    sources: Source | Iterable[Source],
    options: ReadOptions,
    *,
    like: TableFormat | None = None,
    only: Collection[str] | None = None,
    verbatim: Collection[str] = (),
) -> Iterator[Stream]:
    """Takes what `read` does. Errors and notices come on entry, and are those of the whole files."""
    with ExitStack() as scratch:
        files = Files(sources, Store(scratch, BLOCK), options, like, only, verbatim)
        pieces: Iterable[Batch]
        if len(files.grids) == 1 and len(list(islice(files.grids[0].pieces(), 2))) == 1:
            reading = read_whole(files)
            guesses, pieces = reading.guesses, [Batch(reading.frame, reading.verbatim)]
        else:
            reader = PieceReader(files.typed, files.value_options, files.types, files.trained)
            for at, grid in enumerate(files.grids):
                parts = ((piece.rows, files.table(at, piece).part) for piece in grid.checked_pieces())
                reader.survey(parts, grid.place)
            guesses, pieces = list(dict.fromkeys(files.guesses + reader.settle())), _typed(files, reader)
        yield Stream(files.rows, guesses, files.format({}).names, _evened(pieces, _batch_rows(files)))


def _typed(files: Files, reader: PieceReader) -> Iterator[Batch]:
    for at, grid in enumerate(files.grids):
        for piece in grid.checked_pieces():
            table = files.table(at, piece)
            frame = reader.read(at, table.part) if files.typed else pd.DataFrame(index=range(len(piece.rows)))
            yield Batch(frame, files.as_written(table.kept))


def _batch_rows(files: Files) -> int:
    """A power of two, which matrix products split evenly."""
    fewest, most = _BATCH_ROWS
    rows = BATCH_CELLS // max(len(files.typed) + len(files.kept), 1)
    return min(max(1 << rows.bit_length() >> 1, fewest), most)


def _evened(pieces: Iterable[Batch], size: int) -> Iterator[Batch]:
    """Batches of one size, so that not even a model's rounding depends on where the pieces ended."""
    waiting: list[Batch] = []
    count = 0
    for piece in pieces:
        waiting.append(piece)
        count += len(piece.frame)
        if count >= size:
            whole, full = _joined(waiting), count - count % size
            yield from (whole.cut(start, start + size) for start in range(0, full, size))
            waiting, count = [whole.cut(full)] if full < count else [], count - full
    if waiting:
        yield _joined(waiting)


def _joined(pieces: list[Batch]) -> Batch:
    frame = pd.concat([piece.frame for piece in pieces], ignore_index=True)
    return Batch(
        frame, {name: joined([piece.verbatim[name] for piece in pieces]) for name in pieces[0].verbatim}
    )
