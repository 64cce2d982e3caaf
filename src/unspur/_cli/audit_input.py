"""Turn the files and the options of `unspur audit` into the arguments of `unspur.audit`."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pandas as pd

from .._errors import UnspurError, listing, warn
from .._io.tables import ReadOptions, find_column
from .._io.tables.names import name_key
from . import predicted
from .fit_input import LabelledRows, Roles, labelled_rows, nuisance_kinds
from .ids import hint_at_groups, row_numbers
from .tables import read_files, read_labelled


@dataclass(frozen=True)
class Asked:
    label: str | None
    nuisance: list[str]
    group: str | None
    drop: list[str]
    task: str
    positive: str | None
    merge_labels: bool | None
    categorical_nuisance: list[str] | None
    numeric_nuisance: list[str] | None

    def roles(self) -> Roles:
        if not self.label:
            raise UnspurError("An audit needs the true labels. Name their column with --label.")
        if not self.nuisance:
            raise UnspurError("An audit needs the possible shortcut. Name its column with --nuisance.")
        return Roles(self.label, self.nuisance, self.group, self.drop)


def of_columns(words: list[str], data: list[Path], options: ReadOptions, asked: Asked) -> dict[str, Any]:
    """For predictions that stand in the table. Its other columns are the features."""
    roles = asked.roles()
    types = dict.fromkeys(roles.drop, "text") | dict.fromkeys([roles.label, *words], "label")
    reading = read_files(data, replace(options, types=types | dict(options.types or {})), roles.set_aside)
    table, roles = reading.frame, roles.found_in(reading.frame.columns)
    names = list(dict.fromkeys(find_column(word, table.columns, "prediction") for word in words))
    taken = [roles.label, *roles.set_aside, *roles.drop]
    if twice := [repr(name) for name in names if name in taken]:
        raise UnspurError(f"--prediction names {listing(twice)}, which another option names too. Keep one.")

    task = predicted.task_of(table[roles.label], table[names], asked.task, asked.positive)
    rows = labelled_rows(table, roles.label, task, merge_labels=False)
    scored = predicted.read_predictions(rows, names, asked.positive, asked.merge_labels)

    # A model's other outputs tell the nuisance as the prediction does, but are no features.
    taken += [*names, reading.format.file_column or "", *filter(predicted.is_output, table.columns)]
    features = [name for name in table.columns if name not in taken]
    given = {name_key(name) for name in options.types or {}}
    guessed = [name for name in features if name_key(name) not in given]
    ids = row_numbers(table, guessed, len(data))
    if roles.group is None:
        hint_at_groups(table, [name for name in guessed if name not in ids])
    features = [name for name in features if name not in ids]
    return _beside(rows, roles, asked) | scored | {"X": rows.X[features] if features else None}


def of_model(model: Any, data: list[Path], options: ReadOptions, asked: Asked) -> dict[str, Any]:
    """For a saved model, whose own label, nuisance and group stand in for those not named."""
    task = "classes" if hasattr(model, "classes_") else "values"
    if asked.task not in ("auto", task):
        raise UnspurError(f"--task is {asked.task}, but the model predicts {task}. Leave it out.")
    if asked.positive is not None:
        raise UnspurError("--positive is for a column of probabilities, not for --model. Leave it out.")
    own_label = model._table_format.label if model._table_format else model._fit.held_out.label.name
    asked = replace(asked, label=asked.label or own_label, nuisance=asked.nuisance or _names(model.nuisance))
    roles, own_groups = asked.roles(), _names(model.groups)
    if asked.merge_labels is False and isinstance(getattr(model, "classes_", [0])[0], str):
        # Or the reader would give the labels training's spellings.
        options = replace(options, types={roles.label: "text"} | dict(options.types or {}))
    table = read_labelled(model, data, options, roles.label, [*roles.set_aside, *own_groups])
    found = roles.found_in(table.columns)
    if found.group is None and own_groups:
        if len(own_groups) == 1 and own_groups[0] in table:
            found = replace(found, group=own_groups[0])
        else:
            warn(
                f"Training grouped rows by {listing(map(repr, own_groups))}, which is no single column here. "
                "Intervals are too narrow if rows go together: name their column with --group."
            )

    rows = labelled_rows(table, found.label, task, merge_labels=False)
    if rows.are_classes:
        y = predicted.spelled_as(rows.y, model.classes_.tolist(), asked.merge_labels, "the model")
        rows = replace(rows, y=y)
    arguments = _beside(rows, found, asked, model.nuisance_kinds_)
    return arguments | {"prediction": model, "X": _features(model, rows.X, found)}


def _names(specification: Any) -> list[str]:
    """A model fitted in Python may have had positions or values, which name no column of a file."""
    given = specification if isinstance(specification, list | tuple) else [specification]
    return [name for name in given if isinstance(name, str)]


def _features(model: Any, table: pd.DataFrame, roles: Roles) -> pd.DataFrame:
    columns = model._fit.columns
    if columns.names is None or columns.numbered:
        rest = table.drop(columns=roles.drop)
        return rest if rest.shape[1] == columns.count else rest.drop(columns=roles.set_aside)
    if needed := [repr(name) for name in roles.drop if name in columns.names]:
        raise UnspurError(f"--drop names {listing(needed)}, which the model needs. Leave it out.")
    return columns.align(table)


def _beside(
    rows: LabelledRows, roles: Roles, asked: Asked, trained: dict[str, str] | None = None
) -> dict[str, Any]:
    """The arguments other than the predictions and the features."""
    kinds = {name: kind == "category" for name, kind in (trained or {}).items() if name in roles.nuisance}
    given = nuisance_kinds(
        list(rows.X.columns), roles.nuisance, asked.categorical_nuisance, asked.numeric_nuisance
    )
    kinds |= given if isinstance(given, dict) else {}
    return {
        "y": rows.y,
        "task": "classification" if rows.are_classes else "regression",
        "nuisance": rows.X[roles.nuisance],
        "groups": rows.X[roles.group] if roles.group else None,
        "categorical_nuisance": kinds or "auto",
    }
