"""Eq. S2 and S3 of "Learning Disentangled Representations for Environment Inference in Out-of-distribution
Generalization": how far a model leans on a shortcut."""

from collections.abc import Callable
from numbers import Integral
from typing import Any, Literal

import numpy as np
import pandas as pd
from scipy.special import softmax

from .._data.label import read_label
from .._data.table import take_rows
from .._errors import UnspurError
from .._seeds import Seed, generator
from .._types import ArrayLike, Features, TableLike
from ._predictions import column_classes, read_scored, with_pandas_names


def spurious_feature_score(
    predict: Callable[[Any], Any],
    X: Features,
    swap_core: Callable[[Any, Any], Any],
    *,
    core: ArrayLike | None = None,
    n_swaps: int = 10,
    random_state: Seed = 0,
) -> float:
    """The share of predictions that stay the same when a row's core features are swapped for another's.

    It is 1 for a model that reads only the shortcut, or nothing, and near 1 / K for one that reads only a core
    of K equally common classes. This is the paper's definition, eq. S2. Its tables approximate it by the accuracy of
    the predictions against the nuisance, on rows where that does not go with the label.

    Parameters
    ----------
    predict : callable
        From rows to one class a row, such as `model.predict`.
    X : array or data frame
    swap_core : callable
        `swap_core(X, donors)` gives rows with the spurious features of `X` and the core features of `donors`,
        which are as many rows of `X`. `unspur.datasets.swap_core` does so for tinted digits.
    core : array-like of shape (n_rows,), optional
        Each row's kind of core, such as its digit. Every row then takes one donor of each kind, as in the paper.
    n_swaps : int
        Without `core`, each row takes this many donors at random.
    random_state : int, NumPy generator or None

    Examples
    --------
    >>> X = np.array([[0, 0], [0, 1], [1, 0], [1, 1]])  # the shortcut, then the core
    >>> swap = lambda rows, donors: np.column_stack([rows[:, 0], donors[:, 1]])
    >>> [spurious_feature_score(lambda rows: rows[:, k], X, swap, core=X[:, 1]) for k in (0, 1)]
    [1.0, 0.5]
    """
    if not (callable(predict) and callable(swap_core)):
        raise UnspurError("predict and swap_core must be functions. For a model, give model.predict.")
    if not (isinstance(n_swaps, Integral) and n_swaps > 0):
        raise UnspurError(f"n_swaps is {n_swaps!r}. Give a whole number from 1 up.")
    table: Any = X if hasattr(X, "shape") else np.asarray(X)
    if not (n_rows := table.shape[0]):
        raise UnspurError("There are no rows. Check that the data was read as you meant.")
    pools = [np.arange(n_rows)] * n_swaps
    if core is not None:
        kinds = _codes(core, n_rows, "core")
        pools = [np.flatnonzero(kinds == kind) for kind in range(kinds.max() + 1)]

    def classes(rows: Any) -> np.ndarray:
        values = np.asarray(predict(rows))
        has_fractions = values.dtype.kind == "f" and (values != np.round(values)).any()
        if values.shape != (n_rows,) or has_fractions:
            raise UnspurError(
                f"predict gave {values.dtype} of shape {values.shape}, where one class for each of {n_rows:,} rows "
                "is needed. Give model.predict, and a swap_core that keeps the number of rows."
            )
        return values

    before, rng = classes(table), generator(random_state)
    # A copy, in case swap_core writes to its argument.
    swapped = (
        swap_core(take_rows(table, np.arange(n_rows)), take_rows(table, rng.choice(pool, n_rows)))
        for pool in pools
    )
    return float(np.mean([np.mean(classes(rows) == before) for rows in swapped]))


def invariant_penalty(
    y: ArrayLike,
    prediction: TableLike,
    *,
    environment: ArrayLike | None = None,
    kind: Literal["auto", "logits", "probabilities"] = "auto",
    classes: ArrayLike | None = None,
) -> float:
    """How far a model is from invariant, under the split of the rows that is worst for it. 0 is invariant.

    It is the sum over environments of (d R / dw)², where w is a scale of 1 on the logits and R is an environment's
    summed log loss over the number of all rows. The largest value over soft splits has a closed form. The paper's
    eq. 2 is one environment's term, so its largest value is between half of this sum and the whole.

    Parameters
    ----------
    y : array-like of shape (n_rows,)
    prediction : array-like
        One logit or probability a class, or for two classes that of the second.
    environment : array-like of shape (n_rows,), optional
        Score this split instead. The result is never higher.
    kind : "auto", "logits" or "probabilities"
        "auto" takes values from 0 to 1 for probabilities, if each row of several adds up to 1.
    classes : sequence, optional
        The class of each column, if not the sorted classes of `y`.

    Examples
    --------
    A model that is right three times in four, and says so, looks invariant until its errors are set apart.

    >>> y, prediction = [1, 1, 0, 0], [0.75, 0.75, 0.25, 0.75]
    >>> round(invariant_penalty(y, prediction, environment=["a"] * 4), 3)
    0.0
    >>> round(invariant_penalty(y, prediction), 3)
    0.085
    """
    prediction = with_pandas_names(prediction)
    logits = _logits(prediction, kind)
    probabilities = softmax(logits, axis=1)
    labels = read_label(y, "classification").class_names
    classes = column_classes(prediction, labels.tolist(), classes)
    codes = read_scored(y, probabilities, "classification", classes)[0].values
    rows = np.arange(len(codes))
    gradients = (probabilities * (logits - logits[rows, codes, None])).sum(axis=1)
    environments = gradients > 0 if environment is None else _codes(environment, len(codes), "environment")
    return float(np.square(np.bincount(environments, gradients) / len(codes)).sum())


def _logits(prediction: Any, kind: str) -> np.ndarray:
    """One column a class."""
    if kind not in ("auto", "logits", "probabilities"):
        raise UnspurError(f"kind is {kind!r}. Give 'auto', 'logits' or 'probabilities'.")
    values = np.asarray(prediction)
    if values.dtype.kind not in "iuf" or values.ndim not in (1, 2) or not values.size:
        raise UnspurError("The predictions must be logits or probabilities, with a row for each label.")
    values = values.astype(float).reshape(len(values), -1)
    if not np.isfinite(values).all():
        raise UnspurError("Some predictions are missing or infinite. Predict those rows, or drop them.")
    is_single = values.shape[1] == 1
    adds_up = is_single or np.allclose(values.sum(axis=1), 1, atol=0.02)
    are_probabilities = values.min() >= 0 and values.max() <= 1 and adds_up
    if kind == "probabilities" and not are_probabilities:
        raise UnspurError(
            "Probabilities run from 0 to 1 and add up to 1, but these do not. Give kind='logits'."
        )
    if kind == "logits" or not are_probabilities:
        return np.hstack([np.zeros_like(values), values]) if is_single else values
    return np.log((np.hstack([1 - values, values]) if is_single else values).clip(np.finfo(float).eps))


def _codes(values: Any, n_rows: int, name: str) -> np.ndarray:
    values = np.asarray(values)
    if values.shape != (n_rows,) or pd.isna(values).any():
        raise UnspurError(
            f"{name} has shape {values.shape}, or missing values. Give one for each of the {n_rows:,} rows."
        )
    return pd.factorize(values)[0]
