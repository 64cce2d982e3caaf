"""Real tables and texts, resampled so that a binary nuisance equals the label in 90% of training rows."""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.preprocessing import FunctionTransformer

from unspur.datasets import flip_split

from . import data
from .learners import table_encoder
from .measures import calibration_errors, equal_cell_weights, flip_scores
from .problems import Problem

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
NOISE_KINDS = ("binary", "continuous")  # of an irrelevant nuisance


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
        return data.review_vectors(), y, z, FunctionTransformer()
    raise ValueError(f"There is no task {task!r}. The tasks are {', '.join(TASKS)}.")


def problem(task: str, seed: int) -> Problem:
    rows = draw(task, seed)

    def score(model: Any) -> dict[str, float]:
        figures = flip_scores(rows.y_test, model.predict(rows.X_test), rows.z_test)
        if hasattr(model, "predict_proba"):
            independent = equal_cell_weights(rows.y_test, rows.z_test)
            figures |= calibration_errors(rows.y_test, model.predict_proba(rows.X_test)[:, 1], independent)
        return figures

    return Problem(
        rows.X_train, rows.y_train, rows.z_train, score, (rows.X_unconfounded, rows.y_unconfounded)
    )


def irrelevant(task: str, seed: int, nuisance: str) -> Problem:
    """A flip task's unconfounded rows, with pure noise named as the nuisance."""
    rows, rng = draw(task, seed), np.random.default_rng([seed, 1])
    n_rows = len(rows.y_unconfounded)
    noise = rng.integers(2, size=n_rows) if nuisance == "binary" else rng.normal(size=n_rows)

    def score(model: Any) -> dict[str, float]:
        right = model.predict(rows.X_test) == rows.y_test
        return {"accuracy": np.average(right, weights=equal_cell_weights(rows.y_test, rows.z_test))}

    return Problem(rows.X_unconfounded, rows.y_unconfounded, noise, score)
