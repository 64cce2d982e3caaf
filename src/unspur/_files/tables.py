"""Read a command's files: for training, or as a model's training files were read."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

import pandas as pd

from .._api.training_files import IS_AS_TRAINED, later_format
from .._errors import UnspurError
from .._tables import Batch, Reading, ReadOptions, Stream, TableFormat, read, stream
from .._tables.names import name_key
from .._tables.options import SEPARATOR_WORDS
from .messages import note_guess

_FILE = "file"
_FILE_UNTIL_FREE = "<file>"


def read_files(
    data: Sequence[Path], options: ReadOptions, roles: Collection[str] = (), **how: Any
) -> Reading:
    """`read`, with its guesses shown. Among the `roles`, `file` may stand for the name of each row's file."""
    wants_file = options.file_column is None and _FILE in map(name_key, roles)
    if wants_file:
        # Standard input can be read only once, so the column is made before its name is known to be free.
        options = replace(options, file_column=_FILE_UNTIL_FREE)
    reading = read(data, options, **how)
    for guess in reading.guesses:
        note_guess(guess)
    return _with_file_named(reading, len(data)) if wants_file else reading


def _with_file_named(reading: Reading, n_files: int) -> Reading:
    frame, found = reading.frame, reading.format
    names, columns = found.names[:-1], dict(found.columns)
    files, of_files = frame.pop(_FILE_UNTIL_FREE), columns.pop(_FILE_UNTIL_FREE)
    if _FILE in map(name_key, names):
        return replace(reading, format=replace(found, names=names, columns=columns, file_column=None))
    if n_files < 2:
        raise UnspurError(
            f"The data has no column {_FILE!r}. That word stands for the name of each row's file only when "
            "several files are given."
        )
    return replace(
        reading,
        frame=frame.assign(**{_FILE: files}),
        format=replace(found, names=(*names, _FILE), columns=columns | {_FILE: of_files}, file_column=_FILE),
    )


def trained_format(model: Any) -> TableFormat | None:
    return later_format(model.training_files_, model.result_.schema, model.result_.parts)


def with_missing_of(model: Any, options: ReadOptions) -> ReadOptions:
    return replace(options, missing=(*options.missing, *model.training_files_.get("missing", ())))


def stream_features(
    model: Any, data: Sequence[Path], options: ReadOptions, keep: Sequence[str] = (), also: Sequence[str] = ()
) -> Stream:
    """The model's features, typed as in training, and the columns to `keep` as written.

    The frames `also` have those columns, if the data does and the features go by name. `file` names each row's file.
    """
    schema, like, options = model.result_.schema, trained_format(model), with_missing_of(model, options)
    names = schema.by_name
    if names and like and like.file_column in names and options.file_column is None:
        options = replace(options, file_column=like.file_column)
    if _FILE in also and len(data) > 1 and options.file_column is None and _FILE not in (names or ()):
        options = replace(options, file_column=_FILE)
    only = (*names, *also) if names else names
    rows = stream(data, options, like=like, only=only, verbatim=keep)
    for guess in rows.guesses:
        note_guess(guess)
    if names is None:
        return replace(rows, batches=(_by_position(batch, schema.count) for batch in rows.batches))
    # Among all the file's names, so that a missing feature gets the nearest one.
    schema.align(pd.DataFrame(columns=list(rows.names)))
    return replace(rows, batches=(Batch(_marked(frame), kept) for frame, kept in rows.batches))


def _marked(frame: pd.DataFrame) -> pd.DataFrame:
    """So that the model does not read its cells again."""
    frame.attrs[IS_AS_TRAINED] = True
    return frame


def _by_position(batch: Batch, count: int) -> Batch:
    """Where features go by position, a kept column is one of them only if it is needed."""
    rest = batch.frame.drop(columns=list(batch.verbatim))
    return Batch(rest, batch.verbatim) if rest.shape[1] == count else batch


def read_labelled(
    model: Any, data: Sequence[Path], options: ReadOptions, label: str, roles: Collection[str]
) -> pd.DataFrame:
    """The model's features, the label, and those columns of the `roles` that there are, typed as in training."""
    schema, like = model.result_.schema, trained_format(model)
    types = {label: "label"} | dict(options.types or {})
    options = replace(with_missing_of(model, options), types=types)
    if schema.by_name is None:
        return read_files(data, options, roles, like=like).frame
    # As a nuisance alone, `file` is left to `read_files`, which asks for several files.
    needed = [*schema.by_name, *(name for name in roles if name != _FILE)]
    if like and like.file_column in needed and options.file_column is None:
        options = replace(options, file_column=like.file_column)
    only = {*schema.by_name, label, *roles, _FILE_UNTIL_FREE}
    reading = read_files(data, options, roles, like=like, only=only)
    # The columns that were not read stay as blanks, so that a misspelt name gets the nearest one.
    return _marked(reading.frame.reindex(columns=list(reading.format.names)))


def as_flags(options: ReadOptions) -> list[str]:
    """The reading options that were given, as words of a command."""
    words = []
    for flag, name in zip(given_flags(options), _given(options), strict=True):
        value = getattr(options, name)
        if isinstance(value, bool):
            words.append(flag if value else flag.replace("--", "--no-"))
        elif isinstance(value, Mapping):
            words += [flag, *map("=".join, value.items())]
        else:
            words += (
                [flag, *value]
                if isinstance(value, tuple)
                else [flag, SEPARATOR_WORDS.get(value, str(value)) if name == "separator" else str(value)]
            )
    return words


def _given(options: ReadOptions) -> list[str]:
    return [field.name for field in fields(options) if getattr(options, field.name) != field.default]


def given_flags(options: ReadOptions) -> dict[str, Any]:
    """The reading options that were given, as `refuse` takes them."""
    return {f"--{name.replace('_', '-').replace('types', 'type')}": True for name in _given(options)}
