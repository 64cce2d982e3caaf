"""A 64-bit hash of each row, to find duplicates."""

import numpy as np
import pandas as pd
from scipy import sparse

from .categories import read_levels
from .table import Table, column_at, count_columns, is_numeric

_CELLS_IN_CACHE = 2**15
_EXACT_IN_A_FLOAT = 2**53


def hash_rows(table: Table) -> np.ndarray:
    """Equal rows get equal hashes, whatever their position. NaN equals NaN, and -0.0 equals 0.0.

    A row's hash is the sum of its cells' hashes. A zero adds nothing, so a sparse table stays sparse.
    """
    salts = pd.util.hash_array(np.arange(1, count_columns(table) + 1)) | np.uint64(1)
    if isinstance(table, sparse.csr_matrix):
        running = np.zeros(table.nnz + 1, dtype=np.uint64)
        np.cumsum(_mix(_number_bits(table.data), salts[table.indices]), out=running[1:])
        return np.diff(running[table.indptr])
    hashes = np.zeros(table.shape[0], dtype=np.uint64)
    if is_numeric(table) and (isinstance(table, np.ndarray) or table.dtypes.nunique() == 1):
        values, step = np.asarray(table), max(1, _CELLS_IN_CACHE // len(salts))
        for start in range(0, len(hashes), step):
            rows = slice(start, start + step)
            hashes[rows] = _mix(_number_bits(values[rows]), salts).sum(axis=1)
    else:
        for position, salt in enumerate(salts):
            hashes += _mix(_column_bits(column_at(table, position)), salt)
    return hashes


def _mix(bits: np.ndarray, salt: np.ndarray | np.uint64) -> np.ndarray:
    """Scramble in place. Shifts carry the high bits down, and odd multipliers carry the low bits up."""
    for multiplier in (np.uint64(0x9E3779B97F4A7C15), salt):
        bits ^= bits >> np.uint64(32)
        bits *= multiplier
    bits ^= bits >> np.uint64(29)
    return bits


def _number_bits(values: np.ndarray) -> np.ndarray:
    floats = np.add(values, 0.0, dtype=np.float64, casting="unsafe")  # Adding zero drops the sign of -0.0.
    floats[np.isnan(floats)] = np.nan
    if values.dtype.kind in "iu" and values.dtype.itemsize == 8:
        return np.where(np.abs(floats) < _EXACT_IN_A_FLOAT, floats.view(np.uint64), values.astype(np.uint64))
    return floats.view(np.uint64)


def _column_bits(column: pd.Series) -> np.ndarray:
    if column.dtype == object and pd.api.types.infer_dtype(column, skipna=False) == "floating":
        column = column.astype(float)
    if column.dtype.kind in "biuf":
        exact = isinstance(column.dtype, np.dtype)
        return _number_bits(column.to_numpy() if exact else column.to_numpy(dtype=float, na_value=np.nan))
    if column.dtype.kind in "mM":
        return pd.util.hash_pandas_object(column, index=False).to_numpy(copy=True)
    codes, levels = read_levels(column)
    encoded = np.array([level.encode(errors="surrogatepass") for level in levels], dtype=object)
    return pd.util.hash_array(encoded, categorize=False)[codes]
