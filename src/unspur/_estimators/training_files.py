"""How a model that `unspur fit` trained on files reads later rows the same way."""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any, TypedDict

import numpy as np
import pandas as pd
import pyarrow as pa

from .._data.categories import MISSING_LEVEL, CategoryColumn, as_level
from .._data.schema import Schema
from .._errors import listing, warn
from .._io.images import ImageFormat
from .._tables import ColumnFormat, ReadOptions, TableFormat
from .._tables.grid import Block, Grid, column_of, one_array
from .._tables.names import respelt
from .._tables.table_format import CategoryFormat
from .._tables.values.columns import read_as_trained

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
    time: str  # only if --time was given; `label` is then the event's column
    weight: str  # only if --weight was given
    image: str  # the column of paths; only a model of images has this key and the next
    image_format: ImageFormat


def later_format(files: TrainingFiles, schema: Schema) -> TableFormat | None:
    """How to read a later file: as the training files were written, with every category that the model knows."""
    return _later_format(files.get("table"), schema)


@lru_cache(maxsize=16)  # Every predict needs it. Records are frozen, and are hashed by identity.
def _later_format(trained: TableFormat | None, schema: Schema) -> TableFormat | None:
    table = trained or _implied_format(schema)
    if table is None:
        return None
    columns = dict(table.columns)
    for name, categories in schema.categories.items():
        if name in columns and columns[name].type == "text":
            levels = _levels(categories)
            # Prefer the training file's own spellings. Its format lists none if there were very many.
            spelt = columns[name].levels or tuple(level for level in levels if level != MISSING_LEVEL)
            columns[name] = CategoryFormat(
                **vars(replace(columns[name], levels=spelt)), blank_level=blank_level(levels)
            )
    return replace(table, columns=columns)


def blank_level(levels: Sequence[str]) -> str:
    """The category that an empty cell means: R's NA or the like, if training had that and no empty cell."""
    gaps = [level for level in levels if level in MISSING_TO_PANDAS]
    return gaps[0] if gaps and MISSING_LEVEL not in levels else MISSING_LEVEL


def _implied_format(schema: Schema) -> TableFormat | None:
    """How to read a file for a model that was fitted on a frame. Columns left without a type are guessed."""
    if schema.names is None:
        return None
    formats = {}
    for name, kind in zip(schema.names, schema.kinds or (), strict=False):
        if kind in ("number", "boolean"):
            formats[name] = ColumnFormat("number", binary=kind == "boolean")
        elif kind == "category":
            formats[name] = _format_of_levels(_levels(schema.categories[name]))
        elif kind == "date":
            formats[name] = ColumnFormat("date", zone=schema.zones[name] or "")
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


def as_trained(table: Any, reading: TrainingFiles, schema: Schema) -> Any:
    """Convert a frame's cells as the training files' were. Other input, or a model fitted in Python, needs none."""
    if not reading.get("table") or not isinstance(table, pd.DataFrame) or table.attrs.get(IS_AS_TRAINED):
        return table
    trained = later_format(reading, schema)
    assert trained is not None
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
    cells = []
    for name, known in formats.items():
        column = frame[name]
        if isinstance(known, CategoryFormat) and not is_from_our_reader:
            column = _with_lost_word(column, _levels(schema.categories[name]))
        cells.append(_as_arrow(column))
    block = Block(np.arange(len(frame)), cells)
    grid = Grid(
        "the table", list(formats), len(cells), lambda: [block], lambda row: f"row {table.index[row]}", ","
    )
    for name, values in read_as_trained(grid, formats, ReadOptions(missing=missing)).items():
        frame[name] = pd.Series(values).array
    return frame


def _needs_reading(column: pd.Series, known: ColumnFormat, missing: tuple[str, ...]) -> bool:
    if known.empty:
        return False
    if known.type == "number":
        has_codes = bool(missing or known.missing_ranges)
        return has_codes if column.dtype.kind in "iuf" else column.dtype.kind not in "bm"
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


def _levels(categories: CategoryColumn) -> tuple[str, ...]:
    """All the levels that the model knows, the commonest first."""
    return (*categories.levels, *categories.pooled)


def _with_lost_word(column: pd.Series, levels: tuple[str, ...]) -> pd.Series:
    """Restore a category such as `None` or `NA`, which pandas reads as missing."""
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


def _as_arrow(column: pd.Series) -> pa.Array:
    if isinstance(column.dtype, pd.PeriodDtype):
        column = column.dt.to_timestamp()
    if column.dtype == object or isinstance(column.dtype, pd.CategoricalDtype | pd.SparseDtype):
        return column_of(column.astype(object).where(column.notna(), None).tolist())
    return one_array(pa.array(column, from_pandas=True))
