"""Parquet as a grid: one file, or the folder in which Spark, Dask or Arrow write one table as many."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from ..._errors import UnspurError, listing
from ..._io.folders import entries_of
from .. import limits
from ..grid import Block, Grid, no_rows, place_in
from ..sources import File, block_bytes, damaged, expanded, load
from .nested import Named, spread, vector_lengths

SUFFIXES = (".parquet", ".parq", ".pq")
_NO_VALUE = "__HIVE_DEFAULT_PARTITION__"
# These table formats keep the files of deleted and replaced rows, and only their logs say which files are current.
_LOGS = {"_delta_log": "Delta Lake", ".hoodie": "Hudi", "metadata/*.metadata.json": "Iceberg"}
_BUFFER_BYTES = 2**16  # For each column. Without a buffer, a whole row group is read at once.


def read_parquet(file: File, is_transposed: bool = False) -> Grid:
    with _opened(file) as stored:
        about, schema = stored.metadata, stored.schema_arrow
        size = sum(about.row_group(group).total_byte_size for group in range(about.num_row_groups))
        n_rows, width = about.num_rows, about.num_columns
        file.check_shape(n_rows, width)
        limits.check_size(0 if file.is_streamed else size, f"Unpacked, {file.name}")
        if not n_rows or not width:
            raise no_rows(file.name)
        pandas_metadata = schema.pandas_metadata or {}
        empty = pa.RecordBatch.from_pylist([], schema)
    step = max(1, 4 * block_bytes(width) // max(8 * width, size // n_rows))

    def batches() -> Iterator[tuple[np.ndarray, list[Named]]]:
        first = 0
        with _opened(file) as stored:
            for batch in stored.iter_batches(step, use_threads=not file.is_streamed):
                batch.validate(full=True)
                yield np.arange(first, first + len(batch)) + 1, flat(batch, first)
                first += len(batch)

    def flat(batch: pa.RecordBatch, first: int) -> list[Named]:
        columns = _with_pandas_metadata(batch, pandas_metadata, first, n_rows, is_transposed)
        return [plain for name, column in columns for plain in _flattened(name, column)]

    def blocks() -> Iterator[Block]:
        for rows, columns in batches():
            yield Block(rows, [column for _, column in spread(columns, lengths, file.name)])

    has_lists = any(map(pa.types.is_nested, schema.types))
    lengths = vector_lengths(chain.from_iterable(columns for _, columns in batches())) if has_lists else {}
    with damaged(file.name, "Parquet"):
        names = [name for name, _ in spread(flat(empty, 0), lengths, file.name)]
    return Grid(file.name, names, len(names), blocks, place_in(file.name, "row"))


def _count_rows(file: File) -> int:
    with _opened(file) as stored:
        return int(stored.metadata.num_rows)


@contextmanager
def _opened(file: File) -> Iterator[Any]:
    import pyarrow.parquet as pq

    with damaged(file.name, "Parquet"), file.open() as stream:
        # Spark and Hive store times as INT96, which overflows in nanoseconds after the year 2262.
        yield pq.ParquetFile(
            stream, buffer_size=_BUFFER_BYTES, pre_buffer=False, coerce_int96_timestamp_unit="us"
        )


def _with_pandas_metadata(
    batch: pa.RecordBatch, metadata: dict[str, Any], first: int, n_rows: int, is_transposed: bool
) -> Iterator[Named]:
    """The columns, with pandas' periods and index restored.

    A named index becomes a column. An unnamed one is dropped, unless the table is transposed and it holds the names.
    """
    dtypes = {about.get("field_name"): str(about.get("numpy_type")) for about in metadata.get("columns", [])}
    index, columns = metadata.get("index_columns", []), []
    for name, column in zip(batch.schema.names, batch.columns, strict=True):
        is_period = dtypes.get(name, "").startswith("period[")
        columns.append((name, _period_starts(column, dtypes[name]) if is_period else column))
    for level in index:
        if isinstance(level, str):
            is_named = not level.startswith("__index_level_")
            if is_named or is_transposed:
                yield from ((level * is_named, column) for name, column in columns if name == level)
        elif level["name"] not in (None, *batch.schema.names):
            counted = range(level["start"], level["stop"], level["step"])
            if len(counted) == n_rows:
                yield str(level["name"]), pa.array(counted[first : first + len(batch)], pa.int64())
    yield from (named for named in columns if named[0] not in index)


def _period_starts(column: pa.Array, dtype: str) -> pa.Array:
    """pandas stores a Period as a count of months or days since 1970."""
    counts = pc.fill_null(column.cast(pa.int64()), np.iinfo(np.int64).min).to_numpy()  # That number is NaT.
    return pa.array(pd.PeriodIndex.from_ordinals(counts, freq=pd.PeriodDtype(dtype).freq).to_timestamp())


def _flattened(name: str, column: pa.Array) -> Iterator[Named]:
    """The column with dictionaries and string views decoded, or a column for each field if it is a struct."""
    kind = column.type
    if zone := getattr(kind, "tz", None):
        pd.Timestamp(0, tz=zone)  # An unknown zone raises here, where it is reported as a damaged file.
    if pa.types.is_dictionary(kind):
        yield from _flattened(name, column.cast(kind.value_type))
    elif pa.types.is_struct(kind):
        for field, inner in zip(kind, column.flatten(), strict=True):
            yield from _flattened(f"{name}.{field.name}", inner)
    else:
        yield name, column.cast(pa.string()) if pa.types.is_string_view(kind) else column


@dataclass(frozen=True)
class ParquetFolder:
    """The listing of a folder that holds one table. The reader takes it in place of the path, and lists no more."""

    path: str | os.PathLike[str]
    files: list[Path]  # with part 2 before part 10
    others: list[Path]  # the files that are not Parquet

    def __str__(self) -> str:
        return os.fspath(self.path)


def read_folder(folder: ParquetFolder, is_streamed: bool, notes: list[str]) -> list[Grid]:
    """A grid for each file that has rows."""
    if folder.others:
        notes.append(f"Left out {listing(sorted(folder.others), 3)}: only a folder's Parquet files are read.")
    files = {path: load(path, is_streamed) for path in folder.files}
    grids = [
        _with_partitions(read_parquet(file), path, folder.path)
        for path, file in files.items()
        if _count_rows(file)
    ]
    if not grids:
        raise no_rows(str(folder))
    return grids


def _with_partitions(grid: Grid, path: Path, folder: str | os.PathLike[str]) -> Grid:
    """The grid plus the partition columns in the file's path, such as `site=leeds`."""
    pairs = (name.split("=", 1) for name in path.relative_to(expanded(folder)).parts[:-1] if "=" in name)
    values = {unquote(key): None if value == _NO_VALUE else unquote(value) for key, value in pairs}
    return grid.with_constants(
        {name: value for name, value in values.items() if name not in (grid.names or [])}
    )


def parquet_folder(folder: str | os.PathLike[str]) -> ParquetFolder | None:
    """List the folder. None unless the path is a folder and most of its files are Parquet."""
    is_folder = os.fspath(folder) not in ("", "-") and os.path.isdir(expanded(folder))  # noqa: PTH112
    found = list(_visible_files(expanded(folder))) if is_folder else []
    paths = [path for path in found if path.suffix.lower() in SUFFIXES]
    if not paths or 2 * len(paths) < len(found) - sum(path.parent.name == "metadata" for path in found):
        return None
    folders = {path.parent.resolve() for path in paths}
    for parent in folders.union(*(each.parents for each in folders)):
        for pattern, system in _LOGS.items():
            if any(parent.glob(pattern)):
                raise UnspurError(
                    f"{folder} holds files of a {system} table, which include rows that were deleted or replaced. "
                    f"Export the current rows as plain Parquet, with a tool that reads {system}."
                )
    others = [path for path in found if path.suffix.lower() not in SUFFIXES]
    return ParquetFolder(folder, sorted(paths, key=_natural_key), others)


def _visible_files(folder: Path) -> Iterator[Path]:
    """The files below a folder, except hidden ones and markers such as _SUCCESS."""
    for entry in entries_of(folder):
        if not entry.name.startswith((".", "_")):
            yield from _visible_files(entry) if entry.is_dir() and not entry.is_symlink() else [entry]


def _natural_key(path: Path) -> list[str | int]:
    return [int(word) if at % 2 else word for at, word in enumerate(re.split(r"([0-9]+)", path.as_posix()))]
