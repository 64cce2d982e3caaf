"""Delimited text as a grid. A sample of rows decides the separator and the width, and all cells are parsed as text."""

import codecs
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import chain, groupby, islice

import numpy as np
import pyarrow as pa
import pyarrow.csv as arrow_csv

from ..._errors import UnspurError
from .. import limits
from ..grid import Block, Grid, no_rows, one_array, place_in
from ..header import COMMENT, Expected, Row, find_top, left_out, shown, trimmed
from ..layout import TOTAL, table_of
from ..options import NO_SEPARATOR, SEPARATOR_WORDS, ReadOptions, option
from ..sources import HEAD_BYTES, File, block_bytes
from .dialect import BadRowError, Dialect, find_separator, long_cells

# Excel reads such a first line as the separator's name.
_SEPARATOR_LINE = re.compile(rb'"?sep=([^\r\n"\x80-\xff])"?[,;\t]*[\r\n]', re.IGNORECASE)
_FEWEST_SAMPLE_LINES = 20
_MOST_CLOSING_NOTES = 5


@dataclass(frozen=True)
class _Text:
    """A file from the line with the number `first` on."""

    file: File
    first: int
    block_bytes: int = HEAD_BYTES

    def blocks(self) -> Iterator[bytes]:
        skipped = self.first - 1
        for data in self.file.blocks(self.block_bytes):
            data = data.removeprefix(codecs.BOM_UTF8)
            if skipped:
                ends = [end.end() for end in islice(re.finditer(rb"\r\n?|\n", data), skipped)]
                data, skipped = data[ends[-1] :] if len(ends) == skipped else b"", skipped - len(ends)
            if data:
                yield data

    def sample(self) -> bytes:
        """The start of the file: one block, or more if its lines are long."""
        sample = b""
        for data in self.blocks():
            sample += data
            if _count_lines(sample) >= _FEWEST_SAMPLE_LINES or len(sample) > limits.LONGEST_CELL:
                break
        return sample


def read_delimited(file: File, options: ReadOptions, expected: Expected, notes: list[str]) -> Grid:
    declared = _SEPARATOR_LINE.match(file.read().removeprefix(codecs.BOM_UTF8))
    text, place = _Text(file, 1 + (options.skip_rows or bool(declared))), place_in(file.name, "line")
    sample, separator = text.sample(), options.separator or (declared and declared[1].decode())
    try:
        if not separator:
            separator = find_separator(sample, options.quotes, expected, file.name)
            if separator != ",":
                found = "no separator" if separator == NO_SEPARATOR else f"a {SEPARATOR_WORDS[separator]}"
                notes.append(f"Found {found} between cells; {option('separator')} overrules that.")
        text = replace(
            text, block_bytes=block_bytes(sample.count(separator.encode()) // (_count_lines(sample) or 1))
        )
        dialect = _find_quoting(text, separator, options.quotes, notes)
        head = dialect.head(sample, text.first)
    except BadRowError as error:
        raise limits.cell_too_long(place(error.line)) from None
    if not head:
        raise no_rows(file.name)
    names, width, start = find_top(head, place, options, expected, notes, separator)
    n_lines = sum(map(_count_lines, text.blocks())) if file.size > limits.MOST_CELLS else 1
    file.check_shape(n_lines, width)
    parser = _Parser(replace(text, first=start), dialect, width, notes)
    cells = Grid(file.name, names, width, parser.blocks, place, separator)
    return table_of(cells, [row for line, row in head.items() if line >= start], options, expected, notes)


def _count_lines(data: bytes) -> int:
    count = int(np.count_nonzero(np.frombuffer(data, np.uint8) == ord("\n"))) + (data[-1:] not in b"\r\n")
    return count + (data.count(b"\r") - data.count(b"\r\n") if b"\r" in data else 0)


def _find_quoting(text: _Text, separator: str, quotes: bool | None, notes: list[str]) -> Dialect:
    """Decide whether quotes enclose cells, which they must then do throughout the file, and how they are escaped."""
    dialect = Dialect(separator, quotes is not False)
    is_plain = all(map(dialect.quotes_pair_up, text.blocks()))
    if is_plain or not (line := dialect.first_bad_line(text.blocks(), text.first)):
        if quotes is None and separator == "\t":
            _check_joined_lines(text)
        return dialect._replace(is_plain=is_plain)
    if not (escaped := Dialect(separator, escape="\\")).first_bad_line(text.blocks(), text.first):
        notes.append(f"Took a backslash as the escape of a quote; {option('quotes', False)} overrules that.")
        return escaped
    place = f"line {line} of {text.file.name}"
    if quotes or dialect.is_mostly_quoted(next(data for data in text.blocks() if b'"' in data)):
        raise UnspurError(
            f"The quotes in {place} do not pair up, so rows could run together. Close the quote and "
            f"double any inside a cell, or give {option('quotes', False)} to take all quotes as text."
        )
    remedy = f"{option('quotes', True)} overrules that"
    notes.append(f"Took quotes as ordinary text, since those in {place} do not enclose a cell; {remedy}.")
    return Dialect(separator, has_quotes=False, is_plain=True)


def _check_joined_lines(text: _Text) -> None:
    """Stop if quotes would join lines that are each a full row.

    In an unquoted TSV file, two stray quotes can pair up.
    """
    for data in text.blocks():
        if opened := re.search(rb'(?<![^\t\r\n])"(?:[^"\r\n]++|"")*+[\r\n]', data) if b'"' in data else None:
            tabs = {line.count(b"\t") for line in data.splitlines() if line}
            if len(tabs) == 1 and tabs != {0}:
                raise UnspurError(
                    f"Each line of {text.file.name} is a row if its quotes are text, but some lines join if they "
                    f"enclose cells, from {opened[0][:40].decode(errors='ignore')!r} on. Give "
                    f"{option('quotes', False)} or {option('quotes', True)}."
                )


@dataclass(frozen=True)
class _Parser:
    """Parses with Arrow while each line is one full row, and with the csv module from the first irregular block on."""

    text: _Text
    dialect: Dialect
    width: int
    notes: list[str]

    def blocks(self) -> Iterator[Block]:
        chunks, line = self.text.blocks(), self.text.first
        for data in chunks:
            if (block := self._by_arrow(data, line)) is None:
                try:
                    with long_cells():
                        yield from self._by_csv(chain([data], chunks), line)
                except BadRowError as error:
                    raise limits.cell_too_long(f"line {error.line} of {self.text.file.name}") from None
                return
            yield block
            line += len(block.rows)

    def _count_rows(self, data: bytes) -> int:
        """The number of lines. It is checked against the limit, since an empty line takes the memory of a full row."""
        count, remedy = _count_lines(data), "Delete its empty lines."
        limits.check_packing(64 * count * self.width, len(data), self.text.file.name, remedy)
        return count

    def _by_arrow(self, data: bytes, first: int) -> Block | None:
        (separator, has_quotes, escape, is_plain), names = self.dialect, list(map(str, range(self.width)))
        if escape or separator == " " or not (is_plain or self.dialect.quotes_pair_up(data)):
            return None
        count, quote = self._count_rows(data), has_quotes and '"'
        try:
            table = arrow_csv.read_csv(
                pa.BufferReader(data),
                arrow_csv.ReadOptions(column_names=names, block_size=len(data) + 1, use_threads=False),
                arrow_csv.ParseOptions(delimiter=separator, quote_char=quote, ignore_empty_lines=False),
                arrow_csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()), check_utf8=False),
            )
        except pa.ArrowInvalid:
            return None
        columns = list(map(one_array, table.columns))
        return Block(first + np.arange(count), columns) if len(table) == count else None

    def _by_csv(self, chunks: Iterable[bytes], first: int) -> Iterator[Block]:
        n_chunks = 0

        def counted() -> Iterator[bytes]:
            nonlocal n_chunks
            for data in chunks:
                n_chunks += bool(self._count_rows(data))
                yield data

        for _, some in groupby(self._at_table_width(self.dialect.rows(counted(), first)), lambda _: n_chunks):
            lines, rows = zip(*some, strict=True)
            yield Block(np.array(lines), [pa.array(cells, pa.string()) for cells in zip(*rows, strict=True)])

    def _at_table_width(self, rows: Iterable[tuple[int, list[str]]]) -> Iterator[tuple[int, Row]]:
        """Pad or trim each row to the table's width.

        Comments and closing one-cell notes are dropped; other rows raise.
        """
        width, source = self.width, self.text.file.name
        remarks: list[tuple[int, Row]] = []
        closing: list[tuple[int, Row]] = []
        for line, row in rows:
            if len(row) == width and not closing:
                yield line, row
            elif not any(cells := trimmed(row)):
                yield line, [""] * width
            elif len(cells) != width and cells[0].startswith(COMMENT) and not re.match(r"#\w*\d", cells[0]):
                remarks.append((line, [] if remarks else cells))
            elif len(cells) == 1 and any(map(str.isalpha, cells[0])) and len(closing) < _MOST_CLOSING_NOTES:
                closing.append((line, cells))
            elif closing or any(cells[width:]) or (len(cells) < width and not TOTAL.fullmatch(cells[0])):
                line, cells = closing[0] if closing else (line, cells)
                raise UnspurError(
                    f"Line {line} of {source} has {len(cells)} cell{'s' * (len(cells) > 1)} where the table has "
                    f"{width}, so its values cannot be matched to columns. Mend that line: a value that holds "
                    f"{self.dialect.separator!r} needs quotes around it. If the file was misjudged, give "
                    f"{option('separator')} or {option('skip_rows')}."
                )
            else:
                yield line, [*cells, *[""] * width][:width]
        if remarks := remarks + closing:
            what = f"of comments or notes, with fewer or more cells than the table ({shown(remarks[0][1])}),"
            self.notes.append(left_out(what, len(remarks), f"line {remarks[0][0]} of {source}"))
