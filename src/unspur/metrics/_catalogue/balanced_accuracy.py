"""The mean over the classes of the share of their rows that are found."""

import numpy as np

from ..._data.label import Label
from .._metric import Metric, implied_prior, is_right, probabilities


class BalancedAccuracy(Metric):
    name = "balanced_accuracy"
    words = "balanced accuracy"
    task = "classification"
    is_default = True
    floor, ceiling = 0.0, 1.0
    is_share = True
    divides_by_prior = has_equal_strata = True

    def row_scores(
        self, label: Label, prediction: np.ndarray, weights: np.ndarray, prior: np.ndarray | None = None
    ) -> np.ndarray:
        if prediction.ndim == 2:
            prediction = probabilities(prediction, "Balanced accuracy")
            prior = implied_prior(label, prediction, weights) if prior is None else prior
            prediction = (prediction / np.where(prior > 0, prior, np.inf)).argmax(axis=1)
        return is_right(label, prediction)

    def baseline(self, label: Label, weights: np.ndarray) -> float:
        return 1 / len(np.unique(label.values))
