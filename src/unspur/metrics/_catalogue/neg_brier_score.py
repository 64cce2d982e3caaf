"""The mean squared error of the probabilities, negated so that higher is better."""

import numpy as np

from ..._data.label import Label
from .._metric import Metric, probabilities


class NegBrierScore(Metric):
    """As in scikit-learn: summed over the classes, and halved if there are two."""

    name = "neg_brier_score"
    words = "negative Brier score"
    task = "classification"
    floor, ceiling = -2.0, 0.0
    decimals = 3

    def row_scores(
        self, label: Label, prediction: np.ndarray, weights: np.ndarray, prior: np.ndarray | None = None
    ) -> np.ndarray:
        own = probabilities(prediction, "The Brier score")[np.arange(len(label)), label.values]
        return (2 * own - 1 - np.square(prediction).sum(axis=1)) * _scale(label)

    def baseline(self, label: Label, weights: np.ndarray) -> float:
        shares = np.bincount(label.values, weights) / weights.sum()
        return float(shares @ shares - 1) * _scale(label)

    def unit(self, label: Label, weights: np.ndarray) -> float:
        """From guessing to perfect is half of the scale, as it is in balanced accuracy."""
        return -2 * self.baseline(label, weights)


def _scale(label: Label) -> float:
    return 0.5 if label.n_classes == 2 else 1.0
