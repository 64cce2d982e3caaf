"""The ways to cut a nuisance into bins, and which of them hurts a model most."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations

import numpy as np

from .._data.label import Label
from .._shift.bins import FINER, Bins, cell_counts, compact, joint_bins
from .._shift.cells import FEWEST_ROWS_A_CELL, Cells, deal
from .._shift.dependence import crossed
from .._shift.independence import independence_test
from .._shift.metric import Metric
from .association import find_association
from .bins import column_bins, levels_of
from .columns import NuisanceColumn
from .encoding import Nuisance

_MOST_KEPT = 12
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


@dataclass(frozen=True)
class BinningSearch:
    """Looks beyond `bins`, those of the whole nuisance. Each column is cut once, however many models are scored."""

    label: Label
    nuisance: Nuisance
    bins: Bins

    def harmful(self, scores: np.ndarray, metric: Metric, weights: np.ndarray) -> tuple[dict[str, Bins], int]:
        """The few binnings that hurt the rows' `scores` most, and of how many a figure may be the lowest."""
        if self.bins.kind == "levels":
            return {}, 0
        others = self._single | self._paired(scores) | self._finer
        kept = list(others)
        if len(kept) > _MOST_KEPT:  # so that a wide nuisance costs one pass over its columns
            kept.sort(key=_bounded_scores(self.label, others, scores, metric, weights).__getitem__)
            finer = [name for name in kept if others[name].kind == "finer"]
            kept = [name for name in kept if name not in finer][:_MOST_KEPT] + finer[:_MOST_FINER_KEPT]
        return {name: others[name] for name in kept}, count_tried(others)

    @cached_property
    def _strata(self) -> np.ndarray:
        return self.label.compact().strata()[0]

    @cached_property
    def _single(self) -> dict[str, Bins]:
        """The statistic's bins miss a column that does not go with the label today, so each is also tried alone."""
        columns = _named(self.nuisance) if self.bins.kind == "statistic" else []
        found = {column.name: compact(column_bins(column, self._strata.max() + 1)) for column in columns}
        return {name: own for name, own in found.items() if len(own.names) > 1}

    @cached_property
    def _finer(self) -> dict[str, Bins]:
        """Finer ranges of each number."""
        n_rows, n_strata = len(self.label), self._strata.max() + 1
        n_ranges = 20 if n_rows >= _ROWS_A_TWENTIETH * 20 * n_strata else 10
        return {
            column.name + FINER: replace(
                compact(column_bins(column, n_strata, fewest=n_ranges, most=n_ranges)), kind="finer"
            )
            for column in _named(self.nuisance)
            if column.levels is None and n_rows >= n_ranges * FEWEST_ROWS_A_CELL * n_strata
        }

    def _paired(self, scores: np.ndarray) -> dict[str, Bins]:
        """The pairs of columns in which the scores vary most."""
        single, strata = self._single, self._strata
        dates = {column.name: column.date for column in self.nuisance.columns}
        sizes = {name: len(bins.names) for name, bins in single.items()}
        paired = set(sorted(single, key=sizes.__getitem__)[:_MOST_PAIRED_COLUMNS])
        most_cells = len(strata) / (_ROWS_A_PAIRED_CELL * (strata.max() + 1))
        pairs = [
            (first, second)
            for first, second in combinations([name for name in single if name in paired], 2)
            # Two parts of one date pick out a few days, which never come again.
            if (dates[first] is None or dates[first] != dates[second])
            and sizes[first] * sizes[second] <= most_cells
        ]
        if len(pairs) > _MOST_PAIRS:
            rows = slice(None, None, len(strata) // _MOST_ROWS_TO_SCREEN + 1)

            def variation(pair: tuple[str, str]) -> tuple[float, float]:
                """The evidence that the scores differ between the pair's cells. The effect breaks ties at p = 0."""
                cells = crossed(*(single[name].codes[rows] for name in pair))
                test = independence_test(scores[rows].astype(float), cells, strata[rows])
                return -test.p_value, test.effect

            pairs = sorted(pairs, key=variation)[-_MOST_PAIRS:]
        return {f"{a} / {b}": compact(joint_bins(single[a], single[b], "pairs")) for a, b in pairs}


def _named(nuisance: Nuisance) -> list[NuisanceColumn]:
    """One of an image's many descriptors is nothing that a user could name or act on."""
    return [c for c in nuisance.columns if not c.describes or len(nuisance.columns) <= _MOST_KEPT]


def count_tried(others: dict[str, Bins]) -> int:
    """Of how many of them a figure may be the lowest."""
    return sum(bins.kind != "finer" for bins in others.values())


def _bounded_scores(
    label: Label, binnings: dict[str, Bins], scores: np.ndarray, metric: Metric, weights: np.ndarray
) -> dict[str, float]:
    """The bounded worst case under each binning. All are cross-ranked, so that none looks worse by chance."""
    strata, parts = label.compact().strata()[0], deal(np.arange(len(label)))
    shares = metric.stratum_shares(np.bincount(strata, weights))
    return {
        name: Cells(strata, bins, weights, parts).held_out_shift(scores, shares).value
        for name, bins in binnings.items()
    }


def least_favourable(
    label: Label, binnings: dict[str, Bins], scores: np.ndarray, metric: Metric, weights: np.ndarray
) -> tuple[str, str]:
    """The binnings with the lowest bounded worst case, and the lowest worst case. The whole nuisance comes first.

    Tiny cells would always win the second by chance, so a binning that has them enters only by winning the first.
    """
    whole = next(iter(binnings))
    binnings = {name: bins for name, bins in binnings.items() if bins.kind != "finer"}
    if len(binnings) == 1:
        return whole, whole
    figures, margin = _bounded_scores(label, binnings, scores, metric, weights), _PLAINER_BY * scores.std()
    bounded = min(
        figures, key=lambda name: figures[name] + margin * (binnings[name].kind in ("statistic", "pairs"))
    )
    strata, parts = label.compact().strata()[0], deal(np.arange(len(label)))
    candidates = {
        name: Cells(strata, bins, weights, parts).cell_means(scores, metric).worst_case
        for name, bins in binnings.items()
        if name in (whole, bounded)
        or (bins.kind != "pairs" and cell_counts(strata, bins.codes).min() >= FEWEST_ROWS_A_CELL)
    }
    return bounded, min(candidates, key=candidates.__getitem__)
