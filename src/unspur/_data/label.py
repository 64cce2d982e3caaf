"""Reading a label, and the weights that go with it."""

import json
import re
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.utils import column_or_1d

from .._errors import SEVERAL_LABELS, SURVIVAL, UnspurError, listing, warn
from .._records import record
from .names import names_a_survival_time, names_an_event
from .table import refuse_dask, without_torch
from .task import Task, task_with

IGNORED = -100  # the default `ignore_index` of torch's losses
_MOST_WHOLE_NUMBER_CLASSES = 20
_CLEAR_MAJORITY = 2 / 3  # A class with this share of the rows is twice as common as the other.

# The key of a frame's `attrs` under which the reader gives, for each column with two value labels, that of the higher
# code. It holds JSON text, since pandas makes a deep copy of `attrs` whenever a column is taken.
HIGHER_CODES = "higher_codes"

_CENSORED = re.compile(r"\d+(\.\d+)? ?\+")  # a censored time, as R prints it
_MOST_GRADES = 4  # Stains and dipsticks are graded 1+ to 4+.


@record("label")
class Label:
    """Codes into `classes`, or values if there are no classes."""

    values: np.ndarray
    classes: np.ndarray | None  # as a model file holds it; read `class_names` or `task` instead
    name: str = "label"
    positive: int = 1  # Of two classes, the code of the one that precision and sensitivity are about.
    is_positive_in_doubt: bool = False  # The positive class is a default, and is the clear majority.
    # The rest is for an event by a horizon, if any row was censored.
    is_imputed: np.ndarray | None = None  # whether a model drew the row's outcome
    counts: np.ndarray | None = (
        None  # the rows for which each one stands: itself, and censored ones that were left out
    )
    notes: tuple[str, ...] = ()  # for a report

    def __len__(self) -> int:
        return len(self.values)

    @property
    def class_names(self) -> np.ndarray:
        """The classes as the user wrote them. A numeric label has none."""
        return np.empty(0) if self.classes is None else self.classes

    @property
    def n_classes(self) -> int:
        return len(self.class_names)

    @property
    def task(self) -> Task:
        return task_with(None if self.classes is None else self.n_classes)

    @property
    def positive_class(self) -> Any:
        """None unless there are two classes."""
        return self.class_names.tolist()[self.positive] if self.n_classes == 2 else None

    def decode(self, target: Any) -> Any:
        """One class code or value, or an array of them, in the user's own terms."""
        return self.class_names[target] if self.task.has_classes else target

    @property
    def y(self) -> np.ndarray:
        """Each row's label in the user's own terms."""
        return self.decode(self.values)

    def check_positive(self, needed_by: str) -> None:
        """Stop if the default positive class is doubtful.

        The default is the second in alphabetical order, but the event of interest is seldom the majority class.
        """
        if self.is_positive_in_doubt and self.n_classes == 2:
            raise UnspurError(
                f"The {needed_by} depends on which class is positive. By default that would be "
                f"{self.positive_class!r}, which most rows have. Name the class to find with pos_label "
                f"(--positive): {self.class_names.tolist()[1 - self.positive]!r} or {self.positive_class!r}."
            )

    def check_rows(self, features: Any, name: str = "X") -> None:
        if (n_rows := features.shape[0]) != len(self):
            raise UnspurError(f"{name} has {n_rows:,} rows, but y has {len(self):,}. Give the same rows.")

    def take(self, index: np.ndarray) -> "Label":
        is_imputed, counts = (
            None if each is None else each[index] for each in (self.is_imputed, self.counts)
        )
        return replace(self, values=self.values[index], is_imputed=is_imputed, counts=counts)

    def of_other_rows(self, values: np.ndarray) -> "Label":
        return replace(self, values=values, is_imputed=None, counts=None, notes=())

    def compact(self) -> "Label":
        """The same label without the classes that no row has."""
        if not self.task.has_classes:
            return self
        used, codes = np.unique(self.values, return_inverse=True)
        return replace(self, values=codes, classes=self.class_names[used])

    def strata(self, rows_a_stratum: int = 100, most: int = 5) -> tuple[np.ndarray, list[str]]:
        """Each row's stratum, and the strata's names: the classes, or at most `most` ranges of the values."""
        return self.task.strata(self.values, self.class_names, rows_a_stratum, most)

    def residuals(self, columns: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """What the label leaves unexplained of each column."""
        return self.task.residuals(columns, self.values, weights)

    def prior(self, wanted: Any, weights: np.ndarray) -> np.ndarray | None:
        """The class proportions that `class_prior` asks for. By default they are those of these rows."""
        return self.task.prior(wanted, self.class_names, self.values, weights)


def read_label(y: Any, task: str = "auto", pos_label: Any = None) -> Label:
    """`task` is "classification", "regression", or "auto": classes unless there are many numbers."""
    if isinstance(y, Label):
        return y
    label = _read_label(y, task)
    if label.n_classes == 2:
        first = label.class_names.tolist()[0]
        label = with_default_positive(label, 0 if isinstance(first, str) and first == _higher_code(y) else 1)
    return with_positive(label, pos_label)


def read_label_by_dtype(y: Any) -> Label:
    """For a caller without a `task` argument: only floating-point numbers can be values."""
    return read_label(y, "auto" if np.asarray(y).dtype.kind == "f" else "classification")


def _higher_code(y: Any) -> Any:
    """The value label of the higher code, if the table reader found exactly two for this column."""
    return json.loads(y.attrs.get(HIGHER_CODES, "{}")).get(y.name) if isinstance(y, pd.Series) else None


def with_default_positive(label: Label, code: int) -> Label:
    """The same label with a positive class that was inferred, and not chosen by the user."""
    label = replace(label, positive=code)
    name = label.positive_class
    is_word = isinstance(name, str) and any(map(str.isalpha, name)) and name.lower() != "true"
    return replace(
        label, is_positive_in_doubt=is_word and bool(np.mean(label.values == code) > _CLEAR_MAJORITY)
    )


def with_positive(label: Label, pos_label: Any) -> Label:
    if pos_label is None:
        return label
    if label.n_classes != 2:
        found = f"{label.n_classes} classes" if label.task.has_classes else "values"
        raise UnspurError(
            f"pos_label (--positive) is for two classes, but the label has {found}. Leave it out."
        )
    classes = label.class_names.tolist()
    if np.ndim(pos_label) or pos_label not in classes:
        raise UnspurError(
            f"pos_label (--positive) is {pos_label!r}, but the classes are {listing(map(repr, classes))}. Give one."
        )
    return replace(label, positive=classes.index(pos_label), is_positive_in_doubt=False)


def _read_label(y: Any, task: str) -> Label:
    if task not in ("auto", "classification", "regression"):
        raise UnspurError(f"task is {task!r}. Use 'auto', 'classification' or 'regression'.")
    if y is None:
        raise UnspurError(
            "This requires y to be passed, but the target y is None. Give a label for each row."
        )
    refuse_dask(y, "y")
    name = y.name if isinstance(y, pd.Series) and isinstance(y.name, str) else "label"
    _refuse_multilabel(y)
    values = _one_column(y)
    if task == "regression" or (task == "auto" and looks_continuous(values)):
        return Label(_as_numbers(values), None, name)
    if values.dtype.kind == "f" and (values != np.round(values)).any():
        raise UnspurError(
            "Unknown label type: the label is continuous, so it has no classes. Use regression, or bin it."
        )
    try:
        codes, classes = pd.factorize(values, sort=True)
        classes = np.sort(classes) if values.dtype == object else classes.astype(values.dtype)
    except TypeError as error:
        raise UnspurError(
            "Unknown label type: the label mixes text with other values. Convert it all to text."
        ) from error
    if classes.dtype.kind in "if" and len(classes) > 2 and classes[0] == IGNORED and classes[1] >= 0:
        raise UnspurError(
            f"The label is {IGNORED} in {np.count_nonzero(codes == 0):,} rows, which is torch's mark for a label to "
            "ignore. Drop those rows, or recode it if it is a class."
        )
    if classes.dtype.kind in "OU" and (reason := several_in_a_cell(classes.tolist())):
        if task == "auto":
            raise UnspurError(f"{reason} If each is a class of its own, set task='classification' (--task).")
        warn(f"{reason} Here each value is taken as a class of its own.")
    return Label(codes, classes, name)


def _refuse_multilabel(y: Any) -> None:
    if isinstance(y, list | tuple) and y and isinstance(y[0], list | tuple) and len(set(map(np.size, y))) > 1:
        raise UnspurError(f"Each label is a collection, such as {y[0]!r}. {SEVERAL_LABELS}")
    if sparse.issparse(y):
        raise UnspurError(f"The label is a sparse matrix of shape {y.shape}. {SEVERAL_LABELS}")
    if getattr(getattr(y, "dtype", None), "names", None):
        raise UnspurError(f"The label has the fields {listing(y.dtype.names)}. {SURVIVAL}")


def several_in_a_cell(classes: list[Any]) -> str | None:
    """A message if these classes look like lists of labels or like censored times, and otherwise None."""
    texts = [name.strip() for name in classes if isinstance(name, str)]
    if sum(bool(_CENSORED.fullmatch(text)) for text in texts) > _MOST_GRADES:
        return f"The label has times such as {next(filter(_CENSORED.fullmatch, texts))!r}. {SURVIVAL}"
    parts = {
        text: [part.strip(" '\"") for part in re.split(r"[;|,]", text.strip("[]{}()"))] for text in texts
    }
    alone = {own[0] for own in parts.values() if len(own) == 1}
    lists = [text for text, own in parts.items() if len(set(own)) > 1 and set(own) <= alone]
    return f"The label has lists such as {lists[0]!r}. {SEVERAL_LABELS}" if lists else None


def warn_of_survival(features: Any, label: Label) -> None:
    """Warn if the label and a feature are named as a time and its event. Names prove nothing, so they never refuse."""
    if not isinstance(features, pd.DataFrame):
        return
    names = [name for name in features.columns if isinstance(name, str)]
    if label.n_classes == 2 and names_an_event(label.name):
        if times := list(filter(names_a_survival_time, names)):
            warn(
                f"If {times[0]!r} is the time to {label.name} or to the end of follow-up, it gives the label away, and "
                f"must be dropped. {SURVIVAL}"
            )
    elif not label.task.has_classes and names_a_survival_time(label.name):
        events = list(filter(names_an_event, names))
        if events:
            warn(
                f"{label.name!r} looks like a survival time, with {events[0]!r} for its censoring. {SURVIVAL}"
            )


def _one_column(y: Any) -> np.ndarray:
    values = np.asarray(without_torch(y))
    if values.ndim == 0 or values.shape[1:] not in ((), (1,)):
        more = f" {SEVERAL_LABELS} {SURVIVAL}" * (values.ndim == 2)
        raise UnspurError(f"y should be a 1d array, one label a row, but its shape is {values.shape}.{more}")
    if values.dtype == object and any(
        isinstance(cell, list | tuple | set | np.ndarray) for cell in values.flat[:100]
    ):
        raise UnspurError(
            f"Each label is a collection, such as {values.flat[0]!r}. {SEVERAL_LABELS} {SURVIVAL}"
        )
    if values.dtype.kind == "c":
        raise UnspurError("Complex data not supported. Give a label of real numbers or classes.")
    if values.ndim == 2:
        column_or_1d(
            np.zeros((1, 1)), warn=True
        )  # This gives scikit-learn's own warning about a column vector.
    values = values.ravel()
    # NumPy turns a NaN in a list of words into the word "nan".
    missing = pd.isna(np.asarray(y, dtype=object).ravel() if isinstance(y, list | tuple) else values)
    if values.dtype == object:
        inferred = pd.Series(values).infer_objects()
        values = inferred.to_numpy() if inferred.dtype.kind in "biuf" else values
    if values.dtype.kind == "f":
        missing = ~np.isfinite(values)
    if missing.any():
        raise UnspurError(
            f"The label is missing (NaN) or infinite in {missing.sum():,} of {len(values):,} rows, first at "
            f"position {missing.argmax()}. Such rows can neither train nor score a model: drop them."
        )
    if len(values) == 0:
        raise UnspurError("There are no rows. Check that the data was read as you meant.")
    return values


def looks_continuous(values: np.ndarray) -> bool:
    """Whether `task="auto"` takes these for values: numbers with fractions, or more than 20 distinct ones."""
    if values.dtype.kind not in "iuf":
        return False
    distinct = np.unique(values)
    return bool((distinct != np.round(distinct)).any()) or len(distinct) > _MOST_WHOLE_NUMBER_CLASSES


def _as_numbers(values: np.ndarray) -> np.ndarray:
    numbers = pd.to_numeric(pd.Series(values), errors="coerce").to_numpy(dtype=float)
    if not np.isfinite(numbers).all():
        raise UnspurError(
            f"Regression needs numbers, but the label holds {str(values[np.isfinite(numbers).argmin()])!r}. "
            "Mend that value, or use classification."
        )
    return numbers


def read_sample_weight(sample_weight: Any, n_rows: int) -> np.ndarray:
    if sample_weight is None:
        return np.ones(n_rows)
    refuse_dask(sample_weight, "sample_weight")
    try:
        weights = np.array(without_torch(sample_weight), dtype=float)
    except (TypeError, ValueError) as error:
        raise UnspurError(
            f"sample_weight must hold a number for each row ({error}). Give such values."
        ) from error
    if weights.ndim == 0:
        weights = np.full(n_rows, weights)
    if weights.shape != (n_rows,):
        raise UnspurError(f"sample_weight has shape {weights.shape}. Give one for each of the {n_rows} rows.")
    if not np.isfinite(weights).all() or (weights < 0).any():
        raise UnspurError("sample_weight has negative or missing values. Give weights of 0 or more.")
    if not weights.any():
        raise UnspurError("Every sample weight is zero, so no row counts. Give some a positive weight.")
    return weights
