"""The three forms that features take inside the package: a data frame, an array, or a CSR matrix."""

import sys
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import ArrayLike
from scipy import sparse

from .._errors import UnspurError, listing, warn

Matrix: TypeAlias = np.ndarray | sparse.csr_matrix
Table: TypeAlias = pd.DataFrame | np.ndarray | sparse.csr_matrix

_CELLS_PER_BLOCK = 2**20
# Tables with categories or texts are split by rows, since such a cell is encoded as many columns.
_MIXED_ROWS_PER_BLOCK = 2**15


def is_dask(value: Any) -> bool:
    return "dask" in sys.modules and sys.modules["dask"].is_dask_collection(value)


def refuse_dask(value: Any, name: str) -> None:
    if is_dask(value):
        raise UnspurError(
            f"{name} is a Dask collection, which this would have to gather on one machine. Call compute() on it, or "
            "on a sample of it. Only the fit of NuRDClassifier and NuRDRegressor runs on a cluster."
        )


def without_torch(values: Any) -> Any:
    """A tensor as an array, whatever its device, precision or gradient. Anything else is returned as it is."""
    if not (hasattr(type(values), "detach") and hasattr(values, "is_floating_point")):
        return values
    is_short = values.is_floating_point() and values.element_size() < 4  # NumPy has no bfloat16.
    return (values.float() if is_short else values).numpy(force=True)


def as_table(X: Any) -> Table:
    """Check X and give it one of the three forms, copying only if it must.

    A flat sequence of strings stays flat, as scikit-learn's text vectorisers expect.
    """
    refuse_dask(X, "X")
    table = _convert(without_torch(X))
    _check_shape(table)
    if isinstance(table, pd.DataFrame):
        _check_names(table)
    dtypes = table.dtypes if isinstance(table, pd.DataFrame) else [table.dtype]
    if any(dtype.kind == "c" for dtype in dtypes):
        raise UnspurError("Complex data not supported. Give the real and imaginary parts as two columns.")
    return table


def as_columns(features: Any) -> pd.DataFrame:
    """A dense table as a frame. Texts, images and sparse matrices give an empty one."""
    is_dense = getattr(features, "ndim", 0) == 2 and isinstance(features, pd.DataFrame | np.ndarray)
    return pd.DataFrame(features, copy=False) if is_dense else pd.DataFrame()


def take_rows(table: Table, indices: ArrayLike | slice) -> Table:
    """The rows at these positions, or under this mask."""
    rows = indices if isinstance(indices, slice) else np.asarray(indices)
    if isinstance(rows, np.ndarray) and rows.size == 0:
        rows = rows.astype(np.intp)
    return table.iloc[rows] if isinstance(table, pd.DataFrame) else table[rows]


def row_blocks(table: Table) -> Iterator[Table]:
    """The table in parts that are cheap to copy and to encode.

    A non-numeric array is yielded as data frames, whose index lets an error name a cell's row in the whole table.
    """
    n_rows, is_mixed = table.shape[0], not is_numeric(table)
    step = _MIXED_ROWS_PER_BLOCK if is_mixed else max(1, _CELLS_PER_BLOCK * n_rows // max(1, table.size))
    for start in range(0, n_rows, step):
        block = take_rows(table, slice(start, start + step))
        if is_mixed and isinstance(block, np.ndarray):
            block = pd.DataFrame(block, index=range(start, start + len(block)), dtype=_cell_type(block))
        yield block


def count_columns(table: Table) -> int:
    return table.shape[1] if table.ndim == 2 else 1


def is_numeric(table: Table) -> bool:
    """Whether every column is stored as plain numbers, so that the table can be read in one piece."""
    dtypes = set(table.dtypes) if isinstance(table, pd.DataFrame) else {table.dtype}
    return all(isinstance(dtype, np.dtype) and dtype.kind in "biuf" for dtype in dtypes)


def column_at(table: Table, position: int) -> pd.Series:
    """One column of a dense table, named for messages, with arrow and sparse storage undone."""
    if isinstance(table, pd.DataFrame):
        column = table.iloc[:, position]
    else:
        values = table[:, position] if table.ndim == 2 else table
        column = pd.Series(values, name=position, dtype=_cell_type(values))
    if isinstance(column.dtype, pd.ArrowDtype):
        return pa.array(column.array).to_pandas().set_axis(column.index).rename(column.name)
    if isinstance(column.dtype, pd.SparseDtype):
        return column.sparse.to_dense()
    return column


def dense_column(table: Any, position: int) -> pd.Series:
    """`column_at` for a table that may be sparse."""
    if sparse.issparse(table):
        return pd.Series(table[:, [position]].toarray()[:, 0])
    return column_at(table, position)


def _cell_type(values: np.ndarray) -> type | None:
    """The dtype that keeps pandas from inferring one for strings and objects."""
    return object if values.dtype.kind in "OSUT" else None


def _convert(X: Any) -> Table:
    if isinstance(X, pd.DataFrame):
        return X
    if sparse.issparse(X):
        return _as_csr(X)
    if isinstance(X, pd.Series):
        if X.dtype.kind in "biufcmM":
            return X.to_frame()
        values = X.to_numpy(dtype=object)
        return values if _holds_text(values) else X.to_frame()
    if hasattr(X, "to_pandas"):
        return _convert(X.to_pandas())
    if isinstance(X, np.ma.MaskedArray):
        return np.ma.filled(X.astype(float if X.dtype.kind in "biuf" else object), np.nan)
    if _has_named_fields(X):
        try:
            return pd.DataFrame({key: without_torch(X[key]) for key in X} if isinstance(X, Mapping) else X)
        except (ValueError, TypeError) as error:
            raise UnspurError(f"X cannot be read as a table: {error}. Give a data frame.") from error
    return _as_array(X)


def _has_named_fields(X: Any) -> bool:
    if isinstance(X, list | tuple):
        return len(X) > 0 and isinstance(X[0], Mapping)
    return isinstance(X, Mapping) or (isinstance(X, np.ndarray) and X.dtype.names is not None)


def _as_csr(X: Any) -> sparse.csr_matrix:
    _check_shape(X)
    matrix = X if isinstance(X, sparse.csr_matrix) else sparse.csr_matrix(X)
    if not matrix.has_canonical_format:
        matrix = matrix.copy()
        matrix.sum_duplicates()
    return matrix


def _as_array(X: Any) -> np.ndarray:
    if isinstance(X, list | tuple) and len(X) > 0 and isinstance(X[0], str):
        # As fixed-width strings, every text would take the room of the longest.
        return np.array(X, dtype=object)
    try:
        array = np.asarray(X)
    except ValueError as error:
        raise UnspurError("The rows of X differ in length. Give every row the same columns.") from error
    if array.dtype.kind in "SUT" and (array.ndim == 1 or isinstance(X, list | tuple)):
        # Read again, since numpy turns the numbers of a mixed list into strings.
        return np.asarray(X, dtype=object)
    return array


def _holds_text(values: Any) -> bool:
    if values.dtype != object:
        return False
    present = values[~pd.isna(values)]
    return all(isinstance(value, str | bytes) for value in present)


def _check_shape(table: Any) -> None:
    shape = table.shape
    if len(shape) == 0:
        found = type(table.item()).__name__
        raise UnspurError(f"X is a single {found}, not a table. Give a data frame, an array or a list.")
    if len(shape) > 2:
        raise UnspurError(
            f"X has {len(shape)} dimensions (shape={shape}), but a table has 2. "
            "Flatten each row with X.reshape(len(X), -1)."
        )
    if shape[0] == 0:
        raise UnspurError(f"X has 0 rows (shape={shape}). Give at least one.")
    if len(shape) == 1 and not _holds_text(table):
        raise UnspurError(
            f"X is a 1-D array of {shape[0]} values, which could be one row or one column. Reshape your "
            "data with X.reshape(-1, 1) if it is one column, or X.reshape(1, -1) if it is one row."
        )
    if len(shape) == 2 and shape[1] == 0:
        raise UnspurError(f"X has 0 feature(s) (shape={shape}) while a minimum of 1 is required.")


def _check_names(frame: pd.DataFrame) -> None:
    repeated = [repr(name) for name, count in Counter(map(str, frame.columns)).items() if count > 1]
    if repeated:
        raise UnspurError(
            f"More than one column is named {listing(repeated)}. Columns are found by name, "
            "so rename or drop the repeats."
        )


def warn_of_other_order(**arguments: Any) -> None:
    """Warn of each series or frame that has the first one's index in another order."""
    indexes = {}
    for name, value in arguments.items():
        parts = value.values() if isinstance(value, dict) else [value]
        for place, part in enumerate(parts):
            if isinstance(part, pd.Series | pd.DataFrame):
                indexes[name, place] = part.index
    if not indexes:
        return
    ((first, _), index), *others = indexes.items()
    for (name, _), other in others:
        if len(other) == len(index) and not other.equals(index) and other.isin(index).all():
            warn(
                f"{name} has the index of {first} in another order, but rows are paired by position. If the index "
                f"names the rows, pass {name}.loc[{first}.index]. If the positions are right, pass it without an index."
            )


def has_columns(features: Any) -> bool:
    """Whether the features are a table, and not images or a Dataset."""
    return getattr(features, "ndim", 3) <= 2


Predict = Callable[[Any], np.ndarray]  # from rows to a matrix of logits or values


def with_columns_of(rows: Table, donors: Table, positions: np.ndarray) -> Table:
    """The rows, with these columns taken from the donors."""
    if isinstance(rows, pd.DataFrame):
        mixed = rows.copy(deep=False)
        for at in positions.tolist():
            mixed.isetitem(at, pd.DataFrame(donors).iloc[:, at].array)
        return mixed
    is_taken = np.isin(np.arange(count_columns(rows)), positions)
    if isinstance(rows, np.ndarray):
        return np.where(is_taken, donors, rows)
    both = sparse.hstack([rows, donors], format="csr")
    return both[:, np.arange(len(is_taken)) + len(is_taken) * is_taken].sorted_indices()
