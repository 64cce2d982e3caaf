"""The mean absolute error, negated so that higher is better."""

import numpy as np

from ..._data.label import Label
from .._metric import ErrorMetric


class NegMeanAbsoluteError(ErrorMetric):
    name = "neg_mean_absolute_error"
    words = "negative mean absolute error"

    def losses(self, label: Label, prediction: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return np.abs(label.values - prediction)

    def baseline(self, label: Label, weights: np.ndarray) -> float:
        order = np.argsort(label.values)
        median = label.values[order[np.searchsorted(weights[order].cumsum(), weights.sum() / 2)]]
        return -float(np.average(np.abs(label.values - median), weights=weights))

    def unit(self, label: Label, weights: np.ndarray) -> float:
        return -self.baseline(label, weights)
