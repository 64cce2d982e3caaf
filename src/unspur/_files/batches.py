"""Turn the files of `unspur monitor` and `unspur adapt` into parts of a batch."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import pandas as pd

from .._data.categories import MISSING_MARKS, as_text
from .._errors import UnspurError, warn
from .._io.images import read_image_batches
from .._tables import ReadOptions, find_column
from .._tables.names import name_key
from . import images, scored
from .images import ImageOptions
from .messages import refuse
from .predictions import batches_for
from .tables import stream_features

Parts = Iterator[tuple[Any, pd.Series | None, pd.Series | None]]  # features, labels, and values of `by`
_Frames = Iterator[tuple[Any, pd.DataFrame]]  # features, and a frame with the other columns


def batch_parts(
    model: Any,
    data: list[Path],
    options: ReadOptions,
    where: ImageOptions,
    label: str | None,
    by: str | None = None,
    needs_label: bool = True,
) -> Parts:
    """The features as `predict` streams them. Unless a `label` is named and needed, the data may lack one."""
    needed = label if needs_label else None
    name = label or model.training_files_.get("label") or model.result_.label.name
    if images.takes_images(model) and images.are_images(data):
        refuse({"--label": None if needed == images.LABEL else needed}, "each image's subfolder is its label")
        listed = images.list_images(data, options, where)
        listed[images.LABEL] = _subfolder_labels(model, listed[images.LABEL])
        return _split(model, _with_pixels(model, listed[images.IMAGE], listed), images.LABEL, False, by)
    if images.takes_images(model):
        reading, paths = images.read_image_table(model, data, options, where, [by] if by else [])
        return _split(model, _with_pixels(model, paths, reading.frame), name, bool(needed), by)
    if model.result_.schema.by_name is None:
        batches = batches_for(model, data, options, where, [each for each in (needed, by) if each])
        frames = (
            (X, pd.DataFrame({key: own.to_pandas() for key, own in kept.items()})) for X, kept in batches
        )
        return _split(model, frames, name, bool(needed), by)
    images.check_takes_tables(data, where)
    rows = stream_features(model, data, options, also=[name, by] if by else [name])
    # Among all the file's names, so that a misspelt one gets the nearest.
    for wanted, role in ((needed, "label"), (by, "column of batches")):
        if wanted:
            find_column(wanted, rows.names, role)
    is_feature = not label and name in (model.result_.schema.by_name or ())
    return _split(model, ((X, X) for X, _ in rows.batches), "" if is_feature else name, bool(needed), by)


def _with_pixels(model: Any, paths: pd.Series, table: pd.DataFrame) -> _Frames:
    start = 0
    for pixels in read_image_batches(paths.tolist(), model.training_files_["image_format"]):
        yield pixels, table.iloc[start : start + len(pixels)]
        start += len(pixels)


def _split(model: Any, frames: _Frames, label: str, is_needed: bool, by: str | None) -> Parts:
    for X, others in frames:
        y = None
        if is_needed or name_key(label) in map(name_key, others.columns):
            y = others[find_column(label, others.columns, "label")]
            # Labels that nobody named are handed on as they are, for the command to refuse or pass over.
            with suppress(*() if is_needed else (UnspurError,)):
                y = _as_trained(model, y)
        yield X, y, None if by is None else others[find_column(by, others.columns, "column of batches")]


def _subfolder_labels(model: Any, names: pd.Series) -> pd.Series | None:
    """Subfolders of new images may as well be named for days or patients."""
    with suppress(UnspurError):
        if hasattr(model, "classes_"):
            return _as_trained(model, names)
    if names.notna().any():
        warn("The subfolders are not all named for the model's classes, so the images count as unlabelled.")
    return None


def _as_trained(model: Any, y: pd.Series) -> pd.Series:
    # R and many exports write NA for a gap.
    gaps = MISSING_MARKS - {as_text(name).lower() for name in getattr(model, "classes_", ())}
    known = y.astype(object).dropna()
    known = known[~known.map(lambda cell: as_text(cell).lower() in gaps).astype(bool)]
    if hasattr(model, "classes_") and len(known):
        known = scored.spelled_as(known.infer_objects(), model.classes_.tolist(), None, "the model")
    return known.astype(object).reindex(y.index)
