"""The share of the label's variance that the predictions explain."""

import numpy as np

from ..._data.label import Label
from .._metric import Metric, at_fixed_label, label_variance


class R2(Metric):
    name = "r2"
    words = "R²"
    task = "regression"
    is_default = True
    ceiling = 1.0

    def row_scores(
        self, label: Label, prediction: np.ndarray, weights: np.ndarray, prior: np.ndarray | None = None
    ) -> np.ndarray:
        errors = at_fixed_label(np.square(label.values - prediction), label, weights)
        variance = label_variance(label, weights)
        return 1 - errors / variance if variance else np.where(errors, 0.0, 1.0)

    def baseline(self, label: Label, weights: np.ndarray) -> float:
        return 0.0
