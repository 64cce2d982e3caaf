"""Grouping cells by shape: the cell with each digit written as 9.

A million numbers or dates have few shapes. Each shape is parsed once, in Python, and its cells are then
read together, as columns of a matrix of bytes.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from .cells import Cells, buffers, is_digit, map_non_ascii

# Not NFKC, which would turn 10² into 102.
_PLAIN = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)} | str.maketrans(
    "−–‐‑\u00a0\u2009\u202f\u3000’ʼ￥", "----    ''¥"
)
_LATER_DIGIT = re.compile(r"[1-9]|(?<=[0-9])0")


@dataclass(frozen=True)
class Group:
    shape: str
    indexes: np.ndarray  # Distinct cells, in rising order.
    starts: np.ndarray
    data: np.ndarray

    def characters(self, start: int, end: int) -> np.ndarray:
        """A row for each cell, with the bytes under an ASCII stretch of the shape."""
        first = len(self.shape[:start].encode())
        return self.data[self.starts[:, None] + np.arange(first, first + end - start)]


def shape_of(text: str) -> str:
    """A zero that opens a run of digits stays, since it tells 0.125 from 1.125, and 007 from 700."""
    return _LATER_DIGIT.sub("9", text.translate(_PLAIN))


def groups(cells: Cells) -> Iterator[Group]:
    """The cells that are not missing, by shape."""
    indexes = np.flatnonzero(cells.present)
    if not len(indexes):
        return
    texts = map_non_ascii(cells.texts.take(indexes), lambda text: text.translate(_PLAIN))
    offsets, data = buffers(texts)
    digit = is_digit(data)
    follows_digit = np.roll(digit, 1)
    follows_digit[offsets[:-1]] = False
    masked = np.where(digit & (follows_digit | (data != ord("0"))), np.uint8(ord("9")), data)
    shapes = pa.Array.from_buffers(
        texts.type, len(texts), [None, pa.py_buffer(offsets), pa.py_buffer(masked)]
    ).dictionary_encode()
    codes = shapes.indices.to_numpy()
    members = np.split(np.argsort(codes, kind="stable"), np.cumsum(np.bincount(codes))[:-1])
    for shape, chosen in zip(shapes.dictionary.to_pylist(), members, strict=True):
        yield Group(shape, indexes[chosen], offsets[chosen], data)
