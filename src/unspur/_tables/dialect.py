"""How a text file ends its lines, quotes and parts its cells, and where its table starts."""

import csv
import io
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from enum import Enum
from itertools import chain, islice, pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .._errors import UnspurError
from .._process_state import shared_by_threads
from . import limits
from .header import Row, could_be_names, filled, is_figure, known_names
from .options import NO_SEPARATOR, option
from .sources import SMALL_BLOCK, File

LINE_END = re.compile(rb"\r\n?|\n")
_SAMPLE_BYTES = 65_536

_SCAN_BYTES = 2**20

# In a tie the earlier wins: commas turn up inside cells far more often than tabs do.
_SEPARATORS = "\t;|,"
_SAMPLE_ROWS = 200
_QUOTED_NAMES = re.compile(rb'"[^"\r\n]*"(?: "[^"\r\n]*")+[\r\n]')  # As R's write.table starts.
# A row follows the header at once, which it would not in a file with every other line empty.
_TITLE_AND_HEADER = re.compile(rb"[^\r\n]+(\r\n|\r|\n)(?P<gap>\1*)(?P<header>[^\r\n]+)\1[^\r\n]")
COMMENT = ("#", "//", "```")


class Text:
    """What is left of a file, and the number of its first line."""

    def __init__(self, file: File) -> None:
        self.file, self.source, self.line = file, file.name, 1
        self.prefix = b""  # Read as if the first line began with it.

    def blocks(self, size: int | None = None) -> Iterator[bytes]:
        """Each holds whole lines."""
        for at, block in enumerate(self.file.lines(size)):
            yield block if at else self.prefix + block

    def head(self) -> bytes:
        """The `sample_of` the text, and more if there is more."""
        size = 2 * _SAMPLE_BYTES
        while (
            len(sample_of(head := self.prefix + self.file.head(size))) == len(head) and size < self.file.size
        ):
            size *= 4
        return head

    def has(self, pattern: bytes) -> bool:
        """For a pattern of one byte."""
        return any(re.search(pattern, block) for block in self.file.blocks(SMALL_BLOCK))

    def skip(self, lines: int) -> None:
        if not lines:
            return
        start, left = self.file.start, lines
        for block in self.file.lines(SMALL_BLOCK):
            ends = [end.end() for end in LINE_END.finditer(block)]
            if left <= len(ends):
                start += ends[left - 1]
                break
            start, left = start + len(block), left - len(ends)
        self.file, self.line, self.prefix = replace(self.file, start=start), self.line + lines, b""

    def place(self, lines_before: int) -> str:
        return f"line {self.line + lines_before} of {self.source}"


def count_lines(block: bytes) -> int:
    return block.count(b"\n") + (block.count(b"\r") - block.count(b"\r\n") if b"\r" in block else 0)


def sample_of(content: bytes) -> bytes:
    """Whole lines from the start: enough bytes to judge by, and enough lines if they are long."""
    most = 2 * limits.LONGEST_CELL
    for count, end in enumerate(LINE_END.finditer(content, 0, most)):
        if count >= 20 and end.end() > _SAMPLE_BYTES:
            return content[: end.end()]
    return content[:most]


class Quoting(Enum):
    """Each value is the pattern of one quoted cell."""

    STANDARD = r'"(?:[^"]|"")*"'
    SPACED = r' *"(?:[^"]|"")*" *'
    BACKSLASH = r' *"(?:[^"\\]|\\.)*" *'
    NONE = ""


def find_quoting(lines: Callable[[], Iterable[bytes]], separator: str, *, whole: bool = True) -> Quoting:
    """The first way of quoting that every cell obeys.

    Parsers forgive an unclosed quote, and let it swallow the rows after it, so the whole file is checked first.
    """
    for quoting in (Quoting.STANDARD, Quoting.SPACED, Quoting.BACKSLASH):
        if all(_obeys(block, separator, quoting, whole) for block in whole_rows(lines(), separator, quoting)):
            return quoting
    return Quoting.NONE


def whole_rows(lines: Iterable[bytes], separator: str, quoting: Quoting) -> Iterator[bytes]:
    """Blocks of lines, cut again so that no border falls inside a quoted cell."""
    begun = b""
    for block, following in pairwise(chain(lines, [b""])):
        block = begun + block
        end = _end_of_rows(block, separator, quoting) if following else len(block)
        if len(block) - end > 2 * limits.LONGEST_CELL:
            end = len(block)  # A quote that is never closed would draw in the rest of the file.
        if end:
            yield block[:end]
        begun = block[end:]


def lines_before_bad_quote(lines: Iterable[bytes], separator: str) -> int:
    cell, end = _cell_pattern(separator, Quoting.SPACED)
    count = 0
    for block in whole_rows(lines, separator, Quoting.SPACED):
        good = _length_of_run(f"{cell}{end}", block)
        count += count_lines(block[:good])
        if good < len(block):
            break
    return count


def is_mostly_quoted(lines: Iterable[bytes], separator: str) -> bool:
    """Whether cells that a quote opens are, as a rule, closed by one: then the odd one is a fault."""
    end = _cell_pattern(separator, Quoting.NONE)[1]
    opened = closed = 0
    for block in lines:
        opened += len(re.findall(f'(?:^|{end}) ?"'.encode(), block))
        closed += len(re.findall(f'(?:^|{end}) ?"[^"\r\n]*"(?={end}|$)'.encode(), block))
    return closed > 2 * (opened - closed)


def _cell_pattern(separator: str, quoting: Quoting) -> tuple[str, str]:
    """The patterns of any one cell, and of what ends it."""
    ends = rf"\x{ord(separator):02x}\r\n"
    return rf'(?:{quoting.value}| *(?:[^" {ends}][^{ends}]*)?)', f"[{ends}]"


def _obeys(block: bytes, separator: str, quoting: Quoting, whole: bool) -> bool:
    if b'"' not in block or (quoting is not Quoting.BACKSLASH and quotes_pair_up(block, separator)):
        return True
    # Arrow's regular expressions run in linear time.
    offsets = pa.array([0, len(block)], pa.int64()).buffers()[1]
    text = pa.Array.from_buffers(pa.large_binary(), 1, [None, offsets, pa.py_buffer(block)])
    cell, end = _cell_pattern(separator, quoting)
    last = cell if whole else f'(?:{cell}| *"(?:[^"]|"")*)'
    return bool(pc.match_substring_regex(text, rf"(?s)\A(?:{cell}{end})*{last}\z")[0].as_py())


def _end_of_rows(block: bytes, separator: str, quoting: Quoting) -> int:
    if quoting is Quoting.NONE or _obeys(block, separator, quoting, whole=True):
        return len(block)
    cell, _ = _cell_pattern(separator, quoting)
    return _length_of_run(rf"(?:{cell}\x{ord(separator):02x})*+{cell}(?:\r\n?|\n)", block)


def _length_of_run(pattern: str, block: bytes) -> int:
    """How far the pattern repeats from the start. Python would otherwise note a way back at each letter."""
    possessive = pattern.replace('[^"]|"")*', '[^"]++|"")*+').replace(r"]|\\.)*", r"]++|\\.)*+")
    compiled, at = re.compile(possessive.encode(), re.DOTALL), 0
    while found := compiled.match(block, at):
        at = found.end()
    return at


def quotes_pair_up(content: bytes, separator: str) -> bool:
    """A quicker proof for the usual file: quotes open and close in turn, at a cell's edge or doubled."""
    data = np.frombuffer(content, np.uint8)
    blocks = range(0, len(data), _SCAN_BYTES)
    quotes = np.concatenate([np.flatnonzero(data[at : at + _SCAN_BYTES] == ord('"')) + at for at in blocks])
    edge = np.zeros(256, bool)
    edge[list(f'{separator}"\r\n'.encode())] = True
    # At either end of the file, clipping yields the quote itself, which counts as an edge.
    outside = data.take(quotes[::2] - 1, mode="clip"), data.take(quotes[1::2] + 1, mode="clip")
    return len(quotes) % 2 == 0 and all(edge[side].all() for side in outside)


class Dialect(NamedTuple):
    separator: str
    quoting: Quoting

    def records(self, blocks: Iterable[bytes], lines_before: int = 0) -> Iterator[tuple[int, list[str]]]:
        """Each row of some blocks of whole lines, after the count of lines before it."""
        texts = (io.TextIOWrapper(io.BytesIO(block), "utf-8", "replace", newline="") for block in blocks)
        lines: Iterator[str] = chain.from_iterable(texts)
        if self.separator == " ":
            lines = (line.strip(" \r\n") + "\n" for line in lines)
        reader = csv.reader(
            lines,
            delimiter=self.separator,
            quoting=csv.QUOTE_NONE if self.quoting is Quoting.NONE else csv.QUOTE_MINIMAL,
            escapechar="\\" if self.quoting is Quoting.BACKSLASH else None,
            skipinitialspace=self.quoting in (Quoting.SPACED, Quoting.BACKSLASH) or self.separator == " ",
        )
        at = lines_before
        for row in reader:
            yield at, row
            at = lines_before + reader.line_num

    def first_rows(self, content: bytes) -> list[Row]:
        sample = sample_of(content)
        with long_cells():
            rows: list[Row] = [row for _, row in islice(self.records([sample]), _SAMPLE_ROWS)]
        return rows[:-1] if len(sample) < len(content) and len(rows) > 2 else rows


@shared_by_threads
@contextmanager
def long_cells() -> Iterator[None]:
    """Lift the csv module's own limit, which is far below ours."""
    before = csv.field_size_limit(2**31 - 1)
    try:
        yield
    finally:
        csv.field_size_limit(before)


def find_separator(content: bytes, quotes: bool | None, known: Collection[str], source: str) -> str:
    sample = sample_of(content)

    def rows_by(separator: str) -> list[Row]:
        quoting = Quoting.NONE if quotes is False else find_quoting(lambda: [sample], separator, whole=False)
        rows = [row for row in Dialect(separator, quoting).first_rows(sample) if filled(row)]
        return [row for row in rows if not row[0].startswith(COMMENT)] or rows

    split = {mark: rows for mark in _SEPARATORS if mark.encode() in sample and (rows := rows_by(mark))}
    scores = {
        mark: score
        for mark, rows in split.items()
        if (score := _evidence(rows, known, _opens_with_title(sample, mark)))
    }
    if not scores:
        spaced = _QUOTED_NAMES.match(sample) or _is_aligned(rows_by(" "), rows_by(NO_SEPARATOR))
        return " " if spaced else NO_SEPARATOR
    best = max(scores, key=scores.__getitem__)
    first, *rest = split[best]
    if len(first) == 1 and known_names(first, known):
        return NO_SEPARATOR
    if len(first) == 1 and all(re.fullmatch(r"-?[0-9.]+(,[0-9]+)?", best.join(row)) for row in rest):
        raise UnspurError(
            f"{source} may be one column of numbers that hold commas, or two columns below a title. "
            f"Give {option('separator', 'none')} or {option('separator', ',')}."
        )
    return best


def table_start(rows: Sequence[Row]) -> tuple[int, int]:
    """How many rows stand above the table with another count of cells, and the table's width."""
    present = [at for at, row in enumerate(rows) if filled(row)]
    if not present:
        return 0, max(map(len, rows), default=1) or 1
    width = _usual_width([row for row in rows if filled(row) and not row[0].startswith(COMMENT)] or rows)
    start = next((at for at in present if len(rows[at]) == width), present[0])
    while start + 1 < len(rows) and _is_remark(rows[start], rows[start + 1]):
        start += 1
    if start == 0 or len(filled(rows[start - 1])) < 2 or rows[start - 1][0].startswith(COMMENT):
        return start, width
    # Rows that all end in a separator, below a header that does not, or the other way round.
    above = rows[start - 1]
    if len(filled(above)) == width or (
        len(above) == width - 1 and not any(row[-1] for row in rows[start:] if row)
    ):
        return start - 1, len(filled(above)) if len(above) > width else len(above)
    if could_be_names(rows[start]) and any(is_figure(cell) for row in rows[start:] for cell in row[:50]):
        return start, width
    # The row above may be the header of ragged rows, which must be reported and not skipped.
    return start - 1, len(above)


def lacks_name_for_row_names(content: bytes, dialect: Dialect, is_turned: bool) -> bool:
    """Whether each row opens with its own name, which the header skips, as R's write.table has it."""
    header, *rows = [row for row in dialect.first_rows(content) if row] or [[]]
    if len(header) < 2 or not rows or not all(header) or not could_be_names(header):
        return False
    if any(len(row) != len(header) + 1 for row in rows) or not any(row[-1] for row in rows):
        return False
    names = [row[0] for row in rows]
    if is_turned and could_be_names(names):
        return True
    if content.startswith(b'"') and all(f'\n"{name}"'.encode() in sample_of(content) for name in names[:5]):
        return len(set(names)) == len(names) and not (could_be_names(rows[0]) and is_figure(rows[-1][-1]))
    # Between commas, the extra cell may be the half of a number.
    return dialect.separator != "," and len(rows) > 1 and names == [str(at + 1) for at in range(len(rows))]


def _is_remark(row: Row, below: Row) -> bool:
    """A comment that happens to hold as many separators as the header below it."""
    return (
        bool(row) and row[0].startswith(("# ", "// ")) and could_be_names(below) and len(row[0].split()) > 2
    )


def _usual_width(rows: Sequence[Row]) -> int:
    counts = Counter(len(row) for row in rows if len(row) > 1)
    return max(counts, key=lambda width: (counts[width] * min(width, 4), width), default=1)


def _opens_with_title(sample: bytes, separator: str) -> bool:
    """Whether the second line has a sign of a header: an empty line above it, tabs, or quoted cells side by side."""
    found = _TITLE_AND_HEADER.match(sample)
    if found is None:
        return False
    is_quoted = found["header"].startswith(b'"') and f'"{separator}"'.encode() in found["header"]
    has_tabs = separator == "\t" and b"\t" in found["header"].strip()
    return bool(found["gap"]) or is_quoted or has_tabs


def _evidence(rows: Sequence[Row], known: Collection[str], is_titled: bool) -> tuple[float, ...] | None:
    width = _usual_width(rows)
    if width == 1:
        return None
    start = next(at for at, row in enumerate(rows) if len(row) == width)
    even = [row for row in rows if len(row) == width]
    cells = [cell.strip() for row in even[:10] for cell in row[:50]]
    figures = sum(map(is_figure, cells)) / len(cells)
    named = known_names(even[0], known)
    # A few lines of words below a lone cell could as well be sentences in one column.
    is_sure = figures or len(even) > 2 * start or (start == 1 and (is_titled or named > 1))
    if len(rows[0]) == 1 and not (is_sure and len(even) > max(1, 0.6 * (len(rows) - start))):
        return None
    cut_quotes = sum(cell.count('"') % 2 for cell in cells)
    return named, len(even) / len(rows), -cut_quotes, figures


def _is_aligned(rows: Sequence[Row], lines: Sequence[Row]) -> bool:
    """Whether spaces part the lines into the same count of cells, with numbers among them."""
    if len(rows) < 2 or len({len(row) for row in rows}) > 1 or len(rows[0]) < 2:
        return False
    if any(is_figure(line[0]) for line in lines[:10]):
        return False
    return 2 * sum(map(is_figure, rows[-1])) >= len(rows[-1])
