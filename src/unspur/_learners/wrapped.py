"""A user's scikit-learn estimator or pipeline as a learner, with errors that point to the user's own table."""

import re
import warnings
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn import clone, config_context
from sklearn.compose import ColumnTransformer
from sklearn.pipeline import Pipeline
from sklearn.svm import LinearSVC, LinearSVR
from sklearn.utils import get_tags
from sklearn.utils.validation import has_fit_parameter

from .._data.task import as_scores
from .._errors import UnspurError, listing
from .base import Candidates, WeightedRows, without_offset
from .folds import make_folds
from .sampling import resample

# Forests and neighbours give probabilities of exactly 0, whose logarithm would swamp the head.
_LEAST_PROBABILITY = 2e-3

_VALIDATION_PARTS = 7  # One of these is set aside for early stopping.
_ROWS_FOR_AUTOMATIC_STOPPING = 10_000  # as scikit-learn documents it
_EARLY_STOPPING_SETTINGS = (
    "early_stopping",
    "early_stopping_round",
    "early_stopping_rounds",
    "n_iter_no_change",
    "use_best_model",
)
_VALIDATION_WEIGHTS = ("eval_sample_weight", "sample_weight_eval_set", "sample_weight_val")

_MONOTONE_SETTINGS = ("monotone_constraints", "monotone_constraint", "monotonic_cst", "mc")
_INTERACTION_SETTINGS = ("interaction_constraints", "interaction_cst")

_REFUSED_IN_A_NAME = r'[\[\]{}<":,\n\r]'  # by LightGBM or by XGBoost

_LONGEST_CAUSE = 300
_OF_UNSEEN_CATEGORIES = re.compile(r"unknown categor|unseen|not in the training set")
_TAKE_UNSEEN = "Let its encoder take unseen values (handle_unknown='ignore')"


@dataclass(frozen=True, eq=False)
class WrappedModel:
    estimator: Any
    n_classes: int
    seen: np.ndarray | None  # The classes that it trained on, which it knows as 0, 1, 2... None for values.
    had_gaps: np.ndarray  # the columns in which its training rows had missing values
    offset: float  # subtracted from the label for training
    names: list[Any] | None = None  # by which it knows the columns, if it would refuse their own

    def scores(self, features: Any) -> np.ndarray:
        try:
            scores = self._scores(features if self.names is None else features.set_axis(self.names, axis=1))
        except (ValueError, TypeError, AttributeError) as error:  # A vectoriser calls lower() on NaN.
            if explained := cannot_predict(self.estimator, error, features, self.had_gaps):
                raise explained from error
            raise
        if np.isnan(scores).any():
            silent = ValueError("it gives NaN")
            if explained := cannot_predict(self.estimator, silent, features, self.had_gaps):
                raise explained
        return scores

    def _scores(self, features: Any) -> np.ndarray:
        if self.seen is None:
            values = np.asarray(self.estimator.predict(features), dtype=float)
            return values.reshape(len(values), -1) + self.offset
        logits = self._logits(features, self.seen)
        full = np.repeat(logits.min(axis=1, keepdims=True) - 5, self.n_classes, axis=1)
        full[:, self.seen] = logits
        return as_scores(full)

    def _logits(self, features: Any, seen: np.ndarray) -> np.ndarray:
        if hasattr(self.estimator, "decision_function"):
            margins = _class_margins(self.estimator, features, len(seen))
            if margins is not None and margins.shape[1] == len(seen) and np.isfinite(margins).all():
                return margins
        if hasattr(self.estimator, "predict_proba"):
            shares = np.asarray(self.estimator.predict_proba(features), dtype=float)
        else:
            classes = getattr(self.estimator, "classes_", np.arange(len(seen)))
            shares = np.asarray(self.estimator.predict(features)).reshape(-1, 1) == classes
        return np.log(shares + _LEAST_PROBABILITY / len(seen))


def _class_margins(estimator: Any, features: Any, n_classes: int) -> np.ndarray | None:
    """A margin for each class. None for an ensemble with pairwise margins inside, which it may or may not pass on."""
    margins = np.asarray(estimator.decision_function(features), dtype=float)
    if margins.ndim == 1:
        return np.column_stack([np.zeros_like(margins), margins])
    parts = _parts(estimator)
    if not any(getattr(part, "decision_function_shape", None) == "ovo" for part in parts):
        return margins
    if getattr(parts[0], "decision_function_shape", None) != "ovo":
        return None
    # The pairs come as (0, 1), (0, 2), ... and a positive margin is a vote for the first. Sums only break ties.
    first, second = (np.eye(n_classes)[each] for each in np.triu_indices(n_classes, 1))
    sums = margins @ (first - second)
    return (margins >= 0) @ first + (margins < 0) @ second + sums / (3 * (np.abs(sums) + 1))


def _parts(estimator: Any) -> list[Any]:
    """The estimator that predicts for a pipeline or a search, and then its own parameters."""
    while hasattr(estimator, "best_estimator_") or hasattr(estimator, "steps"):
        estimator = (
            estimator.best_estimator_ if hasattr(estimator, "best_estimator_") else estimator.steps[-1][1]
        )
    return [estimator, *(estimator.get_params().values() if hasattr(estimator, "get_params") else ())]


def packages_of(estimator: Any) -> set[str]:
    """The packages that define the estimator which predicts, its parameters and their base classes."""
    return {kind.__module__.partition(".")[0] for part in _parts(estimator) for kind in type(part).__mro__}


def _accepted_names(estimator: Any, features: Any) -> list[Any] | None:
    """Boosters refuse some punctuation, and LightGBM takes "a b" and "a_b" for one name. Other names stay."""
    is_booster = bool(packages_of(estimator) & {"lightgbm", "xgboost"})
    if not (is_booster and isinstance(features, pd.DataFrame)) or picks_columns(estimator):
        return None
    names = features.columns.astype(str)
    is_refused = names.str.contains(_REFUSED_IN_A_NAME) | names.str.replace(" ", "_").duplicated()
    accepted = [f"unspur_{at}" if is_refused[at] else name for at, name in enumerate(names)]
    return accepted if is_refused.any() else None


@dataclass(frozen=True)
class WrappedLearner:
    estimator: Any

    def fit(self, train: WeightedRows, held_out: WeightedRows, seed: int) -> Candidates:
        estimator, offset, seen = fresh_copy(self.estimator, seed), train.task.offset(train.target), None
        train, keyword = without_offset(train, offset), _weight_keyword(estimator)
        is_weighted = np.ptp(train.weights) > 1e-9 * train.weights.max()
        if is_weighted and keyword is None:
            train = train.take(resample(train.weights, train.target, np.random.default_rng(seed)))
        if train.task.has_classes:
            # Some learners, such as XGBoost, take only codes with none left out.
            seen, codes = np.unique(train.target, return_inverse=True)
            train = replace(train, target=codes)
        had_gaps, names = columns_with_gaps(train.features), _accepted_names(estimator, train.features)
        if names is not None:
            train = replace(train, features=train.features.set_axis(names, axis=1))
        options = {keyword: train.weights / train.weights.mean()} if is_weighted and keyword else {}
        try:
            # The weights are ours, so the estimator cannot have been asked to request them.
            with config_context(enable_metadata_routing=False):
                if wants_validation(estimator, train):
                    fit_with_validation(estimator, train, seed)
                else:
                    estimator.fit(train.features, train.target, **options)
        except MemoryError:
            raise
        except Exception as error:  # LightGBM's errors have no narrower base.
            if seen is not None and len(seen) < train.task.n_classes:
                raise lacks_classes(estimator, error, len(seen), train.task.n_classes) from error
            raise
        return Candidates.only(WrappedModel(estimator, train.task.n_classes, seen, had_gaps, offset, names))


def last_step(estimator: Any) -> Any:
    """The estimator that predicts for a pipeline, or else the estimator itself."""
    return last_step(estimator.steps[-1][1]) if isinstance(estimator, Pipeline) else estimator


def constraints_of(estimator: Any) -> list[str]:
    """The kinds of constraint, "monotone" and "interaction", that the estimator or any part of it sets."""
    settings = estimator.get_params() if hasattr(estimator, "get_params") else {}
    given = [(name.rpartition("__")[2], value) for name, value in settings.items() if value is not None]
    # A list of zeros constrains nothing. XGBoost and CatBoost also take a list as text.
    directions = [
        str(list(value.values()) if isinstance(value, dict) else np.ravel(value).tolist())
        for name, value in given
        if name in _MONOTONE_SETTINGS
    ]
    has_interactions = any(name in _INTERACTION_SETTINGS and len(value) for name, value in given)
    return ["monotone"] * any("1" in each for each in directions) + ["interaction"] * has_interactions


def constraint_notices(estimator: Any) -> list[str]:
    """The baselines average constrained models and rescale the mean, which keeps the constraints. The head does not."""
    if not (kinds := constraints_of(estimator)):
        return []
    return [
        f"Your {name_of(estimator)} has {' and '.join(kinds)} constraints, which are lost in a NuRD model, since it "
        "subtracts scores of the nuisance from the learner's. For one model that keeps them, pass the fitted model "
        "to unspur.fit_student. With method='reweighted' or 'plain', nothing is subtracted and they hold."
    ]


def is_linear(estimator: Any) -> bool:
    """Whether it has too little capacity to memorise single rows, so that weights work without thinning."""
    last = last_step(estimator)
    modules = ("sklearn.linear_model", "sklearn.naive_bayes", "sklearn.discriminant_analysis")
    return isinstance(last, LinearSVC | LinearSVR) or type(last).__module__.startswith(modules)


def picks_columns(estimator: Any) -> bool:
    """Whether it addresses columns by name or position, and so must get the table as the user gave it."""
    return any(isinstance(part, ColumnTransformer) for part in estimator.get_params().values())


def takes_sparse(estimator: Any) -> bool:
    return hasattr(estimator, "__sklearn_tags__") and get_tags(estimator).input_tags.sparse


def unfitted_copy(estimator: Any) -> Any:
    """As `clone`, which refuses a CatBoost model with a list among its settings, such as `cat_features`."""
    if isinstance(estimator, Pipeline):
        steps = [(name, unfitted_copy(step)) for name, step in estimator.steps]
        return type(estimator)(**estimator.get_params(deep=False) | {"steps": steps})
    if type(estimator).__module__.startswith("catboost."):
        return type(estimator)(**estimator.get_params())
    return estimator if estimator in (None, "passthrough") else clone(estimator)


def fresh_copy(estimator: Any, seed: int) -> Any:
    copy = unfitted_copy(estimator)
    for name, value in copy.get_params().items():
        setting = name.rpartition("__")[2]
        if setting == "random_state" and value is None:
            copy.set_params(**{name: seed})
        elif setting == "class_weight" and isinstance(value, dict):
            # Its keys are labels, but copies also learn the nuisance; the head sets the prior anyway.
            copy.set_params(**{name: None})
    return copy


def _weight_keyword(estimator: Any) -> str | None:
    if isinstance(estimator, Pipeline):
        name, last = estimator.steps[-1]
        inner = _weight_keyword(last)
        return None if inner is None else f"{name}__{inner}"
    return "sample_weight" if has_fit_parameter(estimator, "sample_weight") else None


def wants_validation(estimator: Any, rows: WeightedRows) -> bool:
    """scikit-learn's boosters set rows aside themselves, which will do unless rows come in groups."""
    if isinstance(estimator, Pipeline):
        return wants_validation(estimator.steps[-1][1], rows)
    if has_fit_parameter(estimator, "X_val"):
        stops = getattr(estimator, "early_stopping", False)
        stops = len(rows.target) > _ROWS_FOR_AUTOMATIC_STOPPING if stops == "auto" else stops
        return bool(stops and rows.groups is not None and np.bincount(rows.groups).max() > 1)
    if not (has_fit_parameter(estimator, "eval_set") or has_fit_parameter(estimator, "eval_X")):
        return False
    settings = estimator.get_params()
    callbacks = [type(callback).__name__ for callback in settings.get("callbacks") or ()]
    return any(settings.get(name) for name in _EARLY_STOPPING_SETTINGS) or "EarlyStopping" in callbacks


def fit_with_validation(estimator: Any, rows: WeightedRows, seed: int) -> Any:
    """The validation rows are taken from the training rows, so that no held-out row chooses the model it scores."""
    groups = np.arange(len(rows.target)) if rows.groups is None or not np.ptp(rows.groups) else rows.groups
    classes = np.unique(rows.task.class_codes(rows.target), return_inverse=True)[1]
    folds = make_folds(classes, groups, _VALIDATION_PARTS, np.random.default_rng(seed))
    train, aside = max(folds, key=lambda fold: len(np.unique(classes[fold[0]])))  # so that no class is lost
    return _fit(estimator, rows.take(train), rows.take(aside))


def _fit(estimator: Any, train: WeightedRows, validation: WeightedRows) -> Any:
    if isinstance(estimator, Pipeline):
        # A pipeline would hand the validation rows to its last step as they are.
        front, (name, last) = estimator[:-1], estimator.steps[-1]
        if front.steps:
            features = front.fit_transform(train.features, train.target)
            train = replace(train, features=features)
            features = front.transform(validation.features)
            validation = replace(validation, features=features)
        return estimator.set_params(steps=[*front.steps, (name, _fit(last, train, validation))])
    if not any(has_fit_parameter(estimator, name) for name in _VALIDATION_WEIGHTS):  # CatBoost takes none.
        order = np.unique(validation.target, return_inverse=True)[1]
        validation = validation.take(resample(validation.weights, order, np.random.default_rng(0)))
    unit = train.weights.mean()
    offered: dict[str, Any] = {
        "sample_weight": train.weights / unit,
        "eval_sample_weight": [validation.weights / unit],  # LightGBM
        "sample_weight_eval_set": [validation.weights / unit],  # XGBoost
        "sample_weight_val": validation.weights / unit,  # scikit-learn
        "verbose": False,
    }
    if has_fit_parameter(estimator, "X_val"):
        estimator.set_params(early_stopping=True)
        offered |= {"X_val": validation.features, "y_val": validation.target}
    elif has_fit_parameter(estimator, "eval_X") and _has_codes_or_values(train):
        # LightGBM 4.7 deprecates eval_set, but only there does it encode the user's own class labels.
        offered |= {"eval_X": validation.features, "eval_y": validation.target}
    else:
        offered["eval_set"] = [(validation.features, validation.target)]
    options = {name: value for name, value in offered.items() if has_fit_parameter(estimator, name)}
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The argument 'eval_set' is deprecated")
        estimator.fit(train.features, train.target, **options)
    return estimator


def _has_codes_or_values(rows: WeightedRows) -> bool:
    found = np.unique(rows.target).tolist() if rows.task.has_classes else []
    return found == list(range(len(found)))


class LearnerError(UnspurError):
    """The user's estimator failed on these features. It may yet take them in another encoding."""


def columns_with_gaps(features: Any) -> np.ndarray:
    """The positions of the columns that hold a missing or infinite value."""
    if sparse.issparse(features):
        return np.unique(features.indices[~np.isfinite(features.data)])
    if isinstance(features, np.ndarray) and features.dtype.kind in "biuf":
        return np.flatnonzero(~np.isfinite(features).all(axis=0))
    frame = pd.DataFrame(features)
    numbers = np.flatnonzero([dtype.kind == "f" for dtype in frame.dtypes])
    infinite = np.isinf(frame.iloc[:, numbers].to_numpy(dtype=float, na_value=np.nan)).any(axis=0)
    return np.union1d(np.flatnonzero(frame.isna().any()), numbers[infinite])


def cannot_predict(
    estimator: Any, error: Exception, features: Any, had_gaps: np.ndarray
) -> LearnerError | None:
    """An error that names the values which the estimator cannot take, or None if the rows do not explain it."""
    failed, is_unseen = f"Your {name_of(estimator)} cannot predict", _OF_UNSEEN_CATEGORIES.search(str(error))
    if quoted := _quoted_cells(features, str(error)):
        remedy = f"{_TAKE_UNSEEN}, or correct those rows" if is_unseen else "Correct those rows"
        return LearnerError(
            f"{failed} rows with {listing(quoted, 3)}, which its training rows never had ({cause_of(error)}). "
            f"{remedy}."
        )
    if len(new := np.setdiff1d(columns_with_gaps(features), had_gaps)):
        return LearnerError(
            f"{failed} rows with a missing (NaN) or infinite value in {listing(_named(features, at) for at in new)}, "
            f"where its training rows had none ({cause_of(error)}). Fill those cells, put a SimpleImputer in "
            "front of it, or fit with the built-in learners, which take gaps."
        )
    if is_unseen:
        return LearnerError(
            f"{failed} rows with a category that its training rows never had ({cause_of(error)}). {_TAKE_UNSEEN}."
        )
    return None


def lacks_classes(estimator: Any, error: Exception, n_seen: int, n_classes: int) -> LearnerError:
    return LearnerError(
        f"Your {name_of(estimator)} failed on a fold that trains on only {n_seen} of the {n_classes} classes, as "
        f"happens when a class has few rows or lies in one group ({cause_of(error)}). Merge or drop the rarest "
        "classes, or leave out any setting that fixes their number."
    )


def fails_either_way(estimator: Any, as_given: Exception, as_numbers: Exception) -> UnspurError:
    """Report both errors, since the first is often only about words or missing values."""
    first, second = (
        str(error) if isinstance(error, LearnerError) else f"{cause_of(error)}."
        for error in (as_given, as_numbers)
    )
    return UnspurError(
        f"Your {name_of(estimator)} failed on the table, both as it is and encoded as numbers. Mend either cause, or "
        f"fit with the built-in learners.\nAs it is: {first}\nAs numbers: {second}"
    )


def name_of(estimator: Any) -> str:
    return "pipeline" if isinstance(estimator, Pipeline) else type(estimator).__name__


def cause_of(error: BaseException) -> str:
    return str(error).strip().partition("\n")[0][:_LONGEST_CAUSE].rstrip(".") or type(error).__name__


def _named(features: Any, position: int) -> str:
    name = features.columns[position] if isinstance(features, pd.DataFrame) else position
    return f"column {name!r}" if isinstance(name, str) else f"column {name}"


def _quoted_cells(features: Any, message: str) -> list[str]:
    """Encoders quote the value that they refuse, but number its column among their own columns."""
    if sparse.issparse(features):
        return []
    return [
        f"{cell!r} in {_named(features, position)}"
        for position, (_, column) in enumerate(pd.DataFrame(features).items())
        if column.dtype.kind == "O"
        for cell in dict.fromkeys(str(cell) for cell in column if isinstance(cell, str))
        if repr(cell) in message
    ]
