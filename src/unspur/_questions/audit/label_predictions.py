"""Split the predictions of several labels into one for each, in a form that an ordinary audit reads."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import is_classifier
from sklearn.multioutput import MultiOutputClassifier
from sklearn.utils.validation import check_is_fitted

from ..._data.schema import columns_for
from ..._data.several_labels import SeveralLabels, as_label_frame, has_several_labels
from ..._errors import UnspurError, counted, listing, warn
from ...metrics._predictions import PREDICTION, PROBABILITY_OF, class_named, class_word, classes_in_names
from .rows import check_has_features, fitted_model

# A column of this name is scored as it is, even if it has no fractions or ranks backwards.
_OF_CLASS_1 = f"{PROBABILITY_OF}1"


def predictions_of_each(prediction: Any, X: Any, labels: SeveralLabels) -> list[Any]:
    """For each label a model, or a table of predictions."""
    model, decisions = fitted_model(prediction), None
    if isinstance(model, MultiOutputClassifier):
        # Its models are audited whole, since one of ours knows its prior and its training rows.
        check_is_fitted(model)
        return _one_for_each(model.estimators_, labels)
    if model is not None:
        check_has_features(X)
        method = next(
            name for name in ("predict_proba", "decision_function", "predict") if hasattr(model, name)
        )
        prediction = getattr(model, method)(columns_for(model, X))
        decisions = model.predict(columns_for(model, X)) if is_classifier(model) else None
    tables = _tables(prediction, labels)
    if decisions is None:
        return tables
    columns = _columns(decisions, labels)
    return [table.assign(**{PREDICTION: own}) for table, own in zip(tables, columns, strict=True)]


def _tables(prediction: Any, labels: SeveralLabels) -> list[pd.DataFrame]:
    if isinstance(prediction, list | tuple) and prediction and np.ndim(prediction[0]) == 2:
        # This is how scikit-learn's forests and MultiOutputClassifier give probabilities.
        return [pd.DataFrame(each).add_prefix(PROBABILITY_OF) for each in _one_for_each(prediction, labels)]
    tables = []
    for name, column, weights in zip(
        labels.names, _columns(prediction, labels), labels.weights.T, strict=True
    ):
        table = column.where(weights > 0, 0).to_frame(_OF_CLASS_1)  # A missing label needs no prediction.
        if not np.isfinite(table).all(axis=None):
            raise UnspurError(
                f"The prediction of {name} is missing or infinite in rows that have that label. Predict those rows, "
                "or mark the label as missing there, which could flatter the model."
            )
        # Predictions of 0 and 1 are the model's own classes too.
        tables.append(
            table.assign(**{PREDICTION: table[_OF_CLASS_1]}) if table.isin([0, 1]).all(axis=None) else table
        )
    return tables


def _columns(prediction: Any, labels: SeveralLabels) -> list[pd.Series]:
    """A column of numbers for each label."""
    if not has_several_labels(prediction) or np.shape(prediction)[0] != len(labels.values):
        raise UnspurError(
            f"y has several labels a row, in the shape {labels.values.shape}, but the predictions have another shape. "
            "Give a column of probabilities or scores for each label, with the same rows."
        )
    frame = _in_order_of_labels(as_label_frame(prediction), labels)
    try:
        numbers = frame.astype(float).reset_index(drop=True)
    except (TypeError, ValueError) as error:
        raise UnspurError(
            f"The predictions of several labels must be numbers ({error}). Give probabilities or scores."
        ) from error
    return _one_for_each([column for _, column in numbers.items()], labels)


def _in_order_of_labels(frame: pd.DataFrame, labels: SeveralLabels) -> pd.DataFrame:
    """By name if both have names, such as `Edema` or `prob_Edema`, and otherwise by position."""
    names = frame.columns.tolist()
    if not labels.are_named or not all(isinstance(name, str) for name in names):
        return frame
    if found := classes_in_names(names, labels.names):
        return frame.iloc[:, [found.index(name) for name in labels.names]]
    if any(class_named(word, labels.names) for word in [*names, *map(class_word, names)]):
        raise UnspurError(
            f"The predictions are named {listing(names, 20)}, but the labels are {listing(labels.names, 20)}, so a "
            f"column could be taken for the wrong label. Name one LABEL or {PROBABILITY_OF}LABEL for each."
        )
    if len(names) == len(labels.names):
        warn(
            f"The columns {listing(names)} name no label, so they were taken as the predictions of "
            f"{listing(labels.names)}, in that order. To match them by name, call each {PROBABILITY_OF}LABEL."
        )
    return frame


def _one_for_each(predictions: Sequence[Any], labels: SeveralLabels) -> list[Any]:
    if len(predictions) != len(labels.names):
        raise UnspurError(
            f"There are predictions of {counted(len(predictions), 'label')}, but y has {len(labels.names)}. Give "
            "the same labels, in the same order."
        )
    return list(predictions)
