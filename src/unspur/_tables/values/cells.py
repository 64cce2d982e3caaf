"""One block of one column, as its distinct cells and their shapes.

The shape of a cell is its text with each digit written as 9. A million numbers or dates have few shapes, so each
shape is matched against the spellings once, in Python, and its cells are then converted together.
"""

import re
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..grid import SPACES, as_texts, as_times, buffers, holds_times

MOST_DIGITS = 15  # A float cannot hold more digits exactly, so a longer whole number is a code.

_SAMPLE_ROWS = 1024
# Full-width characters as ASCII. NFKC would also turn 10² into 102.
_NARROW = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)}


class Kind(NamedTuple):
    """The evidence that a cell gives of its column's type and format.

    A format is a decimal mark for a number, and an order of day and month for a date.
    """

    type: str  # "number", "date", "boolean", "word", "code" (V57), "mark" (NA) or "blank"
    formats: tuple[str, ...] = ()  # Those under which the cell is valid.
    is_ambiguous: bool = False  # Two of them give different values, as for 1.234 and 01/02/2024.
    unit: str | None = ""  # Of a number, or None for a bare 0, which suits any. Of a date, its time zone.
    # Of a number: "padded", "long", or its points and commas. Of a date that needs an order: "short" or "long",
    # for its year.
    trait: str = ""


class Group(NamedTuple):
    """The cells of one shape."""

    shape: str
    members: np.ndarray  # Their positions in `ColumnBlock.values`.
    starts: np.ndarray  # Where each begins in `data`.
    data: np.ndarray

    def characters(self, positions: Sequence[int]) -> np.ndarray:
        """A row for each cell, with its bytes at these positions of the shape, which must be ASCII there."""
        return self.data[self.starts[:, None] + [len(self.shape[:at].encode()) for at in positions]]


class ColumnBlock:
    """One block of a column.

    `values` are trimmed strings, with "" for missing. If the file stores one of the types in `may_keep`, they keep that
    type, and `is_stored` is set. Repeated cells may appear once in `values`; `by_row` expands them again.
    """

    def __init__(self, column: pa.Array, missing: Sequence[str] = (), may_keep: Sequence[str] = ()) -> None:
        self.stored_type, self.values = _stored(column)
        self.is_stored = self.stored_type in may_keep
        self._codes: pa.Array | None = None  # Each row's position in `values`, unless that is the row itself.
        if not self.is_stored:
            if self.stored_type == "number" and not pa.types.is_duration(column.type):
                column = self.values
            # Deduplicate only if the first rows repeat. This affects the speed, and never the result.
            if len(column) > _SAMPLE_ROWS and len(column[:_SAMPLE_ROWS].unique()) < 0.95 * _SAMPLE_ROWS:
                encoded = pc.dictionary_encode(column, null_encoding="encode")
                column, self._codes = encoded.dictionary, encoded.indices
            self.values = _cleaned(as_texts(column), missing)

    def keep_only_floats(self) -> None:
        """Replace the text by the parsed `floats`, to free most of the memory."""
        self.values, self.stored_type, self.is_stored = pa.array(self.floats), "number", True

    def by_row(self, of_values: Any) -> Any:
        """Expand an array with an item for each of the `values` to one with an item for each row."""
        if self._codes is None:
            return of_values
        is_arrow = isinstance(of_values, pa.Array)
        rows = pc.take(of_values if is_arrow else pa.array(of_values), self._codes, boundscheck=False)
        return rows if is_arrow else rows.to_numpy(zero_copy_only=False)

    @cached_property
    def counts(self) -> np.ndarray:
        """How many rows each of the values has."""
        return np.ones(len(self.values), int) if self._codes is None else np.bincount(self._codes.to_numpy())

    def count(self, chosen: np.ndarray) -> int:
        """How many rows have one of the values that this mask chooses."""
        if self._codes is None:
            return int(np.count_nonzero(chosen))
        return len(self._codes) if chosen.all() else int(self.counts[chosen].sum())

    def first_row(self, value: int) -> int:
        return value if self._codes is None else int(np.argmax(self._codes.to_numpy() == value))

    @cached_property
    def floats(self) -> np.ndarray | None:
        """The values parsed by Arrow's cast, which is much faster than parsing by shapes. None if any value fails."""
        if self.is_stored:
            return self.values.to_numpy(zero_copy_only=False).astype(float, copy=False)
        offsets = buffers(self.values)[0]
        is_filled = offsets[1:] > offsets[:-1]
        texts = self.values if is_filled.all() else self.values.filter(is_filled)
        try:
            texts[:8].cast(pa.float64())  # Failing on every cell of a column of words would be slow.
            found = texts.cast(pa.float64()).to_numpy()
        except pa.ArrowInvalid:
            return None
        if len(found) == len(is_filled):
            return found
        floats = np.full(len(is_filled), np.nan)
        floats[is_filled] = found
        return floats

    @cached_property
    def narrow(self) -> pa.Array:
        """The values, with full-width digits and signs converted to ASCII."""
        return _changed(self.values, "[０-９]", lambda text: text.translate(_NARROW))

    @cached_property
    def shapes(self) -> tuple[pa.Array, np.ndarray]:
        """The distinct shapes, as `shape_of` gives them, and each value's position among them."""
        offsets, data = buffers(self.narrow)
        is_digit = data - np.uint8(ord("0")) < 10
        follows_digit = np.concatenate([[False], is_digit])
        follows_digit[offsets] = False
        is_masked = is_digit & (follows_digit[:-1] | (data != ord("0")))
        parts = map(pa.py_buffer, (offsets, np.maximum(data, is_masked.view(np.uint8) * np.uint8(ord("9")))))
        encoded = pa.Array.from_buffers(
            self.narrow.type, len(self.values), [None, *parts]
        ).dictionary_encode()
        return encoded.dictionary, encoded.indices.to_numpy()

    def groups(self, match: Callable[[str], Any]) -> Iterator[tuple[Group, Any]]:
        """The cells of each shape for which `match` returns something true, together with that result."""
        shapes, codes = self.shapes
        for code, shape in enumerate(shapes.to_pylist()):
            if found := match(shape):
                (offsets, data), members = buffers(self.narrow), np.flatnonzero(codes == code)
                yield Group(shape, members, offsets[members], data), found


def shape_of(text: str) -> str:
    """The text with each digit as 9. A leading zero stays, since it tells 0.125 from 1.125, and 007 from 700."""
    return re.sub(r"[1-9]|(?<=[0-9])0", "9", text.translate(_NARROW))


def trim(texts: pa.Array) -> pa.Array:
    # As signed bytes, everything but printable ASCII lies at or below the space.
    return pc.utf8_trim(texts, SPACES) if buffers(texts)[1].view(np.int8).min(initial=127) <= 32 else texts


def is_among(texts: pa.Array, choices: Sequence[str]) -> np.ndarray:
    return np.asarray(pc.is_in(texts, pa.array(choices, texts.type)))


def replaced(texts: pa.Array, chosen: np.ndarray, new: Sequence[str | None]) -> pa.Array:
    return pc.replace_with_mask(texts, pa.array(chosen), pa.array(new, texts.type)) if new else texts


def _stored(column: pa.Array) -> tuple[str, pa.Array]:
    """The type that the file gave the column, and its values as numbers or timestamps. Durations are in seconds."""
    kind, types = column.type, pa.types
    if holds_times(column):
        return "date", as_times(column)
    if types.is_duration(kind):
        return "number", pa.array(column.to_numpy(zero_copy_only=False) / np.timedelta64(1, "s"))
    if types.is_decimal(kind) and kind.scale > 0:  # Databases keep long IDs as decimals with no fraction.
        return "number", column.cast(pa.string()).cast(pa.float64())
    if types.is_floating(kind):
        return "number", column.cast(pa.float64())
    if types.is_integer(kind):
        largest = max(abs(end or 0) for end in pc.min_max(column).as_py().values())
        return "number" if largest < 10**MOST_DIGITS else "text", column
    return "text", column


def _cleaned(texts: pa.Array, missing: Sequence[str]) -> pa.Array:
    """Trimmed and in NFC, with "" for nulls and for the `missing` spellings."""
    texts = pc.fill_null(texts, "") if texts.null_count else texts
    texts, data = trim(texts), buffers(texts)[1]
    # The highest byte is a cheap test that lets plain numbers skip these steps.
    highest = chr(data.max(initial=0))
    if highest >= "=" and (data == ord("=")).any():
        # Exports write ="007" so that a spreadsheet keeps the zeros.
        texts = pc.replace_substring_regex(texts, r'^="([^"]*)"$', r"\1")
    if not highest.isascii():
        texts = _changed(texts, r"[^\x00-\x{2ff}]", lambda text: unicodedata.normalize("NFC", text))
    initials = {text: text.encode(errors="replace")[0] for text in missing if text}
    if possible := [text for text, byte in initials.items() if byte <= ord(highest) and (data == byte).any()]:
        is_missing = is_among(texts, possible)
        texts = replaced(texts, is_missing, [""] * int(is_missing.sum()))
    return texts


def _changed(texts: pa.Array, pattern: str, change: Callable[[str], str]) -> pa.Array:
    """Apply a Python function to the texts that have a match of `pattern`, which ASCII never has."""
    if buffers(texts)[1].max(initial=0) < 128:
        return texts
    chosen = np.asarray(pc.match_substring_regex(texts, pattern))
    return replaced(texts, chosen, [change(text) for text in texts.filter(chosen).to_pylist()])
