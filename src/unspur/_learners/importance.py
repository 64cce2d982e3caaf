"""Permutation importance that needs no label: how far a model's scores move when some columns are shuffled."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from .._data.table import Predict, Table, count_columns, with_columns_of

_VALUES_A_CALL = 2_000_000


def permutation_importance(
    models: Sequence[Predict],
    scores: Sequence[np.ndarray],
    rows: Table,
    donors: Table,
    column_sets: Sequence[np.ndarray],
) -> np.ndarray:
    """The mean absolute change in the `scores` of the rows, when a set of their columns is taken from the donors.

    The result has a row for each set and a column for each model.
    """
    # Many sets share a call of the model, since each call has a fixed cost.
    n_values = len(column_sets) * rows.shape[0] * count_columns(rows)
    n_calls = 1 if sparse.issparse(rows) else min(-(-n_values // _VALUES_A_CALL), len(column_sets))
    changes = []
    for some in np.array_split(np.arange(len(column_sets)), n_calls):
        shuffled = _stacked([with_columns_of(rows, donors, column_sets[at]) for at in some])
        pairs = zip(models, scores, strict=True)
        moved = np.array([model(shuffled).reshape(len(some), -1) - before.ravel() for model, before in pairs])
        changes.append(np.abs(moved).mean(axis=2).T)
    return np.vstack(changes)


def _stacked(tables: list[Any]) -> Table:
    if isinstance(tables[0], pd.DataFrame):
        return pd.concat(tables, ignore_index=True)
    return sparse.vstack(tables, format="csr") if sparse.issparse(tables[0]) else np.concatenate(tables)
