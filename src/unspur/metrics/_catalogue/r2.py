"""The share of the label's variance that the predictions explain."""

import numpy as np

from ..._data.label import Label
from .._metric import ErrorMetric, label_variance


class R2(ErrorMetric):
    name = "r2"
    words = "R²"
    is_default = True
    ceiling = 1.0

    def losses(self, label: Label, prediction: np.ndarray, weights: np.ndarray) -> np.ndarray:
        errors, variance = np.square(label.values - prediction), label_variance(label, weights)
        return errors / variance if variance else np.where(errors, 1.0, 0.0)

    def scale_effects(self, label: Label, weights: np.ndarray) -> np.ndarray:
        squares = np.square(label.values - np.average(label.values, weights=weights))
        return squares / (label_variance(label, weights) or 1) - 1

    def baseline(self, label: Label, weights: np.ndarray) -> float:
        return 0.0
