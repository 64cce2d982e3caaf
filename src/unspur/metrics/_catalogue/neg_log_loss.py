"""The mean log-probability of each row's own class."""

import numpy as np
from scipy.special import xlogy

from ..._data.label import Label
from .._metric import Metric, probabilities

_LEAST_PROBABILITY = 1e-15


class NegLogLoss(Metric):
    name = "neg_log_loss"
    words = "negative log loss"
    task = "classification"
    ceiling = 0.0

    def row_scores(
        self, label: Label, prediction: np.ndarray, weights: np.ndarray, prior: np.ndarray | None = None
    ) -> np.ndarray:
        own = probabilities(prediction, "Log loss")[np.arange(len(label)), label.values]
        return np.log(own.clip(_LEAST_PROBABILITY))

    def baseline(self, label: Label, weights: np.ndarray) -> float:
        shares = np.bincount(label.values, weights) / weights.sum()
        return float(xlogy(shares, shares).sum())
