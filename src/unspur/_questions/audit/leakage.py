"""Whether the prediction depends on the nuisance given the label, and which features carry it.

The measure is the conditional mutual information of binned values, so it sees any shape of dependence: through
the mean, the spread or the tails.
"""

from collections.abc import Iterator
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.stats import random_table

from ..._data.encoder import Encoding, FeatureEncoder
from ..._data.label import Label
from ..._data.table import Table, column_at, count_columns, take_rows
from ..._data.task import ranges_of_size
from ..._data.text import TextColumn
from ..._nuisance.directions import residuals
from ..._render.summary import Carrier, Leakage
from ..._shift.bins import cell_counts
from ..._shift.cell_scores import Crosstab
from ..._shift.independence import (
    IndependenceResult,
    entropy,
    explained_share,
    independence_test,
    information,
)

_PERMUTATIONS, _FEWER_PERMUTATIONS, _MOST_CELLS_FOR_ALL = 999, 199, 2000
_LEAK_SIGNIFICANCE = 0.05
_ROWS_A_VALUE_STRATUM, _MOST_VALUE_STRATA = 80, 200
_MOST_BINS = 8
_MOST_GROUPS_AS_STRATA = 100

_MOST_ROWS, _MOST_VALUES = 20_000, 10_000_000
_MOST_COLUMNS, _MOST_WORDS, _MOST_LEVELS, _MOST_CARRIERS = 1000, 400, 30, 8
_MOST_WORDS_NAMED = 6
_MOST_VALUES_AS_LEVELS, _ROWS_A_GLANCE = 10, 200
_LEAST_DEPENDENCE = 0.01


class Feature(NamedTuple):
    """A column's values, its gaps or one of its words, as it is tested."""

    position: int
    kind: Encoding  # of the column
    through: Literal["values", "missingness", "words"]
    codes: np.ndarray  # small whole numbers, with -1 for a gap
    word: str | None = None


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
    whole = sum(float(entropy(table.sum(axis=1))) for table in tables)
    return {
        "dependence": explained_share(whole, observed, float(permuted.mean())),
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
    return ranges_of_size(label.values, _ROWS_A_VALUE_STRATUM, _MOST_VALUE_STRATA)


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


def find_carriers(crosstab: Crosstab, features: Table, rng: np.random.Generator) -> list[Carrier]:
    rows = exchangeable_rows(crosstab, rng)[0]
    width = min(features.shape[1], _MOST_COLUMNS) if features.ndim == 2 else 1
    most = min(_MOST_ROWS, _MOST_VALUES // width)
    rows = np.sort(rng.choice(rows, most, replace=False)) if len(rows) > most else rows
    table, best = take_rows(features, rows), dict[tuple[int, str], Carrier]()
    for dependence, each in telling_features(table, crosstab.bins.codes[rows], crosstab.label.take(rows)):
        carrier = Carrier(
            feature=column_name(table, each.position), through=each.through, dependence=dependence
        )
        first = best.setdefault((each.position, each.through), carrier)
        if each.word is not None:
            first["words"] = [*first.get("words", []), each.word][:_MOST_WORDS_NAMED]
    return list(best.values())[:_MOST_CARRIERS]


def telling_features(
    table: Table, bins: np.ndarray, label: Label, most_words: int = _MOST_WORDS
) -> list[tuple[float, Feature]]:
    """The features that are associated with the bins given the label, strongest first, each with its effect size."""
    tested = sorted(_tested(table, bins, label, most_words), key=lambda pair: -pair[0].effect)
    return [
        (test.effect, feature)
        for test, feature in tested
        if test.effect >= _LEAST_DEPENDENCE and test.is_significant(len(tested))
    ]


def dependence_of_features(label: Label, bins: np.ndarray, table: pd.DataFrame) -> list[float]:
    """For each column, the share of the bins' entropy that it explains, given the label."""
    effects = [0.0] * table.shape[1]
    for test, feature in _tested(table, bins, label, _MOST_WORDS):
        effects[feature.position] = max(effects[feature.position], test.effect)
    return effects


def _tested(
    table: Table, bins: np.ndarray, label: Label, most_words: int
) -> Iterator[tuple[IndependenceResult, Feature]]:
    """A feature is tested in the rows that have it. In the others it explains nothing, which lowers its effect."""
    strata = fine_strata(label)
    for feature in _coded(table, label, most_words):
        known = feature.codes >= 0
        test = independence_test(bins[known], feature.codes[known], strata[known])
        yield test._replace(effect=test.effect * float(known.mean())), feature


def column_name(table: Table, position: int) -> str:
    if isinstance(table, pd.DataFrame):
        return str(table.columns[position])
    return f"column {position}" if table.ndim == 2 else "text"


def _coded(table: Table, label: Label, most_words: int) -> Iterator[Feature]:
    """From the encoding for trees. Of sparse columns and of words, the commonest are taken."""
    encoder, strata = FeatureEncoder.fit(table), fine_strata(label)
    matrix: Any = encoder.trees(table)
    sources, parts = encoder.tree_sources, encoder.parts_by_name(list(map(str, range(count_columns(table)))))
    matrix = sparse.csc_matrix(matrix) if sparse.issparse(matrix) else np.asfortranarray(matrix)
    filled = matrix.getnnz(axis=0) if sparse.issparse(matrix) else np.zeros(matrix.shape[1])
    order = np.argsort(-filled, kind="stable")
    is_word = np.isin(order, encoder.tree_terms)
    columns = order[~is_word][:_MOST_COLUMNS]
    numbers = columns[np.array(encoder.kinds)[sources[columns]] == "number"]
    ranked = {} if sparse.issparse(matrix) else _ranked_together(matrix, numbers, label, strata)
    for column in (*columns, *order[is_word][:most_words]):
        values = matrix[:, [column]].toarray()[:, 0] if sparse.issparse(matrix) else matrix[:, column]
        at, kind = int(sources[column]), encoder.kinds[sources[column]]
        if column in ranked:
            yield Feature(at, kind, "values", ranked[column])
        elif isinstance(text := parts.get(str(at)), TextColumn):
            yield Feature(at, kind, "words", values > 0, text.vocabulary[column - np.argmax(sources == at)])
        else:
            gaps = column_at(table, at).isna().to_numpy() if kind == "category" else np.isnan(values)
            yield Feature(at, kind, "values", _value_codes(values, gaps, kind == "category", label, strata))
            if gaps.any():
                yield Feature(at, kind, "missingness", gaps)


def _ranked_together(
    matrix: np.ndarray, numbers: np.ndarray, label: Label, strata: np.ndarray
) -> dict[int, np.ndarray]:
    """What `_value_codes` gives for the columns that have many values and no gap, as an embedding's do."""
    n_distinct = 1 + (np.diff(np.sort(matrix[:_ROWS_A_GLANCE, numbers], axis=0), axis=0) > 0).sum(axis=0)
    columns = numbers[(n_distinct > _MOST_VALUES_AS_LEVELS) & ~np.isnan(matrix).any(axis=0)[numbers]]
    if not len(columns):
        return {}
    return dict(zip(columns.tolist(), ranks_within(strata, matrix[:, columns], label).T, strict=True))


def _value_codes(
    values: np.ndarray, gaps: np.ndarray, is_category: bool, label: Label, strata: np.ndarray
) -> np.ndarray:
    known, codes = ~gaps & ~np.isnan(values), np.full(len(values), -1, np.int8)
    _, levels, counts = np.unique(values[known], return_inverse=True, return_counts=True)
    if is_category or len(counts) <= _MOST_VALUES_AS_LEVELS:
        codes[known] = np.argsort(np.argsort(-counts))[levels].clip(max=_MOST_LEVELS)
    else:
        codes[known] = ranks_within(strata[known], values[known], label.take(np.flatnonzero(known)))
    return codes
