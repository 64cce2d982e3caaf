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
from .._data.numbers import Standardiser, read_numbers
from .._data.schema import columns_for
from .._data.table import Table, as_columns, as_table, column_at
from .._errors import UnspurError, listing, no_such_column, warn
from .._learners.base import Model, WeightedRows
from .._learners.linear import LinearLearner, LinearModel
from .._learners.wrapped import WrappedModel, cause_of
from .._nuisance.descriptors import downsampled
from .._records import record
from .cross_fitter import Score
from .predictor import Blend, Predictor, Views

OWN_ROWS = (
    "The old model is not refitted, so these rows must be ones that it never trained on. On its own training rows "
    "it looks better than it is, and the repair would trust it too much."
)
LEAST_PROBABILITY = 1e-6
_FEWEST_ROWS_TO_CHECK, _LEAST_SPREAD = 50, 0.2  # The second is a share of the spread in training.
_THUMBNAIL = 12  # pixels a side


@record("column-scores")
class ColumnScores:
    """Another model's scores, read from columns of the table. A missing one is replaced by the mean score."""

    columns: np.ndarray  # of the view for trees
    are_probabilities: bool
    usual: np.ndarray
    scaling: LinearModel

    def scores(self, features: Any) -> np.ndarray:
        values = _as_logits(_dense_columns(features, self.columns), self.are_probabilities)
        return self.scaling.scores(np.where(np.isnan(values), self.usual, values))


def _dense_columns(matrix: Any, columns: np.ndarray) -> np.ndarray:
    return np.asarray(matrix[:, columns].toarray() if sparse.issparse(matrix) else matrix[:, columns], float)


def _as_logits(values: np.ndarray, are_probabilities: bool) -> np.ndarray:
    if not are_probabilities:
        return values
    values = values.clip(LEAST_PROBABILITY, 1 - LEAST_PROBABILITY)
    return logit(values) if values.shape[1] == 1 else np.log(values)


def _column_names(table: Table) -> list[str]:
    """An array's columns go by their positions."""
    if sparse.issparse(table) or table.ndim != 2:
        raise UnspurError(
            "base_score needs X as a data frame or a dense array, with the scores among its columns."
        )
    return list(map(str, as_columns(table).columns))


def score_of_columns(names: Sequence[str], views: Views, label: Label, weights: np.ndarray) -> Score:
    """The score s from these columns. Their scale, sign and order are fitted, so any vendor's convention will do."""
    known = _column_names(views["raw"])
    for name in names:
        if name not in known:
            raise no_such_column(name, known, "base score")
        if views.encoder.kinds[known.index(name)] != "number":
            raise UnspurError(
                f"The base score {name!r} must hold numbers that vary. Name the column of scores."
            )
    if len(names) < label.n_classes - 1:
        raise UnspurError(f"The label has {label.n_classes} classes. Give a column of scores for each.")
    columns = np.array([np.argmax(views.encoder.tree_sources == known.index(name)) for name in names])
    values = _dense_columns(views["trees"], columns)
    are_probabilities = bool(label.task.has_classes and np.nanmin(values) >= 0 and np.nanmax(values) <= 1)
    values = _as_logits(values, are_probabilities)
    usual, spread = np.nanmean(values, axis=0), np.nanstd(values, axis=0).clip(1e-300)
    rows = WeightedRows(np.nan_to_num((values - usual) / spread), label.values, weights, label.task)
    fitted: Any = LinearLearner().fit(rows, rows, 0).best()
    coef = fitted.coef / spread[:, None]
    model = ColumnScores(
        columns, are_probabilities, usual, LinearModel(coef, fitted.intercept - usual @ coef)
    )
    return _as_score(model, "trees", views)


def check_base_scores(names: Sequence[str], predictor: Predictor, table: Any) -> None:
    """Check that new rows have their base scores, on the same scale as in training."""
    assert predictor.encoder is not None
    model, scaler = predictor.blends[0].models[0], predictor.encoder.scaler
    known = _column_names(table)
    assert isinstance(model, ColumnScores) and isinstance(scaler, Standardiser)
    for name, at in zip(names, model.columns, strict=True):
        values = read_numbers(column_at(table, known.index(name)))
        present, are_many = values[~np.isnan(values)], len(values) >= _FEWEST_ROWS_TO_CHECK
        low, high = (-1e-3, 1 + 1e-3) if model.are_probabilities else (scaler.low[at], scaler.high[at])
        outside = present[(present < low) | (present > high)]
        usual = (
            "probabilities"
            if model.are_probabilities
            else f"about {scaler.centre[at]:.3g} ± {scaler.scale[at]:.2g}"
        )
        about = f"The base score {name!r} held {usual} in training, but here it"
        remedy = "Give it on the scale of training, or fit again on the new scale."
        if len(outside) > (0 if model.are_probabilities else len(present) / 2):
            raise UnspurError(
                f"{about} has values such as {outside[0]:g}. {remedy} Leave a missing score empty."
            )
        if are_many and not len(present):
            raise UnspurError(f"{about} is empty, so the predictions would be guesses. Fill in the scores.")
        if len(outside):
            warn(f"{about} has a few values far from that, whose rows get extreme predictions. Check them.")
        if len(present) >= _FEWEST_ROWS_TO_CHECK and present.std() < _LEAST_SPREAD * scaler.scale[at]:
            warn(f"{about} hardly varies. If its scale has changed, the predictions are wrong. {remedy}")
        if len(present) < len(values) * (0.5 if at in scaler.flagged else 1):
            warn(
                f"The base score {name!r} is missing in some rows. They get the usual score, so their predictions "
                "are little better than guesses."
            )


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
    """The user's fitted estimator, with its classes matched to the label's."""

    wrapped: WrappedModel

    @classmethod
    def of(cls, estimator: Any, label: Label) -> "FrozenModel":
        codes = None
        if label.task.has_classes:
            codes = pd.Index(label.class_names, dtype=object).get_indexer(
                pd.Index(estimator.classes_, dtype=object)
            )
            if len(codes) != label.n_classes or (codes < 0).any():
                raise UnspurError(
                    f"The old model has the classes {listing(map(repr, estimator.classes_.tolist()))}, but y has "
                    f"{listing(map(repr, label.class_names.tolist()))}. Give rows of each of its classes, spelled "
                    "alike."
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
    encoder: Any  # fitted; with None, the vectors are thumbnails of the images

    def transform(self, features: Any) -> Table:
        return self.beside(features, None if self.encoder is None else self.encoder.transform(features))

    def beside(self, features: Any, vectors: Any) -> Table:
        if vectors is None:
            assert is_images(features)
            images = as_images(features)
            vectors = downsampled(images / np.float32(full_scale(images.dtype)), _THUMBNAIL).reshape(
                len(images), -1
            )
        scores = self.model.scores(features)
        if sparse.issparse(vectors):
            return as_table(sparse.hstack([scores, vectors], format="csr"))
        return np.hstack([scores, np.asarray(vectors, dtype=float)])
