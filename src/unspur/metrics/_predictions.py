"""The reader of any model's predictions, for Python and the commands: classes, probabilities, scores or values."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import log_softmax
from scipy.stats import rankdata
from sklearn.base import is_classifier

from .._data.label import Label, read_label, with_default_positive, with_positive
from .._data.table import refuse_dask, without_torch
from .._errors import UnspurError, listing, warn
from .._io.safe_text import written_key
from .._shift.catalogue import metric_for_task
from .._shift.dependence import less_cell_means
from .._shift.metric import are_probabilities
from .._shift.ranking import RankingMetric
from .._tables.values.categories import spelling_key

# The columns that `unspur predict` writes. The second is followed by a class.
PREDICTION, PROBABILITY_OF = "prediction", "probability_"
_AROUND_A_CLASS = re.compile(
    r"(?:(?:predict(?:ed|ion)?|pred|y)[_ .])?(?:probability|proba|prob|p|score|class)"
    r"(?:[_ .:](.+)|\((.+)\)|(\d+))|(.+)[_ .](?:probability|proba|prob)",
    re.IGNORECASE | re.DOTALL,
)
_NUMBERED = re.compile(r"\D*(\d+)")
_MOST_STRAYS = 0.2  # If a larger share of any class's predictions name no class, they are integer scores.
_CRITICAL_Z = 3


def model_outputs(model: Any, X: Any, metric: str) -> tuple[Any, str, Any]:
    """What any fitted model gives for these rows, with its task and its classes."""
    if not is_classifier(model):
        return model.predict(X), "regression", None
    if hasattr(model, "predict_proba"):
        return model.predict_proba(X), "classification", model.classes_
    if _ranks(metric) and len(model.classes_) == 2 and hasattr(model, "decision_function"):
        margins = np.ravel(model.decision_function(X))
        return np.column_stack([-margins, margins]), "classification", model.classes_
    return model.predict(X), "classification", model.classes_


def own_decisions(prediction: Any, label: Label) -> np.ndarray | None:
    """The codes of the classes that a table such as `unspur predict` writes has beside its probabilities."""
    table = _as_pandas(prediction)
    if not label.task.has_classes or not isinstance(table, pd.DataFrame) or PREDICTION not in table.columns:
        return None
    codes = _positions(label.class_names, table[PREDICTION].to_numpy())
    return codes if (codes >= 0).all() and not table[PREDICTION].hasnans else None


def _ranks(metric: str) -> bool:
    return isinstance(metric_for_task(metric, "classification"), RankingMetric)


def read_scored(
    y: Any,
    prediction: Any,
    task: str = "auto",
    classes: Any = None,
    pos_label: Any = None,
    metric: str = "auto",
) -> tuple[Label, np.ndarray]:
    """The label, and values, class codes (-1 for a class that the label lacks) or one column a class.

    The columns hold probabilities, or else scores that only rank: `are_probabilities` tells which.
    """
    refuse_dask(prediction, "The prediction")
    y, prediction = without_torch(y), with_pandas_names(prediction)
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
            "Predict those rows, or drop them, which could flatter the model."
        )
    label = read_label(y, implied_task(y, values, task, classes is not None or pos_label is not None))
    if not label.task.has_classes:
        if values.ndim == 2 or values.dtype.kind not in "biuf":
            raise UnspurError("The label holds values, so the predictions must be one number a row.")
        return with_positive(label, pos_label), values.astype(float)

    are_classes = not are_scores(values, lone_name(prediction))
    order = classes if are_classes else column_classes(prediction, label.class_names.tolist(), classes)
    if order is not None:
        label = _in_order(
            label, order, is_last_positive=values.ndim == 1 and not are_classes, is_given=classes is not None
        )
    label = with_positive(label, pos_label)
    if are_classes and not are_points(values, label, pos_label is not None, metric):
        return label, class_codes(values, label)
    columns = _columns(values, label, 1 if states_its_class(prediction, label) else label.positive)
    # A logit for each class says which class is predicted. A lone score does not, since its threshold is unknown.
    are_logits = values.ndim == 2 and not are_probabilities(columns)
    return label, columns.argmax(axis=1) if are_logits and metric_for_task(
        metric, "classification"
    ).is_share else columns


def implied_task(y: Any, prediction: Any, task: str, names_classes: bool) -> str:
    """What the predictions add to the task "auto". A prediction of 5.6 for grades from 3 to 9 is a value."""
    if task != "auto":
        return task
    values = np.asarray(prediction)
    if names_classes or values.shape[1:] not in ((), (1,)):
        return "classification"
    if not _has_fractions(values) or np.asarray(y).dtype.kind not in "iuf":
        return task
    return "regression" if pd.Series(np.ravel(y)).nunique() > 2 else task


def are_scores(values: np.ndarray, name: str) -> bool:
    """Whether predictions cannot be classes: they have several columns, fractions, or the name of a probability."""
    is_named_so = values.dtype.kind in "iuf" and name.startswith(PROBABILITY_OF)
    return values.ndim == 2 or _has_fractions(values) or is_named_so


def _has_fractions(values: np.ndarray) -> bool:
    return values.dtype.kind == "f" and bool(((values != np.round(values)) & ~np.isnan(values)).any())


def within_unit_range(values: np.ndarray | pd.Series) -> bool:
    return bool(values.min() >= -1e-6 and values.max() <= 1 + 1e-6)


def are_points(values: np.ndarray, label: Label, has_positive: bool, metric: str) -> bool:
    """Whether a column without fractions scores the positive one of two classes, instead of predicting classes."""
    if label.n_classes != 2 or values.dtype.kind not in "biuf":
        return False
    is_stray, distinct = _positions(label.class_names, values) < 0, set(pd.unique(values).tolist())
    if len(distinct) <= 2 or not is_stray.any():
        return bool(is_stray.any()) and has_positive and distinct <= {0, 1}
    strays = np.bincount(label.values, is_stray) / np.bincount(label.values).clip(1)
    return strays.max() > _MOST_STRAYS or _ranks(metric)


def states_its_class(prediction: Any, label: Label) -> bool:
    """Whether a lone column's name leaves no doubt of its class. The 1 of `p1` may be a position."""
    name = lone_name(prediction)
    named = class_named(class_word(name), label.class_names.tolist()) if name else None
    return named is not None and (isinstance(named, str) or name.startswith(PROBABILITY_OF))


def refuse_backwards(
    prediction: Any,
    label: Label,
    values: np.ndarray,
    bins: np.ndarray | None = None,
    groups: np.ndarray | None = None,
) -> None:
    """Refuse a lone column that is surely of the other class. `prediction` is as given, and `values` as read.

    A model that follows a reversed shortcut also ranks backwards, but not within the `bins` of the nuisance.
    """
    prediction = with_pandas_names(prediction)
    is_lone = values.ndim == 2 and np.shape(prediction)[1:] in ((), (1,))
    if not is_lone or states_its_class(prediction, label):
        return
    ranks, is_positive = rankdata(values[:, label.positive]), 1.0 * (label.values == label.positive)

    def association(strata: np.ndarray) -> float:
        """The z statistic of the covariance of ranks and label within the strata, with cluster-robust errors."""
        products = less_cell_means(ranks, strata) * less_cell_means(is_positive, strata)
        products = products if groups is None else np.bincount(groups, products)
        return float(products.sum() / (np.linalg.norm(products) or 1))

    if association(np.zeros(len(label), int)) < -_CRITICAL_Z and (
        bins is None or association(bins) < _CRITICAL_Z
    ):
        own, other = label.positive_class, label.class_names.tolist()[1 - label.positive]
        raise UnspurError(
            f"The prediction was taken to be of {own!r}, but it is surely lower in the rows of that class. If it is "
            f"of {other!r}, say so with pos_label (--positive). Or name the column for its class, "
            f"{PROBABILITY_OF + str(other)!r} or {PROBABILITY_OF + str(own)!r}, and it is scored as it is."
        )


def _positions(classes: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Compared as Python values, so that 1, 1.0 and True are one class, as are `+ve` and the `'+ve` of a CSV."""
    codes, distinct = pd.factorize(values)
    position = {name: k for k, name in enumerate(classes.tolist())}
    written = {written_key(name): k for name, k in position.items() if isinstance(name, str)}
    position = {
        text: written.get(written_key(text), -1) for text in distinct.tolist() if isinstance(text, str)
    } | position
    return np.array([position.get(value, -1) for value in distinct.tolist()])[codes]


def _in_order(label: Label, order: Any, is_last_positive: bool, is_given: bool) -> Label:
    """Reorder the classes. The positive one is kept, unless it is to be the last or a given order is not sorted."""
    classes = np.asarray(order, object if len({isinstance(name, str) for name in order}) > 1 else None)
    positions = _positions(classes, label.class_names)
    if (positions < 0).any():
        raise UnspurError(
            f"The label holds {listing(map(repr, label.class_names[positions < 0].tolist()))}, but the predictions' "
            f"classes are {listing(map(repr, classes.tolist()))}. Spell them alike, or drop those rows."
        )
    is_last_positive |= len(positions) != 2 or (is_given and positions[0] > positions[1])
    ordered = replace(label, values=positions[label.values], classes=classes)
    return with_default_positive(
        ordered, 1 if is_last_positive or len(classes) != 2 else int(positions[label.positive])
    )


def class_codes(values: np.ndarray, label: Label) -> np.ndarray:
    codes = _positions(label.class_names, values)
    if (codes < 0).all():
        is_binary = label.n_classes == 2 and set(pd.unique(values).tolist()) <= {0, 1}
        hint = ", or say with pos_label (--positive) which class 1 stands for" if is_binary else ""
        raise UnspurError(
            f"No prediction is one of the label's classes: they hold {listing(map(repr, pd.unique(values).tolist()))}, "
            f"the label {listing(map(repr, label.class_names.tolist()))}. Spell them alike{hint}."
        )
    return codes


def _columns(values: np.ndarray, label: Label, lone_class: int) -> np.ndarray:
    """One column a class. Numbers outside 0 to 1 only rank, and are stored so that no row's sum is positive."""
    try:
        values = values.astype(float)
    except ValueError as error:
        raise UnspurError(
            "Several columns of predictions must be probabilities or scores, but these hold text."
        ) from error
    if values.ndim == 1 and label.n_classes != 2:
        raise UnspurError(
            f"One column of probabilities or scores is for two classes, but the label has {label.n_classes}. "
            "Give one column a class, or set task (--task) to regression for a quantity."
        )
    only_rank = not within_unit_range(values)
    if values.ndim == 1:
        others = -values if only_rank else 1 - values
        values = np.column_stack([others, values] if lone_class else [values, others])
    elif only_rank and values.shape[1] == 2:
        values = values - values[:, ::-1]
    elif only_rank:
        # Logits are defined up to a constant in each row. Votes and percentages are never negative.
        values = log_softmax(values, axis=1) if values.min() < 0 else values - values.max()
    if values.shape[1] != label.n_classes:
        raise UnspurError(
            f"There are probabilities or scores for {values.shape[1]} classes, but the label has {label.n_classes}. "
            "Give one column a class, and name the columns' classes with `classes` if the label lacks some."
        )
    if only_rank:
        return values
    totals = values.sum(axis=1, keepdims=True)
    if np.abs(totals - 1).max() > 0.02 + 0.005 * values.shape[1]:
        row = int(np.abs(totals - 1).argmax())
        raise UnspurError(
            f"The probabilities at position {row} add up to {totals[row, 0]:.3g}, not 1. Give one column a class."
        )
    return values.clip(0, 1) / totals


def _as_pandas(prediction: Any) -> Any:
    if hasattr(prediction, "to_pandas"):
        return prediction.to_pandas()
    has_fields = isinstance(prediction, Mapping) or getattr(getattr(prediction, "dtype", None), "names", None)
    return pd.DataFrame(prediction) if has_fields else without_torch(prediction)


def with_pandas_names(prediction: Any) -> Any:
    """Convert another library's frame to pandas. Of a table that `unspur predict` wrote, keep the probabilities."""
    prediction = _as_pandas(prediction)
    if isinstance(prediction, pd.DataFrame) and PREDICTION in prediction.columns:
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


def classes_in_names(names: list[str], classes: list[Any]) -> list[Any] | None:
    """The class that each column is named for, or None unless each of `classes` has exactly one column.

    Any further column is taken to be for a class that these rows lack.
    """
    for words in (names, [class_word(name) for name in names]):
        found = [class_named(word, classes) for word in words]
        matched = [name for name in found if name is not None]
        if len(set(matched)) == len(matched) == len(classes):
            return [
                _like(word, classes) if name is None else name
                for word, name in zip(words, found, strict=True)
            ]
    return None


def _of_several(names: list[str], classes: list[Any], is_given: bool) -> list[Any] | None:
    are_numbered = _count_up(names)
    if are_numbered and is_given:
        return None
    are_ours = all(name.startswith(PROBABILITY_OF) for name in names)
    may_have_more = not is_given and (are_ours or not are_numbered)
    if (len(names) == len(classes) or may_have_more) and (named := classes_in_names(names, classes)):
        return named
    is_partly_named = any(
        class_named(word, classes) is not None for word in [*names, *map(class_word, names)]
    )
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
    """The class that a lone column names goes last."""
    if not name or len(classes) != 2:
        return None
    named = class_named(class_word(name), classes)
    if named is None and name.startswith(PROBABILITY_OF):
        warn(
            f"{name!r} names neither of the classes {_quoted(classes)}, so it was taken as the probability of the "
            f"positive one. Name it {PROBABILITY_OF}LABEL."
        )
    return None if named is None else sorted(classes, key=lambda other: other == named)


def _count_up(names: list[str]) -> bool:
    """Whether the names are positions, as libraries make them up: 0, 1, 2, or column_1, column_2."""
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
