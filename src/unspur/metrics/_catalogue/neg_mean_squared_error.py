"""The mean squared error, negated so that higher is better."""

import numpy as np

from ..._data.label import Label
from .._metric import Metric, at_fixed_label, label_variance


class NegMeanSquaredError(Metric):
    name = "neg_mean_squared_error"
    words = "negative mean squared error"
    task = "regression"
    ceiling = 0.0

    def row_scores(
        self, label: Label, prediction: np.ndarray, weights: np.ndarray, prior: np.ndarray | None = None
    ) -> np.ndarray:
        return -at_fixed_label(np.square(label.values - prediction), label, weights)

    def baseline(self, label: Label, weights: np.ndarray) -> float:
        return -label_variance(label, weights)

    def unit(self, label: Label, weights: np.ndarray) -> float:
        return label_variance(label, weights)
