"""The rule that chooses the strength. Ordinary held-out loss cannot, since it rewards the shortcut."""

from dataclasses import dataclass

import numpy as np

from .._learners.base import row_losses
from .._learners.labels import Label
from .._nuisance.directions import Directions

_TAIL = 0.01
_MOST_POSITIONS = 2000


@dataclass(frozen=True)
class _Stratum:
    rows: np.ndarray
    share: float
    weights: np.ndarray  # with sum 1
    offsets: np.ndarray  # of its rows from their mean position
    to_slope: np.ndarray  # weighted least squares, from a value for each row
    reach: np.ndarray  # offsets to where any row lies, of this stratum or another


class WorstCaseLoss:
    """The loss if each class moved to the end of the nuisance that suits the model least.

    In each class the rows' losses are fitted as a linear function of the nuisance, and read near its extreme.
    That is smoother than the worst of several cells, whose noise would choose too small a strength. For values,
    ranges of the label stand for classes, and it is the error that is linear, not its square.
    """

    def __init__(self, label: Label, directions: Directions, weights: np.ndarray) -> None:
        self._label, self._strata = label, []
        strata, positions = label.strata()[0], directions.positions
        anywhere = positions[:: len(positions) // _MOST_POSITIONS + 1]
        for stratum in np.unique(strata):
            rows = np.flatnonzero(strata == stratum)
            shares = weights[rows] / weights[rows].sum()
            residuals = directions.residuals[rows] - shares @ directions.residuals[rows]
            weighted = residuals.T * shares
            # The ridge lets go of directions in which this class has no rows.
            gram = weighted @ residuals + 1e-3 * np.eye(directions.count)
            centre = shares @ positions[rows]
            share = weights[rows].sum() / weights.sum()
            self._strata.append(
                _Stratum(
                    rows,
                    share,
                    shares,
                    positions[rows] - centre,
                    np.linalg.solve(gram, weighted),
                    anywhere - centre,
                )
            )

    def __call__(self, scores: np.ndarray) -> float:
        label = self._label
        if label.classes is None:
            errors = scores[:, 0] - label.values
            return sum(part.share * _worst_squared_error(part, errors[part.rows]) for part in self._strata)
        losses = row_losses(scores, label.values, label.n_classes)
        return sum(part.share * _worst_mean(part, losses[part.rows]) for part in self._strata)


def _worst_mean(part: _Stratum, losses: np.ndarray) -> float:
    return float(part.weights @ losses + np.quantile(part.reach @ (part.to_slope @ losses), 1 - _TAIL))


def _worst_squared_error(part: _Stratum, errors: np.ndarray) -> float:
    slope = part.to_slope @ errors
    centred = errors - part.offsets @ slope
    ends = np.quantile(part.reach @ slope, [_TAIL, 1 - _TAIL])
    return max(float(part.weights @ np.square(centred + end)) for end in ends)
