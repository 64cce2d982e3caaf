"""Checking what `fit` was given, and sorting it into features, label, nuisance and groups."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from .._errors import UnspurError
from .._features import Table, as_table, hash_rows, take_rows
from .._learners.folds import encode_groups, join_duplicates
from .._learners.labels import Label, read_label, read_sample_weight
from .._nuisance.columns import column_names, side_values, without_columns
from .._nuisance.encoding import Nuisance, read_nuisance


@dataclass(frozen=True)
class Inputs:
    features: Table
    label: Label
    nuisance: Nuisance
    groups: np.ndarray  # with duplicate rows joined
    given_groups: np.ndarray | None
    sample_weight: np.ndarray
    n_duplicates: int
    row_hashes: np.ndarray


def read_inputs(
    model: Any, X: Any, y: Any, task: str, nuisance: Any, groups: Any, sample_weight: Any
) -> Inputs:
    """`model` holds the constructor's specifications; the other arguments hold values for each row."""
    table = as_table(X)
    label = read_label(y, task)
    if table.shape[0] != len(label):
        raise UnspurError(
            f"Found inconsistent numbers of samples: X has {table.shape[0]:,} rows and y has {len(label):,}. "
            "Give one label for each row."
        )
    nuisance = side_values(table, model.nuisance, nuisance, "nuisance")
    if nuisance is None:
        raise UnspurError(
            "No nuisance was given, so there is no shortcut to remove. Name its column, as in "
            f"{type(model).__name__}(nuisance='site'), or pass values, as in fit(X, y, nuisance=site). "
            "Inside a search or a pipeline, values need sklearn.set_config(enable_metadata_routing=True)."
        )
    groups = side_values(table, model.groups, groups, "groups")
    named = _set_aside(model)
    features = without_columns(table, named)

    weights = read_sample_weight(sample_weight, len(label))
    encoded = read_nuisance(nuisance, label, model.categorical_nuisance)
    codes = encode_groups(groups, len(label))
    if not weights.all():
        if model.cv is not None and not np.isscalar(model.cv) and not hasattr(model.cv, "split"):
            # The user's folds name rows by position, so the rows must stay.
            weights = weights.clip(1e-12 * weights.max())
        else:
            rows = np.flatnonzero(weights)
            features, weights, codes = take_rows(features, rows), weights[rows], codes[rows]
            label, encoded = label.take(rows).compact(), encoded.take(rows)
    hashes = hash_rows(features)
    joined, n_duplicates = join_duplicates(codes, hashes, label.values)
    return Inputs(
        features, label, encoded, joined, None if groups is None else codes, weights, n_duplicates, hashes
    )


def _set_aside(model: Any) -> list[Any]:
    nuisance = [] if model.keep_nuisance else column_names(model.nuisance, "nuisance")
    return nuisance + column_names(model.groups, "groups")


def features_at_prediction(model: Any, X: Any, n_features: int) -> Table:
    """An array may come with or without the columns that were named by position. Frames go by name, later."""
    table = as_table(X)
    if isinstance(table, pd.DataFrame) or table.ndim == 1:
        return table
    named = _set_aside(model)
    by_position = all(not isinstance(name, str) for name in named)
    return (
        without_columns(table, named)
        if by_position and table.shape[1] == n_features + len(set(named))
        else table
    )
