"""Repair: the label's score s comes from a model that cannot be retrained, and only t and the head are fitted."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import logit
from sklearn.base import BaseEstimator

from .._data.images import as_images, full_scale, is_images
from .._data.label import Label
from .._data.schema import columns_for
from .._data.table import Table, as_table
from .._errors import UnspurError, listing, no_such_column
from .._learners.base import Model, WeightedRows
from .._learners.linear import LinearLearner, LinearModel
from .._learners.wrapped import WrappedModel, cause_of
from .._nuisance.descriptors import shrunk
from .._records import record
from .cross_fitter import Score
from .predictor import Blend, Views

OWN_ROWS = (
    "The old model is not refitted, so these rows must be ones that it never trained on. On its own training rows "
    "it looks better than it is, and the repair would trust it too much."
)
LEAST_PROBABILITY = 1e-6
_THUMBNAIL = 12  # pixels a side


@record("column-scores")
class ColumnScores:
    """Another model's scores, which stand in the table. A gap counts as the usual score."""

    columns: np.ndarray  # of the view for trees
    are_probabilities: bool
    usual: np.ndarray
    scaling: LinearModel

    def scores(self, features: Any) -> np.ndarray:
        values = _linked(_taken(features, self.columns), self.are_probabilities)
        return self.scaling.scores(np.where(np.isnan(values), self.usual, values))


def _taken(matrix: Any, columns: np.ndarray) -> np.ndarray:
    return np.asarray(matrix[:, columns].toarray() if sparse.issparse(matrix) else matrix[:, columns], float)


def _linked(values: np.ndarray, are_probabilities: bool) -> np.ndarray:
    if not are_probabilities:
        return values
    values = values.clip(LEAST_PROBABILITY, 1 - LEAST_PROBABILITY)
    return logit(values) if values.shape[1] == 1 else np.log(values)


def score_of_columns(names: Sequence[str], views: Views, label: Label, weights: np.ndarray) -> Score:
    """Their scale, their direction and their order are fitted, so any vendor's convention will do."""
    known = list(map(str, getattr(views["raw"], "columns", ())))
    for name in names:
        if name not in known:
            raise no_such_column(name, known, "base score")
        if views.encoder.kinds[known.index(name)] != "number":
            raise UnspurError(
                f"The base score {name!r} must hold numbers that vary. Name the column of scores."
            )
    if (n_classes := label.n_classes or 0) > 2 and len(names) < n_classes - 1:
        raise UnspurError(f"The label has {n_classes} classes. Give a column of scores for each.")
    columns = np.array([np.argmax(views.encoder.tree_sources == known.index(name)) for name in names])
    values = _taken(views["trees"], columns)
    are_probabilities = bool(label.task.has_classes and np.nanmin(values) >= 0 and np.nanmax(values) <= 1)
    values = _linked(values, are_probabilities)
    usual, spread = np.nanmean(values, axis=0), np.nanstd(values, axis=0).clip(1e-300)
    rows = WeightedRows(np.nan_to_num((values - usual) / spread), label.values, weights, label.task)
    fitted: Any = LinearLearner().fit(rows, rows, 0).best()
    coef = fitted.coef / spread[:, None]
    model = ColumnScores(
        columns, are_probabilities, usual, LinearModel(coef, fitted.intercept - usual @ coef)
    )
    return _as_score(model, "trees", views)


def check_fitted(frozen: Any) -> None:
    if isinstance(frozen.estimator, BaseEstimator) and not frozen.__sklearn_is_fitted__():
        raise UnspurError(
            f"The {type(frozen.estimator).__name__} in FrozenEstimator is not fitted. Give a fitted model to repair, "
            "or leave FrozenEstimator out to train one."
        )


def score_of_model(estimator: Any, frozen_encoder: Any, views: Views, label: Label) -> Score:
    if frozen_encoder is None:
        return _as_score(FrozenModel.of(estimator, label), "raw", views)
    width = label.task.n_outputs
    return _as_score(LinearModel(np.eye(views["raw"].shape[1], width), np.zeros(width)), "raw", views)


def _as_score(model: Model, view: str, views: Views) -> Score:
    scores = model.scores(views[view])
    return Score(Blend((view,), (model,), (1.0,)), scores, np.zeros((1, 1, scores.shape[1])), np.inf)


@dataclass(frozen=True, eq=False)
class FrozenModel:
    wrapped: WrappedModel

    @classmethod
    def of(cls, estimator: Any, label: Label) -> "FrozenModel":
        codes = None
        if label.classes is not None:
            codes = pd.Index(label.classes, dtype=object).get_indexer(
                pd.Index(estimator.classes_, dtype=object)
            )
            if len(codes) != len(label.classes) or (codes < 0).any():
                raise UnspurError(
                    f"The old model has the classes {listing(map(repr, estimator.classes_.tolist()))}, but y has "
                    f"{listing(map(repr, label.classes.tolist()))}. Give rows of each of its classes, spelled alike."
                )
        return cls(WrappedModel(estimator, label.n_classes, codes, np.zeros(0, int), 0.0))

    def scores(self, features: Any) -> np.ndarray:
        try:
            return self.wrapped.scores(columns_for(self.wrapped.estimator, features))
        except (ValueError, TypeError, KeyError) as error:
            raise UnspurError(
                f"The old model cannot predict these rows ({cause_of(error.__cause__ or error)}). Give X as it "
                "takes it. If it reads the nuisance's column, set keep_nuisance=True."
            ) from error


@dataclass(frozen=True, eq=False)
class ScoresAndVectors:
    """For images, or with an encoder: the old model's scores, and then vectors from which t is learned."""

    model: FrozenModel
    encoder: Any  # fitted; None takes thumbnails

    def transform(self, features: Any) -> Table:
        return self.beside(features, None if self.encoder is None else self.encoder.transform(features))

    def beside(self, features: Any, vectors: Any) -> Table:
        if vectors is None:
            assert is_images(features)
            images = as_images(features)
            vectors = shrunk(images / np.float32(full_scale(images.dtype)), _THUMBNAIL).reshape(
                len(images), -1
            )
        scores = self.model.scores(features)
        if sparse.issparse(vectors):
            return as_table(sparse.hstack([scores, vectors], format="csr"))
        return np.hstack([scores, np.asarray(vectors, dtype=float)])
