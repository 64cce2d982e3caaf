"""A table's encoding for the default student. It is made of scikit-learn's parts, so that it needs no unspur."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.compose import ColumnTransformer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler
from sklearn.utils import check_array

from .._data.encoder import FeatureEncoder
from .._data.kinds import column_kind, stored_kind
from .._data.table import Table, column_at
from .._data.text import MOST_TERMS
from .._errors import UnspurError
from .._learners.wrapped import takes_sparse


def with_encoding(learner: Any, features: Table, scales: bool) -> Pipeline:
    """The learner behind an encoder of this table. With `scales`, numbers are standardised and their gaps filled."""
    if sparse.issparse(features):
        return Pipeline([("encode", "passthrough"), ("learn", learner)])
    if features.ndim == 1:
        return Pipeline([("encode", _tf_idf()), ("learn", learner)])
    columns = _columns_by_kind(features)
    parts = [
        ("numbers", _numbers(scales), columns["number"]),
        ("categories", _categories(), columns["category"]),
        *((f"text{at}", _text(), [column]) for at, column in enumerate(columns["text"])),
    ]
    encoder = ColumnTransformer(
        [part for part in parts if part[2]], sparse_threshold=0.3 * takes_sparse(learner)
    )
    return Pipeline([("encode", encoder), ("learn", learner)])


def _columns_by_kind(features: Table) -> dict[str, list[Any]]:
    """The names, or else the positions, of the columns that the built-in learners would read in each way."""
    columns: dict[str, list[Any]] = {"number": [], "category": [], "text": []}
    is_named = isinstance(features, pd.DataFrame) and features.columns.inferred_type == "string"
    for position, kind in enumerate(FeatureEncoder.fit(features).kinds):
        column = column_at(features, position)
        if kind == "date" or (kind == "number" and stored_kind(column) == "duration"):
            raise UnspurError(
                f"The default student cannot read the dates or durations in {column.name!r}. Turn them into numbers "
                "before the model's fit, or give a pipeline that encodes them as estimator=."
            )
        if kind == "number" and not stored_kind(column) and column_kind(column) == "boolean":
            kind = "category"  # These are the words "true" and "false".
        if kind in columns:
            columns[kind].append(column.name if is_named else position)
    return columns


def _numbers(scales: bool) -> Any:
    as_floats = _applying(check_array, dtype=float, ensure_all_finite=False)
    if not scales:
        return as_floats
    as_gaps = _applying(np.nan_to_num, nan=np.nan, posinf=np.nan, neginf=np.nan)
    return make_pipeline(
        as_floats, as_gaps, SimpleImputer(strategy="median", add_indicator=True), StandardScaler()
    )


def _categories() -> Pipeline:
    """The levels become text, since the encoder refuses a column that mixes words with numbers."""
    return make_pipeline(*_blanks(), _applying(np.asarray, dtype=str), OneHotEncoder(handle_unknown="ignore"))


def _text() -> Pipeline:
    return make_pipeline(*_blanks(), _applying(np.ravel), _tf_idf())


def _blanks() -> list[Any]:
    """The steps that turn None, NaN and pandas' NA alike into an empty text."""
    imputer = SimpleImputer(
        missing_values=pd.NA, strategy="constant", fill_value="", keep_empty_features=True
    )
    return [_applying(np.asarray, dtype=object), imputer]


def _applying(function: Callable[..., Any], **options: Any) -> FunctionTransformer:
    return FunctionTransformer(function, kw_args=options, feature_names_out="one-to-one")


def _tf_idf() -> TfidfVectorizer:
    """A term of a single row is left out, since it could identify that row."""
    return TfidfVectorizer(
        token_pattern=r"\w+", ngram_range=(1, 2), min_df=2, max_features=MOST_TERMS, sublinear_tf=True
    )
