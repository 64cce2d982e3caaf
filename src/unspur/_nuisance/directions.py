"""The directions of the nuisance that a model must not follow once the label is known."""

import numpy as np

from .._learners.labels import Label
from .association import Association
from .design import one_hot, splines, standardised_numbers
from .encoding import Nuisance

_MOST_DIRECTIONS = 32
_LEAST_EIGENVALUE = 0.03


def nuisance_directions(
    label: Label, nuisance: Nuisance, association: Association, weights: np.ndarray
) -> np.ndarray:
    """z − E[z | y], whitened under the weights. No columns if the nuisance is constant."""
    return whiten(residuals(_summary(nuisance, association), label, weights), weights)


def _summary(nuisance: Nuisance, association: Association) -> np.ndarray:
    bins, statistic = association.bins, association.statistic
    if bins.kind == "levels" and len(bins.names) <= _MOST_DIRECTIONS:
        return one_hot(bins.codes)
    width = len(nuisance.numbers) + sum(len(column.levels or ()) for column in nuisance.categories)
    if width <= 2 * _MOST_DIRECTIONS:
        indicators = [one_hot(column.values) for column in nuisance.categories]
        return np.hstack([statistic, standardised_numbers(nuisance), *indicators])
    # A wide nuisance can reach the label only through the statistic.
    return statistic


def residuals(values: np.ndarray, label: Label, weights: np.ndarray) -> np.ndarray:
    """What the label leaves unexplained of each column, in units of the column's spread."""
    values = values[:, np.ptp(values, axis=0) > 1e-12]
    values = (values - values.mean(axis=0)) / values.std(axis=0)
    if label.classes is not None:
        means = np.zeros((len(label.classes), values.shape[1]))
        np.add.at(means, label.values, weights[:, None] * values)
        totals = np.bincount(label.values, weights, minlength=len(means))
        return values - means[label.values] / totals[label.values, None]
    basis = np.column_stack([np.ones(len(label)), (label.values - label.values.mean()) / (label.values.std() or 1)])
    if len(label) >= 200:
        basis = np.hstack([basis, splines(label.values, n_knots=4)])
    weighted = basis * weights[:, None]
    return values - basis @ np.linalg.lstsq(weighted.T @ basis, weighted.T @ values, rcond=1e-10)[0]


def whiten(centred: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Uncorrelated columns of unit variance. Near copies are dropped, since their difference is noise."""
    covariance = (centred * weights[:, None]).T @ centred / weights.sum()
    varies = np.diag(covariance) > 1e-10
    spread = np.sqrt(np.diag(covariance)[varies])
    spectrum, basis = np.linalg.eigh(covariance[np.ix_(varies, varies)] / np.outer(spread, spread))
    kept = spectrum > _LEAST_EIGENVALUE
    return (centred[:, varies] / spread) @ (basis[:, kept] / np.sqrt(spectrum[kept]))
