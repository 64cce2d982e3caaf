"""What to learn of the nuisance, so that the head can cancel it."""

import numpy as np

from .._learners.labels import Label
from .._nuisance.association import Association
from .._nuisance.bins import cell_counts
from .._nuisance.directions import Directions, residuals
from .scoring import LEAST_SKILL, Score, Scorer

_STRONGLY_FOLLOWED = 0.05  # the share of the score's variance, given the label, that the nuisance explains
_MOST_LEVELS_LEARNED = 16


def nuisance_scores(
    scorer: Scorer,
    label: Label,
    association: Association,
    directions: Directions,
    weights: np.ndarray,
    own: Score,
) -> list[tuple[Score, np.ndarray | None]]:
    """Each score t, with its tied map to the logits if there are more than two classes.

    The learner takes the direction that goes with the label. Any others get a linear score each, since with
    fewer scores than constraints the head can only collapse.
    """
    rows, bins = scorer.covered, association.bins
    found: list[tuple[Score, np.ndarray | None]]
    if label.n_classes is None:
        main = association.statistic[:, 0] if np.ptp(association.statistic) else directions.positions[:, 0]
        found = [(scorer.nuisance(_positive(main), weights, None), None)]
        is_complete = directions.count == 1
    else:
        sides = _sides(label.n_classes, association, directions, weights)
        found = [(scorer.nuisance(sides, weights, sides.max() + 1), _shortcut_logits(label, sides))]
        is_complete = bins.kind == "levels" and sides.max() == bins.codes.max()
    if not is_complete:
        found.append((scorer.ridge(directions.residuals, weights), None))
    if own.held_out.shape[1] == 1 and directions.count > 1:
        # The direction that the label's score follows need not be the one that the label follows.
        covariance = (
            (directions.residuals[rows].T * weights[rows]) @ own.held_out[rows, 0] / weights[rows].sum()
        )
        followed = directions.positions @ covariance.astype(directions.positions.dtype)
        built_in = scorer.built_in()
        found.append((built_in.nuisance(_positive(followed), weights, None), None))
        spread = np.square(residuals(own.held_out[rows], label.take(rows).compact(), weights[rows])[:, 0])
        is_strong = covariance @ covariance > _STRONGLY_FOLLOWED * np.average(spread, weights=weights[rows])
        if is_strong and bins.kind == "levels" and len(bins.names) <= _MOST_LEVELS_LEARNED:
            # So much is to be cancelled that a score for each level is worth its cost.
            found.append((built_in.nuisance(bins.codes, weights, len(bins.names)), None))
    # A score that does not follow the nuisance could only cancel noise with noise.
    return [(score, tie) for score, tie in found if score.skill > LEAST_SKILL]


def _positive(values: np.ndarray) -> np.ndarray:
    """Some regressors take nothing else."""
    return (values - values.min()) / (values.std() or 1) + 1


def _sides(
    n_classes: int, association: Association, directions: Directions, weights: np.ndarray
) -> np.ndarray:
    """The nuisance as at most as many classes as the label has, so that it costs no more to learn."""
    bins, statistic = association.bins, association.statistic
    if bins.kind == "levels" and 1 < len(bins.names) <= n_classes:
        return bins.codes
    if np.ptp(statistic, axis=0).max() < 1e-9:
        statistic = directions.positions[:, :1]
    centred = statistic - weights @ statistic / weights.sum()
    sides = centred[:, 0] > 0 if centred.shape[1] == 1 else centred.argmax(axis=1)
    return np.unique(sides, return_inverse=True)[1]


def _shortcut_logits(label: Label, sides: np.ndarray) -> np.ndarray | None:
    """The map from t to what the shortcut would add to the logits: log p(y | z), centred both ways."""
    if label.n_classes == 2:
        return None
    table = np.log(cell_counts(label.values, sides).T + 1)
    table = table - table.mean(axis=0) - table.mean(axis=1, keepdims=True) + table.mean()
    table = table / (np.abs(table).max() or 1)
    return table[1:] if len(table) == 2 else table
