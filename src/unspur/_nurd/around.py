"""NuRD around a learner, which may read a frozen encoder's output."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.utils import Tags, get_tags

from .._errors import UnspurError
from .._features import Table, as_table, is_dask
from .._features.images import as_images, image_array, is_images, is_torch_dataset
from .._learners.base import effective_size
from .._learners.folds import Fold
from .._process_state import keeps_warning_filters
from .base import BaseNuRD
from .cluster.fit import fit_on_cluster
from .distil import Distilled, Plan, distil
from .fitted import Fit
from .folds import choose_folds, hold_out_if_enough
from .inputs import Inputs
from .rivals import LabelFit, fit_label
from .scoring import BUILT_IN, Scorer, is_flexible
from .views import Views


class AroundLearner(BaseNuRD):
    estimator: Any
    encoder: Any
    n_jobs: int | None

    _encoder: Any = None  # the fitted copy

    @keeps_warning_filters
    def fit(
        self, X: Any, y: Any, *, nuisance: Any = None, groups: Any = None, sample_weight: Any = None
    ) -> Self:
        if not any(map(is_dask, (X, y, nuisance, groups, sample_weight))):
            return super().fit(X, y, nuisance=nuisance, groups=groups, sample_weight=sample_weight)
        fit_on_cluster(self, X, y, nuisance, groups, sample_weight)
        return self

    fit.__doc__ = BaseNuRD.fit.__doc__

    @property
    def feature_kinds_(self) -> dict[str, str]:
        columns, read = self._fit.columns, self._fit.predictor.encoder
        if self.encoder is None or columns is None or read is None:
            return super().feature_kinds_
        # A column that the learners did not get is one that was embedded.
        kinds = dict(zip(self._fit.predictor.encoded_names, read.kinds, strict=False))
        return {name: kinds.get(name, "text") for name in columns.names or map(str, range(columns.count))}

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        if hasattr(self.estimator, "__sklearn_tags__") and not isinstance(self.estimator, type):
            tags.input_tags.sparse = get_tags(self.estimator).input_tags.sparse
        return tags

    def _check_settings(self) -> None:
        if self.encoder is not None and not hasattr(self.encoder, "fit_transform"):
            raise UnspurError(
                f"encoder is {self.encoder!r}. Give a transformer, such as unspur.neural.PretrainedEncoder(name)."
            )
        estimator = self.estimator
        if estimator is None or (isinstance(estimator, str) and estimator in BUILT_IN):
            return
        wanted = "classifier" if is_classifier(self) else "regressor"
        if isinstance(estimator, str | type) or not hasattr(estimator, "fit"):
            raise UnspurError(
                f"estimator is {estimator!r}. Give None, 'linear', 'trees' or an instance of a scikit-learn {wanted}."
            )
        is_other_kind = is_regressor if is_classifier(self) else is_classifier
        if hasattr(estimator, "__sklearn_tags__") and is_other_kind(estimator):
            raise UnspurError(
                f"{type(self).__name__} needs a {wanted}, but {type(estimator).__name__} is not one."
            )

    def _as_input(self, X: Any) -> Any:
        if is_dask(X):
            raise UnspurError(
                "X is a Dask collection, and this would bring all of it to one machine. Predict where it lies, as "
                "in X.map_partitions(model.predict_proba), or pass X.compute() if it fits in memory."
            )
        if is_torch_dataset(X):
            raise UnspurError(
                "A torch Dataset is for the estimators of unspur.neural. Give this one an array."
            )
        if not is_images(X):
            return as_table(X)
        if self.encoder is None:
            raise UnspurError(
                "X has more than 2 dimensions, as images do. Flatten each row, give an encoder such as "
                "unspur.neural.PretrainedEncoder, or use unspur.neural.NeuralNuRDClassifier."
            )
        return image_array(X)

    def _images(self, features: Any, rows: np.ndarray) -> np.ndarray:
        return as_images(features[rows], getattr(self.encoder, "channel_axis", "auto"))

    def _choose_folds(self, inputs: Inputs, cells: np.ndarray, weights: np.ndarray, seed: int) -> list[Fold]:
        if self.cv is None and (folds := hold_out_if_enough(inputs, cells, weights, seed)):
            return folds
        is_thinned = inputs.label.classes is not None and is_flexible(self.estimator)
        return choose_folds(self.cv, inputs, cells, effective_size(weights) if is_thinned else None, seed)

    def _distil(self, plan: Plan) -> Distilled:
        inputs = plan.inputs
        self._encoder = None if self.encoder is None else clone(self.encoder)
        table = (
            inputs.features
            if self._encoder is None
            else as_table(self._encoder.fit_transform(inputs.features))
        )
        scorer = Scorer(self.estimator, Views(table), plan.folds, plan.cells, plan.seed, self.n_jobs)
        distilled = distil(scorer, plan)
        if self._encoder is None or not isinstance(table, pd.DataFrame):
            return distilled
        return replace(
            distilled, predictor=replace(distilled.predictor, encoded_names=tuple(map(str, table.columns)))
        )

    def _encoded(self, features: Any) -> Table:
        return features if self._encoder is None else as_table(self._encoder.transform(features))

    def _predict_scores(self, features: Any) -> np.ndarray:
        return self._fit.predictor.scores(self._encoded(features))

    def _fit_label(self, inputs: Inputs, weights: np.ndarray, sampling: str, doing: str) -> LabelFit:
        views, training = Views(self._encoded(inputs.features), self._fit.predictor.encoder), self._training
        scorer = Scorer(self.estimator, views, training.folds, None, training.seed, self.n_jobs, sampling)
        return fit_label(scorer, inputs.label, weights, doing, self._fit.predictor.encoded_names)

    def _saved_parts(self) -> tuple[dict[str, Any], Fit]:
        is_built_in = self.estimator is None or isinstance(self.estimator, str)
        if not is_built_in or not (self._encoder is None or hasattr(self._encoder, "_to_settings")):
            own = self._encoder if is_built_in else self.estimator
            raise UnspurError(
                f"save cannot store your own {type(own).__name__} without pickle. Use "
                "skops.io.dump(model, path) or joblib.dump(model, path), or fit with the built-in learners."
            )
        encoder = None if self._encoder is None else self._encoder._to_settings()
        return self.get_params(deep=False) | {"encoder": encoder}, self._fit
