"""A file's label: whether it holds classes or values, and which of its spellings mean which class."""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import pandas as pd
from pandas.api import types

from .._data.categories import MISSING_MARKS, as_text
from .._data.label import looks_continuous, several_in_a_cell
from .._errors import UnspurError, counted, listing, warn
from .._estimators.base import BaseNuRD
from .._estimators.training_files import MISSING_TO_PANDAS
from .._shell import shell_word
from .._tables.values.categories import spelling_key
from .._tables.values.survey import is_date
from ..metrics._predictions import class_named, plain
from .messages import quoted

_MOST_CLASSES_AMONG_DATES = 10


@dataclass(frozen=True)
class LabelOptions:
    task: str = "auto"
    merge: bool | None = None  # --merge-labels
    positive: str | None = None  # the value of --positive
    horizon: float | None = None


def merge_spellings(
    labels: pd.Series,
    merge: bool | None,
    classes: Iterable[object] = (),
    owner: str = "",
    role: str = "label",
) -> pd.Series:
    """Merge labels that differ only in spelling, keep them apart, or if `merge` is None stop and ask.

    Each set of spellings becomes the one among `classes`, or else its commonest. A label that is already one of the
    classes is never changed. `owner` names whose classes they are, for the error message.
    """
    if merge is False or labels.dtype.kind in "biufmM":
        return labels
    counts = {text: n for text, n in labels.value_counts().items() if isinstance(text, str) and n}
    known = [text for text in classes if isinstance(text, str)]
    usual: dict[str, str] = {}
    for text in [*known, *sorted(counts, key=lambda text: (-counts[text], len(text), text))]:
        usual.setdefault(spelling_key(text), text)
    meant = {text: usual[spelling_key(text)] for text in counts if text not in known}
    changes = {text: other for text, other in meant.items() if text != other}
    if not changes:
        return labels
    if merge is None:
        pairs = listing(f"{text!r} and {other!r}" for text, other in changes.items())
        is_between = owner and any(other in known for other in changes.values())
        who = f"The {role} {labels.name!r} " + (f"and {owner} have" if is_between else "has")
        raise UnspurError(
            f"{who} values that differ only in case, spaces or a final full stop: "
            f"{pairs}. They would count as different classes. Add --merge-labels if they mean the same, or "
            "--no-merge-labels if they do not."
        )
    warn(f"Merged labels: {listing(f'{text!r} into {other!r}' for text, other in changes.items())}.")
    return labels.astype(object).map(lambda text: changes.get(text, text))


@dataclass(frozen=True)
class LabelledRows:
    X: pd.DataFrame
    y: pd.Series
    has_classes: bool
    unlabelled: int

    @property
    def task(self) -> str:
        return "classification" if self.has_classes else "regression"

    @property
    def classes(self) -> list[Any]:
        return list(self.y.unique().tolist()) if self.has_classes else []


def labelled_rows(
    table: pd.DataFrame, label: str, task: str, merge_labels: bool | None = None
) -> LabelledRows:
    """Drop the rows without a label, and split the label off as classes or as values."""
    known = table[table[label].notna()].reset_index(drop=True)
    unlabelled = len(table) - len(known)
    if known.empty:
        raise UnspurError(f"The label {label!r} is missing in every row, so no row can be used.")
    if unlabelled:
        warn_of_unlabelled(label, unlabelled, len(table))
    y = known[label]
    if types.is_datetime64_any_dtype(y) or (task != "classification" and _is_dates_as_written(y)):
        raise UnspurError(
            f"The label {label!r} holds dates. Turn it into a number first, such as days elapsed."
        )
    has_classes = _look_like_classes(y) if task == "auto" else task == "classification"
    if has_classes and task == "auto" and (reason := several_in_a_cell(y.unique().tolist())):
        raise UnspurError(f"{reason} If each is a class of its own, add --task classification.")
    y = merge_spellings(_as_classes(y), merge_labels) if has_classes else _as_values(y)
    if has_classes and (marks := [name for name in y.unique() if name in MISSING_TO_PANDAS]):
        warn(
            f"The label {label!r} has the class {listing(marks)}, which may stand for a missing value. If it does, add "
            f"--missing {shell_word(marks[0])}, which drops those rows."
        )
    return LabelledRows(known.drop(columns=label), y, has_classes, unlabelled)


def warn_of_unlabelled(label: str, count: int, n_rows: int) -> None:
    warn(f"Dropped {counted(count, 'row')} of {n_rows:,} where the label {label!r} is missing.")


def _is_dates_as_written(y: pd.Series) -> bool:
    """Whether the labels are many dates as text. A few dates may name classes, such as cohorts."""
    values = y.unique()
    return len(values) > _MOST_CLASSES_AMONG_DATES and all(isinstance(v, str) and is_date(v) for v in values)


def _are_whole(y: pd.Series) -> bool:
    return bool((y % 1 == 0).all())


def _look_like_classes(y: pd.Series) -> bool:
    if types.is_bool_dtype(y) or not types.is_numeric_dtype(y):
        return True
    return not looks_continuous(y.to_numpy(dtype=float))


def _as_classes(y: pd.Series) -> pd.Series:
    y = y.infer_objects()
    if not types.is_float_dtype(y):
        return y
    # One missing label is enough to make a column of 0 and 1 read as 0.0 and 1.0.
    return y.astype("int64") if _are_whole(y) else y.astype(str)


def _as_values(y: pd.Series) -> pd.Series:
    values = pd.to_numeric(y.astype(object), errors="coerce")
    if values.isna().any():
        raise UnspurError(
            f"The label {y.name!r} holds {listing(map(repr, y[values.isna()].unique()), 3)}, but "
            "--task regression needs numbers. Mend those rows, or use --task classification."
        )
    return values.astype("float64")


def classes_of(model: BaseNuRD) -> list[Any]:
    """The model's classes. A regressor has none."""
    return list(model.classes_.tolist()) if hasattr(model, "classes_") else []


def trained_label(model: BaseNuRD) -> str:
    return model.training_files_.get("label") or model.result_.label.name


def positive_class(word: str | None, classes: Iterable[Any]) -> Any:
    """The class that `--positive` names."""
    if word is None:
        return None
    known = sorted(classes, key=str)
    if len(known) != 2:
        raise UnspurError("--positive is for a label with two classes. Leave it out.")
    if (named := class_named(word, known)) is None:
        raise UnspurError(
            f"--positive is {word!r}, which is not one of the classes {quoted(known)}. Give one."
        )
    return named


def as_model_classes(y: pd.Series, classes: Sequence[Any], merge: bool | None) -> pd.Series:
    """The labels in the spelling and type of the model's `classes`. A label that is none of them is an error."""
    y = merge_spellings(in_class_types(y, classes), merge, classes, "the model")
    if unknown := [label for label in y.unique().tolist() if label not in classes]:
        raise UnspurError(
            f"The label {y.name!r} holds {quoted(unknown)} in {counted(int(y.isin(unknown).sum()), 'row')}, "
            f"but the classes of the model are {quoted(classes)}. Spell them alike, or remove those rows."
        )
    return y


def in_class_types(values: pd.Series, classes: Sequence[Any]) -> pd.Series:
    """The values converted to the types of the `classes`.

    Each column of a file is typed separately, so the class 1 may have been read as 1.0, "1" or True.
    """
    known = {plain(name): name for name in classes}
    meant = {
        value: value if isinstance(value, str) and value in classes else known.get(plain(value), value)
        for value in values.unique().tolist()
    }
    if all(value is other for value, other in meant.items()):
        return values
    return values.astype(object).map(meant)


def partial_labels(y: pd.Series, classes: Sequence[Any]) -> pd.Series:
    """Labels that some rows lack, spelled as the model's `classes` if it has any."""
    # R and many exports write NA for a missing value.
    marks = MISSING_MARKS - {as_text(name).lower() for name in classes}
    known = y.astype(object).dropna()
    known = known[~known.map(lambda cell: as_text(cell).lower() in marks).astype(bool)]
    if classes and len(known):
        known = as_model_classes(known.infer_objects(), classes, None)
    return known.astype(object).reindex(y.index)


def subfolder_labels(names: pd.Series, classes: Sequence[Any]) -> pd.Series | None:
    """The labels of new images, or None if their subfolders are named for something else, such as days."""
    with suppress(UnspurError):
        if classes:
            return partial_labels(names, classes)
    if names.notna().any():
        warn("The subfolders are not all named for the model's classes, so the images count as unlabelled.")
    return None


def parse_class_prior(words: list[str] | None, y: pd.Series) -> str | dict[object, float] | None:
    """The estimator's `class_prior`, from the words of --class-prior."""
    if not words:
        return None
    if words == ["balanced"]:
        return "balanced"
    classes = {str(label): label for label in y.unique().tolist()}
    prior: dict[object, float] = {}
    # Labels may hold commas and equals signs, as <=50K does. Only a comma after a share ends a pair.
    for pair in re.sub(r"(=[0-9.]+), *", r"\1\n", "\n".join(words)).splitlines():
        name, _, share = pair.rpartition("=")
        if name not in classes or not re.fullmatch(r"[0-9]+\.?[0-9]*|\.[0-9]+", share):
            raise UnspurError(
                f"Cannot read {pair!r} in --class-prior. Give 'balanced', or LABEL=SHARE for each of the "
                f"classes {listing(map(repr, classes), 20)}, with shares such as 0.3."
            )
        if classes[name] in prior:
            raise UnspurError(f"--class-prior gives {name!r} two shares. Keep one.")
        prior[classes[name]] = float(share)
    return prior
