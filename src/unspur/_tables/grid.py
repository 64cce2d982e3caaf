"""The `Grid`: one file's cells, in the form that every format's reader returns."""

import datetime
import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .._errors import UnspurError
from . import limits

# With NUL, Ctrl-Z and the zero-width characters, which exports and pasting leave around a value.
SPACES = "".join(filter(str.isspace, map(chr, range(0x3001)))) + "\0\x1a\u200b\u200e\u200f\ufeff"

Place = Callable[[int], str]  # Names a row for a message, as in "line 7 of visits.csv".


class Block(NamedTuple):
    """Some rows of a file."""

    rows: np.ndarray  # The row numbers, in increasing order, as the grid's `place` takes them.
    columns: list[pa.Array]

    @classmethod
    def joined(cls, blocks: Sequence["Block"]) -> "Block":
        if len(blocks) == 1:
            return blocks[0]
        columns = zip(*(block.columns for block in blocks), strict=True)
        return cls(np.concatenate([block.rows for block in blocks]), list(map(pa.concat_arrays, columns)))

    def take(self, chosen: np.ndarray) -> "Block":
        """The rows at these increasing positions. Consecutive rows are not copied."""
        if len(chosen) and chosen[-1] - chosen[0] == len(chosen) - 1:
            return Block(self.rows[chosen], [column.slice(chosen[0], len(chosen)) for column in self.columns])
        return Block(self.rows[chosen], [column.take(chosen) for column in self.columns])


class Coding(NamedTuple):
    """What a file of Stata, SAS or SPSS says about the codes of one column."""

    labels: Mapping[str, str]  # By the code, as text.
    missing_codes: tuple[str, ...] = ()
    missing_ranges: tuple[tuple[float, float], ...] = ()


@dataclass(frozen=True)
class Grid:
    """A file's cells before their types are known, with the means to read them a block at a time."""

    source: str
    names: list[str] | None  # None where the file has no header.
    width: int
    blocks: Callable[[], Iterable[Block]]  # Each call is a pass over the file.
    place: Place
    separator: str | None = None  # Only delimited text has one. Other formats can store true numbers.
    positions: Sequence[int] = ()  # The columns' original positions, if empty ones were dropped.
    is_transposed: bool = False
    codings: Mapping[int, Coding] = field(default_factory=dict)  # By the column's position.
    has_1960_epoch: bool = False  # Whether day numbers start in 1960, as in Stata and SAS.

    @classmethod
    def of(cls, source: str, names: list[str] | None, block: Block, unit: str = "row") -> "Grid":
        """A grid that is in memory."""
        if not block.columns or not len(block.rows):
            raise no_rows(source)
        limits.check_shape(len(block.rows), len(block.columns), source)
        return cls(source, names, len(block.columns), lambda: [block], place_in(source, unit))

    def with_constants(self, texts: Mapping[str, str | None]) -> "Grid":
        """With more columns, each of which has one text in all rows."""

        def blocks() -> Iterator[Block]:
            for rows, columns in self.blocks():
                added = (pa.repeat(pa.scalar(text, pa.string()), len(rows)) for text in texts.values())
                yield Block(rows, [*columns, *added])

        return replace(
            self, names=[*(self.names or []), *texts], width=self.width + len(texts), blocks=blocks
        )


def place_in(source: str, unit: str) -> Place:
    return lambda number: f"{unit} {number} of {source}"


def no_rows(source: str) -> UnspurError:
    return UnspurError(f"{source} has no rows of data. Check that it was saved or exported whole.")


def holds_strings(column: pa.Array | pa.ChunkedArray) -> bool:
    return bool(pa.types.is_string(column.type) or pa.types.is_large_string(column.type))


def holds_times(column: pa.Array) -> bool:
    return bool(pa.types.is_timestamp(column.type) or pa.types.is_date(column.type))


def as_times(column: pa.Array) -> pa.Array:
    """The times in microseconds. Those outside the years 1 to 9999, such as a database's "infinity", become missing."""
    times = column.to_numpy(zero_copy_only=False)
    days = times.astype("datetime64[D]")
    is_on_calendar = (days >= np.datetime64("0001-01-01")) & (days <= np.datetime64("9999-12-31"))
    kind = pa.timestamp("us", getattr(column.type, "tz", None))
    return pa.array(times.astype("datetime64[us]"), kind, mask=~is_on_calendar)


def buffers(texts: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    """The offsets and the bytes of an Arrow string array, as NumPy arrays."""
    _, offset_buffer, data = texts.buffers()
    width = np.dtype(np.int64 if pa.types.is_large_string(texts.type) else np.int32)
    if not len(texts) or data is None:
        return np.zeros(len(texts) + 1, width), np.empty(0, np.uint8)
    offsets = np.frombuffer(offset_buffer, width, len(texts) + 1, width.itemsize * texts.offset)
    content = np.frombuffer(data, np.uint8)[offsets[0] : offsets[-1]]
    return offsets - offsets[0] if offsets[0] else offsets, content


def as_text(value: Any) -> str:
    """A cell of a typed file, as it would stand in a plain text file."""
    match value:
        case None:
            return ""
        case str():
            return value
        case bytes():
            return value.decode(errors="backslashreplace")
        case float() if value.is_integer() and abs(value) < 2**53:
            return str(int(value))
        case datetime.datetime():
            return value.isoformat(" ").removesuffix(" 00:00:00")
        case datetime.timedelta() if 0 <= value.total_seconds() < 86_400:
            return str((datetime.datetime.min + value).time())
        case list() | dict():
            return json.dumps(value, ensure_ascii=False, default=str)
    return str(value)


def as_texts(column: pa.Array) -> pa.Array:
    """A column as strings, with nulls for its missing values."""
    if holds_strings(column):
        return column
    if pa.types.is_integer(column.type) or pa.types.is_null(column.type):
        return column.cast(pa.string())
    if pa.types.is_boolean(column.type):
        return pc.if_else(column, "True", "False")
    cells = (as_times(column) if holds_times(column) else column).to_pylist()
    return pa.array(
        [None if cell is None or cell != cell else as_text(cell) for cell in cells], pa.large_string()
    )


def column_of(values: Sequence[Any]) -> pa.Array:
    """Python values as a column of their one type, or as text if they have several."""
    kinds = set(map(type, values)) - {type(None)}
    if kinds <= {int, float} or kinds in ({bool}, {datetime.datetime}, {datetime.timedelta}):
        # Whole numbers that no 64-bit type holds exactly are codes.
        with suppress(OverflowError, pa.ArrowInvalid):
            return pa.array(values)
    return pa.array([None if value is None else as_text(value) for value in values], pa.large_string())


def one_array(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    if isinstance(column, pa.ChunkedArray):
        return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
    return column


def transposed(grid: Grid, has_header: bool) -> Grid:
    """The transposed grid, as text. The old names become the first column, whose cells `has_header` makes the names."""
    parts = [[pa.array([name], pa.large_string()) for name in grid.names]] if grid.names else []
    for block in grid.blocks():
        parts.append([as_texts(column).cast(pa.large_string()) for column in block.columns])
        limits.check_shape(
            grid.width, sum(len(part[0]) for part in parts), f"Turned on its side, {grid.source}"
        )
    lines = list(map(pa.concat_arrays, zip(*parts, strict=True)))
    names = [name or "" for name in lines.pop(0).to_pylist()] if has_header else None
    if not lines:
        raise no_rows(grid.source)
    cells = pa.concat_arrays(lines)
    cells = cells.take(np.arange(len(cells)).reshape(len(lines), -1).T.ravel())
    columns = [cells.slice(start, len(lines)) for start in range(0, len(cells), len(lines))]
    numbers = np.array(grid.positions or range(grid.width))[int(has_header) :] + 1
    table = Grid.of(grid.source, names, Block(numbers, columns), "column")
    return replace(table, separator=grid.separator, is_transposed=True)
