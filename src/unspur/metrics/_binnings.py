"""The ways to cut a nuisance into bins, and which of them hurts a model most."""

from dataclasses import replace
from itertools import combinations

import numpy as np

from .._data.label import Label
from .._nuisance.association import find_association
from .._nuisance.bins import Bins, cell_counts, column_bins, levels_of
from .._nuisance.columns import Column
from .._nuisance.dependence import less_cell_means
from .._nuisance.encoding import Nuisance
from ._bounded import Cells, deal
from ._cells import FEWEST_ROWS_A_CELL, CellScores, strata_shares

MOST_KEPT = 12
FINER = " (finer)"
_MOST_PAIRED_COLUMNS, _MOST_PAIRS, _MOST_ROWS_TO_SCREEN = 50, 10, 20_000
_ROWS_A_TWENTIETH = 100  # in each stratum
_MOST_FINER_KEPT = 4
_ROWS_A_PAIRED_CELL = 40
_PLAINER_BY = 0.05  # of the scores' spread, or about 2 points: within this, one named column is preferred


def nuisance_bins(label: Label, nuisance: Nuisance, groups: np.ndarray | None = None) -> Bins:
    """Levels if they are few, ranges of a single number, or else ranges of the held-out statistic."""
    n_strata = len(label.strata()[1])
    if levels := levels_of(nuisance, n_strata):
        return levels
    if len(nuisance.columns) == 1:
        return column_bins(nuisance.columns[0], n_strata)
    groups = np.arange(len(label)) if groups is None else groups
    return find_association(label.compact(), nuisance, groups, np.ones(len(label)), seed=0).bins


def single_columns(label: Label, nuisance: Nuisance, bins: Bins) -> dict[str, Bins]:
    """The statistic's bins miss a column that does not go with the label today, so each is also tried alone."""
    n_strata = len(label.compact().strata()[1])
    found = {c.name: _compact(column_bins(c, n_strata)) for c in _named(nuisance) if bins.kind == "statistic"}
    return {name: own for name, own in found.items() if len(own.names) > 1}


def other_binnings(label: Label, nuisance: Nuisance, bins: Bins, scores: np.ndarray) -> dict[str, Bins]:
    """Single columns, the pairs in which the rows' `scores` vary most, and finer ranges of each number."""
    if bins.kind == "levels":
        return {}
    found, strata = single_columns(label, nuisance, bins), label.compact().strata()[0]
    n_strata, dates = strata.max() + 1, {column.name: column.date for column in nuisance.columns}
    paired = set(sorted(found, key=lambda name: len(found[name].names))[:_MOST_PAIRED_COLUMNS])
    pairs = [
        (first, second)
        for first, second in combinations([name for name in found if name in paired], 2)
        # Two parts of one date pick out a few days, which never come again.
        if (dates[first] is None or dates[first] != dates[second])
        and len(label) >= _ROWS_A_PAIRED_CELL * n_strata * len(found[first].names) * len(found[second].names)
    ]
    if len(pairs) > _MOST_PAIRS:
        rows = slice(None, None, len(label) // _MOST_ROWS_TO_SCREEN + 1)
        errors = less_cell_means(scores, strata)[rows]

        def variation(pair: tuple[str, str]) -> float:
            """Between the pair's cells, in standard errors of what chance would give."""
            one, other = found[pair[0]], found[pair[1]]
            cells = (one.codes[rows].astype(int) * len(other.names) + other.codes[rows]) * n_strata + strata[
                rows
            ]
            counts = np.bincount(cells)
            between, freedom = (
                np.square(np.bincount(cells, errors)) @ (1 / counts.clip(1)),
                np.count_nonzero(counts),
            )
            return float((between - freedom * errors.var()) / np.sqrt(freedom))

        pairs = sorted(pairs, key=variation)[-_MOST_PAIRS:]
    for first, second in pairs:
        one, other = found[first], found[second]
        names = tuple(f"{a} / {b}" for a in one.names for b in other.names)
        found[f"{first} / {second}"] = _compact(
            Bins(one.codes.astype(int) * len(other.names) + other.codes, names, "pairs")
        )

    n_ranges = 20 if len(label) >= _ROWS_A_TWENTIETH * 20 * n_strata else 10
    for column in _named(nuisance):
        if column.levels is None and len(label) >= n_ranges * FEWEST_ROWS_A_CELL * n_strata:
            found[column.name + FINER] = replace(
                _compact(column_bins(column, n_strata, n_ranges)), kind="finer"
            )
    return found


def _named(nuisance: Nuisance) -> list[Column]:
    """One of an image's many descriptors is nothing that a user could name or act on."""
    return [c for c in nuisance.columns if not c.describes or len(nuisance.columns) <= MOST_KEPT]


def count_tried(others: dict[str, Bins]) -> int:
    """Of how many of them a figure may be the lowest."""
    return sum(bins.kind != "finer" for bins in others.values())


def _compact(bins: Bins) -> Bins:
    """Without the bins that no row has, and in few bytes, as a model file holds several."""
    is_used = np.bincount(bins.codes) > 0
    codes = (np.cumsum(is_used) - 1).astype(np.int16 if len(is_used) < 2**15 else np.int32)[bins.codes]
    return replace(bins, codes=codes, names=tuple(bins.names[code] for code in np.flatnonzero(is_used)))


def bounded_scores(
    label: Label, binnings: dict[str, Bins], scores: np.ndarray, metric: str, weights: np.ndarray
) -> dict[str, float]:
    """The bounded worst case under each binning. All are cross-ranked, so that none looks worse by chance."""
    strata, parts = label.compact().strata()[0], deal(np.arange(len(label)))
    shares = strata_shares(np.bincount(strata, weights), metric)
    return {
        name: Cells(strata, bins, weights, shares, parts).held_out_shift(scores).value
        for name, bins in binnings.items()
    }


def most_harmful(
    label: Label, binnings: dict[str, Bins], scores: np.ndarray, metric: str, weights: np.ndarray
) -> dict[str, Bins]:
    """A few at most, so that a wide nuisance costs one pass over its columns."""
    if len(binnings) <= MOST_KEPT:
        return binnings
    figures = bounded_scores(label, binnings, scores, metric, weights)
    ranked = sorted(figures, key=figures.__getitem__)
    finer = [name for name in ranked if binnings[name].kind == "finer"]
    kept = [name for name in ranked if name not in finer][:MOST_KEPT] + finer[:_MOST_FINER_KEPT]
    return {name: binnings[name] for name in kept}


def least_favourable(
    label: Label, binnings: dict[str, Bins], scores: np.ndarray, metric: str, weights: np.ndarray
) -> tuple[str, str]:
    """The binnings with the lowest bounded worst case, and the lowest worst case. The whole nuisance comes first.

    Tiny cells would always win the second by chance, so a binning that has them enters only by winning the first.
    """
    whole = next(iter(binnings))
    binnings = {name: bins for name, bins in binnings.items() if bins.kind != "finer"}
    if len(binnings) == 1:
        return whole, whole
    figures, margin = bounded_scores(label, binnings, scores, metric, weights), _PLAINER_BY * scores.std()
    bounded = min(
        figures, key=lambda name: figures[name] + margin * (binnings[name].kind in ("statistic", "pairs"))
    )
    strata = label.compact().strata()[0]
    candidates = {
        name: CellScores.of(label, bins.codes, scores, metric, weights).worst_case
        for name, bins in binnings.items()
        if name in (whole, bounded)
        or (bins.kind != "pairs" and cell_counts(strata, bins.codes).min() >= FEWEST_ROWS_A_CELL)
    }
    return bounded, min(candidates, key=candidates.__getitem__)
