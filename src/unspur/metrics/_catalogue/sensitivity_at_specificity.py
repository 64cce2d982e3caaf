"""The share of the positives that are found, at the lowest threshold that keeps a stated specificity."""

import numpy as np

from ..._data.label import Label
from ..._errors import UnspurError
from .._metric import Metric
from .._ranking import RankingMetric, Tangent

_WINDOW_ERRORS, _LEAST_WINDOW = 2.0, 0.2  # the second as a share of the room on either side


class SensitivityAtSpecificity(RankingMetric):
    depends_on_positive = True

    def __init__(self, specificity: float = 0.9) -> None:
        self.name = f"sensitivity_at_specificity:{specificity:g}"
        self.words = f"sensitivity at {100 * specificity:g}% specificity"
        self._allowed = 1 - specificity

    def with_argument(self, argument: str) -> Metric:
        if not (argument.replace(".", "", 1).isdecimal() and 0 < float(argument) < 1):
            raise UnspurError(
                f"The specificity is {argument!r}. Give a share between 0 and 1, as in {self.name}."
            )
        return SensitivityAtSpecificity(float(argument))

    def tangent(self, positives: np.ndarray, negatives: np.ndarray, n_negatives: float) -> Tangent:
        found, false = (np.append(0, each.cumsum() / each.sum()) for each in (positives, negatives))
        allowed, room = self._allowed, min(self._allowed, 1 - self._allowed)
        n_called = int(np.searchsorted(false, allowed + 1e-12, side="right")) - 1
        # The negatives set the threshold, so they count by the ROC curve's slope there.
        window = np.clip(_WINDOW_ERRORS * np.sqrt(room / n_negatives), _LEAST_WINDOW * room, room)
        slope = np.ptp(np.interp([allowed - window, allowed + window], false, found)) / (2 * window)
        is_called = np.arange(len(positives)) < n_called
        return Tangent(
            float(found[n_called]),
            (is_called - found[n_called]) / positives.sum(),
            slope * (false[n_called] - is_called) / negatives.sum(),
        )

    def baseline(self, label: Label, weights: np.ndarray) -> float:
        """That of calling rows at random."""
        return self._allowed
