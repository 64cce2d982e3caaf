"""Distillation as a small convex problem on out-of-fold scores.

The head is an affine map from the label's score s and the nuisance's scores t to the final score r. It
minimises the weighted loss plus strength · ‖cov(r, z | y)‖², the linear form of the penalty in eq. 7 of
"Predictive Modeling in the Presence of Nuisance-Induced Spurious Correlations".
"""

from dataclasses import dataclass, replace

import numpy as np

from .._learners.base import effective_size
from .._learners.labels import Label
from .._learners.linear import LinearModel
from .._nuisance.directions import Directions
from .selection import Judged, lowest_within_noise
from .solvers import Problem, solve

STRENGTHS = (0.0, 0.1, 0.3, 1.0, 3.0, 10.0, 30.0, 100.0)
# With many classes the cells are small and each head is dear, so finer steps buy nothing.
_STRENGTHS_FOR_MANY_CLASSES = (0.0, 1.0, 10.0, 100.0)
# Each ridge pulls toward r = s as hard as this many rows would. Without it, 100 rows can invert s.
_RIDGE_ROWS, _RIDGE_ROWS_FOR_MANY_CLASSES = 10, 400
# Effective rows a class: to choose a strength at all, and to show that one under 1 is enough.
_FEWEST_ROWS_TO_CHOOSE, _FEWEST_ROWS_FOR_NONE = 40, 250
_LEAST_SCALE = 0.05


@dataclass(frozen=True)
class HeadRows:
    scores: np.ndarray  # s, then t
    ties: tuple[np.ndarray, ...]  # maps from the scores to r that each get one coefficient; r = s comes first
    label: Label
    directions: Directions
    weights: np.ndarray  # for the penalty and the choice of strength
    loss_weights: np.ndarray
    judged: Judged

    @property
    def has_nuisance_scores(self) -> bool:
        return self.ties[0].shape[0] > self.ties[0].shape[1]

    def take(self, index: np.ndarray) -> "HeadRows":
        return HeadRows(
            self.scores[index],
            self.ties,
            self.label.take(index),
            self.directions.take(index),
            self.weights[index],
            self.loss_weights[index],
            self.judged.take(index),
        )


def strengths_for(rows: HeadRows) -> tuple[float, ...]:
    return STRENGTHS if rows.ties[0].shape[1] == 1 else _STRENGTHS_FOR_MANY_CLASSES


def fit_head(rows: HeadRows, strength: float | None) -> tuple[LinearModel, float]:
    """The head at one strength, or with None at the one that the bounded worst case chooses."""
    if strength is None and not rows.has_nuisance_scores:
        strength = 0.0
    size = effective_size(rows.weights)
    # Under a strong tie the choice rests on the few rows that go against it.
    size_a_class = size / (rows.label.n_classes or 2) if size < len(rows.weights) / 2 else np.inf
    if strength is None and size_a_class < _FEWEST_ROWS_TO_CHOOSE:
        strength = 1.0 if rows.directions.count == 1 else 3.0
    if strength is not None:
        return head_path(rows, (strength,))[0], strength
    strengths = tuple(
        each for each in strengths_for(rows) if each >= 1 or size_a_class >= _FEWEST_ROWS_FOR_NONE
    )
    heads = head_path(rows, strengths)
    path = (head.scores(rows.scores) for head in heads)
    best = lowest_within_noise(path, rows.label, rows.judged, rows.weights)
    return heads[best], strengths[best]


def calibrating_head(scores: np.ndarray, label: Label, weights: np.ndarray) -> LinearModel:
    """A head that only sets the scale and the intercept of the label's score."""
    shares, unchanged = weights / weights.sum(), np.eye(scores.shape[1])
    centre, target, offset, scale = shares @ scores, label.values, 0.0, 1.0
    if label.classes is None:
        offset, scale = float(shares @ target), float(target.std()) or 1.0
        target = (target - offset) / scale
    problem = Problem((scores - centre) / scale, target, shares, label.n_classes, (unchanged,), None, None)
    coef, intercept = _calibrated(problem, unchanged)
    return LinearModel(coef, intercept * scale + offset - centre @ coef)


def head_path(rows: HeadRows, strengths: tuple[float, ...]) -> list[LinearModel]:
    """One calibrated head for each strength."""
    shares = rows.loss_weights / rows.loss_weights.sum()
    centre = shares @ rows.scores
    target, offset, scale, units = rows.label.values, 0.0, 1.0, np.ones(len(centre))
    if rows.label.classes is None:
        # In standard deviations of the label, a strength means the same for any unit.
        offset, scale = float(shares @ target), float(target.std()) or 1.0
        target, units[0] = (target - offset) / scale, scale
    scores = (rows.scores - centre) / units
    if rows.ties[0].shape[1] == 1:
        # s keeps its units, and each t counts in its standard deviations.
        ridge = _RIDGE_ROWS * np.append(1, shares @ np.square(scores[:, 1:]) + 1e-12)
    else:
        ridge = np.full(len(centre), _RIDGE_ROWS_FOR_MANY_CLASSES)
    covariance = (rows.directions.residuals.T * rows.weights) @ scores / rows.weights.sum()
    problem = Problem(
        scores, target, shares, rows.label.n_classes, rows.ties, ridge / effective_size(shares), covariance
    )

    heads, solution = [], None
    for strength in strengths:
        solution = solve(problem, strength, solution)
        coef, intercept = _calibrated(problem, solution.coef)
        coef = coef * scale / units[:, None]
        heads.append(LinearModel(coef, intercept * scale + offset - centre @ coef))
    return heads


def _calibrated(problem: Problem, coef: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Refit the scale and the intercept without the penalty, which shrinks the score as well as turning it."""
    free = replace(
        problem, scores=problem.scores @ coef, ties=(np.eye(coef.shape[1]),), ridge=None, covariance=None
    )
    rescaled = solve(free, 0.0, None)
    if rescaled.coef[0, 0] < _LEAST_SCALE:
        # Held-out scores of useless features run slightly against the label. Never follow that.
        return _LEAST_SCALE * coef, 0 * rescaled.intercept
    return coef @ rescaled.coef, rescaled.intercept
