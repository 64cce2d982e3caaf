"""Columns of predictions from any tool, matched with the label's classes."""

import shlex
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from .._data.label import read_label
from .._errors import UnspurError, listing, warn
from .._io.safe_text import without_apostrophe
from .._tables.values.categories import spelling_key
from ..metrics._predictions import (
    PREDICTION,
    PROBABILITY_OF,
    are_points,
    class_named,
    class_word,
    plain,
    read_scored,
    states_its_class,
)
from .labels import LabelledRows, settle_spellings
from .messages import counted, note_guess


def is_output(name: str) -> bool:
    """Whether `unspur predict` writes a column of this name."""
    return name == PREDICTION or name.startswith(PROBABILITY_OF)


def positive_class(word: str | None, y: pd.Series | None, classes: Sequence[Any] = ()) -> Any:
    """The class that `--positive` names, among the labels `y` or else among the `classes`."""
    if word is None:
        return None
    known = list(classes) if y is None else sorted(y.unique().tolist(), key=str)
    if len(known) != 2:
        raise UnspurError("--positive is for a label with two classes. Leave it out.")
    if (named := class_named(word, known)) is None:
        raise UnspurError(
            f"--positive is {word!r}, which is not one of the classes {_quoted(known)}. Give one."
        )
    return named


def task_of(label: pd.Series, columns: pd.DataFrame, task: str, positive: str | None) -> str:
    """What the predictions add to `--task auto`: a prediction of 5.6 for grades from 3 to 9 is a value."""
    if task != "auto":
        return task
    if positive is not None or columns.shape[1] > 1:
        return "classification"
    column = columns.iloc[:, 0]
    is_probability = str(column.name).startswith(PROBABILITY_OF) or (
        _has_fractions(column) and _is_share(column)
    )
    if label.dtype.kind in "iuf" and _has_fractions(column) and not is_probability and label.nunique() > 2:
        return "regression"
    return "auto"


def read_predictions(
    rows: LabelledRows, names: list[str], positive: str | None, merge: bool | None, metric: str = "auto"
) -> dict[str, Any]:
    """The arguments `y`, `prediction`, `classes` and `pos_label` of `unspur.audit`."""
    columns, y = rows.X[names].infer_objects(), rows.y
    if n_missing := int(columns.isna().any(axis="columns").sum()):
        raise UnspurError(
            f"The prediction is missing in {counted(n_missing, 'row')} of {len(y):,}. Leaving those out could "
            "flatter the model: predict them, or remove them from the data."
        )
    if positive is not None and not rows.are_classes:
        raise UnspurError("--positive is for a label with two classes. Leave it out.")
    if not rows.are_classes:
        if len(names) > 1:
            raise UnspurError(f"The label {y.name!r} holds values, so --prediction takes one column.")
        note_guess(f"Took {names[0]!r} as predicted values of {y.name!r}; --task overrules that.")
        return {"y": y, "prediction": _numbers(columns)[:, 0]}
    if y.dtype.kind == "O":  # `predict --keep` wrote it as it writes the predictions.
        y = y.map(
            {label: without_apostrophe(label) if isinstance(label, str) else label for label in y.unique()}
        )
    if len(names) > 1:
        found = _one_column_a_class(y, columns, merge)
        return found | {"pos_label": positive_class(positive, None, found["classes"].tolist())}
    y, column = settle_spellings(y, merge), columns[names[0]]
    pos_label = positive_class(positive, y)
    is_score = names[0].startswith(PROBABILITY_OF) or _has_fractions(column)
    if not is_score and not _matched(column, y.unique().tolist()).isin(y.unique()).all():
        is_score = are_points(
            column.to_numpy(), read_label(y, "classification"), positive is not None, metric
        )
    prediction = _lone_score(y, column, pos_label, metric) if is_score else _classes(y, column, merge)
    return {"y": y, "prediction": prediction, "pos_label": pos_label}


def with_decisions(found: dict[str, Any], table: pd.DataFrame, names: list[str]) -> dict[str, Any]:
    """Add to the probabilities that `unspur predict` wrote the classes that it wrote beside them."""
    if PREDICTION not in table or not all(name.startswith(PROBABILITY_OF) for name in names):
        return found
    classes = found.get("classes", found["y"].unique()).tolist()
    columns = [f"{PROBABILITY_OF}{name}" for name in classes] if len(names) > 1 else None
    written = pd.DataFrame(found["prediction"], columns=columns)
    if not all(str(name).startswith(PROBABILITY_OF) for name in written):  # Its name was of no class.
        return found
    return found | {"prediction": written.assign(**{PREDICTION: _matched(table[PREDICTION], classes)})}


def spelled_as(y: pd.Series, classes: Sequence[Any], merge: bool | None, owner: str) -> pd.Series:
    """The labels as the `classes` of a model or of its probabilities, which must cover them."""
    y = settle_spellings(_matched(y, classes), merge, classes, owner)
    if unknown := [label for label in y.unique().tolist() if label not in classes]:
        raise UnspurError(
            f"The label {y.name!r} holds {_quoted(unknown)} in {counted(int(y.isin(unknown).sum()), 'row')}, "
            f"but the classes of {owner} are {_quoted(classes)}. Spell them alike, or remove those rows."
        )
    return y


def _one_column_a_class(y: pd.Series, columns: pd.DataFrame, merge: bool | None) -> dict[str, Any]:
    probabilities, labels = _numbers(columns), y.unique().tolist()
    words = [_word_in(name, labels) for name in columns]
    classes = _matched(pd.Series(words), labels).tolist()
    if not {spelling_key(str(name)) for name in classes} & {spelling_key(str(name)) for name in labels}:
        raise UnspurError(
            f"The columns {_quoted(columns)} do not say which of the classes {_quoted(labels)} each is for. "
            f"Name them {PROBABILITY_OF}LABEL, or just LABEL. Of two classes, one column with --positive will do."
        )
    if len(set(classes)) < len(classes):
        raise UnspurError(f"Two of the columns {_quoted(columns)} are for the same class. Keep one.")
    y = spelled_as(y, classes, merge, "the probabilities")
    is_mixed = len(set(map(type, classes))) > 1
    return {"y": y, "prediction": probabilities, "classes": np.array(classes, object if is_mixed else None)}


def _lone_score(y: pd.Series, column: pd.Series, pos_label: Any, metric: str) -> pd.Series:
    """A probability, or a score that only ranks. `read_scored` decides which class it is of."""
    name, classes = str(column.name), sorted(y.unique().tolist())
    score = pd.Series(_numbers(column.to_frame())[:, 0], name=name)
    if len(classes) != 2:
        raise UnspurError(
            f"One column of probabilities or scores is for two classes, but the label {y.name!r} has {len(classes)}: "
            f"{_quoted(classes)}. Give --prediction a column for each class, or --task regression for a quantity."
        )
    if name.startswith(PROBABILITY_OF) and class_named(word := _word_in(name, classes), classes) is None:
        if pos_label is None:
            raise UnspurError(
                f"{word!r} is not one of the classes {_quoted(classes)}. Say with --positive which of them "
                f"{name!r} is the probability of."
            )
        return score.rename(None)
    if pos_label is None:
        label = read_scored(y, score, "classification", metric=metric)[0]
        other = shlex.quote(str(classes[classes[0] == label.positive_class]))
        remedy = "" if states_its_class(score, label) else f"; --positive {other} overrules that"
        kind = "the probability" if _is_share(column) else "a score"
        note_guess(f"Took {name!r} as {kind} of {str(label.positive_class)!r}{remedy}.")
    return score


def _classes(y: pd.Series, column: pd.Series, merge: bool | None) -> np.ndarray:
    classes = y.unique().tolist()
    column = settle_spellings(_matched(column, classes), merge, classes, "the label", role="prediction")
    predicted = column.unique().tolist()
    foreign = [name for name in predicted if name not in classes]
    if len(foreign) == len(predicted):
        hint = ", or say with --positive which class 1 stands for" if set(foreign) <= {0, 1} else ""
        raise UnspurError(
            f"{column.name!r} holds {_quoted(foreign)}, but the label's classes are {_quoted(classes)}, so "
            f"every row would count as wrong. Spell them alike{hint}."
        )
    if foreign:
        warn(
            f"{column.name!r} holds {_quoted(foreign)} in {counted(int(column.isin(foreign).sum()), 'row')}, "
            f"but the label's classes are {_quoted(classes)}. Those rows count as wrong."
        )
    return column.to_numpy()


def _word_in(name: str, classes: list[Any]) -> str:
    return class_word(name) if class_named(name, classes) is None else name


def _matched(values: pd.Series, classes: Sequence[Any]) -> pd.Series:
    """Each column is typed alone, so one class may come as 1 here, and as 1.0, "1" or True there."""
    known = {plain(name): name for name in classes}
    meant = {
        value: value if isinstance(value, str) and value in classes else known.get(plain(value), value)
        for value in values.unique().tolist()
    }
    if all(value is other for value, other in meant.items()):
        return values
    return values.astype(object).map(meant)


def _numbers(columns: pd.DataFrame) -> np.ndarray:
    for name, column in columns.items():
        if column.dtype.kind not in "biuf":
            texts = column[pd.to_numeric(column.astype(object), errors="coerce").isna()].unique()
            raise UnspurError(
                f"{name!r} holds {_quoted(texts if len(texts) else column.unique(), 3)}, where numbers are "
                "needed. Give --prediction one column of classes, or only probabilities or values."
            )
    return columns.to_numpy(dtype=float)


def _has_fractions(column: pd.Series) -> bool:
    return column.dtype.kind == "f" and bool((column.dropna() % 1 != 0).any())


def _is_share(column: pd.Series) -> bool:
    return bool(column.min() >= -1e-6 and column.max() <= 1 + 1e-6)


def _quoted(values: Iterable[Any], most: int = 6) -> str:
    return listing((repr(str(value)) for value in values), most)
