"""A text file as lines, and the place of each in messages."""

import re
from collections.abc import Iterator
from dataclasses import replace

from . import limits
from .store import SMALL_BLOCK, File

LINE_END = re.compile(rb"\r\n?|\n")
_SAMPLE_BYTES = 65_536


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
