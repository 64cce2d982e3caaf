"""Delimited text as pieces of cells. Arrow parses even rows; the csv module takes over at the first odd one."""

import codecs
from collections.abc import Iterable, Iterator
from itertools import chain, islice

import numpy as np
import pyarrow as pa
import pyarrow.csv as arrow_csv

from .._errors import UnspurError
from . import limits
from .dialect import COMMENT, Dialect, long_cells
from .grid import Piece, chunked
from .header import Row, filled, is_rule, shown
from .options import option
from .quoting import Quoting, whole_rows
from .store import SMALL_BLOCK
from .text_file import Text, count_lines
from .totals import TOTAL

_BATCH_CELLS = 500_000
_MOST_NOTES = 5


class Parser:
    def __init__(self, text: Text, dialect: Dialect, width: int) -> None:
        self.text, self.dialect, self.width = text, dialect, width
        self.guesses: list[str] = []  # Known once the last piece has been read.
        self._block = text.file.store.block_for(width)

    def pieces(self) -> Iterator[Piece]:
        count = 0
        for columns in self._columns():
            rows = np.arange(count, count := count + len(columns[0]))
            limits.check_shape(count if self.text.file.store.is_whole else 1, self.width, self.text.source)
            yield Piece(rows, columns)

    def count_even_rows(self) -> int:
        """0 if some row is odd."""
        parsed = (self._even_columns(block) for block in self._blocks())
        counts = [len(columns[0]) if columns else 0 for columns in parsed]
        return sum(counts) if all(counts) else 0

    def place(self, row: int) -> str:
        """Line numbers are worked out only when a message needs one."""
        if row == 0 or self.dialect.quoting is Quoting.NONE or not self.text.has(b'"'):
            return self.text.place(row)
        with long_cells():
            records = self.dialect.records(self.text.blocks(SMALL_BLOCK))
            return self.text.place(next(islice(records, row, None), (row, []))[0])

    def _blocks(self) -> Iterator[bytes]:
        return whole_rows(self.text.blocks(self._block), *self.dialect)

    def _columns(self) -> Iterator[list[pa.ChunkedArray]]:
        blocks, lines = self._blocks(), 0
        for block in blocks:
            # Arrow would drop a byte-order mark that happens to open a block.
            columns = None if lines and block.startswith(codecs.BOM_UTF8) else self._even_columns(block)
            if columns is None:
                yield from self._odd_columns(chain([block], blocks), lines)
                return
            yield columns
            if not self.text.file.store.is_whole:
                lines += count_lines(block) if b'"' in block else len(columns[0])

    def _even_columns(self, block: bytes) -> list[pa.ChunkedArray] | None:
        separator, quoting = self.dialect
        if quoting not in (Quoting.STANDARD, Quoting.NONE) or separator == " ":
            return None
        names = list(map(str, range(self.width)))
        quoted = quoting is Quoting.STANDARD and b'"' in block
        try:
            table = arrow_csv.read_csv(
                pa.BufferReader(block),
                arrow_csv.ReadOptions(
                    column_names=names,
                    # Each block becomes a chunk of every column, so wide files need large ones.
                    block_size=min(max(2**22, self.width * 2**14), 2**28),
                    use_threads=self.text.file.store.is_whole,
                ),
                arrow_csv.ParseOptions(
                    delimiter=separator,
                    quote_char='"' if quoted else False,
                    newlines_in_values=quoted,
                    ignore_empty_lines=False,
                ),
                arrow_csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()), check_utf8=False),
            )
        except pa.ArrowInvalid:
            return None
        return table.columns

    def _odd_columns(self, blocks: Iterable[bytes], lines: int) -> Iterator[list[pa.ChunkedArray]]:
        rows = self._evened(self.dialect.records(blocks, lines))
        while batch := self._batch(rows):
            yield [chunked(pa.array(cells, pa.string())) for cells in zip(*batch, strict=True)]

    def _batch(self, rows: Iterator[Row]) -> list[Row]:
        batch, size = [], 0
        with long_cells():
            for row in islice(rows, _BATCH_CELLS // self.width + 1):
                batch.append(row)
                if (size := size + self.width + len("".join(row))) >= self._block:
                    break
        return batch

    def _evened(self, records: Iterable[tuple[int, list[str]]]) -> Iterator[Row]:
        """Every row at the table's width. A comment or a closing note becomes an empty row."""
        width, n_comments = self.width, 0
        comments: list[tuple[int, Row]] = []  # Only the first.
        notes: list[tuple[int, Row]] = []
        for lines, row in records:
            if len(row) != width and not filled(row):
                row = []
            elif len(row) != width and row[0].startswith(COMMENT):
                comments, n_comments = comments or [(lines, row)], n_comments + 1
                row = []
            elif len(row) == 1 < width and lines == 1 and is_rule(row):
                row = row * width
            elif len(row) == 1 < width and len(notes) < _MOST_NOTES and any(map(str.isalpha, row[0])):
                notes.append((lines, row))
                row = []
            elif notes:
                raise self._uneven(*notes[0])
            elif filled(row[width:]) or (len(row) < width and not TOTAL.fullmatch(row[0].strip())):
                raise self._uneven(lines, row)
            yield row if len(row) == width else (row + [""] * width)[:width]
        self.guesses = [
            f"Took {count:,} short line{'s' * (count > 1)} as a {what} ({shown(found[0][1])}), "
            f"from {self.text.place(found[0][0])}; with {width} cells a line is a row."
            for what, found, count in (("comment", comments, n_comments), ("closing note", notes, len(notes)))
            if found
        ]

    def _uneven(self, lines: int, row: Row) -> UnspurError:
        count = "1 cell" if len(row) == 1 else f"{len(row)} cells"
        return UnspurError(
            f"Line {self.text.line + lines} of {self.text.source} has {count} where the table has "
            f"{self.width}, so its values cannot be matched to columns. Mend that line: a value that holds "
            f"{self.dialect.separator!r} needs quotes around it. If the file was misjudged, give "
            f"{option('separator')} or {option('skip_rows')}."
        )
