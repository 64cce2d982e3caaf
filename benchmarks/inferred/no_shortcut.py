"""Real texts and tables with nothing planted. They are split at random, so any loss on the test rows is harm."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from sklearn.metrics import balanced_accuracy_score
from sklearn.model_selection import train_test_split

from ..common import data
from ..common.flip_tasks import MAX_TRAIN
from ..common.measures import held_scores
from ..common.problems import Problem

MOST_TEST_ROWS = 5000
Source = Callable[[], tuple[Any, ...]]  # The features and the labels come first.


def _films() -> tuple[pd.DataFrame, np.ndarray]:
    frame = pd.read_csv(data.data_file("revised_reviews/reviews.csv.gz")).query("version == 'original'")
    return frame[["Text"]], frame["Sentiment"].to_numpy()


def _sentences(*, yelp: bool, vectors: bool) -> tuple[Any, np.ndarray]:
    X, y, is_yelp, _ = data.reviews()
    return (data.review_vectors() if vectors else X)[is_yelp == yelp], y[is_yelp == yelp]


def _employment() -> tuple[pd.DataFrame, np.ndarray]:
    frame = pd.read_csv(data.data_file("acs_employment/employment_ma.csv.gz"))
    features = frame.drop(columns=["employed", "id", "year", "prediction", "predicted_probability"])
    return features, frame["employed"].to_numpy()


TEXTS: dict[str, Source] = {
    "film reviews": _films,
    "Yelp": lambda: _sentences(yelp=True, vectors=False),
    "Yelp, MiniLM": lambda: _sentences(yelp=True, vectors=True),
    "Amazon": lambda: _sentences(yelp=False, vectors=False),
    "Amazon, MiniLM": lambda: _sentences(yelp=False, vectors=True),
}
TABLES: dict[str, Source] = {
    "census income": data.adult,
    "bank marketing": data.bank,
    "wine quality": data.wine,
    "heart disease": data.heart,
    "stroke": data.stroke,
    "employment": _employment,
}
SOURCES = TEXTS | TABLES


def problem(task: str, seed: int) -> Problem:
    X, y, *_ = SOURCES[task]()
    n_test = min(len(y) // 4, MOST_TEST_ROWS)
    X_train, X_test, y_train, y_test = train_test_split(
        X, y, train_size=min(len(y) - n_test, MAX_TRAIN), test_size=n_test, random_state=seed
    )

    def score(model: Any) -> dict[str, float]:
        return held_scores(*[balanced_accuracy_score(y_test, model.predict(X_test))] * 2)

    return Problem(X_train, y_train, np.zeros(len(y_train), int), score)
