"""Delimited text as a grid: settle its dialect and where its table starts, then find its layout."""

import re
from functools import cache
from itertools import islice

from .._errors import UnspurError
from . import limits
from .dialect import Dialect, find_separator, lacks_name_for_row_names, long_cells, table_start
from .grid import Grid, no_rows
from .header import filled, shown
from .layout import Expected, find_layout
from .options import NO_SEPARATOR, SEPARATOR_WORDS, ReadOptions, option
from .parsing import Parser
from .quoting import Quoting, find_quoting, is_mostly_quoted, lines_before_bad_quote
from .store import SMALL_BLOCK, File
from .text_file import Text

_SEPARATOR_LINE = re.compile(rb'"?sep=([^\r\n"])"?[,;\t]*(?:\r\n?|\n)', re.IGNORECASE)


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
        _name_row_names(text, dialect, guesses)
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


def _name_row_names(text: Text, dialect: Dialect, guesses: list[str]) -> None:
    head = text.head()
    if not head[:1].isspace() and lacks_name_for_row_names(head, dialect):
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
