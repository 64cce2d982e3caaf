"""The quick way through a clean column: Arrow's own cast, a chunk at a time so that it stays in the cache."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .cells import MISSING_MARKS, Cells, as_mask, buffers

_FEWEST_ROWS = 2048  # In smaller chunks, the calls cost more than the work.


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
        return pc.if_else(keep, chunk, pa.scalar(None, chunk.type))
    validity = pa.py_buffer(np.packbits(keep, bitorder="little"))
    return pa.Array.from_buffers(chunk.type, len(chunk), [validity, *chunk.buffers()[1:]])
