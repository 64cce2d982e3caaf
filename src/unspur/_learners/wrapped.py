"""A user's scikit-learn estimator or pipeline as a learner."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn import clone, config_context
from sklearn.compose import ColumnTransformer
from sklearn.pipeline import Pipeline
from sklearn.svm import LinearSVC, LinearSVR
from sklearn.utils import get_tags
from sklearn.utils.validation import has_fit_parameter

from .base import Candidates, Rows, as_scores
from .early_stopping import fit_with_validation, wants_validation
from .failures import cannot_predict, columns_with_gaps, lacks_classes
from .offset import label_offset, without_offset
from .sampling import resample

# Forests and neighbours give probabilities of exactly 0, whose logarithm would swamp the head.
_LEAST_PROBABILITY = 2e-3


@dataclass(frozen=True, eq=False)
class WrappedModel:
    estimator: Any
    n_classes: int | None
    seen: np.ndarray | None  # the classes that its training rows held, which it knows as 0, 1, 2...
    had_gaps: np.ndarray  # the columns in which its training rows had some
    offset: float  # taken off the label for training

    def scores(self, features: Any) -> np.ndarray:
        try:
            scores = self._scores(features)
        except (ValueError, TypeError, AttributeError) as error:  # A vectoriser asks NaN for its lower case.
            if explained := cannot_predict(self.estimator, error, features, self.had_gaps):
                raise explained from error
            raise
        if np.isnan(scores).any():
            silent = ValueError("it gives NaN")
            if explained := cannot_predict(self.estimator, silent, features, self.had_gaps):
                raise explained
        return scores

    def _scores(self, features: Any) -> np.ndarray:
        if self.n_classes is None or self.seen is None:
            values = np.asarray(self.estimator.predict(features), dtype=float)
            return values.reshape(len(values), -1) + self.offset
        logits = self._logits(features, self.seen)
        full = np.repeat(logits.min(axis=1, keepdims=True) - 5, self.n_classes, axis=1)
        full[:, self.seen] = logits
        return as_scores(full)

    def _logits(self, features: Any, seen: np.ndarray) -> np.ndarray:
        if hasattr(self.estimator, "decision_function"):
            margins = np.asarray(self.estimator.decision_function(features), dtype=float)
            if margins.ndim == 1:
                margins = np.column_stack([np.zeros_like(margins), margins])
            if margins.shape[1] == len(seen) and np.isfinite(margins).all():
                return margins
        if hasattr(self.estimator, "predict_proba"):
            shares = np.asarray(self.estimator.predict_proba(features), dtype=float)
        else:
            shares = np.asarray(self.estimator.predict(features)).reshape(-1, 1) == np.arange(len(seen))
        return np.log(shares + _LEAST_PROBABILITY / len(seen))


@dataclass(frozen=True)
class WrappedLearner:
    estimator: Any

    def fit(self, train: Rows, held_out: Rows, seed: int) -> Candidates:
        estimator, offset, seen = _fresh_copy(self.estimator, seed), label_offset(train), None
        train, keyword = without_offset(train, offset), _weight_keyword(estimator)
        is_weighted = np.ptp(train.weights) > 1e-9 * train.weights.max()
        if is_weighted and keyword is None:
            train = train.take(resample(train.weights, train.target, np.random.default_rng(seed)))
        if train.n_classes is not None:
            # Some learners, such as XGBoost, take only codes with none left out.
            seen, codes = np.unique(train.target, return_inverse=True)
            train = replace(train, target=codes)
        options = {keyword: train.weights / train.weights.mean()} if is_weighted and keyword else {}
        try:
            # The weights are ours, so the estimator cannot have been asked to request them.
            with config_context(enable_metadata_routing=False):
                if wants_validation(estimator):
                    fit_with_validation(estimator, train, seed)
                else:
                    estimator.fit(train.features, train.target, **options)
        except MemoryError:
            raise
        except Exception as error:  # LightGBM's errors have no narrower base.
            if seen is not None and train.n_classes is not None and len(seen) < train.n_classes:
                raise lacks_classes(estimator, error, len(seen), train.n_classes) from error
            raise
        had_gaps = columns_with_gaps(train.features)
        return Candidates.only(WrappedModel(estimator, train.n_classes, seen, had_gaps, offset))


def is_linear(estimator: Any) -> bool:
    """Whether it is too stiff to memorise single rows, so that weights bind without thinning."""
    last = estimator.steps[-1][1] if isinstance(estimator, Pipeline) else estimator
    stiff = ("sklearn.linear_model", "sklearn.naive_bayes", "sklearn.discriminant_analysis")
    return isinstance(last, LinearSVC | LinearSVR) or type(last).__module__.startswith(stiff)


def picks_columns(estimator: Any) -> bool:
    """Whether it addresses columns by name or position, and so must get the table as the user gave it."""
    return any(isinstance(part, ColumnTransformer) for part in estimator.get_params().values())


def takes_sparse(estimator: Any) -> bool:
    return hasattr(estimator, "__sklearn_tags__") and get_tags(estimator).input_tags.sparse


def _fresh_copy(estimator: Any, seed: int) -> Any:
    copy = clone(estimator)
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
