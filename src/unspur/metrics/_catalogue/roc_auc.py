"""The chance that a positive row is ranked above a negative one."""

import numpy as np

from ..._data.label import Label
from .._ranking import RankingMetric, Tangent, share_below


class RocAuc(RankingMetric):
    name, aliases = "roc_auc", ("roc_auc_ovr",)
    words = "ROC AUC"

    def tangent(self, positives: np.ndarray, negatives: np.ndarray, n_negatives: float) -> Tangent:
        beaten, beating = share_below(negatives), 1 - share_below(positives)
        value = float(positives @ beaten / positives.sum())
        return Tangent(value, (beaten - value) / positives.sum(), (beating - value) / negatives.sum())

    def baseline(self, label: Label, weights: np.ndarray) -> float:
        return 0.5
