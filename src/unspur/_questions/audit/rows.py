"""The arguments of `audit`, read and checked: the label, the predictions, the nuisance and the features."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.base import clone

from ..._data.follow_up import follow_up_for
from ..._data.images import image_array, is_images
from ..._data.label import Label, read_sample_weight, with_positive
from ..._data.schema import columns_for
from ..._data.table import as_table, take_rows
from ..._errors import UnspurError
from ..._estimators.base import BaseNuRD, backend_of, features_for, metric_name_for
from ..._learners.folds import encode_groups
from ..._nuisance.censoring import at_horizon, check_horizon
from ..._nuisance.encoding import Nuisance, read_nuisance
from ..._nuisance.sources import Inferred, Source
from ..._nuisance.sources.base import categorical_for, source_name
from ..._nurd.rows import FeatureReader
from ..._seeds import Seed
from ..._shift.catalogue import choose_metric
from ..._shift.metric import Metric, Prediction
from ..._types import CategoricalChoice, ClassLabel
from ...metrics._predictions import class_codes, model_outputs, own_decisions, read_scored


@dataclass(frozen=True)
class AuditArguments:
    """As the user gave them to `audit`."""

    y: Any
    prediction: Any
    nuisance: Any
    X: Any
    groups: Any
    sample_weight: Any
    metric: str
    pos_label: ClassLabel | None
    horizon: float | None
    task: str
    classes: Any
    categorical_nuisance: CategoricalChoice
    random_state: Seed


@dataclass(frozen=True)
class AuditRows:
    """The rows that have a positive weight."""

    label: Label
    metric: Metric
    given_prediction: Any  # before it was read, since its column names matter
    prediction: Prediction
    decisions: np.ndarray | None  # the codes of the model's own classes, if it also gives probabilities
    nuisance: Nuisance
    groups: np.ndarray
    weights: np.ndarray
    features: Any  # None without X
    reader: FeatureReader
    inferred: Inferred | None  # the fitted source, if the nuisance was inferred
    notices: list[str]

    def take(self, index: np.ndarray) -> "AuditRows":
        return replace(
            self,
            label=self.label.take(index),
            prediction=replace(self.prediction, values=self.prediction.values[index]),
            decisions=None if self.decisions is None else self.decisions[index],
            nuisance=self.nuisance.take(index),
            groups=self.groups[index],
            weights=self.weights[index],
            features=None if self.features is None else take_rows(self.features, index),
        )


def read_audit_rows(given: AuditArguments) -> AuditRows:
    model = fitted_model(given.prediction)
    if follow_up := follow_up_for(model, given.y, given.horizon, given.pos_label, given.task):
        check_horizon(follow_up, read_sample_weight(given.sample_weight, len(follow_up)))
        given = replace(given, y=follow_up.as_seen.y, pos_label=1)
    # An estimator of ours knows its metric, which columns are its features, and what it was trained on.
    ours = model if isinstance(model, BaseNuRD) else None
    metric_name = metric_name_for(model, given.metric)
    predicted, task, classes = given.prediction, given.task, given.classes
    if model is not None:
        predicted, task, classes = predictions_of(model, given.X, metric_name)
    label, values = read_scored(given.y, predicted, task, classes, given.pos_label, metric_name)
    label = label if given.pos_label is not None else with_positive_of(model, label)
    if len(np.unique(label.values)) < 2:
        raise UnspurError(
            "The label has only one class or value here, so no shift can be scored. Give more rows."
        )
    metric, decisions = choose_metric(metric_name, label), None
    if metric.is_share and values.ndim == 2:
        if model is None:
            decisions = own_decisions(predicted, label)
        else:
            decisions = predicted_codes(model, given.X, label) if ours is None else values.argmax(axis=1)
    prior = getattr(model, "class_prior_", None) if values.ndim == 2 else None

    reader = FeatureReader(takes_images=True) if ours is None else backend_of(ours).reader
    features = _features(given.X) if ours is None else features_for(ours, given.X)
    if features is not None:
        label.check_rows(features)
    weights = read_sample_weight(given.sample_weight, len(label))
    if follow_up:
        label, weights = at_horizon(
            follow_up,
            None if isinstance(given.nuisance, Source) else given.nuisance,
            predictions=values,
            groups=given.groups,
            sample_weight=weights,
            categorical=given.categorical_nuisance,
            random_state=given.random_state,
        )
        given = replace(given, y=label.y, sample_weight=weights)
    nuisance, inferred = _nuisance(given, model, reader, features, label)
    rows = AuditRows(
        label=label,
        metric=metric,
        given_prediction=predicted,
        prediction=Prediction("model", values, prior, is_ours=ours is not None),
        decisions=decisions,
        nuisance=nuisance,
        groups=encode_groups(given.groups, len(label)),
        weights=weights,
        features=features,
        reader=reader,
        inferred=inferred,
        notices=[]
        if ours is None
        else _misuse_notices(ours, given, reader.hashes(features), label, nuisance),
    )
    return rows if rows.weights.all() else rows.take(np.flatnonzero(rows.weights))


def fitted_model(prediction: Any) -> Any:
    """None if the predictions themselves are given."""
    if hasattr(prediction, "predict") and hasattr(prediction, "fit"):
        return prediction
    if callable(prediction):
        raise UnspurError(
            f"The prediction is a {type(prediction).__name__}, and only you know how to prepare its inputs. Pass what "
            "it predicts. For a torch module: network.eval()(inputs).softmax(dim=1).detach().cpu().numpy()."
        )
    return None


def _nuisance(
    given: AuditArguments, model: Any, reader: FeatureReader, features: Any, label: Label
) -> tuple[Nuisance, Inferred | None]:
    """The nuisance, and the fitted source if it was inferred."""
    source = given.nuisance
    if not isinstance(source, Source):
        return read_nuisance(source, label, given.categorical_nuisance), None
    if given.X is None:
        raise UnspurError("A source makes the nuisance from the features. Pass them as X.")
    inferred, is_ours = None, isinstance(model, BaseNuRD)
    if isinstance(source, Inferred):
        inferred, values = _infer(source, model, features, given)
    else:
        # Given the label, a source is checked as in a fit. The model's own source has been checked already.
        label_to_check = None if is_ours and source is model.nuisance else given.y
        values = reader.derive(source, features if is_ours else given.X, label_to_check)
    categorical = categorical_for(source, given.categorical_nuisance)
    return read_nuisance(values, label, categorical, source_name(source)), inferred


def _misuse_notices(
    model: BaseNuRD, given: AuditArguments, hashes: Any, label: Label, nuisance: Nuisance
) -> list[str]:
    """Notices about training rows among these, about new sites, and about another positive class."""
    is_other_source = isinstance(given.nuisance, Source) and given.nuisance is not model.nuisance
    notices = model.result_.fit.provenance.warnings(hashes, None if is_other_source else nuisance)
    if label.positive != model.result_.label.positive:
        notices.append(
            f"The model's own positive class is {model.result_.label.positive_class!r}, so give `unspur predict` "
            "the same --positive with any --threshold from this report."
        )
    return notices


def predicted_codes(model: Any, X: Any, label: Label) -> np.ndarray:
    """The codes of the classes that the model's `predict` gives."""
    return class_codes(
        np.ravel(model.predict(X if isinstance(model, BaseNuRD) else columns_for(model, X))), label
    )


def with_positive_of(model: Any, label: Label) -> Label:
    """The label, which has the model's classes, with the positive class that the model was fitted with."""
    final = model[-1] if hasattr(model, "steps") else model
    if not isinstance(final, BaseNuRD):
        return with_positive(label, getattr(final, "pos_label", None) if label.n_classes == 2 else None)
    own = final.result_.label
    return replace(label, positive=own.positive, is_positive_in_doubt=own.is_positive_in_doubt)


def _infer(source: Inferred, model: Any, features: Any, given: AuditArguments) -> tuple[Inferred, Any]:
    """The fitted source and its inferred groups. One that is not fitted learns them from these rows, out of fold."""
    if source is getattr(model, "nuisance", None) and hasattr(model, "nuisance_source_"):
        source = model.nuisance_source_
    if hasattr(source, "reference_name_"):
        return source, source.transform(features)
    source = clone(source)
    if source.random_state is None:
        source.set_params(random_state=given.random_state)
    return source, source.fit_transform(
        features, given.y, groups=given.groups, sample_weight=given.sample_weight
    )


def _features(X: Any) -> Any:
    return None if X is None else image_array(X) if is_images(X) else as_table(X)


def predictions_of(model: Any, X: Any, metric: str = "auto") -> tuple[Any, str, Any]:
    """The model's predictions for X, with their task and their classes."""
    check_has_features(X)
    return model_outputs(model, X if isinstance(model, BaseNuRD) else columns_for(model, X), metric)


def check_has_features(X: Any) -> None:
    if X is None:
        raise UnspurError("A model needs features to predict from. Pass them as X, or pass its predictions.")
