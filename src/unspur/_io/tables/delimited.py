"""Delimited text as a grid. Arrow parses an even file; the csv module takes over where rows are odd."""

import re
from collections.abc import Callable, Iterator
from functools import cache
from itertools import islice

import pyarrow as pa
import pyarrow.csv as arrow_csv

from ..._errors import UnspurError
from . import limits
from .dialect import (
    COMMENT,
    LINE_END,
    Dialect,
    Quoting,
    cell_pattern,
    find_quoting,
    find_separator,
    lacks_name_for_row_names,
    long_cells,
    table_start,
)
from .grid import Grid, chunked, no_rows
from .header import Row, filled, is_rule, shown
from .layout import Cells, Expected, find_layout, take
from .options import NO_SEPARATOR, SEPARATOR_WORDS, ReadOptions, option
from .totals import TOTAL

_SEPARATOR_LINE = re.compile(rb'"?sep=([^\r\n"])"?[,;\t]*(?:\r\n?|\n)', re.IGNORECASE)
_BATCH_CELLS = 500_000
_MOST_NOTES = 5


class _Text:
    """What is left of a file, and the number of its first line."""

    def __init__(self, content: bytes, source: str):
        self.content, self.source, self.line = content, source, 1

    def skip(self, lines: int) -> None:
        if lines:
            end = next(islice(LINE_END.finditer(self.content), lines - 1, None), None)
            self.content = self.content[end.end() :] if end else b""
            self.line += lines

    def place(self, lines_before: int) -> str:
        return f"line {self.line + lines_before} of {self.source}"

    def records(self, dialect: Dialect) -> Iterator[tuple[int, list[str]]]:
        """Each row, after the count of lines before it."""
        reader, lines = dialect.reader(self.content), 0
        for row in reader:
            yield lines, row
            lines = reader.line_num


def read_delimited(
    content: bytes, source: str, options: ReadOptions, expected: Expected, guesses: list[str]
) -> Grid:
    text = _Text(content, source)
    declared = _SEPARATOR_LINE.match(content)
    text.skip(options.skip_rows or (1 if declared else 0))
    if not re.search(rb"\S", text.content):
        raise no_rows(source)
    separator = options.separator or (declared[1].decode() if declared else None)
    if separator is None:
        separator = find_separator(text.content, options.quotes, expected.keys, source)
        if separator != ",":
            found = "no separator" if separator == NO_SEPARATOR else f"a {SEPARATOR_WORDS[separator]}"
            guesses.append(f"Found {found} between cells; {option('separator')} overrules that.")
    with long_cells():
        dialect = _dialect(text, separator, options.quotes, guesses)
        if options.header is not False and not options.skip_rows:
            _name_row_names(text, dialect, guesses)
        width = _skip_preamble(text, dialect, options.skip_rows is None, guesses)
        limits.check_shape(1, width, source)
        columns = _even_columns(text, dialect, width) or _odd_columns(text, dialect, width, guesses)
    if options.quotes is None and separator == "\t" and dialect.quoting is not Quoting.NONE:
        _check_joined_lines(text, width, len(columns[0]))
    place = _place_finder(text, dialect)
    names, rows, used = find_layout(Cells(columns, place, guesses), source, options, expected)
    return Grid(
        source, names, [take(columns[at], rows) for at in used], lambda row: place(int(rows[row])), separator
    )


def _dialect(text: _Text, separator: str, quotes: bool | None, guesses: list[str]) -> Dialect:
    if quotes is False:
        return Dialect(separator, Quoting.NONE)
    quoting = find_quoting(text.content, separator)
    if quoting is Quoting.BACKSLASH:
        guesses.append(
            f"Took a backslash as the escape of a quote; {option('quotes', False)} overrules that."
        )
    if quoting is Quoting.NONE:
        place = text.place(_lines_before_bad_quote(text.content, separator))
        if quotes or _mostly_quoted(text.content, separator):
            raise UnspurError(
                f"The quotes in {place} do not pair up, so rows could run together. Close the quote and "
                f"double any inside a cell, or give {option('quotes', False)} to take all quotes as text."
            )
        guesses.append(
            f"Took quotes as ordinary text, since those in {place} do not enclose a cell; "
            f"{option('quotes', True)} overrules that."
        )
    return Dialect(separator, quoting)


def _lines_before_bad_quote(content: bytes, separator: str) -> int:
    cell, end = cell_pattern(separator, Quoting.SPACED)
    pattern, at = re.compile(f"{cell}{end}".replace('[^"]|"")*', '[^"]++|"")*+').encode()), 0
    while found := pattern.match(content, at):
        at = found.end()
    return len(LINE_END.findall(content, 0, at))


def _mostly_quoted(content: bytes, separator: str) -> bool:
    """Whether cells that a quote opens are, as a rule, closed by one: then the odd one is a fault."""
    end = cell_pattern(separator, Quoting.NONE)[1]
    opened = len(re.findall(f'(?:^|{end}) ?"'.encode(), content))
    closed = len(re.findall(f'(?:^|{end}) ?"[^"\r\n]*"(?={end}|$)'.encode(), content))
    return closed > 2 * (opened - closed)


def _name_row_names(text: _Text, dialect: Dialect, guesses: list[str]) -> None:
    if not text.content[:1].isspace() and lacks_name_for_row_names(text.content, dialect):
        text.content = f"row_name{dialect.separator}".encode() + text.content
        guesses.append(
            f"Named the first column 'row_name', since {text.place(0)} is one name short; "
            f"{option('names')} overrules that."
        )


def _skip_preamble(text: _Text, dialect: Dialect, guess: bool, guesses: list[str]) -> int:
    rows = dialect.first_rows(text.content)
    if not guess:
        return next((len(row) for row in rows if filled(row)), 1)
    start, width = table_start(rows)
    lines = [lines for lines, _ in islice(text.records(dialect), start + 1)]
    if titles := [at for at in range(start) if filled(rows[at])]:
        count = "1 row" if len(titles) == 1 else f"{len(titles)} rows"
        guesses.append(
            f"Left out {count} above the table ({shown(rows[titles[0]])}) from {text.place(lines[titles[0]])}; "
            f"{option('skip_rows')} overrules that."
        )
    text.skip(lines[-1])
    return width


def _even_columns(text: _Text, dialect: Dialect, width: int) -> list[pa.ChunkedArray] | None:
    if dialect.quoting not in (Quoting.STANDARD, Quoting.NONE) or dialect.separator == " ":
        return None
    names = list(map(str, range(width)))
    quoted = dialect.quoting is Quoting.STANDARD and b'"' in text.content
    try:
        table = arrow_csv.read_csv(
            pa.BufferReader(text.content),
            arrow_csv.ReadOptions(
                column_names=names,
                # Each block becomes a chunk of every column, so wide files need large ones.
                block_size=min(max(2**22, width * 2**14), 2**28),
            ),
            arrow_csv.ParseOptions(
                delimiter=dialect.separator,
                quote_char='"' if quoted else False,
                newlines_in_values=quoted,
                ignore_empty_lines=False,
            ),
            arrow_csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()), check_utf8=False),
        )
    except pa.ArrowInvalid:
        return None
    return table.columns


def _odd_columns(text: _Text, dialect: Dialect, width: int, guesses: list[str]) -> list[pa.ChunkedArray]:
    chunks: list[list[pa.Array]] = [[] for _ in range(width)]
    rows = _even_rows(text, dialect, width, guesses)
    count = 0
    while batch := list(islice(rows, _BATCH_CELLS // width + 1)):
        limits.check_shape(count := count + len(batch), width, text.source)
        for column, cells in zip(chunks, zip(*batch, strict=True), strict=True):
            column.extend(chunked(pa.array(cells, pa.string())).chunks)
    return [pa.chunked_array(column, pa.string()) for column in chunks]


def _even_rows(text: _Text, dialect: Dialect, width: int, guesses: list[str]) -> Iterator[Row]:
    """Every row at the table's width. A comment or a closing note becomes an empty row."""
    comments: list[tuple[int, Row]] = []
    notes: list[tuple[int, Row]] = []
    for lines, row in text.records(dialect):
        if len(row) != width and not filled(row):
            row = []
        elif len(row) != width and row[0].startswith(COMMENT):
            comments.append((lines, row))
            row = []
        elif len(row) == 1 < width and lines == 1 and is_rule(row):
            row = row * width
        elif len(row) == 1 < width and len(notes) < _MOST_NOTES and any(map(str.isalpha, row[0])):
            notes.append((lines, row))
            row = []
        elif notes:
            raise _uneven(text, *notes[0], width, dialect)
        elif filled(row[width:]) or (len(row) < width and not TOTAL.fullmatch(row[0].strip())):
            raise _uneven(text, lines, row, width, dialect)
        yield row if len(row) == width else (row + [""] * width)[:width]
    for what, found in (("comment", comments), ("closing note", notes)):
        if found:
            guesses.append(
                f"Took {len(found):,} short line{'s' * (len(found) > 1)} as a {what} ({shown(found[0][1])}), "
                f"from {text.place(found[0][0])}; with {width} cells a line is a row."
            )


def _uneven(text: _Text, lines: int, row: Row, width: int, dialect: Dialect) -> UnspurError:
    count = "1 cell" if len(row) == 1 else f"{len(row)} cells"
    return UnspurError(
        f"Line {text.line + lines} of {text.source} has {count} where the table has {width}, so its values "
        f"cannot be matched to columns. Mend that line: a value that holds {dialect.separator!r} needs quotes "
        f"around it. If the file was misjudged, give {option('separator')} or {option('skip_rows')}."
    )


def _check_joined_lines(text: _Text, width: int, rows: int) -> None:
    """Tab-separated files are often written with no quoting, so two stray quotes can pass for a pair."""
    if width > 1 and b'"' in text.content:
        literal = _even_columns(text, Dialect("\t", Quoting.NONE), width)
        if literal and len(literal[0]) > rows:
            raise UnspurError(
                f"{text.source} has {len(literal[0]):,} rows if its quotes are text, and {rows:,} if they enclose "
                f"cells of several lines. Give {option('quotes', False)} or {option('quotes', True)}."
            )


def _place_finder(text: _Text, dialect: Dialect) -> Callable[[int], str]:
    """Line numbers are worked out only when a message needs one."""

    @cache
    def place(row: int) -> str:
        if row == 0 or dialect.quoting is Quoting.NONE or b'"' not in text.content:
            return text.place(row)
        with long_cells():
            return text.place(next(islice(text.records(dialect), row, None), (row, []))[0])

    return place
