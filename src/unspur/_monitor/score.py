"""A model's score on a batch: Σ π(y, z) · score(y, z) at the estimated shares π, combined with any labels."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy.spatial import KDTree
from scipy.special import ndtri

from .._data.label import Label
from .._render.monitor_summary import LabelledScore, Verdict
from .._shift.dependence import Dependence
from .._shift.estimate import Estimate, Z
from .._shift.metric import ErrorMetric, Metric
from .._shift.ranking import row_scoring
from .._shift.small_cells import shrunk
from .batch import MIN_ROWS, Finding
from .monitor import Monitor
from .shares import Shares
from .stored.cells import cell_means
from .stored.mixture import Mixture
from .stored.ranges import ALARM_LEVEL

_PSEUDO_ROWS = 2  # A few labels that are all predicted correctly would otherwise have no variance.
_MAX_FOLD_NOISE = 0.75  # as a share of the variance within a cell
# Within a known bin, the same scores decide both the prevalence and each cell's accuracy, so their errors add up.
# Without this correlation, the intervals of plain models covered 7 points less often.
_CORRELATION = 0.5


class _Mixed(NamedTuple):
    """The score at a table of shares, and for each cell what the delta method needs."""

    value: float
    slopes: np.ndarray  # the score's derivative by the cell's share
    weights: np.ndarray  # the cell's weight in the metric
    variances: np.ndarray  # of one row's score


@dataclass(frozen=True)
class ScoreEstimator:
    """Its rows are the model's held-out ones, followed by draws from the Gaussians, which fill in small cells."""

    mixture: Mixture
    metric: Metric
    label: Label
    predictions: np.ndarray
    cells: np.ndarray
    sample_weight: np.ndarray  # of the held-out rows alone
    today: float  # the held-out score
    held_out: np.ndarray  # the predictions that give it, which still have the noise of single folds

    @classmethod
    def of(
        cls, monitor: Monitor, metric: Metric, label: Label, features: Any, other_model: np.ndarray | None
    ) -> "ScoreEstimator":
        """`features` are some new rows. `other_model` has the predictions of the held-out rows, if it is not ours."""
        mixture = monitor.mixture
        held_out, weights = monitor.fit.held_out.scores, monitor.fit.held_out.sample_weight
        drawn, drawn_cells = mixture.draws()
        drawn_labels = drawn_cells // len(mixture.bins.names) if label.task.has_classes else drawn[:, -1]
        both = label.of_other_rows(np.append(label.values, drawn_labels))
        cells = np.append(monitor.held_out_cells, drawn_cells)
        scores = np.vstack([held_out, monitor.scores(drawn[:, : mixture.gaussians.width])])
        if other_model is None:
            own = monitor.predictions(held_out, metric)
            if not monitor.has_reference:
                scores = _without_fold_noise(scores, cells, both, monitor.fold_scores(features))
            predictions = monitor.predictions(scores, metric)
        else:
            own, predictions = other_model, _extended(other_model, scores, label)
        return cls(mixture, metric, both, predictions, cells, weights, metric.value(label, own, weights), own)

    @property
    def predicts_one_class(self) -> bool:
        return self.metric.is_share and not np.ptp(self.predictions[: len(self.sample_weight)])

    def estimate(
        self, finding: Finding, is_familiar: bool
    ) -> tuple[Verdict, Estimate | None, LabelledScore | None]:
        """The verdict, the estimate, and what the labels alone give. Unfamiliar rows need labels for an estimate."""
        batch, verdict = finding.batch, finding.verdict if is_familiar else "unfamiliar rows"
        value, variance, row_variance = self._from_shares(finding.shares)
        unlabelled = self._interval(value, variance) if is_familiar else None
        if len(batch.labels) < MIN_ROWS or (self.metric.has_equal_strata and not np.ptp(batch.labels)):
            return verdict, unlabelled, None
        label = self.label.of_other_rows(batch.labels)
        measured, noise = self._from_labels(label, batch.outputs, batch.labelled_weights, row_variance)
        labelled = LabelledScore(
            rows=len(batch.labels), score=self._interval(measured, noise), without_labels=unlabelled
        )
        if unlabelled is None:
            return verdict, labelled["score"], labelled
        if value - measured > -ndtri(ALARM_LEVEL) * np.sqrt(variance + noise):
            verdict = "the labels show a drop"
        # Inverse-variance weighting, in which a disagreement beyond the labels' noise counts as a bias of the other
        # estimate. The labelled rows' own part of the score is known, so only the remaining rows are estimated.
        squared_gap = (value - measured) ** 2
        weight = noise / (noise + max(variance, squared_gap - Z**2 * noise, 1e-300))
        weight *= max(1 - batch.labelled_weights.sum() / batch.weight, 0)
        variance = weight**2 * max(variance, squared_gap) + (1 - weight) ** 2 * noise
        return verdict, self._interval(measured + weight * (value - measured), variance), labelled

    def _from_shares(self, shares: Shares) -> tuple[float, float, float]:
        """The score, its variance, and the variance of one row's score."""
        mixed = self._mixed(self.label, self.predictions, self.cells, self._in_cell, shares.table)
        table, squares = shares.table.ravel(), np.square(mixed.weights) * mixed.variances
        of_shares = shares.variances(mixed.slopes[None])[0]
        of_training = squares @ (1 / self.mixture.counts) + self.fold_correction**2
        of_batch = (squares @ (1 / table) + table @ np.square(mixed.slopes)) / shares.batch.size
        variance = of_shares + of_training + of_batch
        if shares.has_counted_bins:
            variance += 2 * _CORRELATION * np.sqrt(of_shares * (of_training + of_batch))
        return mixed.value, float(variance), float(mixed.weights @ mixed.variances)

    def _from_labels(
        self, label: Label, predictions: np.ndarray, weights: np.ndarray, row_variance: float
    ) -> tuple[float, float]:
        """The score on these rows, and its variance."""
        strata = label.task.class_codes(label.values)
        cells, weights = np.unique(strata, return_inverse=True)[1], weights / weights.sum()
        shares, counts = np.bincount(cells, weights), Dependence().cell_sizes(weights, cells)
        mixed = self._mixed(label, predictions, cells, weights / shares[cells], shares[:, None])
        variances = shrunk(counts * mixed.variances, counts, row_variance, _PSEUDO_ROWS)
        variance = np.square(mixed.weights) @ (variances / counts)
        variance += np.square(weights) @ np.square(mixed.slopes[cells])
        return mixed.value, float(variance) / self.mixture.row_worth

    @cached_property
    def fold_correction(self) -> float:
        """What averaging the folds adds to today's score, which is about as uncertain as it is large.

        Without this variance and the overdispersion of the shares, the intervals covered 4 points less often.
        """
        rows = np.arange(len(self.sample_weight))
        return (
            self.metric.value(self.label.take(rows), self.predictions[rows], self.sample_weight) - self.today
        )

    @cached_property
    def _in_cell(self) -> np.ndarray:
        """Each row's share of its cell. A cell's draws together weigh as much as the mixture's pseudo-rows."""
        sizes, (held_out, drawn) = self.mixture.sizes.ravel(), np.split(self.cells, [len(self.sample_weight)])
        weights = self.sample_weight / np.bincount(held_out, self.sample_weight)[held_out] * sizes[held_out]
        weights = np.append(weights, self.mixture.pseudo_rows / np.bincount(drawn)[drawn])
        return weights / np.bincount(self.cells, weights)[self.cells]

    def _mixed(
        self, label: Label, predictions: np.ndarray, cells: np.ndarray, in_cell: np.ndarray, table: np.ndarray
    ) -> _Mixed:
        scores, label_effects = self.row_scores(label, predictions, table.ravel()[cells] * in_cell)
        means, strata = np.bincount(cells, in_cell * scores).reshape(table.shape), table.sum(axis=1)
        shares, within = self.metric.stratum_shares(strata)[:, None], table / strata[:, None]
        value = float((shares * within * means).sum())
        # If the metric weighs all classes equally, a class's own share does not move the score.
        centres = (within * means).sum(axis=1, keepdims=True) if self.metric.has_equal_strata else value
        slopes = (shares / strata[:, None] * (means - centres)).ravel()
        slopes += np.bincount(cells, in_cell * label_effects)
        variances = np.bincount(cells, in_cell * np.square(scores - means.ravel()[cells]))
        return _Mixed(value, slopes, (shares * within).ravel(), variances)

    def row_scores(
        self, label: Label, predictions: np.ndarray, weights: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray | float]:
        """Each row's score, and what its label adds by changing the classes' shares."""
        if not isinstance(self.metric, ErrorMetric):
            scoring = row_scoring(self.metric, label, predictions, weights)
            return scoring.today, scoring.label_effects
        # R² is against the variance of the held-out labels, so those rows are put first and carry all the weight.
        known = self.label.values[: len(self.sample_weight)]
        both = label.of_other_rows(np.append(known, label.values))
        weights = np.append(self.sample_weight, np.zeros(len(label)))
        losses = self.metric.losses(both, np.append(known, predictions), weights)
        return self.metric.ceiling - losses[len(known) :], 0.0

    def _interval(self, value: float, variance: float) -> Estimate:
        estimates = value + Z * np.sqrt(variance) * np.array([0, -1, 1])
        value, low, high = estimates.clip(self.metric.floor, self.metric.ceiling).tolist()
        return {"value": value, "low": low, "high": high}


def _without_fold_noise(
    scores: np.ndarray, cells: np.ndarray, label: Label, by_fold: np.ndarray
) -> np.ndarray:
    """Shrink the scores of single folds toward their cell's mean, by the variance that averaging the folds removes."""
    variances = by_fold.var(axis=0)
    if label.task.has_classes:
        # A forest's folds differ most in large logits, which change no decision. The median variance overstated its
        # score by up to 4 points, and the lower quartile does not.
        errors, noise = scores, np.quantile(variances, 0.25)
    else:
        errors, noise = scores - label.values[:, None], variances.mean()
    errors = errors - cell_means(errors, cells)[cells]
    share = min(noise / (np.square(errors).mean() + 1e-300), _MAX_FOLD_NOISE)
    return scores - (1 - np.sqrt(1 - share)) * errors


def _extended(predictions: np.ndarray, scores: np.ndarray, label: Label) -> np.ndarray:
    """Another model's predictions of the first rows, extended to all the rows by way of our scores."""
    known, drawn = np.split(scores, [len(predictions)])
    if label.task.has_classes:
        # The nearest neighbour reproduces the model's own threshold, whatever that is.
        return np.concatenate([predictions, predictions[KDTree(known).query(drawn)[1]]])
    design = np.pad(scores, ((0, 0), (0, 1)), constant_values=1)
    return design @ np.linalg.lstsq(design[: len(known)], predictions, rcond=None)[0]
