"""Metrics of how rows are ranked, such as ROC AUC, under a shift.

Such a metric is no mean over rows, but it is a smooth function of their weights. So at each shift it is replaced by
its linearisation there, called a tangent: row scores whose mean is the exact value, and whose spread gives its
sampling error. For ROC AUC that is DeLong's variance. The intervals for a mean then serve these metrics too.
"""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import NamedTuple

import numpy as np

from .._data.label import Label
from .._errors import UnspurError
from .._learners.base import effective_size
from .cells import Cells
from .metric import Metric

_MOST_STARTS, _MOST_ROUNDS = 36, 12
_STEPS = (1.0, 0.4, 0.1, 0.02)  # of the search. Average precision can be lowest at a mixture of cells.
_RELINEARISATIONS = 2


class Tangent(NamedTuple):
    value: float
    by_positive: np.ndarray  # the value's derivative by the positives' weight at each rank
    by_negative: np.ndarray


class RankingMetric(Metric):
    """Of two classes, it is about `Label.positive`. Of more, it is the mean over each class against the rest."""

    task = "classification"
    floor, ceiling = 0.0, 1.0
    has_equal_strata, is_mean, decimals = True, False, 3

    @abstractmethod
    def tangent(self, positives: np.ndarray, negatives: np.ndarray, n_negatives: float) -> Tangent:
        """From the weights at each distinct score, highest first, and the negatives' effective number."""

    def row_scores(
        self, label: Label, prediction: np.ndarray, weights: np.ndarray, prior: np.ndarray | None = None
    ) -> np.ndarray:
        return RankedScoring(self, label, prediction, weights).today


@dataclass(eq=False)
class RowScoring:
    """One model's score in each row. For a mean over rows, no shift changes them."""

    metric: Metric
    label: Label
    prediction: np.ndarray
    weights: np.ndarray
    prior: np.ndarray | None = None

    @cached_property
    def today(self) -> np.ndarray:
        return self.metric.row_scores(self.label, self.prediction, self.weights, self.prior)

    @cached_property
    def label_effects(self) -> np.ndarray | float:
        return self.metric.label_effects(self.label, self.prediction, self.weights)

    @cached_property
    def scale_effects(self) -> np.ndarray | float:
        return self.metric.scale_effects(self.label, self.weights)

    def in_cells(self) -> np.ndarray:
        """The row scores whose mean is shown as a cell's score."""
        return self.today

    def under(self, weights: np.ndarray) -> np.ndarray:
        """The row scores whose weighted mean is the metric under these weights. Each stratum keeps its share."""
        return self.today

    def at_shift(self, choose: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        """The row scores at a shift that depends on them. `choose` gives its row weights from row scores."""
        return self.today

    def at_worst(self, cells: Cells) -> np.ndarray:
        """The row scores at the unbounded worst case."""
        return self.today


@dataclass(eq=False)
class RankedScoring(RowScoring):
    metric: RankingMetric

    def __post_init__(self) -> None:
        words = self.metric.words
        if self.prediction.ndim == 1:
            raise UnspurError(
                f"The {words} needs probabilities or scores, but classes were given. Give the model's probabilities, "
                "logits or points."
            )
        self._classes, self._strata = np.unique(self.label.values, return_inverse=True)
        self._totals = np.bincount(self._strata, self.weights)
        if np.count_nonzero(self._totals) < 2:
            raise UnspurError(f"These rows have only one class, so {words} is not defined. Give more rows.")
        ranked = [self.label.positive] if self.prediction.shape[1] == 2 else self._classes[self._totals > 0]
        self._rankings = [self._ranking(positive) for positive in ranked]

    def _ranking(self, positive: int) -> np.ndarray:
        """Twice each row's rank among the distinct scores, plus one if it is positive."""
        return 2 * np.unique(-self.prediction[:, positive], return_inverse=True)[1] + (
            self.label.values == positive
        )

    def _with_todays_classes(self, weights: np.ndarray) -> np.ndarray:
        return weights * (self._totals / np.bincount(self._strata, weights).clip(1e-300))[self._strata]

    def _tangents(self, weights: np.ndarray) -> list[Tangent]:
        found = []
        for ranking in self._rankings:
            negatives, positives = _by_rank(ranking, weights)
            found.append(
                self.metric.tangent(positives, negatives, effective_size(weights * (1 - ranking % 2)))
            )
        return found

    def value(self, weights: np.ndarray) -> float:
        return float(np.mean([each.value for each in self._tangents(self._with_todays_classes(weights))]))

    def _gradient(self, weights: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        """The value, its derivative by each row's weight, and the mean of that in each row's class."""
        weights = self._with_todays_classes(weights)
        tangents = self._tangents(weights)
        gradient = np.zeros(len(weights))
        for each, ranking in zip(tangents, self._rankings, strict=True):
            gradient += np.column_stack([each.by_negative, each.by_positive]).ravel()[ranking] / len(tangents)
        means = np.bincount(self._strata, weights * gradient) / self._totals.clip(1e-300)
        return float(np.mean([each.value for each in tangents])), gradient, means[self._strata]

    @cached_property
    def today(self) -> np.ndarray:
        return self.under(self.weights)

    @cached_property
    def label_effects(self) -> np.ndarray:
        """Each row's effect on the metric through its class's share. Average precision rises with the positives'."""
        return self._gradient(self.weights)[2] * self._totals.sum()

    def in_cells(self) -> np.ndarray:
        """The share of the other classes' rows that each row is rightly ranked against: its own ROC AUC."""
        placements = np.empty(len(self.label))
        for positive in self._classes:
            ranking = self._ranking(positive)
            negatives, is_own = _by_rank(ranking, self.weights)[0], self.label.values == positive
            placements[is_own] = share_below(negatives)[ranking[is_own] // 2]
        return placements

    def under(self, weights: np.ndarray) -> np.ndarray:
        value, gradient, means = self._gradient(weights)
        return value + (gradient - means) * (self._totals * np.count_nonzero(self._totals))[self._strata]

    def at_shift(self, choose: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        rows = self.today
        for _ in range(_RELINEARISATIONS):
            rows = self.under(choose(rows))
        # The last tangent leads to a slightly different shift. Adding a constant makes the value exact there, and
        # leaves the ranking of the cells as it is.
        weights = choose(rows)
        return rows + (self.value(weights) - weights @ rows)

    def at_worst(self, cells: Cells) -> np.ndarray:
        """Try each class at its few lowest-scoring cells, then move one class at a time while the value falls."""
        is_filled, bins = cells.is_filled, np.arange(cells.shape[1])

        def in_order(rows: np.ndarray) -> np.ndarray:
            return np.argsort(np.where(is_filled, cells.means(rows), np.inf), axis=1, kind="stable")

        def value(mix: np.ndarray) -> float:
            return self.value(cells.row_weights(mix))

        few = int(_MOST_STARTS ** (1 / len(is_filled)) + 1e-9)
        counts = is_filled.sum(axis=1).clip(1, few)
        starts = product(*(order[:count] for order, count in zip(in_order(self.today), counts, strict=True)))
        mix = min((1.0 * (bins == np.array(start)[:, None]) for start in starts), key=value)
        lowest = value(mix)
        for _ in range(_MOST_ROUNDS):
            before = lowest
            for stratum, worst in enumerate(in_order(self.under(cells.row_weights(mix)))[:, 0]):
                for step in _STEPS if mix[stratum, worst] < 1 else ():
                    moved = mix.copy()
                    moved[stratum] += step * ((bins == worst) - mix[stratum])
                    if (tried := value(moved)) < lowest - 1e-12:
                        mix, lowest = moved, tried
                        break
            if lowest > before - 1e-5:
                break
        rows = self.under(cells.row_weights(mix))
        return rows + (lowest - cells.means(rows).min(axis=1, where=is_filled, initial=np.inf).mean())


def row_scoring(
    metric: Metric, label: Label, prediction: np.ndarray, weights: np.ndarray, prior: np.ndarray | None = None
) -> RowScoring:
    if isinstance(metric, RankingMetric):
        return RankedScoring(metric, label, prediction, weights)
    return RowScoring(metric, label, prediction, weights, prior)


def _by_rank(ranking: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The weights of the negatives at each rank, and those of the positives."""
    return np.bincount(ranking, weights, 2 * (ranking.max() // 2 + 1)).reshape(-1, 2).T


def share_below(weights: np.ndarray) -> np.ndarray:
    """Of each rank, with ties counted as half."""
    return 1 - (weights.cumsum() - weights / 2) / weights.sum()
