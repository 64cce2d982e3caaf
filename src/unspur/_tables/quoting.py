"""How a text file quotes its cells, and so where its rows end."""

import re
from collections.abc import Callable, Iterable, Iterator
from enum import Enum
from itertools import chain, pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from . import limits
from .text_file import count_lines

_SCAN_BYTES = 2**20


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
    if b'"' not in block or (quoting is not Quoting.BACKSLASH and _quotes_pair_up(block, separator)):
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


def _quotes_pair_up(content: bytes, separator: str) -> bool:
    """A quicker proof for the usual file: quotes open and close in turn, at a cell's edge or doubled."""
    data = np.frombuffer(content, np.uint8)
    blocks = range(0, len(data), _SCAN_BYTES)
    quotes = np.concatenate([np.flatnonzero(data[at : at + _SCAN_BYTES] == ord('"')) + at for at in blocks])
    edge = np.zeros(256, bool)
    edge[list(f'{separator}"\r\n'.encode())] = True
    # At either end of the file, clipping yields the quote itself, which counts as an edge.
    outside = data.take(quotes[::2] - 1, mode="clip"), data.take(quotes[1::2] + 1, mode="clip")
    return len(quotes) % 2 == 0 and all(edge[side].all() for side in outside)
