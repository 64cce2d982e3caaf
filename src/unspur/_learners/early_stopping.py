"""A validation set for a user's booster that is set to stop early, as LightGBM, XGBoost and CatBoost can be."""

from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import has_fit_parameter

from .base import Rows

_ONE_ROW_IN = 7
_SETTINGS = (
    "early_stopping",
    "early_stopping_round",
    "early_stopping_rounds",
    "n_iter_no_change",
    "use_best_model",
)


def wants_validation(estimator: Any) -> bool:
    """scikit-learn's own estimators set rows aside themselves, and take no `eval_set`."""
    if isinstance(estimator, Pipeline):
        return wants_validation(estimator.steps[-1][1])
    if not (has_fit_parameter(estimator, "eval_set") or has_fit_parameter(estimator, "eval_X")):
        return False
    settings = estimator.get_params()
    callbacks = [type(callback).__name__ for callback in settings.get("callbacks") or ()]
    return any(settings.get(name) for name in _SETTINGS) or "EarlyStopping" in callbacks


def fit_with_validation(estimator: Any, rows: Rows, seed: int) -> Any:
    """The validation rows are taken from the training rows, so that no held-out row chooses the model it scores."""
    order = np.random.default_rng(seed).permutation(len(rows.target))
    if rows.n_classes is not None:
        # One row of each class stays, and the others are drawn evenly from the classes.
        order = np.delete(order, np.unique(rows.target[order], return_index=True)[1])
        order = order[np.argsort(rows.target[order], kind="stable")]
    is_aside = np.zeros(len(rows.target), bool)
    is_aside[order[::_ONE_ROW_IN]] = True
    return _fit(estimator, rows.take(np.flatnonzero(~is_aside)), rows.take(np.flatnonzero(is_aside)))


def _fit(estimator: Any, train: Rows, validation: Rows) -> Any:
    if isinstance(estimator, Pipeline):
        # A pipeline would hand the validation rows to its last step as they are.
        front, (name, last) = estimator[:-1], estimator.steps[-1]
        if front.steps:
            features = front.fit_transform(train.features, train.target)
            train = Rows(features, train.target, train.weights, train.n_classes)
            features = front.transform(validation.features)
            validation = Rows(features, validation.target, validation.weights, validation.n_classes)
        return estimator.set_params(steps=[*front.steps, (name, _fit(last, train, validation))])
    unit = train.weights.mean()
    offered: dict[str, Any] = {
        "sample_weight": train.weights / unit,
        "eval_sample_weight": [validation.weights / unit],  # LightGBM
        "sample_weight_eval_set": [validation.weights / unit],  # XGBoost
        "verbose": False,
    }
    if has_fit_parameter(estimator, "eval_X"):  # LightGBM 4.7 deprecates eval_set.
        offered |= {"eval_X": validation.features, "eval_y": validation.target}
    else:
        offered["eval_set"] = [(validation.features, validation.target)]
    options = {name: value for name, value in offered.items() if has_fit_parameter(estimator, name)}
    estimator.fit(train.features, train.target, **options)
    return estimator
