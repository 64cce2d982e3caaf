"""The mean, over the positive rows, of the precision at each one's score."""

import numpy as np

from ..._data.label import Label
from .._ranking import RankingMetric, Tangent


class AveragePrecision(RankingMetric):
    name = "average_precision"
    words = "average precision"
    depends_on_positive = True

    def tangent(self, positives: np.ndarray, negatives: np.ndarray, n_negatives: float) -> Tangent:
        total, called = positives.sum(), (positives + negatives).cumsum()
        precision = np.where(called > 0, positives.cumsum() / called.clip(1e-300), 1)
        value, pull = float(positives @ precision / total), positives / called.clip(1e-300)
        # A row changes the precision of every positive that is ranked with it or below.
        raised, lowered = ((pull * share)[::-1].cumsum()[::-1] for share in (1 - precision, precision))
        return Tangent(value, (precision + raised - value) / total, -lowered / total)

    def baseline(self, label: Label, weights: np.ndarray) -> float:
        totals = np.bincount(label.values, weights, 2)
        return float(
            totals[label.positive] / totals.sum() if label.n_classes == 2 else 1 / np.count_nonzero(totals)
        )
