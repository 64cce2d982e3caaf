"""The rule that chooses the strength: the lowest whose bounded worst case is within noise of the best.

Ordinary held-out loss cannot choose, since it rewards the shortcut.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain

import numpy as np
from scipy.special import ndtr

from .._data.label import Label
from .._data.task import as_scores, log_probabilities
from .._nuisance.association import Association
from .._nuisance.bins import Bins
from .._nuisance.dependence import Dependence, groups_that_count, of_errors
from .._nuisance.directions import residuals
from .._nuisance.encoding import Nuisance, normal_scores
from ..metrics._binnings import MOST_KEPT, most_harmful, single_columns
from ..metrics._catalogue import choose_metric
from ..metrics._cells import Cells, WeightedMean, deal
from ..metrics._ranking import RowScoring, row_scoring

# A row's step from wrong to right is smoothed over this share of the margins' spread. Otherwise the few rows
# that cross the threshold between two strengths would decide.
_SMOOTHING = 0.25
_LEAST_GAIN = 0.0025  # a quarter of a point; with many rows, noise alone would let the strength creep up
_END = 1.4  # the mean of a standard normal's highest fifth

Scoring = Callable[[np.ndarray], np.ndarray]  # from margins to each row's score


@dataclass(frozen=True)
class Judged:
    """The nuisance of the rows on which strengths are judged."""

    binnings: tuple[Bins, ...]
    positions: np.ndarray  # a column for each number along which a shift may run, on the normal scale
    # Whether it only stands for the shortcut, as an image's border does for the hospital.
    is_proxy: bool = False
    metric: str = "auto"
    prior: np.ndarray | None = None  # of the classes, where the model will be used

    @classmethod
    def of(cls, label: Label, scores: np.ndarray, nuisance: Nuisance, association: Association) -> "Judged":
        """Of a nuisance with many columns, those are kept that hurt the label's own `scores` most."""
        bins = association.bins
        others = single_columns(label, nuisance, bins)
        if len(others) > MOST_KEPT:
            metric = choose_metric("auto", label)
            others = most_harmful(label, others, smooth_scores(scores, label), metric, np.ones(len(label)))
        numbers = [nuisance.columns[0].values] if bins.kind == "ranges" else []
        if bins.kind != "levels" and association.statistic.shape[1] == 1 and association.is_found:
            numbers.append(association.statistic[:, 0])
        positions = np.zeros((len(label), len(numbers)))
        for place, values in enumerate(numbers):
            positions[~np.isnan(values), place] = normal_scores(values[~np.isnan(values)])
        return cls((bins, *others.values()), positions, nuisance.is_described and association.is_found)

    def take(self, index: np.ndarray) -> "Judged":
        binnings = tuple(replace(bins, codes=bins.codes[index]) for bins in self.binnings)
        return replace(self, binnings=binnings, positions=self.positions[index])


def lowest_within_noise(
    path: Iterable[np.ndarray], label: Label, judged: Judged, groups: np.ndarray, weights: np.ndarray
) -> int:
    """The place of that strength in `path`, which has the rows' scores at each, from the lowest up."""
    strata, units = label.compact().strata()[0], np.unique(groups, return_inverse=True)[1]
    metric, prior = choose_metric(judged.metric, label), None
    if not metric.divides_by_prior:
        prior = judged.prior
    if prior is not None:
        weights = (
            weights * (prior / np.bincount(label.values, weights, len(prior)).clip(1e-300))[label.values]
        )
    shares, counted = np.bincount(strata, weights) / weights.sum(), []
    shares = shares if metric.is_mean else metric.stratum_shares(shares)
    for bins in judged.binnings:
        counted.append(np.arange(len(units)) if groups_that_count(units, bins.codes) is None else units)
    tables = [
        Cells(strata, bins, weights, deal(own)) for bins, own in zip(judged.binnings, counted, strict=True)
    ]
    lines = list(
        zip(judged.positions.T, residuals(judged.positions, label.compact(), weights).T, strict=True)
    )
    dependence: Dependence | None = None  # as it is at the lowest strength

    def judge(scores: np.ndarray) -> tuple[float, np.ndarray, float]:
        """The figure, each row's part in its error, and its design effect."""
        nonlocal dependence
        if metric.is_share and prior is not None:
            scores = as_scores(log_probabilities(scores) + np.log(prior))
        own = label.task.margins(scores, label.values)
        smooth = _scoring(own, label)

        def in_metric(margins: np.ndarray) -> RowScoring:
            moved = scores if margins is own else label.task.with_margins(scores, label.values, margins - own)
            return row_scoring(metric, label, label.task.predictions(moved, prior), weights, prior)

        def at_end(line: tuple[np.ndarray, np.ndarray]) -> WeightedMean:
            moved = _at_worse_end(own, smooth, strata, *line, weights)
            rows = smooth(moved) if metric.is_default or metric.is_share else in_metric(moved).today
            row_weights = weights * (shares / np.bincount(strata, weights))[strata]
            errors = row_weights * (rows - (np.bincount(strata, row_weights * rows) / shares)[strata])
            return WeightedMean(float(row_weights @ rows), row_weights, errors)

        def shifted(table: Cells) -> WeightedMean:
            # Without a lead, the figure has no jump from one strength to the next.
            choose = partial(table.held_out_shift, shares=shares, lead=0)
            return choose(right if scoring is None else scoring.at_shift(choose))

        scoring = None if metric.is_share else in_metric(own)
        right = smooth(own) if scoring is None else scoring.today
        dependence = dependence or of_errors(right, tables[0].places, strata, counted[0], None)
        figures = chain(map(shifted, tables[bool(lines) :]), map(at_end, lines))
        worst = min(figures, key=lambda figure: figure.value)
        return worst.value, worst.errors.astype(np.float32), dependence.design_effect(worst.row_weights)

    values, errors, effects = zip(*map(judge, path), strict=True)
    assert dependence is not None
    best = int(np.argmax(values))
    noise = [np.sqrt(dependence.variance(errors[best] - each, effects[best])) for each in errors]
    return int(
        np.argmax(
            values[best] - np.array(values) <= np.maximum(noise, _LEAST_GAIN * metric.unit(label, weights))
        )
    )


def _at_worse_end(
    own: np.ndarray,
    score: Scoring,
    strata: np.ndarray,
    positions: np.ndarray,
    given_label: np.ndarray,
    weights: np.ndarray,
) -> np.ndarray:
    """The worst case along a number: each stratum's margins, moved on their line to the end that hurts.

    This stands in for the ranges' cells. Under a strong tie a stratum has hardly a row at the far end, and its
    cells would miss the very shift that matters.
    """
    shares = weights / weights.sum()

    def means(values: np.ndarray) -> np.ndarray:
        return (np.bincount(strata, shares * values) / np.bincount(strata, shares))[strata]

    slopes = means(given_label * (own - means(own))) / (means(given_label**2) + 1e-3)
    low, high = (own + slopes * (end - positions) for end in (-_END, _END))
    return np.where(means(score(low)) < means(score(high)), low, high)


def smooth_scores(scores: np.ndarray, label: Label) -> np.ndarray:
    """Each row's part of the balanced accuracy, smoothed, or of R². `scores` are logits under equal classes."""
    own = label.task.margins(scores, label.values)
    return _scoring(own, label)(own)


def _scoring(own: np.ndarray, label: Label) -> Scoring:
    if not label.task.has_classes:
        return lambda errors: 1 - np.square(errors) / (label.values.var() or 1)
    means = np.bincount(label.values, own) / np.bincount(label.values).clip(1)
    width = _SMOOTHING * np.std(own - means[label.values]) + 1e-12
    return lambda moved: ndtr(moved / width)
