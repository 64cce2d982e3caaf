"""The held-out rows sorted into cells, and one model's mean score in each."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from .._data.label import Label
from .bins import Bins, compact
from .cells import FEWEST_ROWS_A_CELL, Cells, Shift, deal
from .dependence import (
    Dependence,
    by_cluster,
    column_squares,
    file_order,
    groups_in_cells,
    groups_that_count,
    of_errors,
)
from .ranking import RowScoring

_FEWEST_GROUPS_FOR_A_VARIANCE = 10
_FEWEST_ROWS_EXPECTED = 3  # in a cell, for its being empty to mean something
_SKEW_TERM = 0.65  # (2z² + 1) / 6z
_PSEUDO_ROWS = 3.0  # about z², as in Agresti and Coull's interval


@dataclass(frozen=True, eq=False)
class Crosstab:
    """The audited rows by label and by one binning of the nuisance. All models in a report share it."""

    label: Label
    nuisance_name: str
    bins: Bins
    given_groups: np.ndarray | None  # numbered from 0; None if every row stands alone
    weights: np.ndarray
    alone: dict[str, Bins]  # binnings of single nuisance columns, which may hurt more than `bins`
    n_tried: int = 1  # binnings, of which those are the most harmful
    times: np.ndarray | None = None  # without them, the rows' own order stands for time
    inferred_name: str | None = None  # the nuisance's column that was inferred, if any

    @classmethod
    def of(
        cls,
        label: Label,
        nuisance_name: str,
        bins: Bins,
        groups: np.ndarray,
        weights: np.ndarray,
        alone: dict[str, Bins],
        n_tried: int = 1,
        times: np.ndarray | None = None,
        inferred_name: str | None = None,
    ) -> "Crosstab":
        given = np.unique(groups, return_inverse=True)[1] if np.bincount(groups).max() > 1 else None
        return cls(label, nuisance_name, compact(bins), given, weights, alone, n_tried, times, inferred_name)

    @property
    def is_inferred(self) -> bool:
        """Whether the bins are the inferred groups alone."""
        return self.nuisance_name == self.inferred_name

    @cached_property
    def groups(self) -> np.ndarray | None:
        return None if self.given_groups is None else groups_that_count(self.given_groups, self.bins.codes)

    @property
    def n_groups(self) -> int | None:
        """None also where a few duplicate rows are all that was grouped."""
        groups = self.given_groups
        return None if groups is None or groups.max() > 0.98 * len(groups) else int(groups.max() + 1)

    @cached_property
    def binnings(self) -> "dict[str, Crosstab]":
        """This crosstab, and then the others."""
        others = {name: replace(self, nuisance_name=name, bins=bins) for name, bins in self.alone.items()}
        return {self.nuisance_name: self} | others

    @cached_property
    def strata(self) -> tuple[np.ndarray, list[str]]:
        return self.label.compact().strata()

    @cached_property
    def cells(self) -> Cells:
        units = np.arange(len(self.label)) if self.groups is None else self.groups
        return Cells(self.strata[0], self.bins, self.weights, deal(units))

    @property
    def places(self) -> np.ndarray:
        return self.cells.places

    @property
    def counts(self) -> np.ndarray:
        return self.cells.counts

    @property
    def totals(self) -> np.ndarray:
        return self.cells.totals

    @cached_property
    def independent_weights(self) -> np.ndarray:
        """Row weights under which the bins say nothing of the label, as far as empty cells allow."""
        reached = (self.totals > 0) @ (self.totals.sum(axis=0) / self.totals.sum())
        return self.weights / self.cells.lift.ravel()[self.places] / reached[self.strata[0]]

    @cached_property
    def units(self) -> np.ndarray:
        """How many rows or groups each cell has."""
        return self.counts if self.groups is None else self.count_in_cells(self.groups)

    @cached_property
    def stratum_units(self) -> np.ndarray:
        return (
            self.counts.sum(axis=1) if self.groups is None else groups_in_cells(self.strata[0], self.groups)
        )

    @property
    def gives_a_figure(self) -> bool:
        return bool(self.units.min() >= FEWEST_ROWS_A_CELL)

    def sizes(self, dependence: Dependence) -> np.ndarray:
        return dependence.cell_sizes(self.weights, self.places, self.counts.size).reshape(self.counts.shape)

    def count_in_cells(self, clusters: np.ndarray) -> np.ndarray:
        return groups_in_cells(self.places, clusters, self.counts.size).reshape(self.counts.shape)

    @cached_property
    def coarser(self) -> "Crosstab | None":
        """Each class's usual bins against all its others: a question that many tiny cells can still answer."""
        lift = self.cells.lift
        is_rare = lift < 1
        if self.bins.kind in ("ranges", "statistic"):
            # Ranges have an order, so go only as far in from a class's rarest as it takes to find rows.
            rarer = np.einsum("yab,yb->ya", lift[:, None, :] < lift[:, :, None], self.units)
            is_rare &= rarer < 2 * FEWEST_ROWS_A_CELL
        is_unusual = is_rare.ravel()[self.places]
        if self.gives_a_figure or len(self.bins.names) <= 2 or not is_unusual.any():
            return None
        return replace(self, bins=Bins(is_unusual.astype(int), ("usual", "other"), "levels"))


class CellStats:
    """One model's scores on a crosstab, with their sampling variances."""

    def __init__(
        self,
        crosstab: Crosstab,
        scoring: RowScoring,
        row_scores: np.ndarray,
        allows_drift: bool = True,
        dependence: Dependence | None = None,
    ) -> None:
        """`row_scores` are those of the `scoring` at some shift. The `dependence` is found unless it is given."""
        self.crosstab, self.rows, self.metric = crosstab, row_scores, scoring.metric
        self._scoring, self._allows_drift, self._dependence = scoring, allows_drift, dependence
        self.cell_means = crosstab.cells.cell_means(row_scores, self.metric)
        self.filled = crosstab.counts > 0
        self.means = np.nan_to_num(self.cell_means.means)
        self._deviations = row_scores - self.means.ravel()[crosstab.places]
        self._row_shares = crosstab.weights / crosstab.totals.ravel()[crosstab.places]

    @cached_property
    def shift(self) -> Shift:
        """That of the bounded worst case."""
        return self.crosstab.cells.worst_shift(self.rows, self.cell_means.shares)

    def ranked_at_other_times(self) -> float:
        """The bounded worst case, with no run of neighbouring rows helping to rank its own cell."""
        assert self.dependence.clusters is not None
        cells = replace(self.crosstab.cells, parts=deal(self.dependence.clusters))
        return cells.worst_shift(self.rows, self.cell_means.shares).value

    @cached_property
    def without_drift(self) -> "CellStats":
        """As if the rows had no order: what is sure of the period that they cover."""
        return (
            CellStats(self.crosstab, self._scoring, self.rows, False) if self.dependence.is_serial else self
        )

    @cached_property
    def dependence(self) -> Dependence:
        if self._dependence is not None:
            return self._dependence
        crosstab, order = self.crosstab, None
        if self._allows_drift:
            order = file_order(self.rows, crosstab.places) if crosstab.times is None else crosstab.times
        return of_errors(self.rows, crosstab.places, crosstab.strata[0], crosstab.groups, order)

    @cached_property
    def is_unknown(self) -> np.ndarray:
        """The empty cells, but for those of levels so small that chance alone leaves them empty."""
        crosstab = self.crosstab
        expected = crosstab.units.sum(axis=0) * crosstab.stratum_units[:, None] / crosstab.stratum_units.sum()
        by_chance = np.exp(-expected).sum(axis=1, keepdims=True)
        are_too_many = (~self.filled).sum(axis=1, keepdims=True) > 2 * by_chance + 3
        return ~self.filled & ((expected >= _FEWEST_ROWS_EXPECTED) | are_too_many)

    @cached_property
    def lowest(self) -> np.ndarray:
        """For each stratum, how bad a cell without rows is taken to be. A loss has no floor, so the mean of the
        stratum's worst twentieth stands in."""
        if self.metric.is_share:
            return np.zeros(len(self.means))
        own = (self.rows[self.crosstab.strata[0] == stratum] for stratum in range(len(self.means)))
        return np.array([rows[rows <= np.quantile(rows, 0.05)].mean() for rows in own])

    @cached_property
    def within(self) -> np.ndarray:
        """For each stratum, the variance of a row's score about its cell's true one."""
        counts = self.crosstab.counts
        squares = self.crosstab.cells.sums(np.square(self._deviations)).sum(axis=1)
        prior = 0.25 if self.metric.is_share else np.var(self.rows)
        return (squares + prior) / ((counts - 1).clip(0).sum(axis=1) + 1)

    @cached_property
    def _spread(self) -> np.ndarray:
        return self.crosstab.cells.sums(self._row_shares * self._deviations**2)

    @cached_property
    def errors(self) -> sparse.csr_matrix:
        """Each cluster's part in each cell's error."""
        return self.errors_in(self.dependence.clusters)

    def errors_in(self, clusters: np.ndarray | None) -> sparse.csr_matrix:
        clusters = np.arange(len(self.rows)) if clusters is None else clusters
        return by_cluster(
            self._row_shares * self._deviations, clusters, self.crosstab.places, self.means.size
        )

    @cached_property
    def sizes(self) -> np.ndarray:
        """Each cell's effective rows: between the number of clusters, if their rows agree, and that of rows."""
        crosstab, clusters = self.crosstab, self.dependence.clusters
        of_rows = crosstab.sizes(Dependence())
        if clusters is None:
            return of_rows
        units = crosstab.count_in_cells(clusters)
        clustered = column_squares(self.errors).reshape(units.shape) * units / np.maximum(units - 1, 1)
        is_measured = (units >= _FEWEST_GROUPS_FOR_A_VARIANCE) & (clustered > 1e-15)
        measured = np.maximum(
            self._spread / np.where(is_measured, clustered, 1), crosstab.sizes(Dependence(clusters, 1))
        )
        found = np.where(is_measured, measured, crosstab.sizes(Dependence(crosstab.groups, 1)))
        # The clusters' own sums miss the error of one that is so large that it sets its cell's mean.
        return np.minimum(found, crosstab.sizes(self.dependence))

    # A few pseudo-rows keep a tiny or a perfect cell from looking certain.

    @cached_property
    def centres(self) -> np.ndarray:
        if not self.metric.is_share:
            return self.means
        return (self.sizes * self.means + _PSEUDO_ROWS / 2) / (self.sizes + _PSEUDO_ROWS)

    @cached_property
    def variances(self) -> np.ndarray:
        size = self.sizes
        if self.metric.is_share:
            return self.centres * (1 - self.centres) / (size + _PSEUDO_ROWS)
        variances = (
            (size * self._spread + _PSEUDO_ROWS * np.var(self.rows)) / (size - 1 + _PSEUDO_ROWS) / size
        )
        # Losses are skewed, so a sample that misses the large ones looks both better and surer than it is.
        # This is the first Cornish–Fisher term for a studentised mean, as a factor on the standard error.
        skew = abs(np.mean(self._deviations**3)) / (np.mean(self._deviations**2) ** 1.5 + 1e-300)
        return variances * np.square(1 + np.minimum(_SKEW_TERM * skew / np.sqrt(size), 1))

    def variance_by_labels(self, mix: np.ndarray) -> float:
        """What other labels would change in the score under a `mix`: a loss rises with a rare class's share."""
        crosstab, scoring = self.crosstab, self._scoring
        mix = mix * self.filled
        means = (mix * self.means).sum(axis=1) / mix.sum(axis=1)
        shortfall = self.metric.ceiling - self.cell_means.shares @ means
        effects = scoring.label_effects + shortfall * scoring.scale_effects
        if not self.metric.has_equal_strata:
            effects = effects + means[crosstab.strata[0]]
        if np.ndim(effects) == 0:
            return 0.0
        weights = crosstab.weights / crosstab.weights.sum()
        errors = weights * (effects - weights @ effects)
        errors = errors if crosstab.groups is None else np.bincount(crosstab.groups, errors)
        return float(errors @ errors)

    def inflation(self, mix: np.ndarray) -> float:
        """How much the variance of Σ mix · means grows because clusters span several cells."""
        if self.dependence.clusters is None:
            return 1.0
        apart = np.square(mix.ravel()) @ column_squares(self.errors)
        return max(1.0, float(np.square(self.errors @ mix.ravel()).sum() / apart)) if apart > 1e-15 else 1.0

    def correlations(self, other: "CellStats") -> np.ndarray:
        """Of each cell's error with the other model's."""
        ours, theirs = (stats.errors_in(self.crosstab.groups) for stats in (self, other))
        products = np.asarray(ours.multiply(theirs).sum(axis=0)).ravel()
        scale = np.sqrt(column_squares(ours) * column_squares(theirs))
        return (products / np.where(scale > 0, scale, 1)).clip(-1, 1).reshape(self.means.shape)
