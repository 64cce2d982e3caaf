"""Turn the files of `unspur monitor` and `unspur adapt` into parts of a batch."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pandas as pd

from ..._data.categories import MISSING_MARKS, as_text
from ..._tables import ReadOptions, find_column
from ..._tables.names import name_key
from ..estimator import files_of, result_of, schema_of
from . import images, scored
from .images import ImageOptions
from .predictions import batches_for
from .tables import stream_features

Parts = Iterator[tuple[Any, pd.Series | None]]


@contextmanager
def parts_with(
    model: Any,
    data: list[Path],
    options: ReadOptions,
    where: ImageOptions,
    column: str | None,
    role: str | None,
) -> Iterator[Parts]:
    """The features as `predict` streams them, and one more column. Without a `role`, the data may lack it."""
    if column is None or images.takes_images(model) or schema_of(model).by_name is None:
        with batches_for(model, data, options, where, [column] if column and role else []) as batches:
            yield ((X, next((own.to_pandas() for own in kept.values()), None)) for X, kept in batches)
        return
    images.check_takes_tables(data, where)
    with stream_features(model, data, options, also=column) as rows:
        is_there = role is not None or name_key(column) in map(name_key, rows.names)
        name = find_column(column, rows.names, role or "column") if is_there else None
        yield ((X, None if name is None else X[name]) for X, _ in rows.batches)


@contextmanager
def labelled_parts(
    model: Any, data: list[Path], options: ReadOptions, where: ImageOptions, label: str | None
) -> Iterator[Parts]:
    """By default the label is the model's own, where the data has it."""
    own = files_of(model).get("label") or result_of(model).fit.held_out.label.name
    with parts_with(model, data, options, where, label or own, label and "label") as parts:
        yield ((X, None if y is None else _as_trained(model, y)) for X, y in parts)


def _as_trained(model: Any, y: pd.Series) -> pd.Series:
    # R and many exports write NA for a gap.
    gaps = MISSING_MARKS - {as_text(name).lower() for name in getattr(model, "classes_", ())}
    known = y.astype(object).dropna()
    known = known[~known.map(lambda cell: as_text(cell).lower() in gaps).astype(bool)]
    if hasattr(model, "classes_") and len(known):
        known = scored.spelled_as(known.infer_objects(), model.classes_.tolist(), None, "the model")
    return known.astype(object).reindex(y.index)
