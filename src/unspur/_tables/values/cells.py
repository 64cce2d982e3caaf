"""One column of one file: as its distinct cells, or as chunks for Arrow's own cast."""

import unicodedata
from collections.abc import Callable, Iterator
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .formats import ColumnFormat, Part

# With NUL and the zero-width characters, which exports and pasting leave around a value.
SPACES = "".join(filter(str.isspace, map(chr, range(0x3001)))) + "\0\u200b\u200e\u200f\ufeff"
MISSING_AMONG_WORDS = ("?", r"\N")  # The last is how MySQL and PostgreSQL write NULL.
_NO_VALUE = r"na n/a n.a. nan -nan nat null none <na> \n - -- – — . 0000-00-00"
_SPREADSHEET_ERRORS = (
    "#N/A #DIV/0! #VALUE! #REF! #NAME? #NUM! #NULL! #SPILL! #CALC! #ERROR! #NV #WERT! #BEZUG! #ZAHL! "
    "#VALEUR! #NOMBRE! #NOM? #N/D #¡DIV/0! #¡VALOR! #¡REF! #VALOR! #VALORE! #N/B #WAARDE!"
)
# Among words these may be real values: Namibia, sodium, no treatment.
MISSING_MARKS = frozenset(
    [
        "",
        *MISSING_AMONG_WORDS,
        *_NO_VALUE.split(),
        *_SPREADSHEET_ERRORS.lower().split(),
        "0000-00-00 00:00:00",
    ]
)
_MISSING_MARKS = pa.array(sorted(MISSING_MARKS), pa.large_string())
_SAMPLE_ROWS = 64

_FEWEST_ROWS = 2048  # In smaller chunks, the calls cost more than the work.


class Cells:
    """Arrays are indexed by distinct cell, in order of first appearance, unless they say rows."""

    def __init__(
        self, name: str, part: Part, missing: tuple[str, ...], like: ColumnFormat | None = None
    ) -> None:
        self.name, self.part, self.missing = name, part, missing
        # A model that was trained on a data frame may know "?" as a category of its own.
        self._blanks = [mark for mark in MISSING_AMONG_WORDS if like is None or mark not in like.levels]
        self.array = _simplified(part.columns[name])

    @cached_property
    def _encoded(self) -> pa.DictionaryArray:
        strings = _as_strings(self.array)
        return pc.dictionary_encode(
            pc.fill_null(strings, "") if strings.null_count else strings
        ).combine_chunks()

    @cached_property
    def codes(self) -> np.ndarray:
        """Each row's distinct cell."""
        return self._encoded.indices.to_numpy()

    @cached_property
    def counts(self) -> np.ndarray:
        return np.bincount(self.codes, self.part.weights, len(self.texts)).astype(np.int64, copy=False)

    @cached_property
    def texts(self) -> pa.Array:
        """Trimmed and in NFC, so two may be equal. A cell that is missing even among words is empty."""
        texts = pc.utf8_trim(self._encoded.dictionary.cast(pa.large_string()), SPACES)
        if pc.any(pc.starts_with(texts, '="')).as_py():
            # Exports write ="007" so that a spreadsheet keeps the zeros.
            texts = pc.replace_substring_regex(texts, r'^="([^"]*)"$', r"\1")
        texts = map_non_ascii(texts, lambda text: unicodedata.normalize("NFC", text))
        missing = pa.array(["", *self._blanks, *self.missing], texts.type)
        return pc.if_else(pc.is_in(texts, missing), pa.scalar("", texts.type), texts)

    @cached_property
    def present(self) -> np.ndarray:
        """Which cells count as values among numbers, dates or booleans."""
        return ~as_mask(pc.is_in(pc.ascii_lower(self.texts), _MISSING_MARKS))

    @cached_property
    def sample(self) -> list[str]:
        """The values of some rows, spread over the column."""
        rows = slice(None) if self.present.all() else self.present[self.codes]
        codes = self.codes[rows]
        if self.part.weights is None or not len(codes):
            return self.texts.take(codes[:: 1 + len(codes) // _SAMPLE_ROWS]).to_pylist()
        ends = np.cumsum(self.part.weights[rows])
        chosen = np.searchsorted(ends, np.arange(0, ends[-1], 1 + ends[-1] // _SAMPLE_ROWS), side="right")
        return self.texts.take(codes[chosen]).to_pylist()

    @cached_property
    def head(self) -> list[str]:
        """The first values of a column of strings: a cheap test before a pass over all rows."""
        texts = (cell.strip() for cell in self.array.slice(0, 8).to_pylist() if cell)
        return [text for text in texts if not self.is_missing(text)]

    def spelled(self, texts: pa.Array) -> pa.ChunkedArray:
        """The rows with these texts for the distinct cells, and nulls for the empty ones."""
        texts = pc.if_else(pc.equal(texts, ""), pa.scalar(None, texts.type), texts)
        if holds_strings(self.array) and texts.equals(self._encoded.dictionary.cast(texts.type)):
            return self.array.cast(texts.type)  # Nothing changes, so no copy is needed.
        return pa.chunked_array([pc.take(texts, self.codes, boundscheck=False)])

    def count(self, rows: np.ndarray) -> int:
        """How many rows of the file these flagged rows stand for."""
        return int(np.count_nonzero(rows) if self.part.weights is None else self.part.weights[rows].sum())

    def is_missing(self, text: str) -> bool:
        return text.lower() in MISSING_MARKS or text in self.missing

    def text(self, index: int) -> str:
        return self.texts[int(index)].as_py()

    def quote(self, index: int) -> str:
        """A distinct cell and its first place, for a message."""
        row = int(np.argmax(self.codes == index))
        return f"{shown(self.text(index))} at {self.part.place(row)}"


def shown(text: str) -> str:
    return repr(text if len(text) <= 40 else f"{text[:37]}...")


def stacked(pieces: list[np.ndarray]) -> np.ndarray:
    """One array that the frame may own, copied only where it must be."""
    return pieces[0] if len(pieces) == 1 and pieces[0].flags.writeable else np.concatenate(pieces)


def as_mask(flags: pa.Array) -> np.ndarray:
    return flags.to_numpy(zero_copy_only=False)


def holds_strings(array: pa.ChunkedArray) -> bool:
    return pa.types.is_string(array.type) or pa.types.is_large_string(array.type)


def buffers(texts: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    """Where each string starts (and the last ends), and the bytes of all."""
    _, offset_buffer, data = texts.buffers()
    width = np.dtype(np.int64 if pa.types.is_large_string(texts.type) else np.int32)
    if not len(texts) or data is None:
        return np.zeros(len(texts) + 1, width), np.empty(0, np.uint8)
    offsets = np.frombuffer(offset_buffer, width, len(texts) + 1, width.itemsize * texts.offset)
    content = np.frombuffer(data, np.uint8)[offsets[0] : offsets[-1]]
    return (offsets - offsets[0] if offsets[0] else offsets), content


def map_non_ascii(texts: pa.Array, change: Callable[[str], str]) -> pa.Array:
    if buffers(texts)[1].max(initial=0) < 128:
        return texts
    chosen = pc.invert(pc.string_is_ascii(texts))
    changed = pa.array([change(text) for text in texts.filter(chosen).to_pylist()], texts.type)
    return pc.replace_with_mask(texts, chosen, changed)


def _simplified(array: pa.ChunkedArray) -> pa.ChunkedArray:
    """The array as integers, float64, timestamps in microseconds, or strings."""
    kind = array.type
    if holds_strings(array) or pa.types.is_integer(kind):
        return array
    if pa.types.is_dictionary(kind):
        return _simplified(array.cast(kind.value_type))
    if pa.types.is_floating(kind):
        return array.cast(pa.float64())
    if pa.types.is_decimal(kind):
        whole = kind.scale <= 0  # Databases keep long IDs so.
        return array.cast(pa.string()) if whole else array.cast(pa.string()).cast(pa.float64())
    if pa.types.is_duration(kind):
        return pa.chunked_array([array.to_numpy() / np.timedelta64(1, "s")])
    if pa.types.is_timestamp(kind) or pa.types.is_date(kind):
        return array.cast(pa.timestamp("us", getattr(kind, "tz", None)), safe=False)
    if pa.types.is_boolean(kind):
        return pc.if_else(array, "True", "False")
    if pa.types.is_null(kind):
        return array.cast(pa.string())
    return pa.chunked_array([[_object_text(cell) for cell in array.to_pylist()]], pa.large_string())


def _object_text(cell: object) -> str | None:
    if isinstance(cell, bytes):
        return cell.decode(errors="backslashreplace")
    return None if cell is None else str(cell)


def _as_strings(array: pa.ChunkedArray) -> pa.ChunkedArray:
    if holds_strings(array):
        # The distinct cells must fit in one array.
        return array if array.nbytes < 2**31 else array.cast(pa.large_string())
    if pa.types.is_timestamp(array.type):
        in_utc = array.cast(pa.timestamp("us")).cast(pa.large_string())
        return pc.replace_substring_regex(in_utc, r"( 00:00:00)?\.000000$", "")
    strings = array.cast(pa.large_string())
    if pa.types.is_floating(array.type):
        # Arrow writes a long whole number with an exponent, and such a number may be a code.
        whole = pc.and_(pc.equal(pc.floor(array), array), pc.less(pc.abs(array), 2.0**53))
        digits = pc.if_else(whole, array, 0.0).cast(pa.int64()).cast(strings.type)
        return pc.if_else(pc.is_nan(array), pa.scalar(None, strings.type), pc.if_else(whole, digits, strings))
    return strings


def castable_chunks(cells: Cells) -> Iterator[pa.Array]:
    """Trimmed strings, with nulls for missing values. Like a cast, raises ArrowInvalid if it meets words."""
    array = cells.array
    crumbled = array.num_chunks > 1 and len(array) < _FEWEST_ROWS * array.num_chunks and array.nbytes < 2**31
    for chunk in [array.combine_chunks()] if crumbled else array.chunks:
        offsets, data = buffers(chunk)
        if data.min(initial=255) <= ord(" "):
            chunk = pc.ascii_trim_whitespace(chunk)
            offsets, data = buffers(chunk)
        keep = offsets[1:] > offsets[:-1]
        # Without letters, the only other spellings of a missing value are "-" and ".", which fail the cast.
        if data.max(initial=0) > ord("9"):
            last = data.take(offsets[1:] - 1)
            keep &= is_digit(last) | (last == ord("Z"))
            others = pc.unique(chunk.filter(~keep)).drop_null()
            if len(others) > len(MISSING_MARKS) or not all(map(cells.is_missing, others.to_pylist())):
                raise pa.ArrowInvalid("a word among the values")
        if cells.missing:
            keep &= ~as_mask(pc.is_in(chunk, pa.array(cells.missing, chunk.type)))
        yield chunk if keep.all() else _with_nulls(chunk, keep)


def is_digit(characters: np.ndarray) -> np.ndarray:
    return (characters >= ord("0")) & (characters <= ord("9"))


def _with_nulls(chunk: pa.Array, keep: np.ndarray) -> pa.Array:
    if chunk.offset or chunk.null_count:
        # Not if_else, which garbles a slice of strings in Arrow 19.
        return chunk.take(pa.array(np.arange(len(chunk)), mask=~keep))
    validity = pa.py_buffer(np.packbits(keep, bitorder="little"))
    return pa.Array.from_buffers(chunk.type, len(chunk), [validity, *chunk.buffers()[1:]])
