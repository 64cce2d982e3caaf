"""NumPy's .npy and .npz files as a grid, read without pickle."""

import io
import math
import zipfile

import numpy as np
import pyarrow as pa

from ..._errors import UnspurError, listing
from .. import limits
from ..grid import Block, Grid, no_rows, one_array
from ..options import option
from ..sources import ZIP, File, damaged, members

NPY = b"\x93NUMPY"
_ARROW_DTYPES = {"float16": "float32", "float128": "float64"}


def read_array(file: File, key: str | int | None, notes: list[str]) -> Grid:
    content = file.content()
    with damaged(file.name, "NumPy"):
        if content.startswith(ZIP):
            chosen = _chosen_key([name.removesuffix(".npy") for name in members(file)], key, file.name)
            content = zipfile.ZipFile(io.BytesIO(content)).read(f"{chosen}.npy")
        _check_header(content, file.name)
        array = np.load(io.BytesIO(content), allow_pickle=False)
        names = list(array.dtype.names) if array.dtype.names and array.ndim == 1 else None
        columns = [array[name] for name in names] if names else array.reshape(len(array), -1).T
        block = Block(np.arange(len(array)) + 1, [_column(column, file.name) for column in columns])
    if array.ndim > 2:
        notes.append(
            f"Flattened each {' × '.join(map(str, array.shape[1:]))} row to {len(columns):,} columns."
        )
    return Grid.of(file.name, names, block)


def _chosen_key(keys: list[str], key: str | int | None, source: str) -> str:
    if key is None and len(keys) == 1:
        return keys[0]
    known = {str(number): name for number, name in enumerate(keys, 1)} | {name: name for name in keys}
    if key is None or str(key) not in known:
        found = f"holds {len(keys)} arrays" if key is None else f"has no array {key!r}"
        raise UnspurError(f"{source} {found}. Give {option('sheet')} one of {listing(map(repr, keys), 12)}.")
    return known[str(key)]


def _check_header(content: bytes, source: str) -> None:
    """Check the header first, since NumPy allocates the array that it describes before reading any data."""
    stream, npy = io.BytesIO(content), np.lib.format
    read_header = npy.read_array_header_1_0 if npy.read_magic(stream) == (1, 0) else npy.read_array_header_2_0
    shape, _, dtype = read_header(stream)
    if dtype.hasobject:
        raise UnspurError(
            f"{source} holds Python objects, and loading those could run code. Save the array as numbers "
            "or text, for example with array.astype(float) or array.astype(str)."
        )
    if math.prod(shape) * max(dtype.itemsize, 1) > len(content):
        raise ValueError(f"it is too short for an array of shape {shape}")
    if not shape or 0 in shape:
        raise no_rows(source)
    limits.check_shape(shape[0], math.prod(shape[1:]), source)


def _column(values: np.ndarray, source: str) -> pa.Array:
    if values.dtype.kind not in "biufmMUS" or values.ndim != 1:
        raise UnspurError(f"{source} holds values of type {values.dtype}. Save real numbers, dates or text.")
    if values.dtype.kind in "mM":
        return pa.array(values.astype(f"{values.dtype.kind}8[us]"))
    column = pa.array(values.astype(_ARROW_DTYPES.get(values.dtype.name) or values.dtype.newbyteorder("=")))
    return one_array(column)
