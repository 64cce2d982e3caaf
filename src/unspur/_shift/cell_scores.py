"""One model's scores in the cells: its score today and in the worst cases, and the sampling error under any shift."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from . import small_cells
from .cells import FEWEST_ROWS_A_CELL, Cells
from .dependence import Dependence, file_order, of_errors
from .estimate import TAIL, limits
from .metric import Metric
from .ranking import RowScoring
from .shifts import Shift, shift_to, shift_to_lowest, worst_shift


@dataclass(frozen=True, eq=False)
class CellScores:
    """A metric that ranks has other row scores at each shift, so the constructors say which shift they are for.

    For a metric that is a mean over rows, they all give the same.
    """

    cells: Cells
    scoring: RowScoring
    rows: np.ndarray  # each row's score
    given_dependence: Dependence | None = None  # By default it is estimated from these scores.

    @classmethod
    def for_today(cls, cells: Cells, scoring: RowScoring) -> "CellScores":
        return cls(cells, scoring, scoring.today)

    @classmethod
    def for_each_cell(cls, cells: Cells, scoring: RowScoring) -> "CellScores":
        return cls(cells, scoring, scoring.in_cells())

    @classmethod
    def for_worst_case(cls, cells: Cells, scoring: RowScoring) -> "CellScores":
        return cls(cells, scoring, scoring.at_worst(cells))

    @classmethod
    def for_bounded_worst_case(cls, cells: Cells, scoring: RowScoring) -> "CellScores":
        if cells.bound_is_inactive:
            return cls.for_worst_case(cells, scoring)
        shares = scoring.metric.stratum_shares(cells.totals.sum(axis=1))
        return cls(
            cells, scoring, scoring.at_shift(lambda rows: worst_shift(cells, rows, shares).row_weights)
        )

    @property
    def metric(self) -> Metric:
        return self.scoring.metric

    # Point estimates

    @cached_property
    def shares(self) -> np.ndarray:
        """Each stratum's share in the metric."""
        return self.metric.stratum_shares(self.cells.totals.sum(axis=1))

    @cached_property
    def means(self) -> np.ndarray:
        """Each cell's mean score, or 0 if it is empty."""
        return self.cells.means(self.rows)

    def stratum_means(self, mixture: np.ndarray) -> np.ndarray:
        """Each stratum's score if its cells that have rows were in these proportions."""
        return np.average(self.means, axis=1, weights=mixture * self.cells.is_filled)

    @property
    def today(self) -> float:
        return float(self.shares @ self.stratum_means(self.cells.totals))

    @property
    def worst_case(self) -> float:
        """Σ_y p(y) · min_z score(y, z): a shift can move each stratum to the bin that suits the model least."""
        return float(self.shares @ self.means.min(axis=1, where=self.cells.is_filled, initial=np.inf))

    @property
    def worst_cell(self) -> float:
        return float(self.means[self.cells.is_filled].min())

    @cached_property
    def bounded_worst_case(self) -> float:
        """A noisy ranking of the cells must not lift it above a point of the shift curve that is within the bound."""
        curve = map(self.cells.at_association, (1, 0, -1))
        allowed = [
            self.shares @ self.stratum_means(q) for q in curve if (q <= self.cells.caps * (1 + 1e-9)).all()
        ]
        return float(max(min([self.under(self.bounded_shift), *allowed]), self.worst_case))

    def under(self, shift: Shift) -> float:
        return float(shift.row_weights @ self.rows)

    @cached_property
    def no_shift(self) -> Shift:
        return shift_to(self.cells, self.cells.totals, self.shares)

    @cached_property
    def worst_shift(self) -> Shift:
        return shift_to_lowest(self.cells, self.means, self.shares)

    @cached_property
    def bounded_shift(self) -> Shift:
        return worst_shift(self.cells, self.rows, self.shares)

    # Sampling error

    @cached_property
    def dependence(self) -> Dependence:
        """How the rows' errors are correlated, within groups and over time."""
        if self.given_dependence is not None:
            return self.given_dependence
        times = self.cells.times
        return self._dependence_along(file_order(self.rows, self.cells.codes) if times is None else times)

    @cached_property
    def without_drift(self) -> "CellScores":
        """The same with no correlation over time, for statements about the period that the rows cover."""
        return (
            replace(self, given_dependence=self._dependence_along(None))
            if self.dependence.is_serial
            else self
        )

    def _dependence_along(self, times: np.ndarray | None) -> Dependence:
        return of_errors(self.rows, self.cells.codes, self.cells.strata, self.cells.groups, times)

    @cached_property
    def sizes(self) -> np.ndarray:
        """Each cell's effective sample size. A few groups cannot show their correlation, so each counts as one row."""
        cells, sizes = self.cells, self.cells.effective_sizes(self.dependence)
        if cells.groups is None or cells.are_large_enough:
            return sizes
        of_groups = cells.effective_sizes(Dependence(cells.groups, correlation=1))
        return np.where(cells.units < FEWEST_ROWS_A_CELL, np.minimum(sizes, of_groups), sizes)

    @cached_property
    def variances(self) -> np.ndarray:
        """The sampling variance of each cell's mean."""
        return small_cells.sampling_variances(self.cells, self.rows, self.sizes)

    def cell_limits(self, tail: float) -> tuple[np.ndarray, np.ndarray]:
        """The lower and upper limits of each cell's score. They are not shrunk, so one bad cell stands out."""
        variances = self.means * (1 - self.means) / self.sizes if self.metric.is_share else self.variances
        return limits(self.metric, self.means, variances, self.sizes, tail, self.skewness)

    @cached_property
    def cell_intervals(self) -> tuple[np.ndarray, np.ndarray]:
        return self.cell_limits(TAIL)

    @cached_property
    def skewness(self) -> float:
        """That of a row's score about its cell's mean."""
        squares = np.square(self._residuals)
        return float(np.mean(squares * self._residuals) / (squares.mean() ** 1.5 + 1e-300))

    @cached_property
    def _residuals(self) -> np.ndarray:
        return small_cells.residuals(self.cells, self.rows)

    def influence(self, shift: Shift) -> np.ndarray:
        """Each row's contribution to the sampling error of the score under the shift, given the rows' labels."""
        return shift.row_weights * self._residuals

    def variance_from_labels(self, shift: Shift) -> float:
        """What drawing other labels would add to the variance. A loss rises with a rare class's share, for example."""
        cells, means = self.cells, self.stratum_means(shift.mixture)
        shortfall = self.metric.ceiling - self.shares @ means
        effects = self.scoring.label_effects + shortfall * self.scoring.scale_effects
        if not self.metric.has_equal_strata:
            effects = effects + means[cells.strata]
        if np.ndim(effects) == 0:
            return 0.0
        weights = cells.weights / cells.weights.sum()
        return Dependence(cells.groups).robust_variance(weights * (effects - weights @ effects))
