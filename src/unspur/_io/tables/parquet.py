"""A Parquet file as a grid."""

from collections.abc import Iterator

import pyarrow as pa
import pyarrow.compute as pc

from . import limits
from .grid import Grid, chunked, column_of
from .names import numbered
from .sources import File, damaged

Named = tuple[str, pa.ChunkedArray]


def read_parquet(file: File) -> Grid:
    import pyarrow.parquet as pq

    with damaged(file.name, "Parquet"):
        stored = pq.ParquetFile(pa.BufferReader(file.content))
        about = stored.metadata
        limits.check_shape(about.num_rows, about.num_columns, file.name)
        size = sum(about.row_group(group).total_byte_size for group in range(about.num_row_groups))
        limits.check_size(size, f"Unpacked, {file.name}")
        table = stored.read()
        table.validate(full=True)
        columns = [plain for named in _with_index(table) for plain in _flattened(*named, file.name)]
    names, arrays = [name for name, _ in columns], [array for _, array in columns]
    return Grid(file.name, names, arrays, lambda row: f"row {row + 1} of {file.name}")


def _with_index(table: pa.Table) -> Iterator[Named]:
    """A named index of pandas was a column to whoever saved it; one with no name only counted rows."""
    index = (table.schema.pandas_metadata or {}).get("index_columns", [])
    for level in index:
        if isinstance(level, str) and level in table.column_names and not level.startswith("__index_level_"):
            yield level, table[level]
        elif isinstance(level, dict) and level["name"] not in (None, *table.column_names):
            counted = range(level["start"], level["stop"], level["step"])
            if len(counted) == len(table):
                yield str(level["name"]), chunked(pa.array(counted))
    yield from (
        named for named in zip(table.column_names, table.columns, strict=True) if named[0] not in index
    )


def _flattened(name: str, column: pa.ChunkedArray, source: str) -> Iterator[Named]:
    kind, types = column.type, pa.types
    if types.is_dictionary(kind):
        yield from _flattened(name, column.cast(kind.value_type), source)
    elif types.is_struct(kind):
        for field, inner in zip(kind, column.flatten(), strict=True):
            yield from _flattened(f"{name}.{field.name}", inner, source)
    elif length := _vector_length(column):
        limits.check_shape(len(column), length, source)
        for at, numbered_name in enumerate(numbered(length, name)):
            yield from _flattened(numbered_name, pc.list_element(column, at), source)
    elif types.is_nested(kind):
        yield name, column_of(column.to_pylist())
    else:
        yield name, column.cast(pa.string()) if types.is_string_view(kind) else column


def _vector_length(column: pa.ChunkedArray) -> int:
    """The one length of a column's lists of numbers, as embeddings have; 0 for any other column."""
    kind, types = column.type, pa.types
    if not (types.is_list(kind) or types.is_large_list(kind) or types.is_fixed_size_list(kind)):
        return 0
    lengths = pc.list_value_length(column).drop_null().unique()
    numeric = types.is_floating(kind.value_type) or types.is_integer(kind.value_type)
    return lengths[0].as_py() if numeric and len(lengths) == 1 else 0
