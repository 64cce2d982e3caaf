"""Pass a table's columns of predictions to `read_scored`, which decides what they are.

Each column of a file is typed and spelled separately, so the classes are first made to agree with the label's. Where
Python would warn that it had to guess a column's class, a command stops.
"""

from typing import Any

import numpy as np
import pandas as pd

from .._data.label import Label, read_label
from .._errors import UnspurError, counted, warn
from .._io.safe_text import without_apostrophe
from .._shell import shell_word
from ..metrics._predictions import (
    PREDICTION,
    PROBABILITY_OF,
    are_points,
    are_scores,
    class_named,
    class_word,
    classes_in_names,
    implied_task,
    read_scored,
    states_its_class,
    within_unit_range,
)
from .labels import LabelledRows, LabelOptions, in_class_types, labelled_rows, merge_spellings, positive_class
from .messages import note_guess, quoted
from .roles import Roles


def is_output(name: str) -> bool:
    """Whether `unspur predict` writes a column of this name."""
    return name == PREDICTION or name.startswith(PROBABILITY_OF)


def scored_rows(
    table: pd.DataFrame, roles: Roles, labels: LabelOptions, metric: str
) -> tuple[LabelledRows, dict[str, Any]]:
    """The labelled rows, and the arguments `y`, `prediction`, `classes` and `pos_label` of `audit` and `scan`."""
    task = _task(table[roles.label], table[roles.predictions], labels)
    rows = labelled_rows(table, roles.label, task, merge_labels=False)
    y, columns, classes = rows.y, rows.X[roles.predictions].infer_objects(), None
    prediction = columns if columns.shape[1] > 1 else columns.iloc[:, 0]
    known: list[Any] = []
    if rows.has_classes:
        if y.dtype.kind == "O":  # `predict --keep` protects the label from spreadsheets with an apostrophe.
            bare = {name: without_apostrophe(name) if isinstance(name, str) else name for name in y.unique()}
            y = y.map(bare)
        y = merge_spellings(y, labels.merge)
        known = y.unique().tolist()
        if isinstance(prediction, pd.DataFrame):
            known = _class_of_each(list(columns), known)
            classes = np.array(known, object if len(set(map(type, known))) > 1 else None)
        else:
            prediction = _single_column(y, prediction, labels, metric)
    pos_label = positive_class(labels.positive, known)
    label, values = read_scored(y, prediction, rows.task, classes, pos_label, metric)
    if isinstance(prediction, pd.Series):
        _note_interpretation(prediction, label, values, has_positive=pos_label is not None)
    return rows, {"y": y, "prediction": prediction, "classes": classes, "pos_label": pos_label}


def with_decisions(arguments: dict[str, Any], table: pd.DataFrame) -> dict[str, Any]:
    """If the probabilities came from `unspur predict`, add the predicted classes that it wrote beside them."""
    columns, classes = pd.DataFrame(arguments["prediction"]), arguments["classes"]
    if PREDICTION not in table or not all(str(name).startswith(PROBABILITY_OF) for name in columns):
        return arguments
    known = (arguments["y"].unique() if classes is None else classes).tolist()
    decisions = in_class_types(table[PREDICTION], known)
    return arguments | {"prediction": columns.assign(**{PREDICTION: decisions})}


def _task(y: pd.Series, columns: pd.DataFrame, labels: LabelOptions) -> str:
    """The task that the predictions imply. A single column of probabilities is not taken for predicted values."""
    task = implied_task(y.dropna(), columns, labels.task, names_classes=labels.positive is not None)
    if labels.task == "auto" and task == "regression":
        column = columns.iloc[:, 0]
        return "auto" if str(column.name).startswith(PROBABILITY_OF) or within_unit_range(column) else task
    return task


def _class_of_each(names: list[str], classes: list[Any]) -> list[Any]:
    if (found := classes_in_names(names, classes)) is None:
        raise UnspurError(
            f"The columns {quoted(names)} do not say which of the classes {quoted(classes)} each is for. Give one "
            f"column of numbers for each class, named {PROBABILITY_OF}LABEL or just LABEL. Of two classes, one "
            "column with --positive will do."
        )
    return found


def _single_column(y: pd.Series, column: pd.Series, labels: LabelOptions, metric: str) -> pd.Series:
    """Predicted classes in the label's spelling, or scores as they are."""
    name, classes, has_positive = str(column.name), y.unique().tolist(), labels.positive is not None
    if column.hasnans:
        return column  # `read_scored` refuses it.
    if not are_scores(column.to_numpy(), name):
        as_classes, label = in_class_types(column, classes), read_label(y, "classification")
        if as_classes.isin(classes).all() or not are_points(column.to_numpy(), label, has_positive, metric):
            return merge_spellings(as_classes, labels.merge, classes, "the label", role="prediction")
    word = class_word(name)
    if name.startswith(PROBABILITY_OF) and len(classes) == 2 and class_named(word, classes) is None:
        if not has_positive:
            raise UnspurError(
                f"{word!r} is not one of the classes {quoted(sorted(classes))}. Say with --positive which "
                f"of them {name!r} is the probability of."
            )
        return column.rename(None)
    return column


def _note_interpretation(column: pd.Series, label: Label, values: np.ndarray, has_positive: bool) -> None:
    """Tell the user whether a single column was taken as values, classes, a probability or a score."""
    if not label.task.has_classes:
        note_guess(f"Took {column.name!r} as predicted values of {label.name!r}; --task overrules that.")
    elif values.ndim == 1 and (is_unknown := values < 0).any():
        warn(
            f"{column.name!r} holds {quoted(column[is_unknown].unique())} in {counted(int(is_unknown.sum()), 'row')}, "
            f"but the label's classes are {quoted(label.class_names)}. Those rows count as wrong."
        )
    elif values.ndim == 2 and not has_positive:
        other = shell_word(str(label.class_names[1 - label.positive]))
        remedy = "" if states_its_class(column, label) else f"; --positive {other} overrules that"
        kind = "the probability" if within_unit_range(column) else "a score"
        note_guess(f"Took {column.name!r} as {kind} of {str(label.positive_class)!r}{remedy}.")
