"""Open a command's files: tables or images, with or without a model, on this machine or on a cluster.

`open_files` gives all the rows at once, and `stream_files` gives a model's inputs a batch at a time.
"""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from enum import Enum, auto
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from .._errors import UnspurError, listing, require, warn
from .._estimators.base import BaseNuRD, settings_of
from .._io.dicom import is_dicom
from .._io.images import read_image_batches
from .._monitor.sites import nuisance_names
from .._tables import Reading, TableFormat, find_column
from .._tables.options import LABEL_TYPE
from .._tables.reader import Arrays
from .._tables.stack import valid_text
from .cluster import read_on_cluster
from .image_columns import ImageColumns
from .images import (
    IMAGE,
    LABEL,
    find_image_column,
    image_paths,
    labelled_images,
    list_images,
    refuse_label_column,
    takes_images,
)
from .inputs import Files, ImageOptions
from .labels import classes_of, partial_labels, subfolder_labels, trained_label
from .roles import Roles, absent_columns, has_column
from .tables import read_in_batches, read_whole


class UseImages(Enum):
    """When the images that a table's column names are opened. With a model, the model decides."""

    ALWAYS = auto()  # A table without such a column is an error.
    IF_FOUND = auto()
    IF_READABLE = auto()  # If they cannot be opened, the table is used alone, with a warning.
    IF_NEEDED = auto()  # Only if an option asks for them, or a role names a column that the table lacks.


@dataclass(frozen=True)
class Dataset:
    """All the rows of a command's files, including those without a label."""

    table: pd.DataFrame  # For images, the column `roles.image` holds paths that can be opened from here.
    roles: Roles  # in the table's own spelling
    format: TableFormat | None  # None for folders of images, and on a cluster
    images: ImageColumns | None = None
    added: Sequence[str] = ()  # the columns that were made from the image files
    on_cluster: Any = None  # a Dask data frame, of which `table` then has only the first rows


class Batch(NamedTuple):
    X: pd.DataFrame | np.ndarray  # what the model predicts from
    table: pd.DataFrame  # the same rows, with any other columns that were asked for
    kept: Arrays  # the columns that are kept as written


LabelledBatch = tuple[
    pd.DataFrame | np.ndarray, pd.Series | pd.DataFrame | None, pd.Series | None, pd.DataFrame
]


def open_files(
    files: Files,
    roles: Roles,
    model: BaseNuRD | None = None,
    *,
    use_images: UseImages = UseImages.IF_FOUND,
    optional: Sequence[str] = (),
    label_type: str = LABEL_TYPE,
    client: Any = None,
) -> Dataset:
    """Read the files, find the images if there are any, and find the column for each role.

    The `optional` columns are read, or made from the images, if the data has them. With a Dask `client`, the
    rows stay on its cluster.
    """
    _check_suits_model(files, model)
    if not roles.label and (client is not None or not files.are_images):
        if model is None:
            raise UnspurError("This command needs a label. Name its column with --label.")
        roles = replace(roles, label=trained_label(model))
    if client is not None:
        frame, first_rows, roles = read_on_cluster(client, files, roles)
        return Dataset(first_rows, roles, None, on_cluster=frame)
    if files.are_images:
        table = labelled_images(files, roles)
        roles, table_format, paths = replace(roles, label=LABEL), None, table[IMAGE]
    else:
        types = dict.fromkeys([roles.label, *roles.predictions], label_type)
        reading = read_whole(files, model, [*roles.set_aside, *optional], types=types, dropped=roles.drop)
        table, table_format = reading.frame, reading.format
        if model is None:
            paths = _find_paths(reading, files, roles, use_images)
        else:
            paths = _paths_for_model(reading, files, model, roles.named) if takes_images(model) else None
    if paths is None:
        return Dataset(table, roles.found_in(table.columns), table_format)

    images, name = ImageColumns(paths), str(paths.name)
    whole = images.added_to(table.assign(**{name: paths}), roles, optional)
    # `scan` may advise dropping a DICOM tag. One that was not made into a column needs no dropping.
    drop = [name for name in roles.drop if has_column(whole.columns, name) or not images.source_of(name)]
    roles = replace(roles, image=name, drop=drop).found_in(whole.columns)
    return Dataset(whole, roles, table_format, images, list(whole.columns[table.shape[1] :]))


def stream_files(
    files: Files, model: BaseNuRD, keep: Sequence[str] = (), columns: Sequence[str] = ()
) -> tuple[Sequence[str], Iterator[Batch]]:
    """The names of all the data's columns, and its rows in batches. Errors in a table come before any batch.

    Each batch has those of `columns` that exist, and the columns to `keep` as written.
    """
    _check_suits_model(files, model)
    if not takes_images(model):
        rows = read_in_batches(files, model, columns, keep)
        return rows.names, (Batch(frame, frame, kept) for frame, kept in rows.batches)
    if files.are_images:
        table = list_images(files)
        names = [IMAGE, *(find_column(word, table.columns) for word in keep)]
        paths, kept = table[IMAGE], {name: _as_written(table[name]) for name in names}
        if LABEL in columns:
            table[LABEL] = subfolder_labels(table[LABEL], classes_of(model))
    else:
        reading = read_whole(files, model, columns, keep=keep)
        table, paths, kept = reading.frame, _paths_for_model(reading, files, model, columns), reading.verbatim
    return list(table.columns), _image_batches(model, paths, table, kept)


def stream_labelled(
    files: Files,
    model: BaseNuRD,
    label: str | None,
    by: str | None = None,
    needs_label: bool = True,
    others: Sequence[str] = (),
    time: str | None = None,
) -> Iterator[LabelledBatch]:
    """Batches of features, labels and values of the column `by`, with a table that has the nuisance if the data does.

    A missing label column is an error only if `label` names it and `needs_label` is set. Otherwise the labels are None.
    The table also has the columns `others`, which must exist.
    """
    needed, name = label if needs_label else None, label or trained_label(model)
    if time and settings_of(model).horizon is None:
        raise UnspurError("--time is for a model that was fitted with a horizon. Leave it out.")
    others, time = [*others, *filter(None, [time])], time or model.training_files_.get("time")
    features = () if takes_images(model) else model.result_.schema.by_name
    if takes_images(model) and files.are_images:
        refuse_label_column(needed)
        needed, name = None, LABEL
    elif not label and name in (features or ()):
        name = ""
    if features is None:
        # A model without feature names needs exactly its own columns, so the others are read apart, as text.
        names, batches = stream_files(files, model, keep=list(filter(None, [needed, by, *others])))
        batches = (batch._replace(table=pa.table(batch.kept).to_pandas()) for batch in batches)
    else:
        names, batches = stream_files(
            files, model, columns=list(filter(None, [name, time, by, *others, *nuisance_names(model)]))
        )
    if needed:
        find_column(needed, names, "label")
    for other in others:
        find_column(other, names)
    by = by and find_column(by, names, "column of batches")
    if time and has_column(names, name):
        if has_column(names, time):
            return _with_times(batches, find_column(name, names), find_column(time, names), by)
        warn(f"The events in {name!r} were not used, since the data lacks their times, {time!r}. See --time.")
        name = needed = ""
    return (
        (X, _labels_in(table, name, model, bool(needed)), table[by] if by else None, table)
        for X, table, _ in batches
    )


def _with_times(batches: Iterable[Batch], event: str, time: str, by: str | None) -> Iterator[LabelledBatch]:
    """All the rows in one batch, since censoring is estimated from all of them."""
    if blocks := list(batches):
        table, inputs = (
            pd.concat([each.table for each in blocks], ignore_index=True),
            [each.X for each in blocks],
        )
        X = np.concatenate(inputs) if isinstance(inputs[0], np.ndarray) else table
        yield X, table[[event, time]], table[by] if by else None, table


def _check_suits_model(files: Files, model: BaseNuRD | None) -> None:
    if model is None or takes_images(model):
        return
    if files.are_images:
        raise UnspurError(
            "The data is images, but `unspur fit` did not train this model on images. Give it a table, or a "
            "folder of Parquet files. A model fitted in Python on arrays of images is used from Python."
        )
    files.images.refuse("the model takes a table's columns, not images")


def _find_paths(reading: Reading, files: Files, roles: Roles, use: UseImages) -> pd.Series | None:
    """Each row's image, or None if the table is used alone."""
    has_image_options = files.images != ImageOptions()
    are_needed = has_image_options or absent_columns(roles.set_aside, reading.frame.columns)
    if use is UseImages.IF_NEEDED and not are_needed:
        return None
    column = find_image_column(reading, files, roles.named, can_drop=use is not UseImages.ALWAYS)
    if column is None:
        if use is UseImages.ALWAYS:
            raise UnspurError("No column looks like paths of images. Name it with --image.")
        files.images.refuse("no column looks like paths of images, and --image names none")
        return None
    try:
        paths = image_paths(reading, column, files)
        if use is UseImages.IF_READABLE:
            require("pydicom", "dicom") if is_dicom(paths.iloc[0]) else require("PIL.Image", "neural")
    except UnspurError as error:
        if has_image_options or use is not UseImages.IF_READABLE:
            raise
        warn(f"The images are left out, and only the table is scanned. {error}")
        return None
    return paths


def _paths_for_model(reading: Reading, files: Files, model: BaseNuRD, taken: Sequence[str]) -> pd.Series:
    """Each row's image, from the column of training unless --image names another or the table lacks it."""
    column = model.training_files_.get("image")
    if files.images.column or column not in reading.frame:
        column = find_image_column(reading, files, taken, can_drop=False)
    if column is None:
        raise UnspurError(
            f"The model takes images, but no column of {listing(files.paths, 3)} looks like their paths. Name it "
            "with --image, or give a folder of images."
        )
    return image_paths(reading, column, files)


def _as_written(cells: pd.Series) -> pa.ChunkedArray:
    texts = [valid_text(cell) if isinstance(cell, str) else None for cell in cells]
    return pa.chunked_array([texts], pa.string())


def _image_batches(model: BaseNuRD, paths: pd.Series, table: pd.DataFrame, kept: Arrays) -> Iterator[Batch]:
    start = 0
    for pixels in read_image_batches(paths.tolist(), model.training_files_["image_format"]):
        rows = slice(start, start + len(pixels))
        yield Batch(pixels, table.iloc[rows], {name: column[rows] for name, column in kept.items()})
        start = rows.stop


def _labels_in(table: pd.DataFrame, name: str, model: BaseNuRD, is_needed: bool) -> pd.Series | None:
    if not is_needed and not has_column(table.columns, name):
        return None
    y = table[find_column(name, table.columns, "label")]
    # If the user did not name the label, unknown classes are no error here. The command refuses or ignores them.
    with suppress(*() if is_needed else (UnspurError,)):
        y = partial_labels(y, classes_of(model))
    return y
