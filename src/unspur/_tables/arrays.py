"""NumPy's .npy and .npz files, read without pickle."""

import io
import math
import zipfile

import numpy as np
import pyarrow as pa

from .._errors import UnspurError, listing
from . import limits
from .grid import Grid, chunked, no_rows
from .options import option
from .sources import ZIP, File, damaged, members

NPY = b"\x93NUMPY"


def read_array(file: File, key: str | int | None, guesses: list[str]) -> Grid:
    array = _array(file, key)
    if array.ndim == 0 or array.size == 0:
        raise no_rows(file.name)
    width = math.prod(array.shape[1:])
    limits.check_shape(len(array), width, file.name)
    if array.ndim > 2:
        guesses.append(f"Flattened each {' × '.join(map(str, array.shape[1:]))} row to {width:,} columns.")
    names = list(array.dtype.names) if array.dtype.names and array.ndim == 1 else None
    columns = [array[name] for name in names] if names else array.reshape(len(array), width).T
    arrays = [_column(column, file.name) for column in columns]
    return Grid.of(file.name, names, arrays, lambda row: f"row {row + 1} of {file.name}")


def _column(values: np.ndarray, source: str) -> pa.ChunkedArray:
    if values.dtype.kind not in "biufMUS" or values.ndim != 1:
        raise UnspurError(f"{source} holds values of type {values.dtype}. Save real numbers, dates or text.")
    plain = {"float16": "float32", "float128": "float64"}.get(values.dtype.name)
    with damaged(source, "NumPy"):
        values = values.astype(plain or values.dtype.newbyteorder("="), copy=False)
        if values.dtype.kind == "M":
            values = values.astype("datetime64[us]")
        column = chunked(pa.array(values))
        return column.cast(pa.string()) if values.dtype.kind == "S" else column


def _array(file: File, key: str | int | None) -> np.ndarray:
    content = file.content
    if content.startswith(ZIP):
        chosen = _chosen_key([name.removesuffix(".npy") for name in members(file)], key, file.name)
        with damaged(file.name, "NumPy"), zipfile.ZipFile(io.BytesIO(content)) as archive:
            content = archive.read(f"{chosen}.npy")
    with damaged(file.name, "NumPy"):
        _check_header(content, file.name)
        return np.load(io.BytesIO(content), allow_pickle=False)


def _check_header(content: bytes, source: str) -> None:
    """NumPy sets aside the memory that a header asks for before it reads a byte of data."""
    stream, formats = io.BytesIO(content), np.lib.format
    read = (
        formats.read_array_header_1_0
        if formats.read_magic(stream) == (1, 0)
        else formats.read_array_header_2_0
    )
    shape, _, dtype = read(stream)
    if dtype.hasobject:
        raise UnspurError(
            f"{source} holds Python objects, and loading those could run code. Save the array as numbers "
            "or text, for example with array.astype(float) or array.astype(str)."
        )
    if math.prod(shape) * max(dtype.itemsize, 1) > len(content):
        raise ValueError(f"it is too short for an array of shape {shape}")


def _chosen_key(keys: list[str], key: str | int | None, source: str) -> str:
    if key is None and len(keys) == 1:
        return keys[0]
    known = {str(number): name for number, name in enumerate(keys, 1)} | {name: name for name in keys}
    if key is None or str(key) not in known:
        found = f"holds {len(keys)} arrays" if key is None else f"has no array {key!r}"
        raise UnspurError(f"{source} {found}. Give {option('sheet')} one of {listing(map(repr, keys), 12)}.")
    return known[str(key)]
