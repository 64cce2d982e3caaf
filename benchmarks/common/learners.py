"""The base learners that unspur and its peers are given."""

from typing import Any

import numpy as np
from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from unspur._data.task import Classification
from unspur._learners.base import WeightedRows
from unspur._learners.trees import TreeLearner

_ROWS_TO_STOP = 25_000


def make_learner(name: str, seed: int, *, regression: bool = False) -> Any:
    if name == "linear":
        return Ridge() if regression else LogisticRegression(max_iter=1000)
    if name == "trees":
        trees = LGBMRegressor if regression else LGBMClassifier
        return trees(n_estimators=100, num_leaves=8, n_jobs=1, random_state=seed, verbose=-1)
    raise ValueError(f"There is no learner {name!r}. Give 'linear' or 'trees'.")


def table_encoder() -> Any:
    """Standardised numbers and one-hot categories."""
    numbers = make_pipeline(SimpleImputer(strategy="median", keep_empty_features=True), StandardScaler())
    return make_column_transformer(
        (numbers, make_column_selector(dtype_include="number")),
        remainder=OneHotEncoder(handle_unknown="ignore", sparse_output=False),
    )


class PlainTrees:
    """LightGBM with the built-in learner's settings and early stopping, on all the rows as they are."""

    def fit(self, X: np.ndarray, y: np.ndarray) -> "PlainTrees":
        cut = len(y) - min(_ROWS_TO_STOP, len(y) // 5)
        train, held_out = (
            WeightedRows(X[at], y[at], np.ones(len(y[at])), Classification(2))
            for at in (slice(cut), slice(cut, None))
        )
        self._model = TreeLearner(is_smoothed=True).fit(train, held_out, 0).best()
        return self

    def predict(self, X: np.ndarray) -> np.ndarray:
        return (self._model.scores(X)[:, 0] > 0).astype(int)
