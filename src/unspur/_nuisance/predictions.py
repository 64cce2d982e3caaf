"""Reading the predictions of any model: classes, probabilities or values."""

from typing import Any

import numpy as np
import pandas as pd

from .._errors import UnspurError, listing
from .._features import refuse_dask
from .._io.safe_text import written_key
from .._learners.labels import Label, read_label
from .class_columns import PROBABILITY_OF, column_classes, lone_name, with_pandas_names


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
