"""Distillation as a small convex problem on out-of-fold scores.

The head is an affine map from the label's score s and the nuisance's scores t to the final score r. It
minimises the weighted loss plus strength · ‖cov(r, z | y)‖², the linear form of the penalty in eq. 7 of
"Predictive Modeling in the Presence of Nuisance-Induced Spurious Correlations".
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from .._data.label import Label
from .._learners.base import effective_size
from .._learners.folds import DEFAULT_FOLDS, covered_rows, make_folds
from .._learners.linear import LinearModel
from .._nuisance.dependence import less_cell_means, within_groups
from .._nuisance.directions import Directions, residuals
from .._nuisance.weights import with_shares
from .backend import CrossFittedForNuRD, Plan
from .head_solver import Problem, solve
from .strength import Judged, lowest_within_noise

STRENGTHS = (0.0, 0.1, 0.3, 1.0, 3.0, 10.0, 30.0, 100.0)
# With many classes the cells are small and each head is dear, so finer steps buy nothing.
_STRENGTHS_FOR_MANY_CLASSES = (0.0, 1.0, 10.0, 100.0)
# Each ridge pulls toward r = s as hard as this many rows would. Without it, 100 rows can invert s.
_RIDGE_ROWS, _RIDGE_ROWS_FOR_MANY_CLASSES = 10, 400
# Effective rows a class: to choose a strength at all, and to show that one under 1 is enough.
_FEWEST_ROWS_TO_CHOOSE, _FEWEST_ROWS_FOR_NONE = 40, 250
_LEAST_SCALE = 0.05
_MOST_REMOVED_VARIANCE = 0.4


@dataclass(frozen=True)
class HeadRows:
    """The rows that some fold held out. No feature is among it."""

    scores: np.ndarray  # s, then t
    ties: tuple[np.ndarray, ...]  # maps from the scores to r that each get one coefficient; r = s comes first
    label: Label
    directions: Directions
    weights: np.ndarray  # for the penalty and the choice of strength
    loss_weights: np.ndarray
    cells: np.ndarray
    groups: np.ndarray
    strength: float | Judged  # a fixed one, or the nuisance by which to choose it

    @property
    def has_nuisance_scores(self) -> bool:
        return self.scores.shape[1] > self.label.task.n_outputs

    @cached_property
    def path(self) -> dict[float, LinearModel]:
        """The head at each strength that can be chosen."""
        return head_path(self, _strengths_for(self.label))

    def take(self, index: np.ndarray) -> "HeadRows":
        return HeadRows(
            self.scores[index],
            self.ties,
            self.label.take(index),
            self.directions.take(index),
            self.weights[index],
            self.loss_weights[index],
            self.cells[index],
            self.groups[index],
            self.strength.take(index) if isinstance(self.strength, Judged) else self.strength,
        )


def head_rows(plan: Plan, fitted: CrossFittedForNuRD) -> HeadRows:
    covered, weighting = covered_rows(plan.folds), fitted.weighting
    scores, label, groups = fitted.scores[covered], plan.rows.label.take(covered), plan.rows.groups[covered]
    own = scores[:, : label.task.n_outputs]
    strength: float | Judged = plan.strength or 0.0
    if plan.strength is None and scores.shape[1] > own.shape[1]:
        association = plan.randomization.association.take(covered)
        strength = Judged.of(label, own, plan.rows.nuisance.take(covered), association)
        strength = replace(strength, metric=plan.metric, prior=plan.prior)
    rows = HeadRows(
        scores,
        fitted.ties,
        label,
        weighting.directions.take(covered),
        weighting.weights[covered],
        weighting.loss_weights[covered],
        plan.cells[covered],
        groups,
        strength,
    )
    if np.bincount(groups).max() == 1:
        return rows
    return _by_errors_in_groups(rows, plan.randomization.dependence.row_shares(len(plan.cells))[covered])


def _by_errors_in_groups(rows: HeadRows, assumed: np.ndarray) -> HeadRows:
    """Weigh each row by how alike its group's scores have turned out, in place of the worth `assumed` so far."""
    label, cells = rows.label, np.unique(rows.cells, return_inverse=True)[1]
    errors = less_cell_means(label.task.margins(rows.scores[:, : label.task.n_outputs], label.values), cells)
    strata = label.strata()[0]
    factor = within_groups(errors, rows.groups * (strata.max() + 1) + strata).row_shares(len(label)) / assumed
    weights, loss_weights = (
        with_shares(each * factor, cells, np.bincount(cells, each) / each.sum())
        for each in (rows.weights, rows.loss_weights)
    )
    directions = replace(
        rows.directions, residuals=residuals(rows.directions.residuals, label.compact(), weights)
    )
    return replace(rows, weights=weights, loss_weights=loss_weights, directions=directions)


def fit_head(rows: HeadRows) -> tuple[LinearModel, float]:
    """The head and its strength: the fixed one, or the one that the bounded worst case chooses."""
    if not isinstance(rows.strength, Judged):
        return head_path(rows, (rows.strength,))[rows.strength], rows.strength
    size = effective_size(rows.weights)
    # Under a strong tie the choice rests on the few rows that go against it.
    size_a_class = size / (rows.label.n_classes or 2) if size < len(rows.weights) / 2 else np.inf
    if size_a_class < _FEWEST_ROWS_TO_CHOOSE:
        return fit_head(replace(rows, strength=1.0 if rows.directions.count == 1 else 3.0))
    # Nor can a proxy show that no penalty is needed: its shifts understate those of the shortcut itself.
    if size_a_class >= _FEWEST_ROWS_FOR_NONE and not rows.strength.is_proxy:
        heads = rows.path
    else:
        heads = head_path(rows, tuple(each for each in _strengths_for(rows.label) if each >= 1))
    path = (head.scores(rows.scores) for head in heads.values())
    best = list(heads)[lowest_within_noise(path, rows.label, rows.strength, rows.groups, rows.weights)]
    return heads[best], best


def nested_scores(rows: HeadRows, with_path: bool = False) -> tuple[np.ndarray, dict[float, np.ndarray]]:
    """Cross-fit the head too, choice of strength included, so that no row scores what it chose.

    `with_path` also gives the scores at each strength.
    """
    shape = len(rows.label), rows.label.task.n_outputs
    strengths = _strengths_for(rows.label) if with_path and rows.has_nuisance_scores else ()
    scores, path = np.empty(shape), {strength: np.empty(shape) for strength in strengths}
    for train, held_out in make_folds(rows.cells, rows.groups, DEFAULT_FOLDS, np.random.default_rng(0)):
        part, unseen = rows.take(train), rows.scores[held_out]
        scores[held_out] = fit_head(part)[0].scores(unseen)
        for strength in strengths:
            path[strength][held_out] = part.path[strength].scores(unseen)
    return scores, path


def head_path(rows: HeadRows, strengths: tuple[float, ...]) -> dict[float, LinearModel]:
    """One calibrated head for each strength."""
    task, shares = rows.label.task, rows.loss_weights / rows.loss_weights.sum()
    # In standard deviations of the label, a strength means the same for any unit.
    target, offset, scale = _standardised(rows.label, shares)
    centre, units = shares @ rows.scores, np.append(scale, np.ones(rows.scores.shape[1] - 1))
    scores = (rows.scores - centre) / units
    if task.n_outputs == 1:
        # s keeps its units, and each t counts in its standard deviations.
        ridge = _RIDGE_ROWS * np.append(1, shares @ np.square(scores[:, 1:]) + 1e-12)
    else:
        ridge = np.full(len(centre), _RIDGE_ROWS_FOR_MANY_CLASSES)
    covariance = (rows.directions.residuals.T * rows.weights) @ scores / rows.weights.sum()
    problem = Problem(scores, target, shares, task, rows.ties, ridge / effective_size(shares), covariance)

    heads, solution = {}, None
    for strength in strengths:
        solution = solve(problem, strength, solution)
        coef, intercept = _calibrated(problem, solution.coef)
        coef = coef * scale / units[:, None]
        heads[strength] = LinearModel(coef, intercept * scale + offset - centre @ coef)
    return heads


def calibrating_head(scores: np.ndarray, label: Label, weights: np.ndarray) -> LinearModel:
    """A head that only sets the scale and the intercept of the label's score."""
    shares, unchanged = weights / weights.sum(), np.eye(scores.shape[1])
    centre, (target, offset, scale) = shares @ scores, _standardised(label, shares)
    problem = Problem((scores - centre) / scale, target, shares, label.task, (unchanged,), None, None)
    coef, intercept = _calibrated(problem, unchanged)
    return LinearModel(coef, intercept * scale + offset - centre @ coef)


def sharpened(head: LinearModel, rows: HeadRows, probes: np.ndarray) -> LinearModel:
    """Make up for the noise that averaging the folds removes.

    The head was calibrated on one fold's scores at a time, and would be too timid for their mean. A calibrated
    logit's scale is inverse to the score's variance within a class, of which the folds' disagreement is part.
    """
    n_folds = len(probes) + 1
    if n_folds < 3 or not rows.label.task.has_classes:
        return head
    removed = (probes @ head.coef).var(axis=0, ddof=1).mean() * (1 - 1 / n_folds)
    spread = residuals(head.scores(rows.scores), rows.label.compact(), rows.weights)
    within = np.average(np.square(spread).mean(axis=1), weights=rows.weights)
    factor = 1 / (1 - min(removed / (within + 1e-12), _MOST_REMOVED_VARIANCE))
    return LinearModel(factor * head.coef, factor * head.intercept)


def _strengths_for(label: Label) -> tuple[float, ...]:
    return STRENGTHS if label.task.n_outputs == 1 else _STRENGTHS_FOR_MANY_CLASSES


def _standardised(label: Label, shares: np.ndarray) -> tuple[np.ndarray, float, float]:
    """The head's target, and the offset and the scale that undo it."""
    offset, scale = label.task.unit(label.values, shares)
    return label.values if (offset, scale) == (0, 1) else (label.values - offset) / scale, offset, scale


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
