"""The base class of the classifiers that consist of one network: `IRMClassifier` and `SplitVAE`."""

from dataclasses import dataclass

import numpy as np
from scipy.special import softmax
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from ..._data.encoder import FeatureEncoder
from ..._data.label import Label, read_label
from ..._data.schema import Schema, check_same_kind, feature_count, feature_names
from ..._data.table import Table
from ..._errors import UnspurError
from ..._types import ArrayLike, Features
from .._device import Device, choose_device
from .._inputs import Examples, InputLayout, NetworkInput, read_features
from .._onnx import networks_of
from .._predictor import NetworkPredictor


class NetworkClassifier(ClassifierMixin, BaseEstimator):
    channel_axis: int | str
    device: Device

    classes_: np.ndarray
    _columns: Schema | None  # Only a model of a table has a schema.
    _predictor: NetworkPredictor

    def decision_function(self, X: Features) -> np.ndarray:
        """One logit for each class. With two classes, only the log-odds of the second."""
        logits = self._logits(X)
        return logits[:, 1] - logits[:, 0] if logits.shape[1] == 2 else logits

    def predict_proba(self, X: Features) -> np.ndarray:
        """Each row's probabilities, in the order of `classes_`."""
        return softmax(self._logits(X), axis=1)

    def predict(self, X: Features) -> np.ndarray:
        """Each row's most probable class."""
        best = self._logits(X).argmax(axis=1)
        return self.classes_[best]

    @property
    def n_features_in_(self) -> int:
        """The number of columns, after a fit on a table."""
        check_is_fitted(self)
        return feature_count(self._columns)

    @property
    def feature_names_in_(self) -> np.ndarray:
        """The columns' names, after a fit on a data frame."""
        check_is_fitted(self)
        return feature_names(self._columns)

    def _features(self, X: Features) -> Table | Examples:
        check_is_fitted(self)
        return aligned(read_features(X, self.channel_axis), self._columns, type(self).__name__)

    def _logits(self, X: Features) -> np.ndarray:
        """One logit for each class, even if the network outputs only the log-odds of two classes."""
        features = self._features(X)
        logits = self._predictor.on(choose_device(self.device)).scores(features)
        return np.hstack([np.zeros_like(logits), logits]) if logits.shape[1] == 1 else logits


@dataclass(frozen=True)
class LabelledExamples:
    """A classifier's training rows."""

    features: Table | Examples
    columns: Schema | None
    encoder: FeatureEncoder | None
    examples: Examples
    label: Label

    @classmethod
    def read(cls, X: Features, y: ArrayLike, channel_axis: int | str) -> "LabelledExamples":
        features = read_features(X, channel_axis)
        encoded, label = NetworkInput.fit(features, keeps_numbers=True), read_label(y, "classification")
        if len(label) != (n_rows := len(encoded.examples)):
            raise UnspurError(f"X has {n_rows:,} rows and y has {len(label):,}. Give one label for each row.")
        if label.n_classes == 1:
            raise UnspurError(
                "The label has only one class, so there is nothing to learn. Give rows of others."
            )
        columns = None
        if not isinstance(features, Examples):
            columns = Schema.of(features).with_kinds(encoded.encoder, None, features)
        return cls(features, columns, encoded.encoder, encoded.examples, label)

    def layout(self, standardise: bool) -> InputLayout:
        """The input's scaling. Encoded columns are not standardised a second time."""
        return InputLayout.fit(self.examples, standardise and self.encoder is None)


def aligned(features: Table | Examples, columns: Schema | None, owner: str) -> Table | Examples:
    """Check that new rows are of the same kind as in training, and put a table's columns in order."""
    check_same_kind(columns, not isinstance(features, Examples))
    return features if columns is None or isinstance(features, Examples) else columns.align(features, owner)


def set_fitted(
    model: NetworkClassifier, columns: Schema | None, predictor: NetworkPredictor, classes: np.ndarray
) -> None:
    model._columns, model._predictor, model.classes_ = columns, predictor, classes


@networks_of.register
def _networks_of_classifier(model: NetworkClassifier) -> tuple[Schema | None, NetworkPredictor]:
    return model._columns, model._predictor
