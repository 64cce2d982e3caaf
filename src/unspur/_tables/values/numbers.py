"""The numbers of one column of one file."""

import re
from collections import Counter

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .casting import castable_chunks, is_digit
from .cells import Cells, buffers, holds_strings
from .number_shapes import MOST_DIGITS, NumberShape, is_currency, number_shape
from .shapes import Group, groups, shape_of

_PLAIN = re.compile(r"[+-]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?")
_MAYBE_THOUSANDS = r"^[+-]?[1-9][0-9]{0,2}\.[0-9]{3}$"
_PADDED = re.compile(r"09[09.]*")
_TO_INTEGERS, _TO_FLOATS = pc.CastOptions.safe(pa.int64()), pc.CastOptions.safe(pa.float64())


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
            rows = array.to_numpy()
            return (
                None if _has_long(rows) else cls(cells, rows if array.null_count else rows.astype(np.int64))
            )
        if not holds_strings(array) or not all(map(_PLAIN.fullmatch, cells.head)):
            return None
        try:
            return cls._from_strings(cells)
        except pa.ArrowInvalid:
            return None

    @classmethod
    def _from_strings(cls, cells: Cells) -> "PlainNumbers | None":
        pieces = []
        pointed = False
        proven = any("." in text and not re.match(_MAYBE_THOUSANDS, text) for text in cells.head)
        for chunk in castable_chunks(cells):
            offsets, data = buffers(chunk)
            if _has_padded(offsets, data):
                return None
            points = bool((data == ord(".")).any())
            # Letters rule out the cast to integers, which would take 0x10 for 16.
            whole = not points and data.max(initial=0) <= ord("9")
            pieces.append(pc.cast(chunk, options=_TO_INTEGERS if whole else _TO_FLOATS).to_numpy(False))
            if points and not proven:
                with_point = chunk.filter(pc.match_substring(chunk, "."))
                pointed |= len(with_point) > 0
                proven = pc.any(pc.invert(pc.match_substring_regex(with_point, _MAYBE_THOUSANDS))).as_py()
        rows = np.concatenate(pieces) if pieces else np.empty(0)
        if proven:
            return cls(cells, rows, marks=".")
        return None if _has_long(rows) else cls(cells, rows, ambiguous="." if pointed else "")

    def count(self) -> int:
        return self.cells.count(~np.isnan(self.rows))

    def first_with_point(self) -> list[int]:
        """The first row with a point, and the first whose point proves to be the decimal mark."""
        if not self.marks and not self.ambiguous:
            return []
        for size in (64, None):  # The first rows mostly have both.
            texts = pc.ascii_trim_whitespace(self.cells.array[:size])
            pointed = np.asarray(pc.fill_null(pc.match_substring(texts, "."), False))
            pointed = pointed & ~np.isnan(self.rows[:size])
            unsure = np.asarray(pc.fill_null(pc.match_substring_regex(texts, _MAYBE_THOUSANDS), False))
            if (proving := pointed & ~unsure).any() or (pointed.any() and not self.marks):
                break
        return [int(pointed.argmax()), int(proving.argmax())]


def _has_long(rows: np.ndarray) -> bool:
    return (
        max(float(np.fmax.reduce(rows, initial=0)), -float(np.fmin.reduce(rows, initial=0)))
        >= 10**MOST_DIGITS
    )


def _has_padded(offsets: np.ndarray, data: np.ndarray) -> bool:
    """Whether some cell opens with a zero and another digit."""
    if len(data) < 2:
        return False
    zero_then_digit = (data[:-1] == ord("0")) & is_digit(data[1:])
    return bool((zero_then_digit.take(offsets[:-1], mode="clip") & (offsets[1:] - offsets[:-1] > 1)).any())


class WrittenNumbers:
    """Numbers in any form, perhaps among cells that are none."""

    def __init__(self, cells: Cells) -> None:
        self.cells = cells
        found = [(group, shape) for group in groups(cells) if (shape := number_shape(group.shape))]
        units: Counter[str] = Counter()
        for group, shape in found:
            if group.shape != "0":  # Zero needs no unit.
                units[shape.unit] += int(cells.counts[group.indexes].sum())
        signs = [unit for unit in units if unit]
        # A currency sign on some cells changes no value; 50% beside 0.5, or 5 kg beside 70, may.
        optional = len(signs) == 1 and is_currency(signs[0])
        self.unit = signs[0] if optional else max(units, key=units.__getitem__, default="")
        self.groups: list[tuple[Group, NumberShape]] = [
            (group, shape)
            for group, shape in found
            if shape.unit == self.unit or optional or group.shape == "0"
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
