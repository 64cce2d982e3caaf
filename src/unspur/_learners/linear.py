"""The built-in linear learner: logistic or ridge regression along a path of penalties, and calibration."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse
from scipy.optimize import minimize
from scipy.special import expit
from sklearn.linear_model import Ridge

from .._data.task import as_scores, log_probabilities
from .._records import record
from .base import Candidates, WeightedRows, effective_size
from .lbfgs import minimise

# Inverse penalties, as scikit-learn's C, for features whose squared norm is 1 in the average row.
_CS = (0.03, 0.15, 0.75, 4.0, 20.0, 100.0, 1000.0, 30_000.0)
# The path ends after two rises of the held-out loss in a row, or after one clear rise if enough rows are held out.
_CLEARLY_WORSE, _ROWS_TO_TRUST_ONE_RISE = 1.02, 1000
_ABSENT_LOGIT = -12.0  # for a class that a fold's training rows lack
_MOST_EIGEN_COLUMNS = 2500  # Beyond this, an eigendecomposition costs more than an iterative solver.

Path = Iterator[tuple[np.ndarray, np.ndarray]]

_MOST_NEWTON_COLUMNS, _MOST_NEWTON_STEPS = 150, 50
_JITTER = 1e-12  # keeps the Hessian invertible where the classes separate
_LEAST_DECREMENT = 1e-6  # The error after such a step is smaller by several orders of magnitude.
_STALE_DECREMENT = 1e-3  # Steps with this total decrement change the information by a few percent.
_TOLERANCE = 4e-4  # The mean log loss is then within about 1e-7 of its minimum, for each coefficient.


@record("linear")
class LinearModel:
    coef: np.ndarray
    intercept: np.ndarray

    def scores(self, features: Any) -> np.ndarray:
        return np.asarray(features @ self.coef) + self.intercept

    def widened(self, width: int) -> "LinearModel":
        """The same model, with zero coefficients for further features."""
        return LinearModel(np.pad(self.coef, ((0, width - len(self.coef)), (0, 0))), self.intercept)

    @classmethod
    def unchanged(cls, width: int) -> "LinearModel":
        return cls(np.eye(width), np.zeros(width))

    @classmethod
    def mean_of(cls, models: Sequence["LinearModel"]) -> "LinearModel":
        return cls(np.mean([m.coef for m in models], axis=0), np.mean([m.intercept for m in models], axis=0))


@dataclass(frozen=True)
class LinearLearner:
    Cs: tuple[float, ...] = _CS

    def fit(self, train: WeightedRows, held_out: WeightedRows, seed: int) -> Candidates:
        # With weights that sum to the effective size, one path suits every strength of association.
        weights = train.weights * effective_size(train.weights) / train.weights.sum()
        Cs = np.array(self.Cs) / _mean_squared_norm(train.features)
        path = _logistic_path if train.task.has_classes else _ridge_path
        models: list[LinearModel] = []
        trusts_one_rise = effective_size(held_out.weights) >= _ROWS_TO_TRUST_ONE_RISE
        losses: list[float] = []
        for model in path(train, weights, Cs):
            models.append(model)
            losses.append(held_out.loss(model.scores(held_out.features)))
            # Weaker penalties take longer to solve, so the path ends once it has clearly passed its best.
            if (trusts_one_rise and losses[-1] > _CLEARLY_WORSE * min(losses)) or (
                len(losses) > 2 and losses[-1] > losses[-2] > losses[-3]
            ):
                break
        return Candidates(np.array(losses), models.__getitem__)


def _mean_squared_norm(features: Any) -> float:
    values = features.data if sparse.issparse(features) else features.ravel(order="K")
    return float(values @ values) / features.shape[0] or 1.0


def _logistic_path(train: WeightedRows, weights: np.ndarray, Cs: np.ndarray) -> Iterator[LinearModel]:
    classes, codes = np.unique(train.target, return_inverse=True)
    for slopes, levels in logistic_path(train.features, codes, weights, Cs):
        coef = np.zeros((len(slopes), train.task.n_classes))
        intercept = np.full((1, train.task.n_classes), _ABSENT_LOGIT)
        intercept[0, classes] = 0
        fitted = classes[-len(levels) :]
        coef[:, fitted], intercept[0, fitted] = slopes, levels
        yield LinearModel(as_scores(coef), as_scores(intercept)[0])


def _ridge_path(train: WeightedRows, weights: np.ndarray, Cs: np.ndarray) -> Iterator[LinearModel]:
    features, target = train.features, train.target.reshape(len(weights), -1)
    if features.shape[1] > _MOST_EIGEN_COLUMNS or sparse.issparse(features):
        for C in Cs:
            ridge = Ridge(alpha=1 / C, tol=1e-3).fit(features, target, sample_weight=weights)
            coef = ridge.coef_.reshape(target.shape[1], -1).T
            yield LinearModel(coef, np.atleast_1d(ridge.intercept_))
        return
    # One eigendecomposition serves the whole path.
    centre, mean = weights @ features / weights.sum(), weights @ target / weights.sum()
    root = np.sqrt(weights)[:, None]
    scaled = (features - centre) * root
    spectrum, basis = np.linalg.eigh(scaled.T @ scaled)
    projected = basis.T @ (scaled.T @ ((target - mean) * root))
    for C in Cs:
        coef = basis @ (projected / (spectrum.clip(0) + 1 / C)[:, None])
        yield LinearModel(coef, mean - centre @ coef)


def logistic_path(features: Any, target: np.ndarray, weights: np.ndarray, Cs: np.ndarray) -> Path:
    """The coefficients and intercepts of `LogisticRegression(C=C)` for each C, a column for each logit.

    `target` holds every code from 0 up.
    """
    is_small = target.max() == 1 and features.shape[1] <= _MOST_NEWTON_COLUMNS
    return (_newton_path if is_small else _scaled_path)(features, target, weights, Cs)


def softmax_loss(logits: np.ndarray, target: np.ndarray, weights: np.ndarray) -> tuple[float, np.ndarray]:
    """The weighted log loss, and its gradient in the logits. One column is the logit of class 1."""
    if logits.shape[1] == 1:
        loss = weights @ np.logaddexp(0, (1 - 2 * target) * logits[:, 0])
        return float(loss), (weights * (expit(logits[:, 0]) - target))[:, None]
    # NumPy reduces a few long rows several times faster than many short ones.
    by_class, own = np.array(logits.T, order="C"), (target, np.arange(len(target)))
    by_class -= by_class.max(axis=0)
    own_logits = by_class[own]
    errors = np.exp(by_class, out=by_class)
    total = errors.sum(axis=0)
    errors *= weights / total
    errors[own] -= weights
    return float(weights @ (np.log(total) - own_logits)), errors.T


def _newton_path(features: Any, target: np.ndarray, weights: np.ndarray, Cs: np.ndarray) -> Path:
    """For two classes and few columns. scikit-learn's checks would cost ten times the solving."""
    dense = features.toarray() if sparse.issparse(features) else features
    design, shares = np.column_stack([dense, np.ones(len(target))]), weights / weights.sum()
    is_penalised, zeros = np.append(np.ones(dense.shape[1]), 0), np.zeros(design.shape[1])
    curvatures = (np.diag(is_penalised / (C * weights.sum())) for C in Cs)
    for beta in newton_logistic(design, target, shares, curvatures, zeros, zeros):
        yield beta[:-1, None], beta[-1:]


def newton_logistic(
    design: np.ndarray,
    target: np.ndarray,
    shares: np.ndarray,
    curvatures: Iterable[np.ndarray],
    pull: np.ndarray,
    start: np.ndarray,
) -> Iterator[np.ndarray]:
    """For each curvature, minimise  Σ shares · log loss(design @ β) + ½ βᵀ curvature β − pullᵀ β  by Newton's method.

    The target may hold probabilities. The information matrix is most of the cost, so it is kept while steps are small.
    """

    def objective(beta: np.ndarray, curvature: np.ndarray) -> float:
        logits = design @ beta
        return shares @ (np.logaddexp(0, logits) - target * logits) + beta @ (curvature @ beta / 2 - pull)

    beta, moved = start, np.inf
    for curvature in curvatures:
        for _ in range(_MOST_NEWTON_STEPS):
            mean = expit(design @ beta)
            gradient = (shares * (mean - target)) @ design + curvature @ beta - pull
            if moved > _STALE_DECREMENT:
                scaled = design * np.sqrt(shares * mean * (1 - mean))[:, None]
                information, moved = scaled.T @ scaled + _JITTER * np.eye(len(beta)), 0
            step = np.linalg.solve(information + curvature, gradient)
            decrement = gradient @ step
            if decrement > 0.01:
                # Far from the optimum a full step can overshoot.
                before = objective(beta, curvature)
                while objective(beta - step, curvature) > before and np.abs(step).max() > 1e-12:
                    step = step / 2
            beta, moved = beta - step, moved + decrement
            if decrement < _LEAST_DECREMENT:
                break
        yield beta


def _scaled_path(features: Any, target: np.ndarray, weights: np.ndarray, Cs: np.ndarray) -> Path:
    """L-BFGS with a diagonal preconditioner: each coefficient is measured in its own standard errors.

    scikit-learn's solver keeps the columns' units, and takes hundreds of steps where rare and common levels meet.
    The columns cannot be scaled for it beforehand, since that would change their penalties.
    """
    total = weights.sum()
    shares = (np.bincount(target, weights) / total).clip(1e-12, 1 - 1e-12)
    centre = features.T @ weights / total
    spread = (_weighted_squares(features, weights) - total * centre**2).clip(0)
    start = np.log(shares[1:] / shares[0]) if len(shares) == 2 else np.log(shares)
    curvature = (shares * (1 - shares))[-len(start) :]

    def objective(scaled: np.ndarray, units: np.ndarray, C: float) -> tuple[float, np.ndarray]:
        parameters = scaled.reshape(units.shape) * units
        coef, level = parameters[:-1], parameters[-1]
        loss, errors = softmax_loss(features @ coef + (level - centre @ coef), target, weights)
        intercept_gradient = errors.sum(axis=0)
        slope = features.T @ errors - np.outer(centre, intercept_gradient) + coef / C
        return loss + np.vdot(coef, coef) / (2 * C), (np.vstack([slope, intercept_gradient]) * units).ravel()

    # The last row is the logits at the columns' centre, so that sparse columns need no centring.
    parameters = np.vstack([np.zeros((len(centre), len(start))), start])
    for C in Cs:
        units = np.vstack([np.outer(spread, curvature) + 1 / C, total * curvature]) ** -0.5
        at_C = partial(objective, units=units, C=C)
        best = minimise(at_C, (parameters / units).ravel(), gtol=_TOLERANCE * np.sqrt(total))
        parameters = best.reshape(units.shape) * units
        yield parameters[:-1], parameters[-1] - centre @ parameters[:-1]


def _weighted_squares(features: Any, weights: np.ndarray) -> np.ndarray:
    if sparse.issparse(features):
        return features.power(2).T @ weights
    return np.einsum("ij,ij,i->j", features, features, weights)


def calibrate(scores: np.ndarray, codes: np.ndarray, weights: np.ndarray, n_classes: int) -> np.ndarray:
    scale, shift = calibration(scores, codes, weights, n_classes)
    return as_scores(scale * log_probabilities(scores) + shift)


def calibration(
    scores: np.ndarray, codes: np.ndarray, weights: np.ndarray, n_classes: int
) -> tuple[float, np.ndarray]:
    """Temperature scaling with a bias: the scale, and each class's shift, that minimise the log loss."""
    shares, logits = weights / weights.sum(), log_probabilities(scores)
    pull = 1 / len(codes)  # a ridge toward scale 1, which keeps the scale finite when classes separate

    def objective(parameters: np.ndarray) -> tuple[float, np.ndarray]:
        scale, shift = parameters[0], parameters[1:]
        loss, errors = softmax_loss(scale * logits + shift, codes, shares)
        slope = np.vdot(errors, logits) + 2 * pull * (scale - 1)
        return loss + pull * (scale - 1) ** 2, np.append(slope, errors.sum(axis=0))

    best = minimize(objective, np.append(1.0, np.zeros(n_classes)), jac=True, method="L-BFGS-B").x
    return float(best[0]), best[1:]
