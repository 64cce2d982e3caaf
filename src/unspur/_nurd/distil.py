"""From randomised rows to a predictor: cross-fit the scores, then fit the head on them."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._features import FeatureEncoder, Table, is_numeric, row_blocks
from .._learners.folds import Fold
from .._learners.labels import Label
from .._learners.linear import LinearModel
from .._nuisance.dependence import within_groups
from .._nuisance.directions import Directions, nuisance_directions, residuals
from .._nuisance.gaps import gap_shares
from .._nuisance.weights import Randomization, with_equal_classes, with_shares
from .._records import record
from .head import HeadRows, fit_head
from .inputs import Inputs
from .nuisance_scores import nuisance_scores
from .scoring import Blend, Score, Scorer
from .selection import Judged, margins
from .views import Views

_MOST_REMOVED_VARIANCE = 0.4


@record("predictor")
class Predictor:
    """Features to the final score: logits under equal classes, or the value."""

    encoder: FeatureEncoder | None
    blends: tuple[Blend, ...]
    head: LinearModel
    floor: float = -np.inf
    encoded_names: tuple[str, ...] = ()  # of the columns that a frozen encoder gave

    def scores(self, table: Table) -> np.ndarray:
        # A user's pipeline that reads words itself gets them whole, so that its errors and warnings are of all rows.
        reads_words = not is_numeric(table) and any("raw" in blend.views for blend in self.blends)
        blocks = [table] if self.encoder is None or reads_words else row_blocks(table)
        return np.vstack([self._scores(rows) for rows in blocks])

    def _scores(self, table: Table) -> np.ndarray:
        views = Views(table, self.encoder)
        return self.head.scores(np.hstack([blend.scores(views) for blend in self.blends])).clip(self.floor)


@dataclass(frozen=True)
class Plan:
    """All that is settled before the first model of the label is trained."""

    inputs: Inputs
    randomization: Randomization
    folds: list[Fold]
    cells: np.ndarray
    seed: int
    strength: float | None  # None to choose it
    prior: np.ndarray | None


@dataclass(frozen=True)
class Distilled:
    predictor: Any
    head: LinearModel  # on the scores of `rows`
    strength: float
    rows: HeadRows  # those that a fold held out
    covered: np.ndarray  # their numbers
    learner: str
    is_head_fitted: bool = True


@dataclass(frozen=True)
class Weighting:
    weights: np.ndarray  # for the learner, the penalty and the choice of strength
    loss_weights: np.ndarray  # for the head's loss
    directions: Directions
    with_gaps: np.ndarray | None = None  # `weights` before the rows without a nuisance were made light


def weighting(plan: Plan) -> Weighting:
    inputs, randomization = plan.inputs, plan.randomization
    label, nuisance = inputs.label, inputs.nuisance
    gaps = None if plan.strength == 0 else gap_shares(label, nuisance)

    def both(factor: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
        randomised = randomization.weights if factor is None else randomization.weights * factor
        if label.n_classes is not None:
            # Equal classes give a rare one its say in the fit and in the choice of strength.
            return (with_equal_classes(randomised, label, inputs.groups),) * 2
        # Weights for values have heavy tails, and the constraint holds under any association.
        # So only the head's loss takes them.
        weights = inputs.sample_weight * randomization.dependence.row_shares(len(label))
        return weights if factor is None else weights * factor, randomised

    weights, loss_weights = both(gaps)
    directions = nuisance_directions(label, nuisance, randomization.association, weights)
    return Weighting(weights, loss_weights, directions, None if gaps is None else both(None)[0])


def head_rows(
    plan: Plan, weighed: Weighting, scores: np.ndarray, ties: tuple[np.ndarray, ...], covered: np.ndarray
) -> HeadRows:
    """The rows that some fold held out, weighted for how alike the scores of a group have turned out."""
    inputs, own = plan.inputs, scores[covered, : ties[0].shape[1]]
    label, groups = inputs.label.take(covered), inputs.groups[covered]
    rows = HeadRows(
        scores[covered],
        ties,
        label,
        weighed.directions.take(covered),
        weighed.weights[covered],
        weighed.loss_weights[covered],
        Judged.of(
            label, own, inputs.nuisance.take(covered), plan.randomization.association.take(covered), groups
        ),
    )
    if np.bincount(groups).max() == 1:
        return rows

    cells, errors = np.unique(plan.cells[covered], return_inverse=True)[1], margins(own, label)
    errors = errors - (np.bincount(cells, errors) / np.bincount(cells))[cells]
    strata = label.strata()[0]
    factor = within_groups(errors, groups * (strata.max() + 1) + strata).row_shares(len(label))
    factor /= plan.randomization.dependence.row_shares(len(inputs.label))[covered]
    weights, loss_weights = (
        with_shares(each * factor, cells, np.bincount(cells, each) / each.sum())
        for each in (rows.weights, rows.loss_weights)
    )
    directions = replace(
        rows.directions, residuals=residuals(rows.directions.residuals, label.compact(), weights)
    )
    return replace(rows, weights=weights, loss_weights=loss_weights, directions=directions)


def distil(scorer: Scorer, plan: Plan) -> Distilled:
    label, strength, weighed = plan.inputs.label, plan.strength, weighting(plan)
    reweights_only = strength == 0 or weighed.directions.count == 0
    own = scorer.label(
        label.values, weighed.loss_weights if reweights_only else weighed.weights, label.n_classes
    )
    unchanged = np.eye(own.held_out.shape[1])
    scored: list[tuple[Score, np.ndarray | None]] = [(own, unchanged)]
    if not reweights_only:
        scored += nuisance_scores(
            scorer, label, plan.randomization.association, weighed.directions, weighed.weights, own
        )
    if weighed.with_gaps is not None:
        # Rows without the nuisance still teach the label. The head cancels the shortcut that they teach too.
        scored.append((scorer.label(label.values, weighed.with_gaps, label.n_classes), unchanged))

    columns = np.hstack([score.held_out for score, _ in scored])
    rows = head_rows(plan, weighed, columns, _placed_ties(scored), scorer.covered)
    head, chosen = finish_head(rows, strength, np.concatenate([score.probes for score, _ in scored], axis=2))
    blends = tuple(score.blend for score, _ in scored)
    is_encoded = any(view != "raw" for blend in blends for view in blend.views)
    predictor = Predictor(scorer.views.encoder if is_encoded else None, blends, head, floor_for(label))
    return Distilled(predictor, head, chosen, rows, scorer.covered, scorer.describe())


def finish_head(rows: HeadRows, strength: float | None, probes: np.ndarray) -> tuple[LinearModel, float]:
    """The head for the folds' mean, and its strength."""
    head, chosen = fit_head(rows, strength)
    return head if rows.label.classes is None else _sharpened(head, rows, probes), chosen


def floor_for(label: Label) -> float:
    """A count or a price stays one, although the head subtracts."""
    return 0.0 if label.classes is None and label.values.min() >= 0 else -np.inf


def _sharpened(head: LinearModel, rows: HeadRows, probes: np.ndarray) -> LinearModel:
    """Make up for the noise that averaging the folds removes.

    The head was calibrated on one fold's scores at a time, and would be too timid for their mean. A calibrated
    logit's scale is inverse to the score's variance within a class, of which the folds' disagreement is part.
    """
    n_folds = len(probes) + 1
    if n_folds < 3:
        return head
    removed = (probes @ head.coef).var(axis=0, ddof=1).mean() * (1 - 1 / n_folds)
    spread = residuals(head.scores(rows.scores), rows.label.compact(), rows.weights)
    within = np.average(np.square(spread).mean(axis=1), weights=rows.weights)
    factor = 1 / (1 - min(removed / (within + 1e-12), _MOST_REMOVED_VARIANCE))
    return LinearModel(factor * head.coef, factor * head.intercept)


def _placed_ties(scored: list[tuple[Score, np.ndarray | None]]) -> tuple[np.ndarray, ...]:
    """Pad each score's own map with zeros for the others' columns."""
    ends = np.cumsum([score.held_out.shape[1] for score, _ in scored])
    return tuple(
        np.pad(tie, ((end - len(tie), ends[-1] - end), (0, 0)))
        for (_, tie), end in zip(scored, ends, strict=True)
        if tie is not None
    )
