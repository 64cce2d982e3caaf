"""Each strength's score today and in the bounded worst case, estimated precisely enough to choose among them.

The report's estimate averages the rows of the worst cells, and on a thousand rows its noise is larger than the
differences between strengths. This one uses every row. It fits an additive model to a head's scores,

    score = f(label) + level effect + cell effect + cell spread · residual,

and then scores all the rows as if each lay in its stratum's worst fifth of the nuisance.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np
from scipy.special import ndtr

from .._data.label import Label
from .._data.task import as_scores, class_shares, log_probabilities
from .._nuisance.directions import residuals
from .._nuisance.weights import with_shares
from .._shift.bins import Bins
from .._shift.cells import MOST_GROWTH, Cells, deal
from .._shift.decision import mildest_within_noise, utility_weights
from .._shift.metric import ErrorMetric, Metric

# Estimates are shrunk as if by this many more rows; on natural tables, half or twice as many do about as well.
# Without the cells' effects and spreads, the rule picks too high a strength where one level is hard for every class.
_LEVEL_PRIOR_ROWS, _CELL_PRIOR_ROWS = 20, 50
# Noise is half a standard error, within limits in the metric's unit. Measured on natural and planted tables: a whole
# standard error, or no upper limit, gives up more of the worst case and does no less harm. The lower limit covers the
# optimism of judging a head on the rows that it was fitted to, and so falls in proportion beyond this many rows.
_STANDARD_ERRORS, _LEAST_NOISE, _MOST_NOISE, _ROWS_FOR_LESS_NOISE = 0.5, 0.004, 0.01, 3000
_KERNEL_WIDTH = 0.7  # in standard deviations of the margin; 0.4 and 1 do about as well
_SAMPLED_ROWS, _JACKKNIFE_PARTS = 2000, 10


@dataclass(frozen=True)
class SelectionRows:
    """The held-out rows on which the strength is chosen."""

    label: Label
    bins: Bins
    covariates: np.ndarray  # of the nuisance, on which the level effects are first regressed
    weights: np.ndarray  # today's, on a scale where an independent row counts as 1
    independent_weights: np.ndarray  # They give the shares of the levels, and those of the strata.
    groups: np.ndarray
    metric: Metric
    prior: np.ndarray | None  # of the classes, where the model will be used

    def choose(self, path: Sequence[np.ndarray]) -> tuple[int, bool]:
        """The position of the chosen scores in `path`, and whether any beats a constant in the worst case."""
        estimates, unit = (
            self._today_and_worst(path, self.weights),
            self.metric.unit(self.label, self.weights),
        )

        @cache
        def replicates(at: int) -> np.ndarray:
            """Jackknife replicates of a head's estimates. Adding 1e-9 keeps every stratum's weight above zero."""
            parts = self._cells.parts % _JACKKNIFE_PARTS
            kept = (self.weights * ((parts != part) + 1e-9) for part in range(_JACKKNIFE_PARTS))
            return np.vstack([self._today_and_worst([path[at]], weights) for weights in kept])

        constant = self.metric.baseline(self.label, self._metric_weights(self.weights))
        # Noise in the effects can only lower these worst cases, so a lead over a constant needs no further margin.
        blend = utility_weights(estimates[:, 1], constant, unit, lambda _: 0)

        def noise(best: int, milder: int) -> float:
            least = _LEAST_NOISE * unit * min(1, _ROWS_FOR_LESS_NOISE / self.weights.sum())
            if not least < (estimates[best] - estimates[milder]) @ blend <= _MOST_NOISE * unit:
                return float(least)  # The limits alone decide, so the jackknife is not needed.
            error = np.sqrt(_JACKKNIFE_PARTS - 1) * np.std((replicates(best) - replicates(milder)) @ blend)
            return float(max(_STANDARD_ERRORS * error, least))

        return mildest_within_noise(estimates @ blend, noise), bool(blend[1])

    @cached_property
    def _strata(self) -> np.ndarray:
        return self.label.compact().strata()[0]

    @cached_property
    def _cells(self) -> Cells:
        parts = deal(np.unique(self.groups, return_inverse=True)[1])
        return Cells(self._strata, self.bins, self.weights, parts)

    @cached_property
    def _sample(self) -> np.ndarray:
        """A systematic sample of rows, in which each level has its share."""
        order = np.argsort(self.bins.codes, kind="stable")
        ends = self.independent_weights[order].cumsum()
        return order[np.searchsorted(ends, (np.arange(_SAMPLED_ROWS) + 0.5) / _SAMPLED_ROWS * ends[-1])]

    def _today_and_worst(self, path: Sequence[np.ndarray], weights: np.ndarray) -> np.ndarray:
        """Today's score and the bounded worst case, with a row for each head."""
        label = self.label.compact()
        design, scored = residuals(self.covariates, label, weights), self._metric_weights(weights)
        shrinkage = weights.sum() / (weights.sum() + _LEVEL_PRIOR_ROWS * design.shape[1])
        regression = shrinkage * np.linalg.pinv((design.T * weights) @ design, 1e-10) @ (design.T * weights)
        estimates = []
        for scores in path:
            left = residuals(scores, label, weights)
            slopes = regression @ left
            moved = self._at_worst(scores, self.covariates @ slopes, left - design @ slopes, weights)
            estimates.append((self._value(scores, scored), self._value(moved, scored)))
        return np.array(estimates)

    def _at_worst(
        self, scores: np.ndarray, linear: np.ndarray, left: np.ndarray, weights: np.ndarray
    ) -> np.ndarray:
        """The scores with each row moved to a random place in its stratum's worst fifth of the nuisance.

        `linear` is the part of them that the covariates explain, and `left` is what those and the label leave.
        """
        strata, codes, task = self._strata, self.bins.codes, self.label.task
        counts, sums = self._cell_sums(weights), self._cell_sums(weights[:, None] * left)
        of_level = sums.sum(axis=0) / (counts.sum(axis=0) + _LEVEL_PRIOR_ROWS)[:, None]
        variances = np.square(left - of_level[codes]).mean(axis=1)
        pooled = (np.bincount(strata, weights * variances) / counts.sum(axis=1))[:, None] + 1e-24
        of_cell = of_level + self._shrunken(sums - counts[:, :, None] * of_level, counts, pooled)
        residual = left - of_cell[strata, codes]
        excess = self._cell_sums(weights * (np.square(residual).mean(axis=1) - pooled[strata, 0]))
        spreads = np.sqrt(pooled + self._shrunken(excess[:, :, None], counts, 2 * pooled**2)[:, :, 0]) + 1e-12

        moved, levels = scores - linear - left, codes[self._sample]
        for stratum, spread in enumerate(spreads[:, levels]):
            own = np.flatnonzero(strata == stratum)
            effects, labels = linear[self._sample] + of_cell[stratum, levels], self.label.values[own]
            typical = np.full(len(levels), labels[0] if task.has_classes else labels.mean())
            margins = task.margins(moved[own].mean(axis=0) + effects, typical)
            performance = margins / spread if task.has_classes else -np.hypot(margins, spread)
            draws = np.random.default_rng(0).integers(len(levels) // MOST_GROWTH, size=len(own))
            places = np.argsort(performance, kind="stable")[draws]
            ratios = spread[places] / spreads[stratum, codes[own]]
            moved[own] += effects[places] + ratios[:, None] * residual[own]
        return moved

    def _shrunken(self, sums: np.ndarray, counts: np.ndarray, variances: np.ndarray) -> np.ndarray:
        """The cells' means of some deviation, shrunk toward 0."""
        means = sums / (counts + _CELL_PRIOR_ROWS)[:, :, None]
        if self.bins.kind == "levels":
            return means
        # A stratum's far ranges are nearly empty, and their noise would hide the gain of the last strengths: half a
        # point of R² in the paper's regression. So James and Stein's factor removes what chance explains. Among
        # levels it does harm, since many ordinary cells then hide the one that is really hard.
        chi_squared = np.sum(np.square(sums).mean(axis=2) / (counts.clip(1) * variances))
        freedom = max(np.count_nonzero(counts >= 1) - len(counts), 1)
        return max(1 - freedom / (chi_squared + 1e-12), 0) * means

    def _cell_sums(self, values: np.ndarray) -> np.ndarray:
        """A table by stratum and bin, with a third axis if `values` has several columns."""
        return np.apply_along_axis(self._cells.sums, 0, values)

    def _metric_weights(self, weights: np.ndarray) -> np.ndarray:
        """The weights, rescaled so that each stratum has the share that it has in the metric."""
        strata = self._strata
        if self.prior is None or self.metric.divides_by_prior:
            shares = class_shares(strata, self.independent_weights, strata.max() + 1)
        else:
            shares = self.prior[np.unique(self.label.values)]
        return with_shares(weights, strata, shares)

    def _value(self, scores: np.ndarray, weights: np.ndarray) -> float:
        label, metric = self.label, self.metric
        if isinstance(metric, ErrorMetric):
            return metric.ceiling - float(
                np.average(metric.losses(label, scores[:, 0], weights), None, weights)
            )
        if not metric.is_share:
            return metric.value(label, label.task.predictions(scores, self.prior), weights, self.prior)
        if not metric.divides_by_prior and self.prior is not None:
            scores = as_scores(log_probabilities(scores) + np.log(self.prior))
        return float(np.average(smooth_scores(scores, label), weights=weights))


def smooth_scores(scores: np.ndarray, label: Label) -> np.ndarray:
    """Each row's part of the accuracy, or of R².

    The step from wrong to right is smoothed, or the few rows that cross the threshold between two strengths would
    decide. The margins are first drawn toward their class's mean, so that the kernel does not add to their variance.
    """
    margins = label.task.margins(scores, label.values)
    if not label.task.has_classes:
        return 1 - np.square(margins) / (label.values.var() or 1)

    def class_means(values: np.ndarray) -> np.ndarray:
        return (np.bincount(label.values, values) / np.bincount(label.values).clip(1))[label.values]

    centres = class_means(margins)
    width = _KERNEL_WIDTH * np.sqrt(class_means(np.square(margins - centres))) + 1e-12
    return ndtr((centres + np.sqrt(1 - _KERNEL_WIDTH**2) * (margins - centres)) / width)
