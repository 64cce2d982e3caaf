"""The ways to cut a nuisance into bins, and which of them hurts a model most."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import combinations

import numpy as np

from .._data.label import Label
from .._shift.bins import FINER, Bins, compact, joint_bins
from .._shift.cells import FEWEST_ROWS_A_CELL, Cells
from .._shift.dependence import crossed
from .._shift.estimate import TAIL
from .._shift.independence import independence_test
from .._shift.metric import Metric
from .._shift.ranking import RowScoring
from .._shift.shifts import held_out_shift, shift_to_lowest
from .association import find_association
from .bins import column_bins, levels_of
from .columns import NuisanceColumn
from .encoding import Nuisance

_MOST_KEPT = 12
_MOST_PAIRED_COLUMNS, _MOST_PAIRS, _MOST_ROWS_TO_SCREEN = 50, 10, 20_000
_ROWS_A_TWENTIETH = 100  # in each stratum
_MOST_FINER_KEPT = 4
_ROWS_A_PAIRED_CELL = 40
# One named column is preferred to a pair or the statistic within this many standard deviations: about 2 points.
_PLAINER_BY = 0.05


def nuisance_bins(label: Label, nuisance: Nuisance, groups: np.ndarray | None = None) -> Bins:
    """Levels if they are few, ranges of a single number, or else ranges of the label's held-out prediction from it."""
    n_strata = len(label.strata()[1])
    if levels := levels_of(nuisance, n_strata):
        return levels
    if len(nuisance.columns) == 1:
        return column_bins(nuisance.columns[0], n_strata)
    groups = np.arange(len(label)) if groups is None else groups
    return find_association(label.compact(), nuisance, groups, np.ones(len(label)), seed=0).bins


@dataclass(frozen=True, eq=False)
class Binnings:
    """The rows' cells under the bins of the whole nuisance, and the other binnings that may hurt a model more."""

    whole: Cells
    others: dict[str, Bins] = field(default_factory=dict)  # of single columns and pairs, by name
    n_tried: int = 1  # the number of binnings that were searched, for Bonferroni corrections
    inferred_name: str | None = None  # the nuisance's column that was inferred, if any
    tail: float = TAIL  # the error rate of a worst case's lower end

    @classmethod
    def found(cls, nuisance: Nuisance, scoring: RowScoring, groups: np.ndarray | None = None) -> "Binnings":
        """Search for those that hurt one model most."""
        label, weights = scoring.label, scoring.weights
        bins = nuisance_bins(label, nuisance, groups)
        others, n_tried = BinningSearch(label, nuisance, bins).harmful(scoring.today, scoring.metric, weights)
        whole = Cells.of(label, bins, weights, groups, nuisance.name, nuisance.times)
        return cls(whole, others, 1 + n_tried, nuisance.inferred_name)

    def as_one_of(self, n_labels: int) -> "Binnings":
        """With Bonferroni's correction, so that the worst cases and tests of this many labels hold at once."""
        return replace(self, n_tried=self.n_tried * n_labels, tail=self.tail / n_labels)

    @cached_property
    def all(self) -> list[Cells]:
        """The whole nuisance's cells come first."""
        return [self.whole, *(self.whole.with_bins(bins, name) for name, bins in self.others.items())]

    @property
    def is_inferred(self) -> bool:
        """Whether the whole nuisance is the inferred groups."""
        return self.whole.nuisance_name == self.inferred_name

    @property
    def inferred_groups(self) -> Bins | None:
        """Their bins, if the nuisance or one of its columns was inferred."""
        if self.inferred_name is None:
            return None
        return self.whole.bins if self.is_inferred else self.others.get(self.inferred_name)

    def least_favourable(self, scores: np.ndarray, metric: Metric) -> tuple[Cells, Cells]:
        """The cells with the lowest bounded worst case for these row scores, and those with the lowest worst case.

        Tiny cells would always win the second by chance, so a binning that has them enters only by winning the first.
        """
        options = [cells for cells in self.all if cells.bins.kind != "finer"]
        if len(options) == 1:
            return self.whole, self.whole

        def bounded_score(cells: Cells) -> float:
            is_hard_to_name = cells.bins.kind in ("statistic", "pairs")
            return _bounded_score(cells, scores, metric) + is_hard_to_name * _PLAINER_BY * scores.std()

        def worst_case(cells: Cells) -> float:
            shares = metric.stratum_shares(cells.totals.sum(axis=1))
            return float(shift_to_lowest(cells, cells.means(scores), shares).row_weights @ scores)

        bounded = min(options, key=bounded_score)
        large = [
            cells
            for cells in options
            if cells in (self.whole, bounded)
            or (cells.bins.kind != "pairs" and cells.counts.min() >= FEWEST_ROWS_A_CELL)
        ]
        return bounded, min(large, key=worst_case)


@dataclass(frozen=True)
class BinningSearch:
    """Looks beyond `bins`, those of the whole nuisance. Each column is cut once, however many models are scored."""

    label: Label
    nuisance: Nuisance
    bins: Bins

    def harmful(self, scores: np.ndarray, metric: Metric, weights: np.ndarray) -> tuple[dict[str, Bins], int]:
        """The few binnings that hurt the rows' `scores` most, and the number that were searched."""
        if self.bins.kind == "levels":
            return {}, 0
        others = self._single | self._paired(scores) | self._finer
        kept = list(others)
        if len(kept) > _MOST_KEPT:  # so that a wide nuisance costs one pass over its columns
            whole = Cells.of(self.label, self.bins, weights)
            kept.sort(key=lambda name: _bounded_score(whole.with_bins(others[name], name), scores, metric))
            finer = [name for name in kept if others[name].kind == "finer"]
            kept = [name for name in kept if name not in finer][:_MOST_KEPT] + finer[:_MOST_FINER_KEPT]
        return {name: others[name] for name in kept}, count_tried(others)

    @cached_property
    def _strata(self) -> np.ndarray:
        return self.label.compact().strata()[0]

    @cached_property
    def _single(self) -> dict[str, Bins]:
        """Each column's own bins, since the joint ones miss a column that is not associated with the label today."""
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
    """The columns that a user could name, which leaves out the many descriptors of an image."""
    return [c for c in nuisance.columns if not c.describes or len(nuisance.columns) <= _MOST_KEPT]


def count_tried(others: dict[str, Bins]) -> int:
    """The number of binnings among which a worst case is chosen. Finer ranges only serve to find a weak cell."""
    return sum(bins.kind != "finer" for bins in others.values())


def _bounded_score(cells: Cells, scores: np.ndarray, metric: Metric) -> float:
    """The bounded worst case. It is always cross-fitted here, so that no binning looks worse by chance."""
    shares = metric.stratum_shares(cells.totals.sum(axis=1))
    return float(held_out_shift(cells, scores, shares).row_weights @ scores)
