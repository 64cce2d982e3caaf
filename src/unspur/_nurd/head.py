"""Distillation as a small convex problem on out-of-fold scores.

The head is an affine map from the label's score s and the nuisance's scores t to the final score r. It
minimises the weighted loss plus strength · ‖cov(r, z | y)‖², the linear form of the penalty in eq. 7 of
"Predictive Modeling in the Presence of Nuisance-Induced Spurious Correlations".
"""

from dataclasses import dataclass, replace

import numpy as np

from .._learners.base import effective_size, row_losses
from .._learners.labels import Label
from .._learners.linear import LinearModel
from .solvers import Problem, solve
import os
K = lambda n, d: float(os.environ.get(n, d))

STRENGTHS = (0.0, 0.1, 0.3, 1.0, 3.0, 10.0, 30.0, 100.0)
_TAIL = 0.01


@dataclass(frozen=True)
class HeadRows:
    """`scores` holds s, then t. `ties` are maps from them to r that each get one coefficient: s comes first."""

    scores: np.ndarray
    ties: tuple[np.ndarray, ...]
    label: Label
    weights: np.ndarray
    directions: np.ndarray
    penalty_weights: np.ndarray

    def take(self, index: np.ndarray) -> "HeadRows":
        return replace(
            self,
            scores=self.scores[index],
            label=self.label.take(index),
            weights=self.weights[index],
            directions=self.directions[index],
            penalty_weights=self.penalty_weights[index],
        )


def fit_head(rows: HeadRows, strength: float | None) -> tuple[LinearModel, float]:
    """The head at one strength, or with None at the strength whose worst case is best."""
    if strength is not None:
        return head_path(rows, (strength,))[0], strength
    if rows.directions.shape[1] == 0:
        return fit_head(rows, 0.0)
    heads = head_path(rows, STRENGTHS)
    judge = WorstCaseLoss(rows)
    best = int(np.argmin([judge(head.scores(rows.scores)) for head in heads]))
    return heads[best], STRENGTHS[best]


def head_path(rows: HeadRows, strengths: tuple[float, ...]) -> list[LinearModel]:
    """One calibrated head for each strength."""
    shares = rows.weights / rows.weights.sum()
    centre = shares @ rows.scores
    scores, size = rows.scores - centre, effective_size(shares)
    target, offset, unit = rows.label.values, 0.0, np.ones(scores.shape[1])
    scale = 1.0
    if rows.label.classes is None:
        # In standard deviations of the label, one strength means the same for any unit.
        offset, scale = shares @ target, float(target.std()) or 1.0
        target, unit[0] = (target - offset) / scale, scale
        scores = scores / unit
    covariance = (rows.directions * rows.penalty_weights[:, None]).T @ scores / rows.penalty_weights.sum()
    n_outputs = rows.ties[0].shape[1]
    if n_outputs == 1:
        # The label's score keeps its units, and the others count in standard deviations.
        ridge = K("RIDGE", 10) / size * np.append(1, shares @ np.square(scores[:, 1:])+1e-12)
    else:
        ridge = np.full(scores.shape[1], K("RIDGEB", 30) / size)
    problem = Problem(scores, target, shares, rows.label.n_classes, rows.ties, ridge, covariance)

    heads, solution = [], None
    for strength in strengths:
        solution = solve(problem, strength, solution)
        head = _calibrated(problem, solution.coef)
        coef = head.coef * scale / unit[:, None]
        heads.append(LinearModel(coef, head.intercept * scale + offset - centre @ coef))
    return heads


def _calibrated(problem: Problem, coef: np.ndarray) -> LinearModel:
    """Refit the scale and the intercept without the penalty, which shrinks the score as well as turning it."""
    scores = problem.scores @ coef
    identity = np.eye(coef.shape[1])
    rescaled = solve(replace(problem, scores=scores, ties=(identity,), ridge=None, covariance=None), 0.0, None)
    return LinearModel(coef @ rescaled.coef, rescaled.intercept)


class WorstCaseLoss:
    """The loss if each class moved to the end of the nuisance that suits the model least.

    In each class the rows' losses are fitted as a linear function of the nuisance, and read near its extreme.
    That is smoother than the worst of several cells, whose noise would choose too small a strength.
    """

    def __init__(self, rows: HeadRows) -> None:
        self._label = rows.label
        self._strata = []
        strata = rows.label.strata()[0]
        for stratum in np.unique(strata):
            index = np.flatnonzero(strata == stratum)
            weights = rows.weights[index]
            design = np.column_stack([np.ones(len(index)), rows.directions[index]])
            weighted = design * weights[:, None]
            smoother = np.linalg.pinv(weighted.T @ design, rcond=1e-6, hermitian=True) @ weighted.T
            self._strata.append((index, weights.sum() / rows.weights.sum(), design, smoother))

    def __call__(self, scores: np.ndarray) -> float:
        losses = row_losses(scores, self._label.values, self._label.n_classes)
        return sum(
            share * float(np.quantile(design @ (smoother @ losses[index]), 1 - _TAIL))
            for index, share, design, smoother in self._strata
        )
