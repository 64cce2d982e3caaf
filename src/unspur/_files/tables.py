"""Read a command's tables, whole or as a stream. With a model, they are read as its training files were."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

import pandas as pd

from .._errors import UnspurError
from .._estimators.base import BaseNuRD
from .._estimators.training_files import IS_AS_TRAINED, later_format
from .._tables import Batch, Reading, ReadOptions, Stream, TableFormat, read, stream
from .._tables.names import name_key
from .images import takes_images
from .inputs import Files
from .messages import note_guess

# As a column's name, this word stands for the name of each row's file, unless the table has such a column.
FILE = "file"


def read_whole(
    files: Files,
    model: BaseNuRD | None = None,
    columns: Collection[str] = (),
    *,
    types: Mapping[str, str] | None = None,
    dropped: Collection[str] = (),
    keep: Sequence[str] = (),
) -> Reading:
    """Read the tables, and report what was guessed. The user's own types overrule `types`.

    If the model names its features, only they and the columns in `columns` or `types` are read. The `dropped`
    columns are read as text, so that their cells cannot stop the run. Those to `keep` are also kept as written.
    """
    options, like, features = _as_in_training(files.options, model, columns)
    types = {**({files.images.column: "text"} if files.images.column else {}), **(types or {})}
    options = _with_file_column(replace(options, types={**types, **(options.types or {})}), columns)
    only = None if features is None else {*features, *columns, *types}
    reading = read(files.sources, options, like=like, only=only, verbatim=keep, as_text=dropped)
    note_guess(*reading.guesses)
    if options.is_file_column_optional and reading.format.file_column and len(files.paths) < 2:
        raise UnspurError(
            f"The data has no column {FILE!r}. That word stands for the name of each row's file only when "
            "several files are given."
        )
    if features is None:
        return reading
    # Unread columns are kept as empty ones, so that an error can suggest the nearest name.
    frame = reading.frame.reindex(columns=list(reading.format.names))
    return replace(reading, frame=_marked_as_converted(frame))


def read_in_batches(files: Files, model: BaseNuRD, columns: Collection[str], keep: Sequence[str]) -> Stream:
    """Stream the model's features and those of `columns` that exist, with the columns to `keep` as written."""
    options, like, features = _as_in_training(files.options, model, columns)
    if len(files.paths) > 1:
        options = _with_file_column(options, columns)
    only = None if features is None else {*features, *columns}
    rows, schema = stream(files.sources, options, like=like, only=only, verbatim=keep), model.result_.schema
    note_guess(*rows.guesses)
    if features is None:
        return replace(rows, batches=(_by_position(batch, schema.count) for batch in rows.batches))
    # Check against all the file's names, so that an error can suggest the nearest one.
    schema.align(pd.DataFrame(columns=list(rows.names)))
    return replace(rows, batches=(Batch(_marked_as_converted(frame), kept) for frame, kept in rows.batches))


def trained_format(model: BaseNuRD) -> TableFormat | None:
    if takes_images(model):
        return model.training_files_.get("table")
    return later_format(model.training_files_, model.result_.schema)


def _as_in_training(
    options: ReadOptions, model: BaseNuRD | None, columns: Collection[str]
) -> tuple[ReadOptions, TableFormat | None, Sequence[str] | None]:
    """The options completed from training, the training files' format, and the features' names if they have any."""
    if model is None:
        return options, None, None
    options = replace(options, missing=(*options.missing, *model.training_files_.get("missing", ())))
    like, features = trained_format(model), None if takes_images(model) else model.result_.schema.by_name
    # Reuse training's column of file names if it is needed. `file` is reused only as a feature, since otherwise it
    # should need several files.
    if like and features and like.file_column in {*features, *(set(columns) - {FILE})}:
        options = replace(options, file_column=options.file_column or like.file_column)
    return options, like, features


def _with_file_column(options: ReadOptions, columns: Collection[str]) -> ReadOptions:
    """If a column `file` is wanted, have the reader add each row's file name unless the table has that column."""
    is_wanted = options.file_column is None and FILE in map(name_key, columns)
    return replace(options, file_column=FILE, is_file_column_optional=True) if is_wanted else options


def _marked_as_converted(frame: pd.DataFrame) -> pd.DataFrame:
    """Mark the frame, so that the model does not convert its cells a second time."""
    frame.attrs[IS_AS_TRAINED] = True
    return frame


def _by_position(batch: Batch, count: int) -> Batch:
    """Where features go by position, remove the kept columns if that leaves the right number of features."""
    rest = batch.frame.drop(columns=list(batch.verbatim))
    return Batch(rest, batch.verbatim) if rest.shape[1] == count else batch
