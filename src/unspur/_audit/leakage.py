"""Whether the prediction depends on the nuisance given the label, and which features carry it.

The measure is the conditional mutual information of binned values, so it sees any shape of dependence: through
the mean, the spread or the tails.
"""

from collections.abc import Iterator
from itertools import compress
from typing import Any, Literal

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import xlogy
from scipy.stats import chi2, random_table

from .._data.encoder import FeatureEncoder
from .._data.label import Label
from .._data.table import Table, column_at, take_rows
from .._data.task import quantile_bins
from .._nuisance.bins import cell_counts
from .._nuisance.directions import residuals
from .cells import Crosstab
from .summary import Carrier, Leakage

_PERMUTATIONS, _FEWER_PERMUTATIONS, _MOST_CELLS_FOR_ALL = 999, 199, 2000
_LEAK_SIGNIFICANCE = 0.05
_ROWS_A_VALUE_STRATUM, _MOST_VALUE_STRATA = 80, 200
_MOST_BINS = 8
_MOST_GROUPS_AS_STRATA = 100

_MOST_ROWS, _MOST_VALUES = 20_000, 10_000_000
_MOST_COLUMNS, _MOST_WORDS, _MOST_LEVELS, _MOST_CARRIERS = 1000, 400, 30, 8
_MOST_WORDS_NAMED = 6
_MOST_VALUES_AS_LEVELS, _ROWS_A_GLANCE = 10, 200
_LEAST_DEPENDENCE, _CARRIER_SIGNIFICANCE = 0.01, 0.01

Through = Literal["values", "missingness", "words"]


def measure_leakage(
    crosstab: Crosstab, prediction: np.ndarray, carriers: list[Carrier] | None, rng: np.random.Generator
) -> Leakage:
    rows, strata = exchangeable_rows(crosstab, rng)
    label = crosstab.label.take(rows)
    tables = contingency_tables(strata, crosstab.bins.codes[rows], _binned(label, prediction[rows], strata))
    n_permutations = _PERMUTATIONS if crosstab.counts.size <= _MOST_CELLS_FOR_ALL else _FEWER_PERMUTATIONS

    observed, permuted = 0.0, np.zeros(n_permutations)
    for table in tables:
        if min(table.shape) > 1:
            # Shuffling within a class keeps its table's margins, so tables are drawn instead of rows.
            drawn = random_table.rvs(
                table.sum(axis=1), table.sum(axis=0), size=n_permutations, random_state=rng
            )
            observed, permuted = observed + float(information(table)), permuted + information(drawn)
    p_value = (1 + int(np.count_nonzero(permuted >= observed - 1e-9))) / (1 + n_permutations)
    # The bins were the least favourable of several.
    p_value = min(1.0, p_value * crosstab.n_tried)
    entropy = sum(float(_entropy(table.sum(axis=1))) for table in tables)
    return {
        "dependence": _explained_share(entropy, observed, float(permuted.mean())),
        "p_value": float(p_value),
        "is_found": bool(p_value <= _LEAK_SIGNIFICANCE),
        "permutations": n_permutations,
        "units": len(rows),
        "carriers": carriers,
    }


def exchangeable_rows(crosstab: Crosstab, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Rows, and the strata within which their nuisance may be shuffled.

    Rows of different groups are not exchangeable, but one row of each is. Where a few large groups each span
    the nuisance, rows are shuffled within their group instead.
    """
    if crosstab.groups is None:
        return np.arange(len(crosstab.places)), fine_strata(crosstab.label)
    order = rng.permutation(len(crosstab.places))
    rows = order[np.unique(crosstab.groups[order], return_index=True)[1]]
    spans = (
        np.bincount(crosstab.groups, crosstab.bins.codes != crosstab.bins.codes[rows][crosstab.groups]) > 0
    )
    if len(rows) <= _MOST_GROUPS_AS_STRATA and spans.mean() > 0.5 and crosstab.label.classes is not None:
        pairs = crosstab.groups * len(crosstab.label.classes) + crosstab.label.values
        return np.arange(len(crosstab.places)), np.unique(pairs, return_inverse=True)[1]
    return rows, fine_strata(crosstab.label.take(rows))


def fine_strata(label: Label) -> np.ndarray:
    """The classes, or ranges so narrow that the label is nearly fixed within each."""
    if label.classes is not None:
        return label.values
    return quantile_bins(
        label.values, int(np.clip(len(label) // _ROWS_A_VALUE_STRATUM, 2, _MOST_VALUE_STRATA))
    )[0]


def ranks_within(strata: np.ndarray, values: np.ndarray, label: Label) -> np.ndarray:
    """Quantile bins of the values in each stratum, as many as its rows can fill. A matrix is binned by column."""
    columns = values.reshape(len(values), -1)
    if not label.task.has_classes:
        columns = residuals(columns, label, np.ones(len(values))).round(12)
    codes = np.empty(columns.T.shape, dtype=np.int8)
    for rows in _rows_of_each(strata):
        n_bins = int(np.clip(np.sqrt(len(rows) / 8), 2, _MOST_BINS))
        codes[:, rows] = _by_middle_rank(columns.T.take(rows, axis=1), n_bins)
    return codes.T.reshape(values.shape)


def _by_middle_rank(values: np.ndarray, n_bins: int) -> np.ndarray:
    """Equal bins along the last axis, with ties at their mean rank. Sorting for the edges is quicker than ranking."""
    size, ordered, codes = values.shape[1], np.sort(values), np.zeros(values.shape, dtype=np.int8)
    untied = ((np.arange(size) + 0.5) / size * n_bins).astype(int)
    for code in range(1, untied[-1] + 1):
        edge = ordered[:, [np.searchsorted(untied, code)]]
        is_above, is_tied = values > edge, values == edge
        middle = size - is_above.sum(axis=1, keepdims=True) - is_tied.sum(axis=1, keepdims=True) / 2
        codes += is_above | (is_tied & (middle / size * n_bins >= code))
    return codes


def _rows_of_each(strata: np.ndarray) -> list[np.ndarray]:
    """Of the strata that have any."""
    parts = np.split(np.argsort(strata, kind="stable"), np.cumsum(np.bincount(strata))[:-1])
    return [rows for rows in parts if len(rows)]


def _binned(label: Label, prediction: np.ndarray, strata: np.ndarray) -> np.ndarray:
    if label.classes is None:
        return ranks_within(strata, prediction, label)
    if prediction.ndim == 1:
        return prediction + 1
    own = ranks_within(strata, prediction[np.arange(len(label)), label.values], label)
    if prediction.shape[1] == 2:
        return own
    # With more classes, it matters too which wrong one is taken.
    best = prediction.argmax(axis=1)
    return np.where(best == label.values, own.astype(int), _MOST_BINS + best)


def contingency_tables(strata: np.ndarray, bins: np.ndarray, codes: np.ndarray) -> list[np.ndarray]:
    """For each stratum, the nuisance's bins against the codes, without empty rows or columns."""
    tables = (cell_counts(bins[rows].astype(int), codes[rows].astype(int)) for rows in _rows_of_each(strata))
    return [table[table.any(axis=1)][:, table.any(axis=0)] for table in tables]


def information(tables: np.ndarray) -> np.ndarray:
    """The mutual information in each table, times its number of rows."""
    return (
        _entropy(tables.sum(axis=-1))
        + _entropy(tables.sum(axis=-2))
        - _entropy(tables.reshape(*tables.shape[:-2], -1))
    )


def _explained_share(entropy: float, observed: float, by_chance: float) -> float:
    """The share of the nuisance's `entropy` given the label that is explained, beyond chance."""
    room = entropy - by_chance
    return min(max((observed - by_chance) / room, 0.0), 1.0) if room > 1e-9 else 0.0


def _entropy(counts: np.ndarray) -> np.ndarray:
    total = counts.sum(axis=-1)
    return xlogy(total, total) - xlogy(counts, counts).sum(axis=-1)


def find_carriers(crosstab: Crosstab, features: Table, rng: np.random.Generator) -> list[Carrier]:
    rows = exchangeable_rows(crosstab, rng)[0]
    width = min(features.shape[1], _MOST_COLUMNS) if features.ndim == 2 else 1
    most = min(_MOST_ROWS, _MOST_VALUES // width)
    rows = np.sort(rng.choice(rows, most, replace=False)) if len(rows) > most else rows
    label, bins = crosstab.label.take(rows), crosstab.bins.codes[rows]
    strata = fine_strata(label)

    g_test, carriers, statistics, freedoms = _GTest(strata, bins), [], [], []
    for name, through, codes, word in _coded(take_rows(features, rows), label, strata):
        observed, freedom = g_test.information(codes)
        if freedom:
            dependence = _explained_share(g_test.entropy, observed, freedom / 2)
            carriers.append(Carrier(feature=name, through=through, dependence=dependence))
            if word is not None:
                carriers[-1]["words"] = [word]
            statistics.append(2 * observed)
            freedoms.append(freedom)
    are_sure = chi2.sf(statistics, freedoms) * len(carriers) < _CARRIER_SIGNIFICANCE
    best: dict[tuple[str, str], Carrier] = {}
    for carrier in sorted(compress(carriers, are_sure), key=lambda carrier: -carrier["dependence"]):
        if carrier["dependence"] >= _LEAST_DEPENDENCE:
            first = best.setdefault((carrier["feature"], carrier["through"]), carrier)
            if first is not carrier and "words" in first:
                first["words"] = (first["words"] + carrier["words"])[:_MOST_WORDS_NAMED]
    return list(best.values())[:_MOST_CARRIERS]


def dependence_of_features(label: Label, bins: np.ndarray, table: pd.DataFrame) -> list[float]:
    """For each column, the share of the bins' entropy that it explains, given the label."""
    strata, found = fine_strata(label), dict.fromkeys(map(str, table.columns), 0.0)
    g_test = _GTest(strata, bins)
    for name, _, codes, _ in _coded(table, label, strata):
        observed, freedom = g_test.information(codes)
        found[name] = max(found[name], _explained_share(g_test.entropy, observed, freedom / 2))
    return list(found.values())


class _GTest:
    """Of one feature after another against the nuisance's bins, in all strata at once."""

    def __init__(self, strata: np.ndarray, bins: np.ndarray) -> None:
        n_bins = int(bins.max()) + 1
        filled, self._cells, counts = np.unique(
            strata * n_bins + bins, return_inverse=True, return_counts=True
        )
        # The filled cells are in order of stratum.
        _, self._starts, self._n_cells = np.unique(filled // n_bins, return_index=True, return_counts=True)
        totals = np.add.reduceat(counts, self._starts)
        self.entropy = float(xlogy(totals, totals).sum() - xlogy(counts, counts).sum())  # of the bins

    def information(self, codes: np.ndarray) -> tuple[float, int]:
        """The conditional mutual information times the number of rows, and its degrees of freedom."""
        in_cells = cell_counts(self._cells, codes.astype(int))
        in_strata = np.add.reduceat(in_cells, self._starts)
        left = xlogy(in_strata, in_strata).sum() - xlogy(in_cells, in_cells).sum()
        return self.entropy - float(left), int((self._n_cells - 1) @ ((in_strata > 0).sum(axis=1) - 1))


def _coded(
    table: Table, label: Label, strata: np.ndarray
) -> Iterator[tuple[str, Through, np.ndarray, str | None]]:
    """Each feature as small whole numbers. A text gives one set for each common word, with that word."""
    width = table.shape[1] if table.ndim == 2 else 1
    names = (
        list(map(str, table.columns))
        if isinstance(table, pd.DataFrame)
        else [f"column {k}" for k in range(width)]
    )
    encoder = FeatureEncoder.fit(table)
    matrix: Any = encoder.trees(table)
    sources, parts = encoder.tree_sources, encoder.parts_by_name(list(map(str, range(width))))
    matrix = sparse.csc_matrix(matrix) if sparse.issparse(matrix) else np.asfortranarray(matrix)
    filled = matrix.getnnz(axis=0) if sparse.issparse(matrix) else np.zeros(matrix.shape[1])
    order = np.argsort(-filled, kind="stable")
    is_word = np.array([encoder.kinds[source] == "text" for source in sources[order]])
    columns = order[~is_word][:_MOST_COLUMNS]
    numbers = columns[np.array(encoder.kinds)[sources[columns]] == "number"]
    ranked = {} if sparse.issparse(matrix) else _ranked_together(matrix, numbers, label, strata)
    for column in (*columns, *order[is_word][:_MOST_WORDS]):
        values = matrix[:, [column]].toarray()[:, 0] if sparse.issparse(matrix) else matrix[:, column]
        name, kind = names[sources[column]], encoder.kinds[sources[column]]
        if column in ranked:
            yield name, "values", ranked[column], None
        elif kind == "text":
            text: Any = parts[str(sources[column])]
            word = text.vocabulary[column - np.argmax(sources == sources[column])]
            yield name, "words", (values > 0).astype(int), word
        else:
            gaps = np.isnan(values) if kind == "number" else _gaps(table, sources[column])
            yield name, "values", _value_codes(values, gaps, kind == "category", label, strata), None
            if gaps.any():
                yield name, "missingness", gaps.astype(int), None
    # Such a column is a constant to the learners, but for its gaps.
    for position, kind in enumerate(encoder.kinds):
        if kind == "constant" and isinstance(table, pd.DataFrame) and _gaps(table, position).any():
            yield names[position], "missingness", _gaps(table, position).astype(int), None


def _ranked_together(
    matrix: np.ndarray, numbers: np.ndarray, label: Label, strata: np.ndarray
) -> dict[int, np.ndarray]:
    """What `_value_codes` gives for the columns that have many values and no gap, as an embedding's do."""
    n_distinct = 1 + (np.diff(np.sort(matrix[:_ROWS_A_GLANCE, numbers], axis=0), axis=0) > 0).sum(axis=0)
    columns = numbers[(n_distinct > _MOST_VALUES_AS_LEVELS) & ~np.isnan(matrix).any(axis=0)[numbers]]
    if not len(columns):
        return {}
    return dict(zip(columns.tolist(), ranks_within(strata, matrix[:, columns], label).T, strict=True))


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
    if is_category or len(counts) <= _MOST_VALUES_AS_LEVELS:
        codes[known] = np.argsort(np.argsort(-counts))[levels].clip(max=_MOST_LEVELS)
    else:
        codes[known] = ranks_within(strata[known], values[known], label.take(np.flatnonzero(known)))
    if known.all():
        return codes
    # Gaps are measured apart, so here they take values that say nothing.
    codes[~known] = np.random.default_rng(0).choice(codes[known], np.count_nonzero(~known))
    return codes
