"""Which features tell the nuisance, given the label: those are the ways in for a shortcut."""

from collections.abc import Iterator
from typing import Any, Literal

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.stats import chi2

from .._data.encoder import FeatureEncoder
from .._data.label import Label
from .._data.table import Table, column_at, take_rows
from .grid import Grid
from .leakage import (
    contingency_tables,
    exchangeable_rows,
    explained_share,
    fine_strata,
    information,
    ranks_within,
)
from .summary import Carrier

_MOST_ROWS, _MOST_VALUES = 20_000, 10_000_000
_MOST_COLUMNS, _MOST_WORDS, _MOST_LEVELS, _MOST_NAMED = 1000, 100, 30, 8
_LEAST_DEPENDENCE, _SIGNIFICANCE = 0.01, 0.01

Through = Literal["values", "missingness", "words"]


def find_carriers(grid: Grid, features: Table, rng: np.random.Generator) -> list[Carrier]:
    rows = exchangeable_rows(grid, rng)[0]
    width = min(features.shape[1], _MOST_COLUMNS) if features.ndim == 2 else 1
    most = min(_MOST_ROWS, _MOST_VALUES // width)
    rows = np.sort(rng.choice(rows, most, replace=False)) if len(rows) > most else rows
    label, bins = grid.label.take(rows), grid.bins.codes[rows]
    strata = fine_strata(label)

    tests = []
    for name, through, codes in _coded(take_rows(features, rows), label, strata):
        tables = contingency_tables(strata, bins, codes)
        observed = sum(float(information(table)) for table in tables)
        freedom = sum((table.shape[0] - 1) * (table.shape[1] - 1) for table in tables)
        if freedom:
            dependence = explained_share(tables, observed, freedom / 2)
            tests.append(
                (
                    Carrier(feature=name, through=through, dependence=dependence),
                    chi2.sf(2 * observed, freedom),
                )
            )
    best: dict[tuple[str, str], Carrier] = {}
    for carrier, p_value in sorted(tests, key=lambda test: -test[0]["dependence"]):
        if p_value * len(tests) < _SIGNIFICANCE and carrier["dependence"] >= _LEAST_DEPENDENCE:
            best.setdefault((carrier["feature"], carrier["through"]), carrier)
    return list(best.values())[:_MOST_NAMED]


def _coded(table: Table, label: Label, strata: np.ndarray) -> Iterator[tuple[str, Through, np.ndarray]]:
    """Each feature as small whole numbers. A text gives one set for each common word."""
    width = table.shape[1] if table.ndim == 2 else 1
    names = (
        list(map(str, table.columns))
        if isinstance(table, pd.DataFrame)
        else [f"column {k}" for k in range(width)]
    )
    encoder = FeatureEncoder.fit(table)
    matrix: Any = encoder.trees(table)
    sources = encoder.tree_sources
    matrix = sparse.csc_matrix(matrix) if sparse.issparse(matrix) else np.asfortranarray(matrix)
    filled = matrix.getnnz(axis=0) if sparse.issparse(matrix) else np.zeros(matrix.shape[1])
    order = np.argsort(-filled, kind="stable")
    is_word = np.array([encoder.kinds[source] == "text" for source in sources[order]])
    for column in (*order[~is_word][:_MOST_COLUMNS], *order[is_word][:_MOST_WORDS]):
        values = matrix[:, [column]].toarray()[:, 0] if sparse.issparse(matrix) else matrix[:, column]
        name, kind = names[sources[column]], encoder.kinds[sources[column]]
        if kind == "text":
            yield name, "words", (values > 0).astype(int)
        else:
            gaps = np.isnan(values) if kind == "number" else _gaps(table, sources[column])
            yield name, "values", _value_codes(values, gaps, kind == "category", label, strata)
            if gaps.any():
                yield name, "missingness", gaps.astype(int)
    # Such a column is a constant to the learners, but for its gaps.
    for position, kind in enumerate(encoder.kinds):
        if kind == "constant" and isinstance(table, pd.DataFrame) and _gaps(table, position).any():
            yield names[position], "missingness", _gaps(table, position).astype(int)


def _gaps(table: Table, position: int) -> np.ndarray:
    return np.asarray(pd.isna(column_at(table, int(position))))


def _value_codes(
    values: np.ndarray, gaps: np.ndarray, is_category: bool, label: Label, strata: np.ndarray
) -> np.ndarray:
    known = ~gaps & ~np.isnan(values)
    codes = np.zeros(len(values), dtype=int)
    if not known.any():
        return codes
    _, levels, counts = np.unique(values[known], return_inverse=True, return_counts=True)
    if is_category or len(counts) <= 10:
        codes[known] = np.argsort(np.argsort(-counts))[levels].clip(max=_MOST_LEVELS)
    else:
        codes[known] = ranks_within(strata[known], values[known], label.take(np.flatnonzero(known)))
    # Gaps are measured apart, so here they take values that say nothing.
    codes[~known] = np.random.default_rng(0).choice(codes[known], np.count_nonzero(~known))
    return codes
