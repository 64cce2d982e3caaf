"""The natural tasks. Nothing is resampled, half the rows are held out, and the nuisance is no feature."""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.feature_extraction.text import TfidfVectorizer

from ..common import data
from ..common.learners import make_learner, table_encoder
from ..common.measures import bounded_worst_case, worst_of_large_cells

CLASS_TASKS = {
    "stroke": data.stroke,
    "ICU": data.icu,
    "income": data.income,
    "adult": data.adult,
    "bank": data.bank_by_month,
    "forum": data.forum,
}
TASKS = CLASS_TASKS | {"hours": data.hours_worked}
MANY_SITES = ("stroke", "ICU", "income", "bank")  # The others have two.
CENSUS_ROWS = 40_000


class Half(NamedTuple):
    table: pd.DataFrame  # as it comes, for the default learner
    X: Any  # as numbers, for a given one
    y: np.ndarray
    z: np.ndarray  # words

    def take(self, rows: np.ndarray) -> "Half":
        return Half(self.table[rows], self.X[rows], self.y[rows], self.z[rows])

    def with_site(self, sites: np.ndarray) -> Any:
        """X with a first column for the site: a category that LightGBM takes as such, or a code if X is sparse."""
        site = pd.Categorical.from_codes(pd.Index(sites).get_indexer(self.z), sites)
        if sparse.issparse(self.X):
            return sparse.hstack([site.codes[:, None], self.X], format="csr")
        return pd.concat([pd.Series(site, name="site"), pd.DataFrame(self.X).add_prefix("x")], axis=1)


@lru_cache(maxsize=1)
def halves(task: str, seed: int) -> tuple[Half, Half]:
    """The training rows and the held-out ones. Calls share the arrays: don't write to them."""
    table, y, z, _ = TASKS[task]()
    rows = np.random.default_rng(seed).permutation(len(y))
    train, test = np.array_split(rows[: CENSUS_ROWS if task in ("income", "hours") else None], 2)
    source, encoder = (table["text"], TfidfVectorizer()) if task == "forum" else (table, table_encoder())
    encoder.fit(source.take(train))

    def half(rows: np.ndarray) -> Half:
        own = table.take(rows).reset_index(drop=True)
        return Half(own, encoder.transform(source.take(rows)), y[rows], z[rows].astype(str))

    return half(train), half(test)


def learner_for(task: str, seed: int) -> Any:
    return make_learner("linear" if task == "forum" else "trees", seed, regression=task == "hours")


def strata_of(y: np.ndarray) -> np.ndarray:
    """The classes, or up to five ranges of a value."""
    return pd.qcut(y, 5, labels=False, duplicates="drop") if y.dtype.kind == "f" else y


def score(rows: Half, prediction: np.ndarray) -> dict[str, float]:
    """Balanced accuracy; or for a value R², and the mean absolute error."""
    strata = strata_of(rows.y)
    if rows.y.dtype.kind != "f":
        right = prediction == rows.y
        return {
            "today": float(np.mean([right[rows.y == k].mean() for k in np.unique(rows.y)])),
            "bounded": bounded_worst_case(strata, right, rows.z),
            "worst": worst_of_large_cells(strata, right, rows.z),
        }
    explained, errors = 1 - (prediction - rows.y) ** 2 / rows.y.var(), np.abs(prediction - rows.y)
    return {
        "today": float(explained.mean()),
        "bounded": bounded_worst_case(strata, explained, rows.z, equal_strata=False),
        "error_today": float(errors.mean()),
        "error_bounded": -bounded_worst_case(strata, -errors, rows.z, equal_strata=False),
    }
