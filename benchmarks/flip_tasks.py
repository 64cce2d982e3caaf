"""Real tables and texts, resampled so that a binary nuisance equals the label in 90% of training rows."""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler

from unspur.datasets import flip_split

from . import data
from .embeddings import minilm_vectors

ROWS = (
    ("adult", "linear"),
    ("adult", "trees"),
    ("bank", "linear"),
    ("bank", "trees"),
    ("wine", "linear"),
    ("wine", "trees"),
    ("reviews-minilm", "linear"),
    ("reviews-minilm", "trees"),
    ("reviews-tfidf", "linear"),
)
TASKS = tuple(dict.fromkeys(task for task, _ in ROWS))
TABLES = {"adult": data.adult, "bank": data.bank, "wine": data.wine}
MAX_TRAIN = 4000


class Draw(NamedTuple):
    """Numeric features, ready for any learner. The unconfounded rows have y and z independent."""

    X_train: Any
    y_train: np.ndarray
    z_train: np.ndarray
    X_test: Any
    y_test: np.ndarray
    z_test: np.ndarray
    X_unconfounded: Any
    y_unconfounded: np.ndarray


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


@lru_cache(maxsize=2)
def draw(task: str, seed: int) -> Draw:
    """One seed's rows. Calls share the arrays: don't write to them."""
    X, y, z, encoder = _source(task)
    split = flip_split(y, z, max_train=MAX_TRAIN, random_state=seed)
    # The same seed holds out the same rows.
    unconfounded = flip_split(y, z, association=0.5, max_train=len(split.train), random_state=seed).train
    encoder.fit(X.take(split.train, axis=0))

    def features(rows: np.ndarray) -> Any:
        return encoder.transform(X.take(rows, axis=0))

    return Draw(
        *(features(split.train), y[split.train], z[split.train]),
        *(features(split.test), y[split.test], z[split.test]),
        *(features(unconfounded), y[unconfounded]),
    )


def _source(task: str) -> tuple[Any, np.ndarray, np.ndarray, Any]:
    if task in TABLES:
        X, y, z, _ = TABLES[task]()
        return X, y, z, table_encoder()
    X, y, z, _ = data.reviews()
    if task == "reviews-tfidf":
        return X["text"], y, z, TfidfVectorizer()
    if task == "reviews-minilm":
        return minilm_vectors(X["text"].tolist()), y, z, FunctionTransformer()
    raise ValueError(f"There is no task {task!r}. The tasks are {', '.join(TASKS)}.")
