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
_PROVISIONAL_FILE = "<file>"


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
    options = replace(options, types={**types, **(options.types or {})})
    options = _with_provisional_file(options, columns)
    only = None if features is None else {*features, *columns, *types, _PROVISIONAL_FILE}
    reading = read(files.paths, options, like=like, only=only, verbatim=keep, as_text=dropped)
    for guess in reading.guesses:
        note_guess(guess)
    if options.file_column == _PROVISIONAL_FILE:
        reading = _with_file_named(reading, len(files.paths))
    if features is None:
        return reading
    # The columns that were not read stay as blanks, so that a misspelt name gets the nearest one.
    return replace(reading, frame=_marked(reading.frame.reindex(columns=list(reading.format.names))))


def read_in_batches(files: Files, model: BaseNuRD, columns: Collection[str], keep: Sequence[str]) -> Stream:
    """Stream the model's features and those of `columns` that exist, with the columns to `keep` as written."""
    options, like, features = _as_in_training(files.options, model, columns)
    if len(files.paths) > 1:
        options = _with_provisional_file(options, columns)
    only = None if features is None else {*features, *columns, _PROVISIONAL_FILE}
    rows, schema = stream(files.paths, options, like=like, only=only, verbatim=keep), model.result_.schema
    for guess in rows.guesses:
        note_guess(guess)
    if options.file_column == _PROVISIONAL_FILE and FILE not in map(name_key, rows.names):
        batches = (
            Batch(frame.rename(columns={_PROVISIONAL_FILE: FILE}), kept) for frame, kept in rows.batches
        )
        rows = replace(rows, names=(*rows.names[:-1], FILE), batches=batches)
    if features is None:
        return replace(rows, batches=(_by_position(batch, schema.count) for batch in rows.batches))
    # All of the file's names are checked, so that a missing feature gets the nearest one.
    schema.align(pd.DataFrame(columns=list(rows.names)))
    return replace(rows, batches=(Batch(_marked(frame), kept) for frame, kept in rows.batches))


def trained_format(model: BaseNuRD) -> TableFormat | None:
    if takes_images(model):
        return model.training_files_.get("table")
    return later_format(model.training_files_, model.result_.schema)


def _as_in_training(
    options: ReadOptions, model: BaseNuRD | None, columns: Collection[str]
) -> tuple[ReadOptions, TableFormat | None, Sequence[str] | None]:
    """The options with what training adds, the format of training, and the features if they go by name."""
    if model is None:
        return options, None, None
    options = replace(options, missing=(*options.missing, *model.training_files_.get("missing", ())))
    like, features = trained_format(model), None if takes_images(model) else model.result_.schema.by_name
    # Unless it is a feature, `file` is not taken from training, since it then needs several files.
    if like and features and like.file_column in {*features, *(set(columns) - {FILE})}:
        options = replace(options, file_column=options.file_column or like.file_column)
    return options, like, features


def _with_provisional_file(options: ReadOptions, columns: Collection[str]) -> ReadOptions:
    """Standard input can be read only once, so a column `file` is made before that name is known to be free."""
    is_wanted = options.file_column is None and FILE in map(name_key, columns)
    return replace(options, file_column=_PROVISIONAL_FILE) if is_wanted else options


def _with_file_named(reading: Reading, n_files: int) -> Reading:
    frame, found = reading.frame, reading.format
    names, columns = found.names[:-1], dict(found.columns)
    files, of_files = frame.pop(_PROVISIONAL_FILE), columns.pop(_PROVISIONAL_FILE)
    if FILE in map(name_key, names):
        return replace(reading, format=replace(found, names=names, columns=columns, file_column=None))
    if n_files < 2:
        raise UnspurError(
            f"The data has no column {FILE!r}. That word stands for the name of each row's file only when "
            "several files are given."
        )
    return replace(
        reading,
        frame=frame.assign(**{FILE: files}),
        format=replace(found, names=(*names, FILE), columns=columns | {FILE: of_files}, file_column=FILE),
    )


def _marked(frame: pd.DataFrame) -> pd.DataFrame:
    """Mark the frame as typed for the model, so that the model does not read its cells again."""
    frame.attrs[IS_AS_TRAINED] = True
    return frame


def _by_position(batch: Batch, count: int) -> Batch:
    """Where features go by position, remove the kept columns if that leaves the right number of features."""
    rest = batch.frame.drop(columns=list(batch.verbatim))
    return Batch(rest, batch.verbatim) if rest.shape[1] == count else batch
