"""The mean squared error, negated so that higher is better."""

import numpy as np

from ..._data.label import Label
from .._metric import ErrorMetric, label_variance


class NegMeanSquaredError(ErrorMetric):
    name = "neg_mean_squared_error"
    words = "negative mean squared error"

    def losses(self, label: Label, prediction: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return np.square(label.values - prediction)

    def baseline(self, label: Label, weights: np.ndarray) -> float:
        return -label_variance(label, weights)

    def unit(self, label: Label, weights: np.ndarray) -> float:
        return label_variance(label, weights)
