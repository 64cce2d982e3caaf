"""One file's cells, as each format hands them over."""

import datetime
import json
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from ..._errors import UnspurError
from . import limits


@dataclass(frozen=True)
class Grid:
    source: str
    names: list[str] | None  # None where the file has no header.
    columns: list[pa.ChunkedArray]
    place: Callable[[int], str]
    separator: str | None = None

    def __post_init__(self) -> None:
        if not self.columns or not self.rows:
            raise no_rows(self.source)
        limits.check_shape(self.rows, len(self.columns), self.source)
        for column in self.columns:
            if column.type in (pa.string(), pa.large_string()) and column.nbytes > limits.LONGEST_CELL:
                lengths = pc.binary_length(column)
                if (longest := pc.max(lengths).as_py() or 0) > limits.LONGEST_CELL:
                    raise limits.cell_too_long(self.place(pc.index(lengths, longest).as_py()))

    @property
    def rows(self) -> int:
        return len(self.columns[0])


def no_rows(source: str) -> UnspurError:
    return UnspurError(f"{source} has no rows of data. Check that it was saved or exported whole.")


def chunked(array: pa.Array | pa.ChunkedArray) -> pa.ChunkedArray:
    return array if isinstance(array, pa.ChunkedArray) else pa.chunked_array([array])


def as_text(value: Any) -> str:
    """A cell of a typed file, as it would stand in a plain text file."""
    match value:
        case None:
            return ""
        case str():
            return value
        case float() if value.is_integer() and abs(value) < 2**53:
            return str(int(value))
        case datetime.datetime():
            return value.isoformat(" ").removesuffix(" 00:00:00")
        case list() | dict():
            return json.dumps(value, ensure_ascii=False, default=str)
    return str(value)


def column_of(values: Sequence[Any]) -> pa.ChunkedArray:
    """Python values as a column of their one type, or as text if they have several."""
    kinds = set(map(type, values)) - {type(None)}
    if kinds and (kinds <= {int, float} or kinds in ({bool}, {datetime.datetime})):
        # Whole numbers that no 64-bit type holds exactly are codes.
        with suppress(OverflowError, pa.ArrowInvalid):
            return chunked(pa.array(values))
    return chunked(pa.array([None if value is None else as_text(value) for value in values], pa.string()))
