"""Cells, the pairs of label and nuisance on which a model is scored, and the two worst cases over them.

The bounded worst case is the lowest score if no level of the nuisance grows past five times its share:

    Σ_y p(y) · min { Σ_z q(z) · score(y, z) : q(z) ≤ 5 p(z) }

The minimum fills q from the worst cell up. Cells that were ranked on their own rows would look worse than they
are, so each fifth of the rows is scored under the ranking of the other four. The figure is then a weighted mean.
"""

from dataclasses import dataclass, replace
from functools import cache, cached_property

import numpy as np

from .bins import MISSING, Bins
from .metric import Metric

FEWEST_ROWS_A_CELL = 10
MOST_GROWTH = 5
_WHOLE = 0.95  # of q: five ranges of a number never hold exactly a fifth each
_SHRINKING_ROWS = 20
_SURE = 2  # standard errors
_FOLDS, _PARTS, _MOST_REPEATS, _MOST_RANKED_CELLS = 5, 20, 20, 2_000_000


@dataclass(frozen=True)
class CellMeans:
    """Tables with a row for each stratum of the label and a column for each bin of the nuisance."""

    means: np.ndarray  # NaN in an empty cell
    totals: np.ndarray  # of the weights
    shares: np.ndarray  # of each stratum in the metric

    @property
    def today(self) -> float:
        return float(self.shares @ (np.nansum(self.means * self.totals, axis=1) / self.totals.sum(axis=1)))

    @property
    def worst_case(self) -> float:
        """Σ p(y) min over z: a shift can move each class to the bin that suits the model least."""
        return float(self.shares @ np.nanmin(self.means, axis=1))

    @property
    def worst_cell(self) -> float:
        return float(np.nanmin(self.means))


@dataclass(frozen=True)
class Shift:
    """A choice of q(z | y), and the weighted mean of the rows' scores under it."""

    value: float
    row_weights: np.ndarray  # with sum 1
    errors: np.ndarray  # each row's part in the value's sampling error
    mix: np.ndarray  # p(y) · q(z | y), with a row for each stratum
    mean_squares: np.ndarray  # of the mix, over the rankings


@dataclass(frozen=True)
class Cells:
    """Rows sorted into a table with a row for each stratum of the label and a column for each bin.

    Where a method takes `shares`, they are the strata's in the metric.
    """

    strata: np.ndarray  # numbered from 0, with none absent
    bins: Bins
    weights: np.ndarray
    parts: np.ndarray  # from `deal`

    @cached_property
    def shape(self) -> tuple[int, int]:
        return int(self.strata.max()) + 1, len(self.bins.names)

    @cached_property
    def places(self) -> np.ndarray:
        """Each row's place in the flattened table."""
        return self.strata * self.shape[1] + self.bins.codes

    @cached_property
    def counts(self) -> np.ndarray:
        return self.sums(None)

    @cached_property
    def prevalence(self) -> np.ndarray:
        """p(y | z), shrunk toward p(y) by two rows."""
        overall = self.counts.sum(axis=1, keepdims=True) / self.counts.sum()
        return (self.counts + 2 * overall) / (self.counts.sum(axis=0) + 2)

    @cached_property
    def totals(self) -> np.ndarray:
        return self.sums(self.weights)

    @cached_property
    def _to_rows(self) -> np.ndarray:
        """For each cell, the factor that turns weights into effective rows."""
        return self.totals / self.sums(np.square(self.weights)).clip(1e-300)

    @cached_property
    def lift(self) -> np.ndarray:
        """p(z | y) / p(z): above 1 where the class is usual."""
        totals = self.totals
        return totals * totals.sum() / totals.sum(axis=1, keepdims=True) / totals.sum(axis=0)

    def shifted(self, association: float) -> np.ndarray:
        """p_t(z | y) ∝ p(z) · [p(z | y) / p(z)]^t. Away from today, an empty cell counts as half a row."""
        lift, levels = self.lift, self.totals.sum(axis=0)
        if association < 1:
            expected = self.counts.sum(axis=1, keepdims=True) * levels / levels.sum()
            lift = np.where(self.counts > 0, lift, np.minimum(0.5 / expected, 1))
        mass = levels * lift**association
        return mass / mass.sum(axis=1, keepdims=True)

    def sums(self, values: np.ndarray | None) -> np.ndarray:
        return np.bincount(self.places, values, self.shape[0] * self.shape[1]).reshape(self.shape)

    def means(self, scores: np.ndarray) -> np.ndarray:
        """0 in an empty cell."""
        return self.sums(self.weights * scores) / self.totals.clip(1e-300)

    def row_weights(self, mix: np.ndarray) -> np.ndarray:
        """Under which each cell has its part of the `mix`."""
        return (mix / self.totals.clip(1e-300)).ravel()[self.places] * self.weights

    def cell_means(self, scores: np.ndarray, metric: Metric) -> CellMeans:
        """Without the strata that have no weight."""
        present = self.totals.sum(axis=1) > 0
        totals, sums = self.totals[present], self.sums(self.weights * scores)[present]
        shares = metric.stratum_shares(totals.sum(axis=1))
        return CellMeans(sums / np.where(totals > 0, totals, np.nan), totals, shares)

    @cached_property
    def caps(self) -> np.ndarray:
        """The most of a stratum that each bin can take."""
        shares = self.totals.sum(axis=0) / self.totals.sum()
        is_gap = np.array([name == MISSING for name in self.bins.names])
        if 0.5 < shares[is_gap].sum() < 1:
            # Rows without a recorded level still lie at some level, so the known ones are larger than they look.
            shares = np.where(is_gap, shares, shares / shares[~is_gap].sum())
        return np.minimum(MOST_GROWTH * shares, 1)

    @property
    def is_bound_idle(self) -> bool:
        """Whether every bin can take a whole stratum, so that this is the worst case itself."""
        return bool(self.caps[self.caps > 0].min() >= _WHOLE)

    def worst_shift(self, scores: np.ndarray, shares: np.ndarray) -> Shift:
        """The one that a report shows."""
        if not self.is_bound_idle:
            return self.held_out_shift(scores, shares)
        means = np.where(self.totals > 0, self.means(scores), np.inf)
        mix = shares[:, None] * (np.arange(self.shape[1]) == means.argmin(axis=1)[:, None])
        return self._shift(scores, shares, mix.ravel()[self.places], np.square(mix))

    def bounded_worst_case(self, means: CellMeans, shift: Shift) -> float:
        """The score under `worst_shift`. A poor ranking must not lift it above another shift within the bound."""
        within = [shift.value]
        for mix in map(self.shifted, (1, 0, -1)):
            if (mix <= self.caps * (1 + 1e-9)).all():
                within.append(replace(means, totals=mix * (self.counts > 0)).today)
        return max(min(within), means.worst_case)

    def held_out_shift(self, scores: np.ndarray, shares: np.ndarray) -> Shift:
        """One in which no row's score has helped to choose its own weight.

        The cells are ranked by score, unless ranking them by rarity is worse by two standard errors.
        """
        ranked = self._cross_ranked(scores, shares)
        if self.is_bound_idle:
            return ranked
        rare = self._by_rarity(scores, shares)
        error = float(np.linalg.norm(ranked.errors - rare.errors))
        return rare if rare.value < ranked.value - _SURE * error else ranked

    def _by_rarity(self, scores: np.ndarray, shares: np.ndarray) -> Shift:
        """Move each stratum to the levels where it is rarest, which is where a model that leans does worst.

        Among hundreds of small sites, no cell has the rows to be ranked by its score. Half the caps are used,
        so that the figure does not rest on the cells with a single row.
        """
        mix = fill(self.prevalence, self.caps / 2 * (self.counts > 0))
        mix *= shares[:, None] / mix.sum(axis=1, keepdims=True)
        return self._shift(scores, shares, mix.ravel()[self.places], np.square(mix))

    def _cross_ranked(self, scores: np.ndarray, shares: np.ndarray) -> Shift:
        weights, size = self.weights * self._to_rows.ravel()[self.places], self.totals.size
        in_parts = self.parts * size + self.places
        is_scored = _scored_parts(int(np.clip(_MOST_RANKED_CELLS // (_FOLDS * size), 1, _MOST_REPEATS)))
        sums, rows = (
            ((1 - is_scored) @ np.bincount(in_parts, values, _PARTS * size).reshape(_PARTS, size)).reshape(
                -1, *self.shape
            )
            for values in (weights * scores, weights)
        )
        of_stratum = sums.sum(axis=2, keepdims=True) / rows.sum(axis=2, keepdims=True).clip(1e-300)
        # By the cell's usual size: its size in one ranking would also tell how many rows are left to score.
        usual = rows.mean(axis=0)
        shrunk = (sums - rows * of_stratum) / rows.clip(1e-300) * usual / (usual + _SHRINKING_ROWS)
        mixes = fill(shrunk, self.caps * (self.totals > 0))
        mixes *= shares[:, None] / mixes.sum(axis=2, keepdims=True)
        by_part = is_scored.T @ mixes.reshape(len(mixes), size)
        # The trace of today's shares serves a stratum so small that no ranking chose any of its rows.
        row_mix = by_part.ravel()[in_parts] + 1e-9 * self.caps[self.bins.codes]
        return self._shift(scores, shares, row_mix, np.square(mixes).mean(axis=0))

    def _shift(
        self, scores: np.ndarray, shares: np.ndarray, row_mix: np.ndarray, mean_squares: np.ndarray
    ) -> Shift:
        weights = row_mix * self.weights / self.totals.ravel()[self.places]
        weights *= (shares / np.bincount(self.strata, weights))[self.strata]
        # In a tiny cell, a row's distance from the cell's own mean would hide its error.
        means, rows = self.means(scores), self.totals * self._to_rows
        of_stratum = (means * rows).sum(axis=1, keepdims=True) / rows.sum(axis=1, keepdims=True)
        centres = (rows * means + 2 * of_stratum) / (rows + 2)
        errors = weights * (scores - centres.ravel()[self.places])
        return Shift(float(weights @ scores), weights, errors, self.sums(weights), mean_squares)


def fill(scores: np.ndarray, caps: np.ndarray) -> np.ndarray:
    """The q ≤ caps with sum 1 that has the lowest mean score, along the last axis."""
    order = np.argsort(scores, axis=-1, kind="stable")
    room = np.take_along_axis(np.broadcast_to(caps, scores.shape), order, axis=-1)
    mix = np.empty(scores.shape)
    np.put_along_axis(mix, order, np.diff(np.minimum(room.cumsum(axis=-1), 1), prepend=0), axis=-1)
    return mix


def deal(units: np.ndarray) -> np.ndarray:
    """Each row's part, of which the folds are made. A unit is a row, or rows that depend on each other."""
    return (np.random.default_rng(0).permutation(units.max() + 1) % _PARTS)[units]


@cache
def _scored_parts(repeats: int) -> np.ndarray:
    """A row for each fold of each repeat, with a 1 for the parts that it scores. Repeats steady the figure."""
    folds = np.random.default_rng(0).permuted(np.tile(np.arange(_PARTS) % _FOLDS, (repeats, 1)), axis=1)
    return (folds[:, None, :] == np.arange(_FOLDS)[:, None]).reshape(-1, _PARTS).astype(float)
