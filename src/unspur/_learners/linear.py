"""The built-in linear learner: logistic or ridge regression along a path of penalties."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.linear_model import Ridge

from .._records import record
from .base import Candidates, Rows, as_scores, effective_size
from .logistic import logistic_path

# Inverse penalties, for features whose squared norm is 1 in the average row.
_CAPACITIES = (0.03, 0.15, 0.75, 4.0, 20.0, 100.0, 1000.0, 30_000.0)
_ABSENT_LOGIT = -12.0
_MOST_EIGEN_COLUMNS = 2500


@record("linear")
class LinearModel:
    coef: np.ndarray
    intercept: np.ndarray

    def scores(self, features: Any) -> np.ndarray:
        return np.asarray(features @ self.coef) + self.intercept

    @classmethod
    def unchanged(cls, width: int) -> "LinearModel":
        return cls(np.eye(width), np.zeros(width))

    @classmethod
    def mean_of(cls, models: Sequence["LinearModel"]) -> "LinearModel":
        return cls(np.mean([m.coef for m in models], axis=0), np.mean([m.intercept for m in models], axis=0))


@dataclass(frozen=True)
class LinearLearner:
    capacities: tuple[float, ...] = _CAPACITIES

    def fit(self, train: Rows, held_out: Rows, seed: int) -> Candidates:
        # With weights that sum to the effective size, one path suits every strength of association.
        weights = train.weights * effective_size(train.weights) / train.weights.sum()
        capacities = np.array(self.capacities) / _mean_squared_norm(train.features)
        path = _ridge_path if train.n_classes is None else _logistic_path
        models: list[LinearModel] = []
        losses: list[float] = []
        for model in path(train, weights, capacities):
            models.append(model)
            losses.append(held_out.loss(model.scores(held_out.features)))
            if len(losses) > 2 and losses[-1] > losses[-2] > losses[-3]:
                break
        return Candidates(np.array(losses), models.__getitem__)


def _mean_squared_norm(features: Any) -> float:
    values = features.data if sparse.issparse(features) else features.ravel(order="K")
    return float(values @ values) / features.shape[0] or 1.0


def _logistic_path(train: Rows, weights: np.ndarray, capacities: np.ndarray) -> Iterator[LinearModel]:
    assert train.n_classes is not None
    classes, codes = np.unique(train.target, return_inverse=True)
    for slopes, levels in logistic_path(train.features, codes, weights, capacities):
        coef = np.zeros((len(slopes), train.n_classes))
        intercept = np.full((1, train.n_classes), _ABSENT_LOGIT)
        intercept[0, classes] = 0
        fitted = classes[-len(levels) :]
        coef[:, fitted], intercept[0, fitted] = slopes, levels
        yield LinearModel(as_scores(coef), as_scores(intercept)[0])


def _ridge_path(train: Rows, weights: np.ndarray, capacities: np.ndarray) -> Iterator[LinearModel]:
    features, target = train.features, train.target.reshape(len(weights), -1)
    if features.shape[1] > _MOST_EIGEN_COLUMNS or sparse.issparse(features):
        for capacity in capacities:
            ridge = Ridge(alpha=1 / capacity, tol=1e-3).fit(features, target, sample_weight=weights)
            coef = ridge.coef_.reshape(target.shape[1], -1).T
            yield LinearModel(coef, np.atleast_1d(ridge.intercept_))
        return
    # One eigendecomposition serves the whole path.
    centre, mean = weights @ features / weights.sum(), weights @ target / weights.sum()
    root = np.sqrt(weights)[:, None]
    scaled = (features - centre) * root
    spectrum, basis = np.linalg.eigh(scaled.T @ scaled)
    projected = basis.T @ (scaled.T @ ((target - mean) * root))
    for capacity in capacities:
        coef = basis @ (projected / (spectrum.clip(0) + 1 / capacity)[:, None])
        yield LinearModel(coef, mean - centre @ coef)
