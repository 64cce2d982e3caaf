"""How a model that `unspur fit` trained on files reads later rows the same way."""

from collections.abc import Mapping
from typing import Any, TypedDict

import numpy as np
import pandas as pd
import pyarrow as pa

from .._data.categories import MISSING_LEVEL, CategoryColumn, as_level
from .._data.dates import DateColumn
from .._data.encoder import Part as EncodedPart
from .._data.schema import Schema
from .._errors import listing, warn
from .._io.images import ImageFormat
from .._tables import TableFormat
from .._tables.grid import chunked, column_of
from .._tables.names import respelt
from .._tables.values import ColumnFormat, Part, ValueOptions, read_columns
from .._tables.values.words import WORDS

# The key of `attrs` that marks a frame which the reader has typed for the model already.
IS_AS_TRAINED = "is_as_trained"
# The words that `pandas.read_csv` documents as missing, and that we keep as categories.
MISSING_TO_PANDAS = frozenset(["NA", "N/A", "n/a", "#N/A", "<NA>", "None", "NULL", "null", "NaN", "nan"])


class TrainingFiles(TypedDict, total=False):
    """A model file's "reading", whose keys are part of the format. It is empty after a fit in Python."""

    table: TableFormat | None  # None for folders of images, and on a cluster
    missing: tuple[str, ...]  # the marks of --missing
    label: str
    nuisance: list[str]
    nuisance_from: str | None  # as it was typed
    group: str | None
    image: str  # the column of paths; only a model of images has this key and the next
    image_format: ImageFormat


def implied_format(schema: Schema, parts: Mapping[str, EncodedPart]) -> TableFormat | None:
    """How to read a file for a model that was fitted on a frame. Columns left without a type are guessed."""
    if schema.names is None:
        return None
    levels, formats = _levels(parts), {}
    for name, kind in zip(schema.names, schema.kinds or (), strict=False):
        if kind in ("number", "boolean"):
            formats[name] = ColumnFormat("number", binary=kind == "boolean")
        elif kind == "category":
            formats[name] = _format_of_levels(levels[name])
        elif isinstance(dates := parts.get(name), DateColumn):
            formats[name] = ColumnFormat("date", zone=dates.zone or "")
        elif kind != "duration":
            formats[name] = ColumnFormat("text")
    return TableFormat(tuple(schema.given_names), True, formats)


def _format_of_levels(levels: tuple[str, ...]) -> ColumnFormat:
    """Categories that were numbers or booleans are read as such, so that 2,5 and TRUE find their levels."""
    present = tuple(level for level in levels if level != MISSING_LEVEL)
    if set(present) <= {"0", "1"}:
        return ColumnFormat("boolean")
    numbers = pd.to_numeric(pd.Series(present), errors="coerce")
    if numbers.notna().all() and tuple(map(as_level, numbers.tolist())) == present:
        return ColumnFormat("number")
    return ColumnFormat("text", levels=present)


def as_trained(table: Any, reading: TrainingFiles, schema: Schema, parts: Mapping[str, EncodedPart]) -> Any:
    """Anything but a frame, and anything for a model that was fitted in Python, stays as it is."""
    trained = reading.get("table")
    if trained is None or not isinstance(table, pd.DataFrame) or table.attrs.get(IS_AS_TRAINED):
        return table
    names, missing = schema.names or (), tuple(reading.get("missing", ()))
    if not all(isinstance(name, str) for name in table.columns):
        return table
    frame = table.set_axis(respelt(list(table.columns), names), axis="columns")
    formats = {name: trained.columns[name] for name in names if name in frame and name in trained.columns}
    is_from_our_reader = "guesses" in table.attrs
    if not is_from_our_reader:
        _warn_of_lost_thousands(frame, formats)
    formats = {name: known for name, known in formats.items() if _needs_reading(frame[name], known, missing)}
    if not formats:
        return frame
    levels, cells = _levels(parts), {}
    for name, known in formats.items():
        column = frame[name]
        if known.type == "text" and name in levels:
            column = _with_codes(column, known.levels or levels[name])
            if not is_from_our_reader:
                column = _with_lost_word(column, levels[name])
        cells[name] = _as_arrow(column)
    part = Part(cells, lambda row: f"row {table.index[row]}", ",")
    typed = read_columns([part], ValueOptions(missing=missing), {}, formats).frame
    for name in formats:
        frame[name] = typed[name].array
    return frame


def _needs_reading(column: pd.Series, known: ColumnFormat, missing: tuple[str, ...]) -> bool:
    if known.empty:
        return False
    if known.type == "number":
        return bool(missing) if column.dtype.kind in "iuf" else column.dtype.kind not in "bm"
    return not (known.type == "boolean" and column.dtype.kind == "b")


def _warn_of_lost_thousands(frame: pd.DataFrame, formats: dict[str, ColumnFormat]) -> None:
    for name, known in formats.items():
        if known.grouped and known.decimal == "," and frame[name].dtype.kind == "f":
            sizes = frame[name].dropna().abs()
            if (sizes < 1000).all() and (sizes != sizes.round(2)).any():
                warn(
                    f"In training, a point set off the thousands of {name!r}, but here it seems to have been read as "
                    "a decimal mark, so that 1.250 is 1.25. Read the file with unspur.read_table."
                )


def _levels(parts: Mapping[str, EncodedPart]) -> dict[str, tuple[str, ...]]:
    """Of each column that the model takes as categories, the commonest first."""
    return {
        name: (*part.levels, *part.pooled) for name, part in parts.items() if isinstance(part, CategoryColumn)
    }


def _with_codes(column: pd.Series, levels: tuple[str, ...]) -> pd.Series:
    """The texts that were read as numbers or booleans: 7 was `007`, and True was `Y`."""
    if pd.api.types.infer_dtype(column) == "string":
        return column
    texts_of: dict[float, list[str]] = {}
    for level, number in zip(levels, pd.to_numeric(np.array(levels, object), errors="coerce"), strict=True):
        if not np.isnan(value := float(WORDS.get(level.lower(), number))):
            texts_of.setdefault(value, []).append(level)
    cells = column.astype(object)
    found = {cell: texts_of[cell] for cell in cells.dropna().unique() if cell in texts_of}
    if unclear := [" or ".join(map(repr, texts)) for texts in found.values() if len(texts) > 1]:
        warn(
            f"Column {column.name!r} was text in training, and its numbers could be {listing(unclear, 3)}. Each was "
            "taken for the commonest. Read that column as text."
        )
    return cells.map(lambda cell: found[cell][0] if cell in found else cell)


def _with_lost_word(column: pd.Series, levels: tuple[str, ...]) -> pd.Series:
    """pandas reads a category such as `None` or `NA` as a gap."""
    words = [level for level in levels if level in MISSING_TO_PANDAS]
    if not words or not column.hasnans or column.isin(words).any():
        return column
    meant = next(level for level in levels if level == MISSING_LEVEL or level in words)
    warn(
        f"Column {column.name!r} has gaps, and in training it had the category {listing(map(repr, words))}, which "
        f"pandas reads as a gap. They were taken as {repr(meant) if meant else 'missing'}. To tell the two apart, "
        "read the file with unspur.read_table, or with keep_default_na=False."
    )
    return column.astype(object).where(column.notna(), meant)


def _as_arrow(column: pd.Series) -> pa.ChunkedArray:
    if isinstance(column.dtype, pd.PeriodDtype):
        column = column.dt.to_timestamp()
    if column.dtype == object or isinstance(column.dtype, pd.CategoricalDtype | pd.SparseDtype):
        return column_of(column.astype(object).where(column.notna(), None).tolist())
    return chunked(pa.array(column, from_pandas=True))
