"""How a text file separates and quotes its cells."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from typing import NamedTuple

import numpy as np

from ..._errors import UnspurError
from ..._process_state import shared_by_threads
from .. import limits
from ..header import COMMENT, HEAD_ROWS, Expected, Head, Row, trimmed, usual_width
from ..options import NO_SEPARATOR, option
from ..values.survey import is_number_or_date

# In a tie the earlier wins: commas turn up inside cells far more often than tabs do.
_SEPARATORS = "\t;|,"
_QUOTED_NAMES = re.compile(rb'"[^"\r\n]*"(?: "[^"\r\n]*")+[\r\n]')  # As R's write.table starts.


class Dialect(NamedTuple):
    separator: str
    has_quotes: bool = True
    escape: str | None = None
    is_plain: bool = False  # Every block of the file has passed `quotes_pair_up`.

    def rows(
        self, blocks: Iterable[bytes], first: int, strict: bool = False
    ) -> Iterator[tuple[int, list[str]]]:
        """Parse blocks of lines, and yield each row with its line number. Use it within `long_cells`."""
        lines = (line for data in blocks for line in io.StringIO(data.decode(), newline=""))
        if self.escape:
            # The csv module drops every backslash, so one that escapes nothing, as in a path, is doubled first.
            backslash = re.compile(rf'(\\[\\"\r\n{re.escape(self.separator)}])|\\')
            lines = (backslash.sub(lambda found: found[1] or "\\\\", line) for line in lines)
        reader = csv.reader(
            (line.strip(" \r\n") + "\n" for line in lines) if self.separator == " " else lines,
            delimiter=self.separator,
            quoting=csv.QUOTE_MINIMAL if self.has_quotes else csv.QUOTE_NONE,
            escapechar=self.escape,
            skipinitialspace=True,
            strict=strict,
        )
        line = first
        try:
            for row in reader:
                yield line, row
                line = first + reader.line_num
        except csv.Error as error:
            raise BadRowError(line) from error

    def head(self, sample: bytes, first: int = 1) -> Head:
        """The first rows that have values, by line."""
        with long_cells():
            rows = {line: trimmed(row) for line, row in islice(self.rows([sample], first), HEAD_ROWS)}
        return {line: row for line, row in rows.items() if any(row)}

    def first_bad_line(self, blocks: Iterable[bytes], first: int) -> int | None:
        """The first line that a strict parse rejects. A lenient one lets an unclosed quote swallow the later rows."""
        try:
            with long_cells():
                for _ in self.rows(blocks, first, strict=True):
                    pass
        except BadRowError as error:
            if "field limit" in str(error.__cause__):
                raise
            return error.line
        return None

    def quotes_pair_up(self, data: bytes) -> bool:
        """A fast sufficient check of the quoting: quotes alternate, and each is at a cell's edge or doubled."""
        characters = np.frombuffer(data if self.has_quotes and b'"' in data else b"", np.uint8)
        quotes, is_edge = np.flatnonzero(characters == ord('"')), np.zeros(256, bool)
        is_edge[list(f'{self.separator}"\r\n'.encode())] = True
        # At either end of the data, clipping yields the quote itself, which counts as an edge.
        outside = np.concatenate([quotes[::2] - 1, quotes[1::2] + 1])
        return len(quotes) % 2 == 0 and bool(is_edge[characters.take(outside, mode="clip")].all())

    def is_mostly_quoted(self, data: bytes) -> bool:
        """Whether most cells that start with a quote also end with one. If so, an unpaired quote is an error."""
        inner = rf"[^\x{ord(self.separator):02x}\r\n]"
        opened = len(re.findall(f'(?<!{inner}) ?"'.encode(), data))
        closed = len(re.findall(f'(?<!{inner}) ?"[^"\r\n]*" *(?!{inner})'.encode(), data))
        return closed > 2 * (opened - closed)


class BadRowError(Exception):
    """A row has a quote that is not closed, or a cell that is too long."""

    def __init__(self, line: int) -> None:
        self.line = line


@shared_by_threads
@contextmanager
def long_cells() -> Iterator[None]:
    """Lift the csv module's own limit, which is far below ours."""
    before = csv.field_size_limit(4 * limits.LONGEST_CELL)
    try:
        yield
    finally:
        csv.field_size_limit(before)


def find_separator(sample: bytes, quotes: bool | None, expected: Expected, source: str) -> str:
    """The separator that splits the first rows into the most consistent number of cells."""

    def rows_by(separator: str) -> Head:
        dialect = Dialect(separator, quotes is not False)
        # The sample may end inside a quoted cell.
        if all(dialect.first_bad_line([data], 1) for data in (sample, sample + b'"')):
            dialect = Dialect(separator, dialect.is_mostly_quoted(sample))
        rows = dialect.head(sample)
        return {line: row for line, row in rows.items() if not row[0].startswith(COMMENT)} or rows

    cut = {mark: rows_by(mark) for mark in _SEPARATORS if mark.encode() in sample}
    scores = {
        mark: score for mark, rows in cut.items() if (score := _separator_score(rows, mark, sample, expected))
    }
    if not scores:
        is_spaced = _QUOTED_NAMES.match(sample) or _is_aligned(list(rows_by(" ").values()))
        return " " if is_spaced else NO_SEPARATOR
    best = max(scores, key=scores.__getitem__)
    first, *rest = cut[best].values()
    if len(first) == 1 and expected.count_known(first):
        return NO_SEPARATOR
    if len(first) == 1 and all(re.fullmatch(r"-?[0-9.]+(,[0-9]+)?", best.join(row)) for row in rest):
        raise UnspurError(
            f"{source} may be one column of numbers that hold commas, or two columns below a title. "
            f"Give {option('separator', 'none')} or {option('separator', ',')}."
        )
    return best


def _separator_score(head: Head, mark: str, sample: bytes, expected: Expected) -> tuple[float, ...] | None:
    """A score for one separator, to compare as a tuple. None if the rows look like a single column."""
    lines, rows = list(head), list(head.values())
    if (width := usual_width(rows)) == 1:
        return None
    full_width = [row for row in rows if len(row) == width]
    start, cells = rows.index(full_width[0]), [cell for row in full_width[:10] for cell in row[:50]]
    numeric_share = sum(map(is_number_or_date, cells)) / len(cells)
    known = expected.count_known(full_width[0])
    if len(rows[0]) == 1:
        # If the first line has one cell, the file may be one column of sentences. Require evidence that the line is a
        # title.
        is_set_off = start == 1 and len(lines) > 2 and lines[1] - lines[0] > 1 == lines[2] - lines[1]
        has_quoted_cells = f'\n"{full_width[0][0]}"{mark}"'.encode() in sample
        is_table = known > 1 or has_quoted_cells or (mark == "\t" and all(full_width[0]))
        is_sure = numeric_share or len(full_width) > 2 * start or is_set_off or (start == 1 and is_table)
        if not is_sure or len(full_width) <= max(1, 0.6 * (len(rows) - start)):
            return None
    return known, len(full_width) / len(rows), -sum(cell.count('"') % 2 for cell in cells), numeric_share


def _is_aligned(rows: Sequence[Row]) -> bool:
    """Whether the file is separated by spaces: equal numbers of cells, at least half of them numbers or dates."""
    is_even = len(rows) > 1 and len(rows[0]) > 1 and len(set(map(len, rows))) == 1
    is_one_value = all(is_number_or_date(" ".join(row)) for row in rows[1:10])
    cells = [cell for row in rows[1:10] for cell in row]
    return is_even and not is_one_value and 2 * sum(map(is_number_or_date, cells)) >= len(cells)
