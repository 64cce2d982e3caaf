"""The scores t of the nuisance, which the head subtracts from the label's score s.

The learner predicts the direction of the nuisance that is associated with the label. Every other direction gets a
linear score, since a head with fewer scores than constraints can only satisfy them by collapsing to a constant.
"""

import numpy as np

from .._data.label import Label
from .._data.task import Classification, Regression
from .._nuisance.association import Association
from .._nuisance.directions import Directions
from .._shift.bins import cell_counts
from .cross_fitter import LEAST_SKILL, CrossFitter, Score
from .head import conditional_covariance

# A score, with the matrix that maps it to the logits if the head is to fit only one coefficient for that map.
HeadInput = tuple[Score, np.ndarray | None]

_STRONG_DEPENDENCE = 0.05  # the share of the variance of s, given the label, that the nuisance explains
_MOST_LEVELS_LEARNED = 16  # Each level costs as much to learn as a class.


def nuisance_scores(
    fitter: CrossFitter,
    label: Label,
    association: Association,
    directions: Directions,
    weights: np.ndarray,
    label_score: Score,
) -> list[HeadInput]:
    bins, statistic = association.bins, association.statistic
    found: list[HeadInput]
    if not label.task.has_classes:
        main = statistic[:, 0] if np.ptp(statistic) else directions.positions[:, 0]
        found = [(fitter.nuisance(_positive(main), weights, Regression()), None)]
        is_complete = directions.count == 1
    else:
        classes = _nuisance_classes(label.n_classes, association, directions, weights)
        score = fitter.nuisance(classes, weights, Classification(classes.max() + 1))
        found = [(score, _shortcut_logits(label, classes))]
        is_complete = bins.kind == "levels" and classes.max() == bins.codes.max()
    if not is_complete:
        found.append((fitter.ridge(directions.residuals, weights), None))

    if label_score.held_out.shape[1] == 1 and directions.count > 1:
        # s may depend on another direction of the nuisance than the label does, so that one is learned too.
        built_in = fitter.built_in()
        covariance, explained = _dependence_of(label_score, label, directions, weights, fitter.covered)
        direction = directions.positions @ covariance.astype(directions.positions.dtype)
        found.append((built_in.nuisance(_positive(direction), weights, Regression()), None))
        has_few_levels = bins.kind == "levels" and len(bins.names) <= _MOST_LEVELS_LEARNED
        if has_few_levels and explained > _STRONG_DEPENDENCE:
            # So much has to be cancelled that a score for each level is worth its cost.
            found.append((built_in.nuisance(bins.codes, weights, Classification(len(bins.names))), None))
    # A score that does not predict the nuisance could only cancel noise with noise.
    return [(score, basis) for score, basis in found if score.skill > LEAST_SKILL]


def padded_bases(inputs: list[tuple[np.ndarray, np.ndarray | None]]) -> tuple[np.ndarray, ...]:
    """Each score's map to the logits, padded with zeros for the other scores' columns."""
    ends = np.cumsum([scores.shape[1] for scores, _ in inputs])
    return tuple(
        np.pad(basis, ((end - len(basis), ends[-1] - end), (0, 0)))
        for (_, basis), end in zip(inputs, ends, strict=True)
        if basis is not None
    )


def _dependence_of(
    score: Score, label: Label, directions: Directions, weights: np.ndarray, rows: np.ndarray
) -> tuple[np.ndarray, float]:
    """cov(s, z | y) on these rows, and the share of var(s | y) that it explains."""
    values, weights = score.held_out[rows], weights[rows]
    covariance = conditional_covariance(values[:, 0], directions.take(rows), weights)
    deviations = label.take(rows).residuals(values, weights)[:, 0]
    variance = np.average(np.square(deviations), weights=weights)
    return covariance, covariance @ covariance / (variance or np.inf)


def _positive(values: np.ndarray) -> np.ndarray:
    """Rescale the values to be positive, since some regressors refuse other targets."""
    return (values - values.min()) / (values.std() or 1) + 1


def _nuisance_classes(
    n_classes: int, association: Association, directions: Directions, weights: np.ndarray
) -> np.ndarray:
    """The nuisance as at most as many classes as the label has, so that it costs no more to learn."""
    bins, statistic = association.bins, association.statistic
    if bins.kind == "levels" and 1 < len(bins.names) <= n_classes:
        return bins.codes
    if np.ptp(statistic, axis=0).max() < 1e-9:
        statistic = directions.positions[:, :1]
    centred = statistic - weights @ statistic / weights.sum()
    favoured = centred[:, 0] > 0 if centred.shape[1] == 1 else centred.argmax(axis=1)
    return np.unique(favoured, return_inverse=True)[1]


def _shortcut_logits(label: Label, nuisance_classes: np.ndarray) -> np.ndarray | None:
    """The map from t to what the shortcut adds to the logits: log p(y | z), centred by rows and by columns."""
    if label.n_classes == 2:
        return None
    table = np.log(cell_counts(label.values, nuisance_classes).T + 1)
    table = table - table.mean(axis=0) - table.mean(axis=1, keepdims=True) + table.mean()
    table = table / (np.abs(table).max() or 1)
    return table[1:] if len(table) == 2 else table
