"""The numbers of one column of one file."""

import re
from collections import Counter

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .cells import Cells, buffers, holds_strings
from .number_shapes import MOST_DIGITS, NumberShape, is_currency, number_shape
from .shapes import Group, groups, shape_of

_PLAIN = re.compile(r"[+-]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?")
_MAYBE_THOUSANDS = r"^[+-]?[1-9][0-9]{0,2}\.[0-9]{3}$"
_PADDED = re.compile(r"09[09.]*")
_ZERO = re.compile(r"0")


class PlainNumbers:
    """Numbers that were stored as such, or that a plain cast reads."""

    unit = ""
    padded = long = False

    def __init__(self, cells: Cells, rows: np.ndarray, marks: str = "", ambiguous: str = "") -> None:
        self.cells, self.rows = cells, rows
        self.marks = marks  # The decimal marks that some cell proves.
        self.ambiguous = ambiguous  # The marks in cells such as 1.234, which prove nothing.

    @classmethod
    def scan(cls, cells: Cells) -> "PlainNumbers | None":
        array = cells.array
        if pa.types.is_floating(array.type):
            return cls(cells, array.to_numpy())
        if pa.types.is_integer(array.type):
            rows = array.to_numpy().astype(float)
            return None if _has_long(rows) else cls(cells, rows)
        if not holds_strings(array) or not all(map(_PLAIN.fullmatch, head := cells.head())):
            return None
        if (strings := cells.for_casting(b"0123456789")) is None:
            return None
        try:
            rows = strings.cast(pa.float64()).to_numpy(zero_copy_only=False)
        except pa.ArrowInvalid:
            return None
        offsets, data = buffers(strings)
        if _has_padded(offsets, data):
            return None
        if not (data == ord(".")).any():
            return None if _has_long(rows) else cls(cells, rows)
        if any("." in text and not re.match(_MAYBE_THOUSANDS, text) for text in head):
            return cls(cells, rows, marks=".")
        pointed = strings.filter(pc.match_substring(strings, "."))
        for stretch in (pointed[:1000], pointed):
            if not pc.all(pc.match_substring_regex(stretch, _MAYBE_THOUSANDS), min_count=0).as_py():
                return cls(cells, rows, marks=".")
        return cls(cells, rows, ambiguous="." if len(pointed) else "")

    def count(self) -> int:
        return int(np.count_nonzero(~np.isnan(self.rows)))


def _has_long(rows: np.ndarray) -> bool:
    return bool((np.abs(rows) >= 10.0**MOST_DIGITS).any())


def _has_padded(offsets: np.ndarray, data: np.ndarray) -> bool:
    starts = offsets[:-1][np.diff(offsets) > 1]
    second = data[starts[data[starts] == ord("0")] + 1]
    return bool(((second >= ord("0")) & (second <= ord("9"))).any())


class WrittenNumbers:
    """Numbers in any form, perhaps among cells that are none."""

    def __init__(self, cells: Cells) -> None:
        self.cells = cells
        found = [(group, shape) for group in groups(cells) if (shape := number_shape(group.shape))]
        units: Counter[str] = Counter()
        for group, shape in found:
            if not _ZERO.fullmatch(group.shape):
                units[shape.unit] += int(cells.counts[group.indexes].sum())
        signs = [unit for unit in units if unit]
        # A currency sign on some cells changes no value; 50% beside 0.5, or 5 kg beside 70, may.
        optional = len(signs) == 1 and is_currency(signs[0])
        self.unit = signs[0] if optional else max(units, key=units.__getitem__, default="")
        self.groups: list[tuple[Group, NumberShape]] = [
            (group, shape)
            for group, shape in found
            if shape.unit == self.unit or optional or _ZERO.fullmatch(group.shape)
        ]
        self.odd = cells.present.copy()
        for group, _ in self.groups:
            self.odd[group.indexes] = False

        shapes = [shape for _, shape in self.groups]
        self.marks = "".join(mark for mark in ".," if any(shape.marks == mark for shape in shapes))
        unsure = "".join(shape.body for shape in shapes if shape.ambiguous)
        self.ambiguous = "".join(mark for mark in ".," if mark in unsure)
        self.padded = any(_PADDED.fullmatch(group.shape) for group, _ in self.groups)
        self.long = not self.marks and any(s.body.isdigit() and len(s.body) > MOST_DIGITS for s in shapes)

    def count(self) -> int:
        return int(self.cells.counts[self.cells.present & ~self.odd].sum())

    def first_ambiguous(self) -> int:
        return min(group.indexes[0] for group, shape in self.groups if shape.ambiguous)

    def first_proving(self, mark: str) -> int:
        return min(group.indexes[0] for group, shape in self.groups if shape.marks == mark)

    def distinct_values(self, mark: str | None) -> np.ndarray:
        """With no mark given, the point or comma of an ambiguous cell is its decimal mark."""
        values = np.full(len(self.odd), np.nan)
        for group, shape in self.groups:
            own = shape.marks if len(shape.marks) == 1 else mark or ("," if "," in shape.body else ".")
            values[group.indexes] = shape.values(group, own)
        return values


Numbers = PlainNumbers | WrittenNumbers


def is_number(text: str) -> bool:
    return number_shape(shape_of(text)) is not None
