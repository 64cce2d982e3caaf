"""Why the score changed: the split of a labelled batch's score, less the held-out score, among three factors.

The score is Σ p(y) · p(z | y) · score(y, z), and each factor can be taken from the training rows or from the batch.
That gives eight scores. A factor's part is its Shapley value: what changing it adds, averaged over the six orders in
which the three can change. A metric that ranks is computed exactly under each of the eight sets of row weights.

A cell that one sample lacks is taken to score as in the other. Rows at a new site belong to no known cell, so their
difference from the training rows of their class counts as a change within cells.
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from .._render.monitor_summary import PARTS, Change
from .._shift import small_cells
from .._shift.bins import Bins
from .._shift.cells import Cells
from .._shift.dependence import Dependence, groups_that_count
from .._shift.estimate import TAIL, Estimate, Z
from .._shift.verdict import SCREENING_MARGIN, verdict
from .batch import MIN_ROWS, NEW, UNKNOWN, Batch
from .monitor import Monitor
from .score import ScoreEstimator

_TRAINING, _BATCH = 0, 1
# Each row says which sample gives the classes' shares, the association and the cells' scores.
_CORNERS = np.array(list(product((_TRAINING, _BATCH), repeat=3)))
# Shapley's weights: a factor changes first or last in a third of the orders, and after one given other in a sixth.
_SHAPLEY = (2 * _CORNERS - 1) * np.where(_CORNERS.sum(axis=1, keepdims=True) - _CORNERS == 1, 1 / 6, 1 / 3)


class _Linearised(NamedTuple):
    value: float
    influence: np.ndarray  # each row's contribution to the sampling error
    unknown: (
        np.ndarray
    )  # for each empty cell, its weight in the score times the standard deviation of one row


def split_change(monitor: Monitor, estimator: ScoreEstimator, batch: Batch) -> Change | None:
    """None without enough rows that have both a label and a value of the nuisance."""
    is_used = batch.labelled_bins != UNKNOWN
    if is_used.sum() < MIN_ROWS or not np.ptp(batch.labels[is_used]):
        return None
    samples = _Samples.of(monitor, estimator, batch, is_used)
    corners = [samples.score(*corner) for corner in _CORNERS.tolist()]

    def part(coefficients: np.ndarray, added_variance: float = 0) -> Estimate:
        value, influence, unknown = (
            np.tensordot(coefficients, field, axes=1) for field in zip(*corners, strict=True)
        )
        margin = samples.margin(influence, np.square(unknown).sum() + added_variance)
        return {"value": float(value), "low": float(value - margin), "high": float(value + margin)}

    # The held-out rows were scored by single folds and the batch by their mean, which differs within the cells.
    of_folds = estimator.fold_correction**2
    parts = part(_SHAPLEY[:, 0]), part(_SHAPLEY[:, 1]), part(_SHAPLEY[:, 2], of_folds)
    held_out = monitor.fit.held_out
    margin = SCREENING_MARGIN * estimator.metric.unit(held_out.label, held_out.sample_weight)
    drops = {
        name: -each["value"]
        for name, each in zip(PARTS, parts, strict=True)
        if verdict(-(each["high"] or 0), -(each["low"] or 0), margin) == "found"
    }
    return Change(
        total=part(_SHAPLEY.sum(axis=1), of_folds),
        classes=parts[0],
        association=parts[1],
        within_cells=parts[2],
        largest_drop=max(drops, key=drops.__getitem__) if drops else None,
        rows=int(is_used.sum()),
        rows_at_new_sites=int((batch.labelled_bins == NEW).sum()),
    )


@dataclass(frozen=True)
class _Samples:
    """The held-out rows, followed by the batch's.

    Tables are by stratum, sample and bin. The last bin holds the new sites.
    """

    estimator: ScoreEstimator
    cells: Cells
    predictions: np.ndarray
    n_trained: int
    groups: np.ndarray | None  # of the held-out rows

    @classmethod
    def of(cls, monitor: Monitor, estimator: ScoreEstimator, batch: Batch, is_used: np.ndarray) -> "_Samples":
        mixture, held_out = monitor.mixture, monitor.fit.held_out
        counts, width = held_out.sample_weight > 0, len(mixture.bins.names) + 1
        labels = np.append(held_out.label.values[counts], batch.labels[is_used])
        trained, later = mixture.bins.codes[counts].astype(int), batch.labelled_bins[is_used]
        codes = np.append(trained, width + np.where(later == NEW, width - 1, later))
        weights = held_out.sample_weight[counts], batch.labelled_weights[is_used]
        cells = Cells(
            label=estimator.label.of_other_rows(labels),
            strata=mixture.strata_of(labels, held_out.label, held_out.sample_weight).astype(int),
            stratum_names=list(mixture.strata),
            bins=Bins(codes, (*mixture.bins.names, "(new)") * 2, "levels"),
            nuisance_name=held_out.nuisance_name,
            weights=np.concatenate([each / each.mean() for each in weights]),
            given_groups=None,
            times=None,
        )
        groups = np.unique(held_out.groups[counts], return_inverse=True)[1]
        predictions = np.concatenate([estimator.held_out[counts], batch.outputs[is_used]])
        return cls(estimator, cells, predictions, len(trained), groups_that_count(groups, trained))

    def _by_sample(self, table: np.ndarray) -> np.ndarray:
        return table.reshape(len(table), 2, -1)

    @cached_property
    def _totals(self) -> np.ndarray:
        return self._by_sample(self.cells.totals)

    @cached_property
    def _new_shares(self) -> np.ndarray:
        """The share of each stratum of the batch that is at new sites, as a column."""
        return _shares(self._totals[:, _BATCH])[:, -1:]

    def score(self, of_classes: int, of_association: int, of_cells: int) -> _Linearised:
        """The score with each factor taken from the given sample, and its sampling error by the delta method."""
        cells, totals, metric, new = self.cells, self._totals, self.estimator.metric, self._new_shares
        strata, known = np.arange(len(totals)), totals[:, :, :-1]
        classes = _shares(totals[:, of_classes].sum(axis=1))
        shares = np.zeros(len(strata))
        shares[classes > 0] = metric.stratum_shares(classes[classes > 0])
        source = np.where(known[:, of_association].any(axis=1), of_association, 1 - of_association)
        association, trained = _shares(known[strata, source]), _shares(known[:, _TRAINING])

        # p(z | y). Until the cells change, training rows of the same stratum stand in for the new sites' rows.
        wanted = np.zeros_like(totals)
        wanted[:, of_cells, :-1] = (1 - new) * association + (0 if of_cells == _BATCH else new * trained)
        wanted[:, _BATCH, -1:] = new if of_cells == _BATCH else 0
        lacking = wanted * (totals == 0)
        mixture = wanted - lacking + lacking[:, ::-1]

        weights = cells.row_weights((classes[:, None, None] * mixture).reshape(cells.shape))
        scores, label_effects = self.estimator.row_scores(cells.label, self.predictions, weights)
        means = self._by_sample(cells.means(scores))
        means = np.where(totals > 0, means, means[:, ::-1])
        by_stratum = (mixture * means).sum(axis=(1, 2))

        # The score's derivative by each cell's total weight, through p(z | y), the new sites' share, and p(y).
        slopes, own = np.zeros_like(totals), means[:, of_cells, :-1]
        at_known, at_trained = ((mix * own).sum(axis=1, keepdims=True) for mix in (association, trained))
        slopes[strata, source, :-1] = (1 - new) * (own - at_known) / _sums(known[strata, source])
        at_new = means[:, _BATCH, -1:] if of_cells == _BATCH else at_trained
        if of_cells == _TRAINING:
            slopes[:, _TRAINING, :-1] += new * (own - at_trained) / _sums(known[:, _TRAINING])
        is_new = np.arange(totals.shape[2]) == known.shape[2]
        slopes[:, _BATCH] += (is_new - new) * (at_new - at_known) / _sums(totals[:, _BATCH])
        slopes *= shares[:, None, None]
        effects = np.bincount(cells.strata, weights * label_effects, len(strata)) / classes.clip(1e-300)
        effects += 0 if metric.has_equal_strata else by_stratum
        slopes[:, of_classes] += (effects - classes @ effects)[:, None] / totals[:, of_classes].sum()

        in_metric = cells.row_weights((shares[:, None, None] * mixture).reshape(cells.shape))
        influence = in_metric * small_cells.residuals(cells, scores) + cells.weights * cells.of_rows(slopes)
        spread = np.sqrt(small_cells.sampling_variances(cells, scores, cells.kish_sizes.clip(1)))
        unknown = shares[:, None, None] * lacking * self._by_sample(spread)
        return _Linearised(float(shares @ by_stratum), influence, unknown)

    def margin(self, influence: np.ndarray, added_variance: float) -> float:
        """The batch's rows are taken to come in groups as the training rows did, with the same design effect."""
        trained, later = np.split(influence, [self.n_trained])
        independent = float(trained @ trained)
        grouped = max(Dependence(self.groups).robust_variance(trained), independent)
        design_effect = grouped / independent if independent > 0 else 1
        quantile = Z if self.groups is None else -stdtrit(max(self.groups.max(), 2), TAIL)
        return float(quantile * np.sqrt(grouped + design_effect * (later @ later) + added_variance))


def _sums(table: np.ndarray) -> np.ndarray:
    """Along the last axis, and 1 where there is nothing, so that it can divide."""
    sums = table.sum(axis=-1, keepdims=True)
    return np.where(sums > 0, sums, 1)


def _shares(table: np.ndarray) -> np.ndarray:
    return table / _sums(table)
