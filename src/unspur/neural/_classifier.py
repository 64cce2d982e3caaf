"""What the classifiers that are one network share: `IRMClassifier` and `SplitVAE`."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
from scipy.special import softmax
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted
from torch import nn

from .._data.schema import feature_count, feature_names
from ._checks import choose_device
from ._learner import run
from ._reader import Reader


class NetworkClassifier(ClassifierMixin, BaseEstimator, ABC):
    channel_axis: int | str
    device: Any

    classes_: np.ndarray
    _reader: Reader

    def decision_function(self, X: Any) -> np.ndarray:
        """One logit a class, or for two classes the log-odds of the second."""
        logits = self._logits(X)
        return logits[:, 1] - logits[:, 0] if logits.shape[1] == 2 else logits

    def predict_proba(self, X: Any) -> np.ndarray:
        """Each row's probabilities, in the order of `classes_`."""
        return softmax(self._logits(X), axis=1)

    def predict(self, X: Any) -> np.ndarray:
        """Each row's most probable class."""
        best = self._logits(X).argmax(axis=1)
        return self.classes_[best]

    @property
    def n_features_in_(self) -> int:
        """The number of columns, after a fit on a table."""
        check_is_fitted(self)
        return feature_count(self._reader.columns)

    @property
    def feature_names_in_(self) -> np.ndarray:
        """The columns' names, after a fit on a data frame."""
        check_is_fitted(self)
        return feature_names(self._reader.columns)

    @abstractmethod
    def _outputs(self, X: Any) -> np.ndarray:
        """One logit a class, or for two classes only the log-odds."""

    def _logits(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        logits = self._outputs(X).astype(float)
        return np.hstack([np.zeros_like(logits), logits]) if logits.shape[1] == 1 else logits

    def _run(self, network: nn.Module, X: Any) -> np.ndarray:
        examples = self._reader.read(X, self.channel_axis, type(self).__name__)
        return run(network, self._reader.layout, examples, choose_device(self.device))
