"""From randomised rows to a predictor: cross-fit the scores, then fit the head on them."""

from dataclasses import dataclass

import numpy as np

from .._features import FeatureEncoder, Table
from .._learners.base import class_shares, effective_size
from .._learners.labels import Label
from .._learners.linear import LinearModel
from .._nuisance.bins import cell_counts
from .._nuisance.directions import nuisance_directions, residuals
from .._nuisance.encoding import Nuisance
from .._nuisance.weights import Randomization, with_shares
from .._records import record
from .head import HeadRows, K, fit_head
from .scoring import Blend, Score, Scorer, Views

_LEAST_SKILL = 2.0  # standard errors of a score's correlation with what it should predict


@record("predictor")
class Predictor:
    """Features to the final score: logits under equal classes, or the value."""

    encoder: FeatureEncoder | None
    blends: tuple[Blend, ...]
    head: LinearModel

    def scores(self, table: Table) -> np.ndarray:
        views = Views(table, self.encoder)
        return self.head.scores(np.hstack([blend.scores(views) for blend in self.blends]))


@dataclass(frozen=True)
class Distilled:
    predictor: Predictor
    strength: float
    rows: HeadRows  # those that a fold held out


def distil(
    scorer: Scorer, label: Label, nuisance: Nuisance, randomization: Randomization, sample_weight: np.ndarray, strength: float | None
) -> Distilled:
    weights = randomization.weights
    if label.n_classes is not None:
        # Equal classes give a rare one its say in the fit and in the choice of strength.
        weights = with_shares(weights, label.values, np.full(label.n_classes, 1 / label.n_classes))
    # For values the weights have heavy tails, and the constraint holds under any association: use all rows alike.
    fit_weights = weights ** K("POW", 1) if label.n_classes else sample_weight * weights ** K("RPOW", 0)
    pen_weights = weights if label.n_classes else sample_weight * weights ** K("PPOW", 0)
    directions = nuisance_directions(label, nuisance, randomization.association, pen_weights)

    scores = [scorer.label(label.values, fit_weights, label.n_classes)]
    width = scores[0].held_out.shape[1]
    ties = [np.eye(width)]
    if directions.shape[1] and strength != 0:
        t_weights = weights ** K("TPOW", 1) if label.n_classes else fit_weights
        for score, tie in _nuisance_scores(scorer, label, randomization, directions, t_weights):
            scores.append(score)
            ties.append(tie)

    rows = HeadRows(
        np.hstack([score.held_out for score in scores]), _placed(ties, scores), label, weights, directions, pen_weights
    ).take(scorer.covered)
    head, chosen = fit_head(rows, strength)
    blends = tuple(score.blend for score in scores)
    is_encoded = any(view != "raw" for blend in blends for view in blend.views)
    return Distilled(Predictor(scorer.views.encoder if is_encoded else None, blends, head), chosen, rows)


def _nuisance_scores(
    scorer: Scorer, label: Label, randomization: Randomization, directions: np.ndarray, weights: np.ndarray
) -> list[tuple[Score, np.ndarray | None]]:
    """The learner's score for the nuisance's main direction, and linear scores for all of them."""
    doing, association = "Learning the nuisance", randomization.association
    found: list[tuple[Score, np.ndarray | None]] = []
    if label.n_classes is None:
        main = association.statistic[:, 0] if np.ptp(association.statistic) else directions[:, 0]
        # Positive, since some regressors take nothing else.
        found.append((scorer.fit((main - main.min()) / main.std() + 1, weights, None, doing), None))
        is_complete = directions.shape[1] == 1
    else:
        sides = _sides(label, association.statistic, association.bins.codes, association.bins.kind, directions, randomization.weights)
        score = scorer.fit(sides, weights, sides.max() + 1, doing)
        found.append((score, _label_given_side(label, sides)))
        is_complete = association.bins.kind == "levels" and sides.max() == association.bins.codes.max()
    if not is_complete or K("RIDGET", 0):
        found.append((scorer.ridge(directions, weights), None))
    rows = scorer.covered
    return [
        (score, tie)
        for score, tie in found
        if _has_skill(score.held_out[rows], label.take(rows), directions[rows], randomization.weights[rows])
    ]


def _sides(label: Label, statistic: np.ndarray, bins: np.ndarray, kind: str, directions: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The nuisance as at most as many classes as the label has, so that it costs no more to learn."""
    assert label.n_classes is not None
    if kind == "levels" and bins.max() < label.n_classes:
        return bins
    if np.ptp(statistic, axis=0).max() > 0:
        centred = statistic - weights @ statistic / weights.sum()
        sides = centred[:, 0] > 0 if centred.shape[1] == 1 else centred.argmax(axis=1)
    else:
        sides = directions[:, 0] > 0
    return np.unique(sides, return_inverse=True)[1]


def _label_given_side(label: Label, sides: np.ndarray) -> np.ndarray | None:
    """The map from t to the logits that the shortcut would add: log p(y | z), centred both ways."""
    if label.n_classes == 2:
        return None
    table = np.log(cell_counts(label.values, sides).T + 1)
    table = table - table.mean(axis=0) - table.mean(axis=1, keepdims=True) + table.mean()
    table = table / (np.abs(table).max() or 1)
    return table[1:] if len(table) == 2 else table


def _has_skill(scores: np.ndarray, label: Label, directions: np.ndarray, weights: np.ndarray) -> bool:
    """Whether the scores follow the nuisance at all. If not they could only cancel noise with noise."""
    if len(np.unique(label.values)) < (label.n_classes or 1):
        return True
    scores = residuals(scores, label, weights)
    products = (directions * weights[:, None]).T @ scores
    variances = np.square(directions * weights[:, None]).T @ np.square(scores)
    n_tests = products.size
    return bool(n_tests and (products**2 / (variances + 1e-300)).max() > _LEAST_SKILL**2 + 2 * np.log(n_tests))


def _placed(ties: list[np.ndarray | None], scores: list[Score]) -> tuple[np.ndarray, ...]:
    """Pad each score's own map with zeros for the others' columns."""
    ends = np.cumsum([score.held_out.shape[1] for score in scores])
    return tuple(
        np.pad(tie, ((end - len(tie), ends[-1] - end), (0, 0))) for tie, end in zip(ties, ends, strict=True) if tie is not None
    )
