"""Distillation as a small convex problem on out-of-fold scores.

The head is an affine map from the label's score s and the nuisance's scores t to the final score r. It
minimises the weighted loss plus strength · ‖cov(r, z | y)‖², the linear form of the penalty in eq. 7 of
"Predictive Modeling in the Presence of Nuisance-Induced Spurious Correlations".
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit

from .._data.label import Label
from .._data.task import as_scores, class_shares
from .._learners.base import effective_size
from .._learners.folds import DEFAULT_FOLDS, make_folds
from .._learners.linear import LinearModel
from .._nuisance.directions import Directions
from .._nuisance.weights import relative_class_weights, tiny_classes, with_shares
from .._shift.dependence import less_cell_means, within_groups
from .backend import Plan, Weighting
from .head_solver import Problem, solve

_STRENGTHS = (0.0, 0.1, 0.3, 1.0, 3.0, 10.0, 30.0, 100.0)
# With many classes the cells are small and each head is slow to fit, so finer steps gain nothing.
_STRENGTHS_FOR_MANY_CLASSES = (0.0, 1.0, 10.0, 100.0)
# The ridge pulls toward r = s as hard as this many rows would. Without it, a head on 100 rows can reverse s.
_RIDGE_ROWS, _RIDGE_ROWS_FOR_MANY_CLASSES = 10, 400
_LEAST_SCALE = 0.05  # of a calibrated score, so that it keeps its sign and its ranking
_MOST_REMOVED_VARIANCE = 0.4  # It is a noisy estimate, and the factor 1 / (1 − share) has no bound.
_MOST_INTERCEPT_STEPS = 100
_MOST_SHIFT_FOR_TODAY = 0.05  # of a logit; six of seven natural tables needed no more
_LEAST_CORRECTION = 0.03  # of a logit; a smaller one does not justify predicting every training row


@dataclass(frozen=True)
class HeadRows:
    """The out-of-fold scores and the weights of the rows that some fold held out."""

    scores: np.ndarray  # s, then t
    bases: tuple[np.ndarray, ...]  # as in `Problem`
    label: Label
    directions: Directions
    weights: np.ndarray  # for the penalty
    loss_weights: np.ndarray
    sample_weight: np.ndarray
    effective_weights: np.ndarray  # 1 for an independent row, and less for a row in a group
    cells: np.ndarray
    groups: np.ndarray
    working_scores: np.ndarray | None  # If given, the penalty measures these in place of s.

    @property
    def strengths(self) -> tuple[float, ...]:
        """The candidate strengths. Without a score of the nuisance, there is nothing to take out."""
        if self.scores.shape[1] == self.label.task.n_outputs:
            return (0.0,)
        return _STRENGTHS if self.label.task.n_outputs == 1 else _STRENGTHS_FOR_MANY_CLASSES

    def calibrated_in_the_large(
        self, head: LinearModel, scores: np.ndarray, rates: np.ndarray | None
    ) -> LinearModel:
        independent = by_rows(self.weights, self.effective_weights, self.cells)
        return calibrated_in_the_large(head, scores, self.label, self.sample_weight, rates, independent)

    def take(self, index: np.ndarray) -> "HeadRows":
        arrays = {name: each[index] for name, each in vars(self).items() if isinstance(each, np.ndarray)}
        return replace(self, label=self.label.take(index), directions=self.directions.take(index), **arrays)


def head_rows(
    plan: Plan,
    scores: np.ndarray,
    bases: tuple[np.ndarray, ...],
    weighting: Weighting,
    working: np.ndarray | None,
) -> HeadRows:
    rows = HeadRows(
        scores,
        bases,
        plan.rows.label,
        weighting.directions,
        weighting.weights,
        weighting.loss_weights,
        plan.rows.sample_weight,
        plan.randomization.dependence.row_shares(len(plan.cells)),
        plan.cells,
        plan.rows.groups,
        working,
    ).take(plan.covered)
    return rows if np.bincount(rows.groups).max() == 1 else _reweighted_for_groups(rows)


def _reweighted_for_groups(rows: HeadRows) -> HeadRows:
    """Replace the assumed effective weights by ones from the observed correlation of errors within groups."""
    label, cells = rows.label, np.unique(rows.cells, return_inverse=True)[1]
    errors = less_cell_means(label.task.margins(rows.scores[:, : label.task.n_outputs], label.values), cells)
    strata = label.strata()[0]
    effective = within_groups(errors, rows.groups * (strata.max() + 1) + strata).row_shares(len(label))
    weights, loss_weights = (
        with_shares(each * effective / rows.effective_weights, cells, np.bincount(cells, each) / each.sum())
        for each in (rows.weights, rows.loss_weights)
    )
    directions = replace(rows.directions, residuals=label.residuals(rows.directions.residuals, weights))
    rows = replace(rows, weights=weights, loss_weights=loss_weights, effective_weights=effective)
    return replace(rows, directions=directions)


def nested_scores(rows: HeadRows, strengths: tuple[float, ...]) -> dict[float, np.ndarray]:
    """The scores at each strength, with the head cross-fitted too, so that no row is scored by a head that saw it."""
    path = {strength: np.empty((len(rows.label), rows.label.task.n_outputs)) for strength in strengths}
    if np.ptp(rows.groups):
        folds = make_folds(rows.cells, rows.groups, DEFAULT_FOLDS, np.random.default_rng(0))
    else:  # The user's folds hold out a single group, which cannot be split.
        folds = [(np.arange(len(rows.label)),) * 2]
    for train, held_out in folds:
        for strength, head in head_path(rows.take(train), strengths).items():
            path[strength][held_out] = head.scores(rows.scores[held_out])
    return path


def conditional_covariance(scores: np.ndarray, directions: Directions, weights: np.ndarray) -> np.ndarray:
    """cov(z, scores | y), with a row for each direction of z. The penalty is the squared norm of this for r."""
    return (directions.residuals.T * weights) @ scores / weights.sum()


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
    covariance = conditional_covariance(scores, rows.directions, rows.weights)
    if rows.working_scores is not None:
        covariance[:, : task.n_outputs] = conditional_covariance(
            rows.working_scores / scale, rows.directions, rows.weights
        )
    problem = Problem(scores, target, shares, task, rows.bases, ridge / effective_size(shares), covariance)
    distilled = problem
    if rows.label.n_classes == 2 and len(rows.bases) == 1:
        # The head's target is the probabilities of s, so that strength 0 gives s itself. Fitted to the labels, it would
        # also use t to cancel noise, which on 1,000 rows of natural tables costs half a point of the worst case.
        of_s, intercept = _calibrated(problem, rows.bases[0])
        distilled = replace(problem, target=expit(scores @ of_s + intercept)[:, 0], bases=(of_s,))

    heads, solution, rates = {}, None, target_rates(rows.label, rows.sample_weight, rows.groups)
    for strength in strengths:
        solution = solve(distilled, strength, solution)
        coef, intercept = _calibrated(problem, solution.coef)
        coef = coef * scale / units[:, None]
        head = LinearModel(coef, intercept * scale + offset - centre @ coef)
        heads[strength] = rows.calibrated_in_the_large(head, rows.scores, rates)
    return heads


def calibrating_head(scores: np.ndarray, label: Label, weights: np.ndarray) -> LinearModel:
    """A head that only sets the scale and the intercept of the label's score."""
    shares, unchanged = weights / weights.sum(), np.eye(scores.shape[1])
    centre, (target, offset, scale) = shares @ scores, _standardised(label, shares)
    problem = Problem((scores - centre) / scale, target, shares, label.task, (unchanged,), None, None)
    coef, intercept = _calibrated(problem, unchanged)
    return LinearModel(coef, intercept * scale + offset - centre @ coef)


def target_rates(label: Label, sample_weight: np.ndarray, groups: np.ndarray) -> np.ndarray | None:
    """The mean probability that each class should get, or None for a numeric label.

    That is its observed rate. A class with too few rows to learn, of which the user is warned, gets less.
    """
    if not label.task.has_classes:
        return None
    observed = class_shares(label.values, sample_weight / sample_weight.sum(), label.n_classes) + 1e-12
    rates = observed * np.where(tiny_classes(label, groups), relative_class_weights(label, groups), 1) + 1e-12
    return rates / rates.sum()


def calibrated_in_the_large(
    head: LinearModel,
    scores: np.ndarray,
    label: Label,
    sample_weight: np.ndarray,
    rates: np.ndarray | None,
    independent_weights: np.ndarray,
) -> LinearModel:
    """Move the intercept until the mean prediction equals the `target_rates`, or the mean of a numeric label.

    For classes, it stays near the intercept that does so under the `independent_weights`. The two differ where the
    model can tell the classes apart at one site and not at another. Today's would then hand all of the second site's
    rows to its usual class, which is the shortcut again: on chest X-rays, that cost 15 points after a reversal.
    """
    outputs = head.scores(scores)
    if rates is None:
        shift = np.average(label.values - outputs[:, 0], weights=sample_weight)
        return replace(head, intercept=head.intercept + shift)
    observed = class_shares(label.values, sample_weight / sample_weight.sum(), len(rates)) + 1e-12
    probabilities = label.task.predictions(outputs, observed)
    today, independent = (
        _shift_to(rates, probabilities, weights / weights.sum())
        for weights in (sample_weight, with_shares(independent_weights, label.values, observed))
    )
    shift = today.clip(independent - _MOST_SHIFT_FOR_TODAY, independent + _MOST_SHIFT_FOR_TODAY)
    return replace(head, intercept=head.intercept + shift)


def by_rows(weights: np.ndarray, effective_weights: np.ndarray, cells: np.ndarray) -> np.ndarray:
    """The weights with every row of a group counted in full, as it is at prediction. Each cell keeps its total."""
    cells = np.unique(cells, return_inverse=True)[1]
    return with_shares(weights / effective_weights, cells, np.bincount(cells, weights) / weights.sum())


def _shift_to(rates: np.ndarray, probabilities: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """What to add to the scores, so that the rows' mean probabilities are the `rates`."""
    factors = np.ones(len(rates))
    for _ in range(_MOST_INTERCEPT_STEPS):  # iterative proportional fitting
        predicted = factors * ((shares / (probabilities @ factors)) @ probabilities) + 1e-12
        factors *= rates / predicted
        if np.allclose(predicted, rates, rtol=1e-4):
            break
    return as_scores(np.log(factors)[None])[0]


def _sharpened(head: LinearModel, rows: HeadRows, probes: np.ndarray) -> LinearModel:
    """Rescale the head for the mean of the folds' models, which is less noisy than each of them.

    The head was calibrated on one fold's scores at a time, and would be underconfident for their mean. The scale
    of a calibrated logit is inversely proportional to the score's variance within a class, and averaging removes most
    of the part that is variance between the folds.
    """
    n_folds = len(probes) + 1
    if n_folds < 3 or not rows.label.task.has_classes:
        return head
    removed = (probes @ head.coef).var(axis=0, ddof=1).mean() * (1 - 1 / n_folds)
    spread = rows.label.residuals(head.scores(rows.scores), rows.weights)
    within = np.average(np.square(spread).mean(axis=1), weights=rows.weights)
    factor = 1 / (1 - min(removed / (within + 1e-12), _MOST_REMOVED_VARIANCE))
    return LinearModel(factor * head.coef, factor * head.intercept)


def for_the_mean_of_folds(
    head: LinearModel, rows: HeadRows, probes: np.ndarray, training_scores: Callable[[], np.ndarray]
) -> LinearModel:
    """The sharpened head, with its mean prediction brought back to the observed rate.

    Sharpening can overstate a rare class by a third. The final model's `training_scores` of the same rows show
    by how much, once their class means, which it may have memorised, are replaced by the held-out ones. The result is
    kept between the present intercept and the one that single folds' scores would need.
    """
    head = _sharpened(head, rows, probes)
    rates = target_rates(rows.label, rows.sample_weight, rows.groups)

    def intercept_for(scores: np.ndarray) -> np.ndarray:
        return rows.calibrated_in_the_large(head, scores, rates).intercept

    for_single_folds = intercept_for(rows.scores)
    if np.abs(for_single_folds - head.intercept).max() < _LEAST_CORRECTION:
        return head
    fold_noise = rows.label.residuals(rows.scores - training_scores(), rows.weights)
    candidates = [head.intercept, intercept_for(rows.scores - fold_noise), for_single_folds]
    return replace(head, intercept=np.median(candidates, axis=0))


def _standardised(label: Label, shares: np.ndarray) -> tuple[np.ndarray, float, float]:
    """The head's target, and the offset and the scale that undo it."""
    offset, scale = label.task.unit(label.values, shares)
    return label.values if (offset, scale) == (0, 1) else (label.values - offset) / scale, offset, scale


def _calibrated(problem: Problem, coef: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Refit the scale and the intercept without the penalty, which shrinks the score as well as rotating it."""
    free = replace(
        problem, scores=problem.scores @ coef, bases=(np.eye(coef.shape[1]),), ridge=None, covariance=None
    )
    rescaled = solve(free, 0.0, None)
    if rescaled.coef[0, 0] < _LEAST_SCALE:
        # Out-of-fold scores of useless features correlate slightly negatively with the label. Keep the sign.
        return _LEAST_SCALE * coef, 0 * rescaled.intercept
    return coef @ rescaled.coef, rescaled.intercept
