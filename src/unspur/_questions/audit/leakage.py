"""Whether the prediction depends on the nuisance given the label, and which features carry it.

The measure is the conditional mutual information of binned values, so it sees any shape of dependence: through
the mean, the spread or the tails.
"""

from collections.abc import Iterator
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.stats import gamma, random_table

from ..._data.encoder import Encoding, FeatureEncoder
from ..._data.label import Label
from ..._data.ranks import quantile_bins
from ..._data.table import Table, column_at, count_columns, take_rows
from ..._data.text import TextColumn
from ..._render.summary import Carrier, Leakage
from ..._shift.bins import cell_counts
from ..._shift.cells import Cells
from ..._shift.independence import (
    IndependenceResult,
    entropy,
    explained_share,
    independence_test,
    information,
)

_PERMUTATIONS, _FEWER_PERMUTATIONS, _MOST_CELLS_FOR_ALL = 999, 199, 2000
_LEAK_SIGNIFICANCE = 0.05
_MOST_GROUPS_AS_STRATA = 100
# A numeric label is cut so finely that it is nearly fixed within a stratum. Features need fewer strata, since the
# little association that these leave stays under `_LEAST_DEPENDENCE`.
_ROWS_A_STRATUM, _MOST_STRATA, _MOST_STRATA_FOR_FEATURES = 80, 200, 20
_ROWS_A_BIN, _MOST_BINS = 25, 8  # of a prediction or a feature, within a stratum
_MOST_VALUES_AS_LEVELS, _MOST_LEVELS = 10, 30

# These limit the cost of the search for carriers, and then the length of its report.
_MOST_ROWS, _MOST_VALUES, _MOST_COLUMNS, _MOST_WORDS = 20_000, 10_000_000, 1000, 400
_LEAST_DEPENDENCE, _MOST_CARRIERS, _MOST_WORDS_NAMED = 0.01, 8, 6


class Feature(NamedTuple):
    """A column's values, its missingness or one of its words, coded for a test."""

    position: int
    kind: Encoding  # of the column
    through: Literal["values", "missingness", "words"]
    codes: np.ndarray  # small whole numbers, with -1 for a missing value
    word: str | None = None


def measure_leakage(
    cells: Cells,
    n_tried: int,
    prediction: np.ndarray,
    carriers: list[Carrier] | None,
    rng: np.random.Generator,
) -> Leakage:
    rows, strata = _exchangeable_rows(cells, rng)
    label = cells.label.take(rows)
    tables = _contingency_tables(
        strata, cells.bins.codes[rows], _prediction_codes(prediction[rows], label, strata)
    )
    n_permutations = _PERMUTATIONS if cells.counts.size <= _MOST_CELLS_FOR_ALL else _FEWER_PERMUTATIONS

    observed, permuted = 0.0, np.zeros(n_permutations)
    for table in tables:
        if min(table.shape) > 1:
            # Shuffling within a class keeps its table's margins, so tables are drawn instead of rows.
            drawn = random_table.rvs(
                table.sum(axis=1), table.sum(axis=0), size=n_permutations, random_state=rng
            )
            observed, permuted = observed + float(information(table)), permuted + information(drawn)
    p_value = _p_value(observed, permuted, n_tried)
    whole = sum(float(entropy(table.sum(axis=1))) for table in tables)
    return {
        "dependence": explained_share(whole, observed, float(permuted.mean())),
        "p_value": float(p_value),
        "is_found": bool(p_value <= _LEAK_SIGNIFICANCE),
        "permutations": n_permutations,
        "units": len(rows),
        "carriers": carriers,
    }


def _p_value(observed: float, permuted: np.ndarray, n_tried: int) -> float:
    """With Bonferroni's correction, since the bins were the least favourable of `n_tried`.

    A count of permutations cannot give a p-value small enough to survive a large correction. So beyond the last of
    them, the tail is that of a gamma distribution with their mean and variance, as for a G statistic.
    """
    smallest = 1 / (1 + len(permuted))
    p_value = (1 + np.count_nonzero(permuted >= observed - 1e-9)) * smallest
    if p_value == smallest and (variance := permuted.var()) > 0:
        p_value = min(
            p_value, gamma.sf(observed, permuted.mean() ** 2 / variance, scale=variance / permuted.mean())
        )
    return float(np.clip(p_value * n_tried, smallest, 1))


def _exchangeable_rows(cells: Cells, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Rows, and the strata within which their nuisance may be shuffled.

    Rows of different groups are not exchangeable, but one row of each is. Where a few large groups each span
    the nuisance, rows are shuffled within their group instead.
    """
    if cells.groups is None:
        return np.arange(len(cells.codes)), cells.label.strata(_ROWS_A_STRATUM, _MOST_STRATA)[0]
    order = rng.permutation(len(cells.codes))
    rows = order[np.unique(cells.groups[order], return_index=True)[1]]
    spans = np.bincount(cells.groups, cells.bins.codes != cells.bins.codes[rows][cells.groups]) > 0
    if len(rows) <= _MOST_GROUPS_AS_STRATA and spans.mean() > 0.5 and cells.label.task.has_classes:
        pairs = cells.groups * cells.label.n_classes + cells.label.values
        return np.arange(len(cells.codes)), np.unique(pairs, return_inverse=True)[1]
    return rows, cells.label.take(rows).strata(_ROWS_A_STRATUM, _MOST_STRATA)[0]


def _rows_of_each(strata: np.ndarray) -> list[np.ndarray]:
    """The row numbers of each stratum that has any."""
    parts = np.split(np.argsort(strata, kind="stable"), np.cumsum(np.bincount(strata))[:-1])
    return [rows for rows in parts if len(rows)]


def _quantile_codes(values: np.ndarray, label: Label, rows_of_each: list[np.ndarray]) -> np.ndarray:
    """Quantile bins of the values within each stratum, with -1 for a missing value."""
    codes = np.full(len(values), -1, dtype=np.int8)
    for rows in rows_of_each:
        if len(known := rows[~np.isnan(values[rows])]):
            residuals = _without_trend(values[known], label.values[known])
            codes[known] = quantile_bins(residuals, _MOST_BINS, rows_a_bin=_ROWS_A_BIN)[0]
    return codes


def _without_trend(values: np.ndarray, target: np.ndarray) -> np.ndarray:
    """A numeric label still varies within a stratum, and would link whatever follows it to the nuisance."""
    if np.ptp(target) == 0:
        return values
    target, values = target - target.mean(), values - values.mean(dtype=float)
    residuals = values - target * (target @ values) / (target @ target)
    return (residuals / (np.abs(values).max() or 1)).round(10)  # Rounding errors must not break ties.


def _prediction_codes(prediction: np.ndarray, label: Label, strata: np.ndarray) -> np.ndarray:
    if not label.task.has_classes:
        return _quantile_codes(prediction, label, _rows_of_each(strata))
    if prediction.ndim == 1:  # These are predicted classes, with -1 for an unknown one.
        return prediction + 1
    own = _quantile_codes(prediction[np.arange(len(label)), label.values], label, _rows_of_each(strata))
    if prediction.shape[1] == 2:
        return own
    # With more classes, it also matters which wrong one is predicted.
    best = prediction.argmax(axis=1)
    return np.where(best == label.values, own, _MOST_BINS + best)


def _contingency_tables(strata: np.ndarray, bins: np.ndarray, codes: np.ndarray) -> list[np.ndarray]:
    """For each stratum, the nuisance's bins against the codes, without empty rows or columns."""
    tables = (cell_counts(bins[rows].astype(int), codes[rows].astype(int)) for rows in _rows_of_each(strata))
    return [table[table.any(axis=1)][:, table.any(axis=0)] for table in tables]


def find_carriers(cells: Cells, features: Table, rng: np.random.Generator) -> list[Carrier]:
    rows = _exchangeable_rows(cells, rng)[0]
    width = min(features.shape[1], _MOST_COLUMNS) if features.ndim == 2 else 1
    most = min(_MOST_ROWS, _MOST_VALUES // width)
    rows = np.sort(rng.choice(rows, most, replace=False)) if len(rows) > most else rows
    table, best = take_rows(features, rows), dict[tuple[int, str], Carrier]()
    for dependence, each in telling_features(table, cells.bins.codes[rows], cells.label.take(rows)):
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
    strata = label.strata(_ROWS_A_STRATUM, _MOST_STRATA_FOR_FEATURES)[0]
    for feature in _coded_features(table, label, strata, most_words):
        known = feature.codes >= 0
        test = independence_test(bins[known], feature.codes[known], strata[known])
        yield test._replace(effect=test.effect * float(known.mean())), feature


def column_name(table: Table, position: int) -> str:
    if isinstance(table, pd.DataFrame):
        return str(table.columns[position])
    return f"column {position}" if table.ndim == 2 else "text"


def _coded_features(table: Table, label: Label, strata: np.ndarray, most_words: int) -> Iterator[Feature]:
    """The columns of the encoding for trees. Of many sparse columns or words, the commonest are taken."""
    encoder, rows_of_each = FeatureEncoder.fit(table), _rows_of_each(strata)
    matrix: Any = encoder.trees(table)
    sources, parts = encoder.tree_sources, encoder.parts_by_name(list(map(str, range(count_columns(table)))))
    is_sparse = sparse.issparse(matrix)
    matrix = sparse.csc_matrix(matrix) if is_sparse else np.asfortranarray(matrix)
    order = np.argsort(-matrix.getnnz(axis=0), kind="stable") if is_sparse else np.arange(matrix.shape[1])
    is_word = np.isin(order, encoder.tree_terms)
    kinds = encoder.kinds
    for column in (*order[~is_word][:_MOST_COLUMNS], *order[is_word][:most_words]):
        values = matrix[:, [column]].toarray()[:, 0] if is_sparse else matrix[:, column]
        at, kind = int(sources[column]), kinds[sources[column]]
        if isinstance(text := parts.get(str(at)), TextColumn):
            yield Feature(at, kind, "words", values > 0, text.vocabulary[column - np.argmax(sources == at)])
            continue
        gaps = column_at(table, at).isna().to_numpy() if kind == "category" else np.isnan(values)
        if kind == "category" or len(np.unique(values[~gaps])) <= _MOST_VALUES_AS_LEVELS:
            yield Feature(at, kind, "values", _level_codes(np.where(gaps, np.nan, values)))
        else:
            yield Feature(at, kind, "values", _quantile_codes(values, label, rows_of_each))
        if gaps.any():
            yield Feature(at, kind, "missingness", gaps)


def _level_codes(values: np.ndarray) -> np.ndarray:
    """The commonest level is 0, the rarest ones share a code, and a missing value is -1."""
    known, codes = ~np.isnan(values), np.full(len(values), -1, dtype=np.int8)
    _, levels, counts = np.unique(values[known], return_inverse=True, return_counts=True)
    codes[known] = np.argsort(np.argsort(-counts))[levels].clip(max=_MOST_LEVELS)
    return codes
