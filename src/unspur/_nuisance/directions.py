"""The directions of the nuisance that a model must not follow once the label is known."""

from dataclasses import dataclass

import numpy as np

from .._data.label import Label
from .._data.task import log_probabilities
from .._learners.sampling import MANY_ROWS
from .._shift.bins import Bins, cell_codes
from .association import Association
from .encoding import Nuisance, one_hot, standardised_numbers

_MOST_DIRECTIONS = 32
_LEAST_EIGENVALUE = 0.03  # of the correlation matrix; two columns that correlate by over 0.97 count as one


@dataclass(frozen=True)
class Directions:
    """The nuisance in coordinates that are uncorrelated and of unit variance given the label. A constant has none."""

    residuals: np.ndarray  # z − E[z | y]
    positions: np.ndarray  # z

    @property
    def count(self) -> int:
        return self.residuals.shape[1]

    def take(self, index: np.ndarray) -> "Directions":
        return Directions(self.residuals[index], self.positions[index])


def nuisance_directions(
    label: Label, nuisance: Nuisance, association: Association, weights: np.ndarray
) -> Directions:
    bins = association.bins
    if len(label) > MANY_ROWS and label.task.has_classes and _has_few_levels(bins):
        # All rows of a cell have the same coordinates, so one row for each cell is whitened, which saves memory.
        cells = cell_codes(label.values, bins.codes, len(bins.names))
        _, firsts, cell_of_row = np.unique(cells, return_index=True, return_inverse=True)
        found = _whitened(one_hot(bins.codes[firsts]), label.take(firsts), np.bincount(cell_of_row, weights))
        return Directions(found.residuals.astype("f4"), found.positions.astype("f4")).take(cell_of_row)
    return _whitened(_columns(label, nuisance, association), label, weights)


def _has_few_levels(bins: Bins) -> bool:
    return bins.kind == "levels" and len(bins.names) <= _MOST_DIRECTIONS


def _whitened(columns: np.ndarray, label: Label, weights: np.ndarray) -> Directions:
    positions = _standardised(columns)
    unexplained = label.residuals(positions, weights)
    whitening = _whitening(unexplained, weights)
    return Directions(unexplained @ whitening, positions @ whitening)


def _columns(label: Label, nuisance: Nuisance, association: Association) -> np.ndarray:
    """The nuisance as a matrix of at most a few dozen columns."""
    bins, statistic = association.bins, association.statistic
    if _has_few_levels(bins):
        return one_hot(bins.codes)
    if nuisance.is_described and label.task.has_classes:
        # Use only the class that the images or texts predict. The confidence of that prediction is often real signal.
        return one_hot((log_probabilities(statistic) - np.log(np.bincount(label.values))).argmax(axis=1))
    width = len(nuisance.numbers) + sum(len(column.levels or ()) for column in nuisance.categories)
    if width <= 2 * _MOST_DIRECTIONS:
        indicators = [one_hot(column.values) for column in nuisance.categories]
        return np.hstack([statistic, standardised_numbers(nuisance), *indicators])
    # The statistic is sufficient: given it, the nuisance says nothing more about the label.
    return statistic


def _standardised(values: np.ndarray) -> np.ndarray:
    """The columns that vary, with mean 0 and variance 1."""
    values = values[:, np.ptp(values, axis=0) > 1e-12]
    return (values - values.mean(axis=0)) / values.std(axis=0)


def _whitening(centred: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The map to uncorrelated columns of unit variance. Near copies are dropped, since their difference is noise."""
    covariance = (centred * weights[:, None]).T @ centred / weights.sum()
    varies = np.diag(covariance) > 1e-10
    spread = np.sqrt(np.diag(covariance)[varies])
    spectrum, basis = np.linalg.eigh(covariance[np.ix_(varies, varies)] / np.outer(spread, spread))
    kept = spectrum > _LEAST_EIGENVALUE
    whitening = np.zeros((centred.shape[1], kept.sum()))
    whitening[varies] = basis[:, kept] / np.sqrt(spectrum[kept]) / spread[:, None]
    return whitening
