"""The mean log-probability of each row's own class."""

import numpy as np
from scipy.special import xlogy

from ..._data.label import Label
from ..._errors import UnspurError
from .._metric import Metric

_LEAST_PROBABILITY = 1e-15


class NegLogLoss(Metric):
    name = "neg_log_loss"
    words = "negative log loss"
    task = "classification"
    ceiling = 0.0

    def row_scores(
        self, label: Label, prediction: np.ndarray, weights: np.ndarray, prior: np.ndarray | None = None
    ) -> np.ndarray:
        if prediction.ndim == 1:
            raise UnspurError(
                "Log loss needs probabilities, but classes were given. Give one probability a class."
            )
        return np.log(prediction[np.arange(len(label)), label.values].clip(_LEAST_PROBABILITY))

    def baseline(self, label: Label, weights: np.ndarray) -> float:
        shares = np.bincount(label.values, weights) / weights.sum()
        return float(xlogy(shares, shares).sum())
