"""Choose the strength, from each candidate's score today and in the bounded worst case.

The report's estimate of the worst case averages the rows of the worst cells. On a thousand rows its sampling error is
larger than the differences between strengths. This estimate uses every row. It fits an additive model to the scores,

    score = f(label) + slope · covariates + level effect + cell effect + cell spread · residual,

and then scores all the rows as if each lay in its stratum's worst fifth of the nuisance.

Every term is needed. Without the slope, the paper's Gaussian regression loses 13 points of R² after the shift. The last
two describe a level that is hard for every class, which no strength can mend: in a simulation of 3,000 rows, the model
gave up 4 points today without the cell effects where one site's signal was weak, and 3 without the spreads where one
site was noisy.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import ndtr

from .._data.label import Label
from .._data.task import as_scores, class_shares, log_probabilities
from .._nuisance.weights import with_shares
from .._shift.cells import MOST_GROWTH, Cells
from .._shift.decision import LEAST_MARGIN, mildest_within_noise, utility_weights
from .._shift.metric import ErrorMetric, Metric
from .._shift.small_cells import shrunk

# Each effect and spread is shrunk toward none by this many prior rows. On natural tables, 20 or 30 do about as well.
_PRIOR_ROWS = 50
# Utilities within this / √n count as equal. On natural tables of 1,000 and 3,000 rows, values from 0.15 to 0.25 choose
# as well as a jackknife estimate of the sampling error does, to within 0.1 points.
_TOLERANCE = 0.2
_KERNEL_WIDTH = 0.7  # in standard deviations of the margin; 0.4 and 1 do about as well
_SAMPLED_ROWS = 2000  # that stand for the distribution of the nuisance


@dataclass(frozen=True)
class SelectionRows:
    """The held-out rows on which the strength is chosen."""

    cells: Cells
    covariates: np.ndarray  # a few numbers that summarise each row's nuisance
    weights: np.ndarray  # today's, on a scale where an independent row counts as 1
    independent_weights: np.ndarray  # under which the label and the nuisance are independent
    metric: Metric
    prior: np.ndarray | None  # of the classes, where the model will be used

    def choose(self, path: Sequence[np.ndarray]) -> tuple[int, bool]:
        """The position of the chosen scores in `path`, and whether any beats a constant in the worst case."""
        estimates = np.array([(self._value(each), self._value(self._at_worst(each))) for each in path])
        unit = self.metric.unit(self.cells.label, self.weights)
        constant = self.metric.baseline(self.cells.label, self._metric_weights)
        # Noise in the effects can only lower these worst cases, so a lead over a constant needs no margin of error.
        today_and_worst = utility_weights(estimates[:, 1], constant, unit, lambda _: 0)
        tolerance = unit * min(_TOLERANCE / np.sqrt(self.weights.sum()), LEAST_MARGIN)
        chosen = mildest_within_noise(estimates @ today_and_worst, lambda *_: tolerance)
        return chosen, bool(today_and_worst[1])

    def _at_worst(self, scores: np.ndarray) -> np.ndarray:
        """The scores with each row moved to a random place in its stratum's worst fifth of the nuisance."""
        label, strata, levels = self.cells.label, self.cells.strata, self.cells.bins.codes
        task = label.task
        linear, remainder = self._regress_on_covariates(scores)
        effects, spreads, noise = self._effects_and_spreads(remainder)

        moved, sampled_levels = scores - linear - remainder, levels[self._sample]
        for stratum in range(len(spreads)):
            rows = np.flatnonzero(strata == stratum)
            # Rank the sampled values of the nuisance by how well a typical row of this stratum would do there.
            effect = linear[self._sample] + effects[stratum, sampled_levels]
            spread = spreads[stratum, sampled_levels]
            performance = task.expected_performance(
                moved[rows].mean(axis=0) + effect, spread, label.values[rows]
            )

            ranks = np.random.default_rng(0).integers(_SAMPLED_ROWS // MOST_GROWTH, size=len(rows))
            worst = np.argsort(performance, kind="stable")[ranks]
            rescaling = spread[worst] / spreads[stratum, levels[rows]]
            moved[rows] += effect[worst] + rescaling[:, None] * noise[rows]
        return moved

    def _regress_on_covariates(self, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The part of the scores that the covariates explain, and the part that neither they nor the label do."""
        design, pseudoinverse = self._regression
        given_label = self.cells.label.residuals(scores, self.weights)
        slopes = pseudoinverse @ given_label
        return self.covariates @ slopes, given_label - design @ slopes

    def _effects_and_spreads(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each cell's mean and standard deviation, by stratum and bin, and each row's residual from its cell's mean.

        A cell's mean is shrunk toward its level's, that toward 0, and a cell's variance toward its stratum's.
        """
        strata, levels, weights = self.cells.strata, self.cells.bins.codes, self.weights
        sizes = self.cells.sums(weights)[:, :, None]
        sums = np.apply_along_axis(self.cells.sums, 0, weights[:, None] * values)
        level_means = shrunk(sums.sum(axis=0), sizes.sum(axis=0), 0, _PRIOR_ROWS)

        def sums_of_squares(deviations: np.ndarray) -> np.ndarray:
            return self.cells.sums(weights * np.square(deviations).mean(axis=1))[:, :, None]

        pooled = sums_of_squares(values - level_means[levels]).sum(axis=1) / sizes.sum(axis=1)
        pooled = pooled[:, None] + 1e-24
        cell_means = self._shrunk_cells(sums, sizes, level_means, pooled)
        noise = values - cell_means[strata, levels]
        variances = self._shrunk_cells(sums_of_squares(noise), sizes, pooled, 2 * pooled**2)
        return cell_means, np.sqrt(variances[:, :, 0]) + 1e-12, noise

    def _shrunk_cells(
        self, sums: np.ndarray, sizes: np.ndarray, centres: np.ndarray, row_variances: np.ndarray
    ) -> np.ndarray:
        """The cells' means, shrunk toward the centres.

        A stratum's far ranges of a numeric nuisance are nearly empty, so James and Stein's factor also removes what
        chance explains. Without it, the paper's Gaussian regression loses 0.6 points of R² after the shift. Among
        levels it does harm, since many ordinary cells then hide the one that is really hard.
        """
        means = shrunk(sums, sizes, centres, _PRIOR_ROWS)
        if self.cells.bins.kind == "levels":
            return means
        chi_squared = (np.square(sums - sizes * centres) / (sizes.clip(1) * row_variances)).mean(axis=2).sum()
        freedom = max(np.count_nonzero(sizes >= 1) - len(sizes), 1)
        return centres + max(1 - freedom / (chi_squared + 1e-12), 0) * (means - centres)

    def _value(self, scores: np.ndarray) -> float:
        """The metric for these scores."""
        label, metric, weights = self.cells.label, self.metric, self._metric_weights
        if isinstance(metric, ErrorMetric):
            losses = metric.losses(label, scores[:, 0], weights)
            return metric.ceiling - float(np.average(losses, weights=weights))
        if not metric.is_share:
            return metric.value(label, label.task.predictions(scores, self.prior), weights, self.prior)
        if not metric.divides_by_prior and self.prior is not None:
            scores = as_scores(log_probabilities(scores) + np.log(self.prior))
        return float(np.average(smooth_scores(scores, label), weights=weights))

    @cached_property
    def _regression(self) -> tuple[np.ndarray, np.ndarray]:
        """The covariates given the label, and the matrix that gives their weighted least-squares slopes."""
        design = self.cells.label.residuals(self.covariates, self.weights)
        weighted = design.T * self.weights
        return design, np.linalg.pinv(weighted @ design, 1e-10) @ weighted

    @cached_property
    def _sample(self) -> np.ndarray:
        """A systematic sample of rows, in which each level has its share."""
        order = np.argsort(self.cells.bins.codes, kind="stable")
        ends = self.independent_weights[order].cumsum()
        return order[np.searchsorted(ends, (np.arange(_SAMPLED_ROWS) + 0.5) / _SAMPLED_ROWS * ends[-1])]

    @cached_property
    def _metric_weights(self) -> np.ndarray:
        """Today's weights, rescaled so that each stratum has the share that it has in the metric."""
        strata = self.cells.strata
        if self.prior is None or self.metric.divides_by_prior:
            shares = class_shares(strata, self.independent_weights, strata.max() + 1)
        else:
            shares = self.prior[np.unique(self.cells.label.values)]
        return with_shares(self.weights, strata, shares)


def smooth_scores(scores: np.ndarray, label: Label) -> np.ndarray:
    """Each row's contribution to the accuracy, or to R².

    The step from wrong to right is smoothed with a Gaussian kernel. Otherwise the few rows that cross the threshold
    between two strengths would decide. The margins are first shrunk toward their class's mean, so that the kernel
    does not add to their variance.
    """
    margins = label.task.margins(scores, label.values)
    if not label.task.has_classes:
        return 1 - np.square(margins) / (label.values.var() or 1)

    def class_means(values: np.ndarray) -> np.ndarray:
        return (np.bincount(label.values, values) / np.bincount(label.values).clip(1))[label.values]

    centres = class_means(margins)
    width = _KERNEL_WIDTH * np.sqrt(class_means(np.square(margins - centres))) + 1e-12
    return ndtr((centres + np.sqrt(1 - _KERNEL_WIDTH**2) * (margins - centres)) / width)
