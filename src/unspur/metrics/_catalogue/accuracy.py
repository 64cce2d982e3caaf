"""The share of rows whose most probable class is their own."""

import numpy as np

from ..._data.label import Label
from .._metric import Metric, is_right


class Accuracy(Metric):
    name = "accuracy"
    words = "accuracy"
    task = "classification"
    floor, ceiling = 0.0, 1.0
    is_share = True

    def row_scores(
        self, label: Label, prediction: np.ndarray, weights: np.ndarray, prior: np.ndarray | None = None
    ) -> np.ndarray:
        return is_right(label, prediction)

    def baseline(self, label: Label, weights: np.ndarray) -> float:
        return float(np.bincount(label.values, weights).max() / weights.sum())
