"""A Parquet file as a grid, and the folders in which Spark, Dask and Arrow write one table."""

import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from .._errors import UnspurError
from . import limits
from .grid import Grid, Piece, chunked, column_of, no_rows
from .names import numbered
from .sources import File, damaged

Named = tuple[str, pa.ChunkedArray]
_BUFFER = 2**16  # For each column. Without one, a whole row group is read at once.

SUFFIXES = (".parquet", ".parq", ".pq")
_NO_VALUE = "__HIVE_DEFAULT_PARTITION__"


def read_parquet(file: File, is_turned: bool = False) -> Grid:
    with damaged(file.name, "Parquet"):
        with file.open() as stream:
            stored = _opened(stream)
            about, schema = stored.metadata, stored.schema_arrow
        size = sum(about.row_group(group).total_byte_size for group in range(about.num_row_groups))
        rows, width = about.num_rows, about.num_columns
        limits.check_shape(rows if file.store.is_whole else 1, width, file.name)
        if file.store.is_whole:
            limits.check_size(size, f"Unpacked, {file.name}")
        if not rows or not width:
            raise no_rows(file.name)
        step = max(1, file.store.block_for(width) // max(8 * width, size // rows))
        tables = file.store.repeatable(lambda: _tables(file, min(step, rows)))
        lengths = _vector_lengths(tables() if any(map(pa.types.is_nested, schema.types)) else ())

        def named(table: pa.Table, first: int) -> list[Named]:
            columns = (
                plain
                for named in _with_index(_with_dates(table), first, rows, is_turned)
                for plain in _plain(*named)
            )
            with damaged(file.name, "Parquet"):
                return [one for name, column in columns for one in _spread(name, column, lengths, file.name)]

        names = [name for name, _ in named(schema.empty_table(), 0)]

    def pieces() -> Iterator[Piece]:
        count = 0
        for table in tables():
            columns = [column for _, column in named(table, count)]
            yield Piece(np.arange(count, count := count + len(table)), columns)

    return Grid(file.name, names, len(names), rows, pieces, lambda row: f"row {row + 1} of {file.name}")


def count_rows(file: File) -> int:
    with damaged(file.name, "Parquet"), file.open() as stream:
        return int(_opened(stream).metadata.num_rows)


def _opened(stream: Any) -> Any:
    import pyarrow.parquet as pq

    return pq.ParquetFile(stream, buffer_size=_BUFFER, pre_buffer=False)


def _tables(file: File, rows: int) -> Iterator[pa.Table]:
    native = pa.BufferReader(file.stored) if isinstance(file.stored, bytes) else file.open()
    with damaged(file.name, "Parquet"), native:
        stored = _opened(native)
        batches = (pa.Table.from_batches([batch]) for batch in stored.iter_batches(rows, use_threads=False))
        for table in [stored.read()] if file.store.is_whole else batches:
            table.validate(full=True)
            yield table


def _with_dates(table: pa.Table) -> pa.Table:
    """pandas stores a Period as a count of months or days since 1970. Each becomes the time at which it starts."""
    for about in (table.schema.pandas_metadata or {}).get("columns", []):
        name, dtype = about.get("field_name"), str(about.get("numpy_type"))
        if dtype.startswith("period[") and name in table.column_names:
            counts = pc.fill_null(table[name].cast(pa.int64()), np.iinfo(np.int64).min)  # which is NaT
            starts = pd.PeriodIndex.from_ordinals(
                counts.to_numpy(), freq=pd.PeriodDtype(dtype).freq
            ).to_timestamp()
            table = table.set_column(table.column_names.index(name), name, pa.array(starts))
    return table


def _with_index(table: pa.Table, first: int, rows: int, is_turned: bool) -> Iterator[Named]:
    """A named index of pandas was a column to whoever saved it; one with no name only counted rows, or names genes."""
    index = (table.schema.pandas_metadata or {}).get("index_columns", [])
    for level in index:
        if isinstance(level, str) and level in table.column_names and not level.startswith("__index_level_"):
            yield level, table[level]
        elif is_turned and level in table.column_names:
            yield "", table[level]
        elif isinstance(level, dict) and level["name"] not in (None, *table.column_names):
            counted = range(level["start"], level["stop"], level["step"])
            if len(counted) == rows:
                yield str(level["name"]), chunked(pa.array(counted[first : first + len(table)], pa.int64()))
    yield from (
        named for named in zip(table.column_names, table.columns, strict=True) if named[0] not in index
    )


def _plain(name: str, column: pa.ChunkedArray) -> Iterator[Named]:
    """Without dictionaries and views, and with a column for each field of a struct."""
    kind = column.type
    if pa.types.is_dictionary(kind):
        yield from _plain(name, column.cast(kind.value_type))
    elif pa.types.is_struct(kind):
        for field, inner in zip(kind, column.flatten(), strict=True):
            yield from _plain(f"{name}.{field.name}", inner)
    else:
        yield name, column.cast(pa.string()) if pa.types.is_string_view(kind) else column


def _vector_lengths(tables: Iterable[pa.Table]) -> dict[str, int]:
    """The columns that hold lists of numbers of one length, as embeddings do."""
    found: dict[str, set[int]] = {}
    for table in tables:
        for named in zip(table.column_names, table.columns, strict=True):
            for name, column in _plain(*named):
                if _holds_lists_of_numbers(column.type):
                    found.setdefault(name, set()).update(
                        pc.list_value_length(column).drop_null().unique().to_pylist()
                    )
    return {name: lengths.pop() for name, lengths in found.items() if len(lengths) == 1}


def _holds_lists_of_numbers(kind: pa.DataType) -> bool:
    types = pa.types
    is_list = types.is_list(kind) or types.is_large_list(kind) or types.is_fixed_size_list(kind)
    return is_list and (types.is_floating(kind.value_type) or types.is_integer(kind.value_type))


def _spread(name: str, column: pa.ChunkedArray, lengths: dict[str, int], source: str) -> Iterator[Named]:
    if length := lengths.get(name):
        limits.check_shape(len(column), length, source)
        for at, numbered_name in enumerate(numbered(length, name)):
            yield numbered_name, pc.list_element(column, at)
    else:
        yield name, column_of(column.to_pylist()) if pa.types.is_nested(column.type) else column


def parquet_files(folder: str | os.PathLike[str]) -> list[Path]:
    """The files with part 2 before part 10. None unless the path is a folder, and most files in it are Parquet."""
    files, others = _sorted_out(folder)
    return files if len(files) >= len(others) else []


def other_files(folder: str | os.PathLike[str]) -> list[Path]:
    return _sorted_out(folder)[1]


def partition_values(file: Path, folder: str | os.PathLike[str]) -> dict[str, str | None]:
    """The columns that folders such as `site=leeds` stand for."""
    folders = file.relative_to(os.path.expanduser(folder)).parts[:-1]  # noqa: PTH111
    pairs = (name.split("=", 1) for name in folders if "=" in name)
    return {unquote(key): None if value == _NO_VALUE else unquote(value) for key, value in pairs}


def _sorted_out(folder: str | os.PathLike[str]) -> tuple[list[Path], list[Path]]:
    root = Path(os.path.expanduser(folder))  # noqa: PTH111
    is_folder = os.fspath(folder) not in ("", "-") and os.path.isdir(root)  # noqa: PTH112
    found: tuple[list[Path], list[Path]] = [], []
    for file in _visible_files(root) if is_folder else ():
        found[file.suffix.lower() not in SUFFIXES].append(file)
    return sorted(found[0], key=_natural_key), found[1]


def _visible_files(folder: Path) -> Iterator[Path]:
    """Without the writers' own notes, such as _SUCCESS."""
    try:
        entries = [entry for entry in folder.iterdir() if not entry.name.startswith((".", "_"))]
    except OSError as error:
        raise UnspurError(
            f"The folder {folder} cannot be read ({error.strerror}). Check its permissions."
        ) from error
    for entry in entries:
        yield from _visible_files(entry) if entry.is_dir() and not entry.is_symlink() else [entry]


def _natural_key(path: Path) -> list[str | int]:
    return [int(word) if at % 2 else word for at, word in enumerate(re.split(r"([0-9]+)", path.as_posix()))]
