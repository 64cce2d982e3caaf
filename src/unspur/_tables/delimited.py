"""Delimited text as a grid: settle its dialect, parse it, and find its layout."""

import codecs
import re
from collections.abc import Iterable, Iterator
from functools import cache
from itertools import chain, islice

import numpy as np
import pyarrow as pa
import pyarrow.csv as arrow_csv

from .._errors import UnspurError
from . import limits
from .dialect import (
    COMMENT,
    Dialect,
    Quoting,
    Text,
    count_lines,
    find_quoting,
    find_separator,
    is_mostly_quoted,
    lacks_name_for_row_names,
    lines_before_bad_quote,
    long_cells,
    table_start,
    whole_rows,
)
from .grid import Grid, Piece, chunked, no_rows
from .header import Row, filled, is_rule, shown
from .layout import TOTAL, Expected, find_layout
from .options import NO_SEPARATOR, SEPARATOR_WORDS, ReadOptions, option
from .sources import SMALL_BLOCK, File

_SEPARATOR_LINE = re.compile(rb'"?sep=([^\r\n"])"?[,;\t]*(?:\r\n?|\n)', re.IGNORECASE)

_BATCH_CELLS = 500_000
_MOST_NOTES = 5


def read_delimited(file: File, options: ReadOptions, expected: Expected, guesses: list[str]) -> Grid:
    text = Text(file)
    declared = _SEPARATOR_LINE.match(file.head())
    text.skip(options.skip_rows or (1 if declared else 0))
    if not text.has(rb"\S"):
        raise no_rows(file.name)
    separator = options.separator or (declared[1].decode() if declared else None)
    if separator is None:
        separator = find_separator(text.head(), options.quotes, expected.keys, file.name)
        if separator != ",":
            found = "no separator" if separator == NO_SEPARATOR else f"a {SEPARATOR_WORDS[separator]}"
            guesses.append(f"Found {found} between cells; {option('separator')} overrules that.")
    dialect = _dialect(text, separator, options.quotes, guesses)
    if options.header is not False and not options.skip_rows:
        _name_row_names(text, dialect, expected.is_turned, guesses)
    width = _skip_preamble(text, dialect, options.skip_rows is None, guesses)
    limits.check_shape(1, width, file.name)
    parser = Parser(text, dialect, width)
    pieces = file.store.repeatable(parser.pieces)
    may_join_lines = options.quotes is None and separator == "\t" and dialect.quoting is not Quoting.NONE
    if may_join_lines and width > 1 and text.has(b'"'):
        _check_joined_lines(text, width, sum(len(piece.rows) for piece in pieces()))
    of_layout: list[str] = []
    grid = find_layout(
        Grid(file.name, None, width, 0, pieces, cache(parser.place), separator), options, expected, of_layout
    )
    guesses += parser.guesses + of_layout
    return grid


def _dialect(text: Text, separator: str, quotes: bool | None, guesses: list[str]) -> Dialect:
    if quotes is False:
        return Dialect(separator, Quoting.NONE)
    quoting = find_quoting(text.blocks, separator)
    if quoting is Quoting.BACKSLASH:
        guesses.append(
            f"Took a backslash as the escape of a quote; {option('quotes', False)} overrules that."
        )
    if quoting is Quoting.NONE:
        place = text.place(lines_before_bad_quote(text.blocks(), separator))
        if quotes or is_mostly_quoted(text.blocks(), separator):
            raise UnspurError(
                f"The quotes in {place} do not pair up, so rows could run together. Close the quote and "
                f"double any inside a cell, or give {option('quotes', False)} to take all quotes as text."
            )
        guesses.append(
            f"Took quotes as ordinary text, since those in {place} do not enclose a cell; "
            f"{option('quotes', True)} overrules that."
        )
    return Dialect(separator, quoting)


def _name_row_names(text: Text, dialect: Dialect, is_turned: bool, guesses: list[str]) -> None:
    head = text.head()
    if not head[:1].isspace() and lacks_name_for_row_names(head, dialect, is_turned):
        text.prefix = f"row_name{dialect.separator}".encode()
        guesses.append(
            f"Named the first column 'row_name', since {text.place(0)} is one name short; "
            f"{option('names')} overrules that."
        )


def _skip_preamble(text: Text, dialect: Dialect, guess: bool, guesses: list[str]) -> int:
    rows = dialect.first_rows(text.head())
    if not guess:
        return next((len(row) for row in rows if filled(row)), 1)
    start, width = table_start(rows)
    with long_cells():
        lines = [lines for lines, _ in islice(dialect.records(text.blocks(SMALL_BLOCK)), start + 1)]
    if titles := [at for at in range(start) if filled(rows[at])]:
        count = "1 row" if len(titles) == 1 else f"{len(titles)} rows"
        guesses.append(
            f"Left out {count} above the table ({shown(rows[titles[0]])}) from {text.place(lines[titles[0]])}; "
            f"{option('skip_rows')} overrules that."
        )
    text.skip(lines[-1])
    return width


def _check_joined_lines(text: Text, width: int, rows: int) -> None:
    """Tab-separated files are often written with no quoting, so two stray quotes can pass for a pair."""
    literal = Parser(text, Dialect("\t", Quoting.NONE), width).count_even_rows()
    if literal > rows:
        raise UnspurError(
            f"{text.source} has {literal:,} rows if its quotes are text, and {rows:,} if they enclose "
            f"cells of several lines. Give {option('quotes', False)} or {option('quotes', True)}."
        )


def even_columns(
    rows: bytes, dialect: Dialect, width: int, block_size: int, use_threads: bool
) -> list[pa.ChunkedArray] | None:
    """The cells as text. None if Arrow does not know the dialect, or some row has another width."""
    if dialect.quoting not in (Quoting.STANDARD, Quoting.NONE) or dialect.separator == " ":
        return None
    names, quoted = list(map(str, range(width))), dialect.quoting is Quoting.STANDARD and b'"' in rows
    try:
        return arrow_csv.read_csv(
            pa.BufferReader(rows),
            arrow_csv.ReadOptions(column_names=names, block_size=block_size, use_threads=use_threads),
            arrow_csv.ParseOptions(
                delimiter=dialect.separator,
                quote_char='"' if quoted else False,
                newlines_in_values=quoted,
                ignore_empty_lines=False,
            ),
            arrow_csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()), check_utf8=False),
        ).columns
    except pa.ArrowInvalid:
        return None


class Parser:
    """Arrow parses even rows; the csv module takes over at the first odd one."""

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
        # Each of Arrow's blocks becomes a chunk of every column, so wide files need large ones.
        size = min(max(2**22, self.width * 2**14), 2**28)
        return even_columns(block, self.dialect, self.width, size, self.text.file.store.is_whole)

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
