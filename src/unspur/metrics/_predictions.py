"""Reading the predictions of any model: classes, probabilities or values."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from .._data.label import Label, read_label
from .._data.table import refuse_dask
from .._errors import UnspurError, listing, warn
from .._io.safe_text import written_key
from .._tables.values import spelling_key

PROBABILITY_OF = "probability_"  # and then the class, as `unspur predict` names its columns
_AROUND_A_CLASS = re.compile(
    r"(?:(?:predict(?:ed|ion)?|pred|y)[_ .])?(?:probability|proba|prob|p|score|class)"
    r"(?:[_ .:](.+)|\((.+)\)|(\d+))|(.+)[_ .](?:probability|proba|prob)",
    re.IGNORECASE | re.DOTALL,
)
_NUMBERED = re.compile(r"\D*(\d+)")


def read_scored(y: Any, prediction: Any, task: str = "auto", classes: Any = None) -> tuple[Label, np.ndarray]:
    """The label, and values, class codes (-1 for a class that the label lacks) or one probability a class."""
    refuse_dask(prediction, "The prediction")
    prediction = with_pandas_names(prediction)
    values = np.asarray(prediction)
    if values.ndim == 2 and values.shape[1] == 1:
        values = values[:, 0]
    if values.ndim not in (1, 2) or len(values) != len(y):
        raise UnspurError(
            f"The predictions have shape {values.shape}, but there are {len(y):,} labels. "
            "Give a class, a value or a row of probabilities for each label."
        )
    if values.dtype == object and values.ndim == 1:
        values = pd.Series(values).infer_objects().to_numpy()
    missing = ~np.isfinite(values) if values.dtype.kind == "f" else pd.isna(values)
    if missing.any():
        rows = np.flatnonzero(missing.reshape(len(values), -1).any(axis=1))
        raise UnspurError(
            f"The prediction is missing or infinite in {len(rows):,} rows, first at position {rows[0]}. "
            "Predict those rows, or drop them."
        )
    if task == "auto" and (values.ndim == 2 or classes is not None):
        task = "classification"
    label = read_label(y, task)
    has_fractions = values.dtype.kind == "f" and bool((values != np.round(values)).any())
    if task == "auto" and has_fractions and (label.n_classes or 0) > 2 and np.asarray(y).dtype.kind in "iuf":
        label = read_label(y, "regression")
    if label.classes is None:
        if values.ndim == 2 or values.dtype.kind not in "biuf":
            raise UnspurError("The label holds values, so the predictions must be one number a row.")
        return label, values.astype(float)

    is_named_so = values.dtype.kind in "iuf" and lone_name(prediction).startswith(PROBABILITY_OF)
    are_probabilities = values.ndim == 2 or has_fractions or is_named_so
    if are_probabilities:
        classes = column_classes(prediction, label.classes.tolist(), classes)
    if classes is not None:
        is_mixed = len({isinstance(name, str) for name in classes}) > 1
        label = _in_order(label, np.asarray(classes, object if is_mixed else None))
    if are_probabilities:
        return label, _probabilities(values, label)
    return label, _codes(values, label)


def _positions(classes: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Compared as Python values, so that 1, 1.0 and True are one class, as are `+ve` and the `'+ve` of a CSV."""
    codes, distinct = pd.factorize(values)
    position = {name: k for k, name in enumerate(classes.tolist())}
    written = {written_key(name): k for name, k in position.items() if isinstance(name, str)}
    position = {
        text: written.get(written_key(text), -1) for text in distinct.tolist() if isinstance(text, str)
    } | position
    return np.array([position.get(value, -1) for value in distinct.tolist()])[codes]


def _in_order(label: Label, classes: np.ndarray) -> Label:
    assert label.classes is not None
    positions = _positions(classes, label.classes)
    if (positions < 0).any():
        raise UnspurError(
            f"The label holds {listing(map(repr, label.classes[positions < 0].tolist()))}, but the predictions' "
            f"classes are {listing(map(repr, classes.tolist()))}. Spell them alike, or drop those rows."
        )
    return Label(positions[label.values], classes, label.name)


def _codes(values: np.ndarray, label: Label) -> np.ndarray:
    assert label.classes is not None
    codes = _positions(label.classes, values)
    if (codes < 0).all():
        raise UnspurError(
            f"No prediction is one of the label's classes: they hold {listing(map(repr, pd.unique(values).tolist()))}, "
            f"the label {listing(map(repr, label.classes.tolist()))}. Spell them alike."
        )
    return codes


def _probabilities(values: np.ndarray, label: Label) -> np.ndarray:
    try:
        values = values.astype(float)
    except ValueError as error:
        raise UnspurError(
            "Several columns of predictions must be probabilities, but these hold text."
        ) from error
    if values.min() < -1e-6 or values.max() > 1 + 1e-6:
        raise UnspurError(
            f"The predictions run from {values.min():.3g} to {values.max():.3g}, so they are not probabilities. "
            "Give probabilities or classes, or set the task to regression."
        )
    if values.ndim == 1:
        values = np.column_stack([1 - values, values])
    if values.shape[1] != label.n_classes:
        raise UnspurError(
            f"There are probabilities for {values.shape[1]} classes, but the label has {label.n_classes}. "
            "Give one column a class, and name the columns' classes with `classes` if the label lacks some."
        )
    totals = values.sum(axis=1, keepdims=True)
    if np.abs(totals - 1).max() > 0.02 + 0.005 * values.shape[1]:
        row = int(np.abs(totals - 1).argmax())
        raise UnspurError(
            f"The probabilities at position {row} add up to {totals[row, 0]:.3g}, not 1. Give one column a class."
        )
    return values.clip(0, 1) / totals


def with_pandas_names(prediction: Any) -> Any:
    """Another library's frame as one of pandas. Of all that `unspur predict` writes, the probabilities."""
    if hasattr(prediction, "to_pandas"):
        prediction = prediction.to_pandas()
    elif isinstance(prediction, Mapping) or getattr(getattr(prediction, "dtype", None), "names", None):
        prediction = pd.DataFrame(prediction)
    if isinstance(prediction, pd.DataFrame) and "prediction" in prediction.columns:
        are_ours = [str(name).startswith(PROBABILITY_OF) for name in prediction.columns]
        return prediction.loc[:, are_ours] if any(are_ours) else prediction
    return prediction


def lone_name(prediction: Any) -> str:
    """The name of a series or of a frame's one column, or else nothing."""
    names = (
        prediction.columns if isinstance(prediction, pd.DataFrame) else [getattr(prediction, "name", None)]
    )
    return names[0] if len(names) == 1 and isinstance(names[0], str) else ""


def class_word(name: str) -> str:
    """The `yes` of `probability_yes`, `prob_yes`, `P(yes)` or `yes_proba`. Any other name is its own word."""
    match = _AROUND_A_CLASS.fullmatch(name)
    return next(filter(None, match.groups())) if match else name


def plain(value: Any) -> Any:
    """Equal for 1, 1.0, "1" and True, and for a text and the harmless form in which it is written."""
    text = str(value)
    if text.lower() in ("true", "false"):
        return float(text.lower() == "true")
    try:
        return float(text) if any(char.isdigit() for char in text) else written_key(text)
    except ValueError:
        return written_key(text)


def class_named(word: str, classes: Sequence[Any]) -> Any:
    """A word for a class need not have its exact spelling, if it fits only one. None if it fits none."""
    for key in (str, plain, lambda name: plain(spelling_key(str(name)))):
        if len(alike := [name for name in classes if key(name) == key(word)]) == 1:
            return alike[0]
    return None


def column_classes(prediction: Any, labels: list[Any], given: Any) -> Any:
    """The class of each column: by its name, or else as `given`. None leaves them in the labels' sorted order."""
    known = labels if given is None else pd.Index(given).tolist()
    if isinstance(prediction, pd.DataFrame) and prediction.shape[1] > 1:
        named = _of_several([str(name) for name in prediction.columns], known, is_given=given is not None)
    else:
        named = _of_one(lone_name(prediction), known)
    if named is not None and given is not None and named != known:
        warn(
            f"`classes` is {_quoted(known)}, but the names of the probabilities say {_quoted(named)}, and were "
            "followed. To go by `classes`, give the probabilities as an array."
        )
    return given if named is None else named


def _of_several(names: list[str], classes: list[Any], is_given: bool) -> list[Any] | None:
    are_numbered = _count_up(names)
    if are_numbered and is_given:
        return None
    are_ours = all(name.startswith(PROBABILITY_OF) for name in names)
    is_partly_named = False
    for words in (names, [class_word(name) for name in names]):
        found = [class_named(word, classes) for word in words]
        matched = [name for name in found if name is not None]
        # A class that these rows lack has a column too.
        may_have_more = not is_given and (are_ours or not are_numbered)
        if len(set(matched)) == len(matched) == len(classes) and (
            len(matched) == len(names) or may_have_more
        ):
            return [
                _like(word, classes) if name is None else name
                for word, name in zip(words, found, strict=True)
            ]
        is_partly_named |= bool(matched)
    if (are_numbered and not are_ours) or (is_given and not is_partly_named):
        return None
    if is_partly_named or (are_ours and not are_numbered):
        raise UnspurError(
            f"The probabilities are named {_quoted(names)}, but the classes are {_quoted(classes)}, so a column "
            f"could be taken for the wrong class. Name one {PROBABILITY_OF}LABEL for each class, or give an array "
            "with `classes`."
        )
    if len(names) == len(classes):
        warn(
            f"The columns {_quoted(names)} name no class, so they were taken as the probabilities of "
            f"{_quoted(classes)}, in that order. Name them {PROBABILITY_OF}LABEL, or give `classes`."
        )
    return None


def _of_one(name: str, classes: list[Any]) -> list[Any] | None:
    """One probability is that of the second class, so the class that it names goes last."""
    if not name or len(classes) != 2:
        return None
    named = class_named(class_word(name), classes)
    if named is None and name.startswith(PROBABILITY_OF):
        warn(
            f"{name!r} names neither of the classes {_quoted(classes)}, so it was taken as the probability of the "
            f"second. Name it {PROBABILITY_OF}LABEL."
        )
    return None if named is None else sorted(classes, key=lambda other: other == named)


def _count_up(names: list[str]) -> bool:
    """Such are the names that libraries make up: 0, 1, 2, or column_1, column_2."""
    numbers = [int(match[1]) for name in names if (match := _NUMBERED.fullmatch(name))]
    starts = (0,) if names[0].isdigit() else (0, 1)
    return any(numbers == list(range(start, start + len(names))) for start in starts)


def _like(word: str, classes: list[Any]) -> Any:
    """The name of a class that no row has, as a number if the others are."""
    value = plain(word)
    if isinstance(classes[0], str) or isinstance(value, str):
        return word
    return int(value) if value.is_integer() else value


def _quoted(values: Sequence[Any]) -> str:
    return listing(map(repr, values))
