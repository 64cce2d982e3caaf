"""One model's scores as the association shifts, and the paper's bound."""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from ..._data.task import class_shares
from ..._nuisance.binnings import least_favourable
from ..._render.summary import CellSummary, LikelihoodBound, ModelScores
from ..._shift import intervals
from ..._shift.catalogue import NegLogLoss
from ..._shift.cell_scores import CellStats, Crosstab
from ..._shift.estimate import Estimate, WorstCase
from ..._shift.metric import Metric, Prediction, are_probabilities
from ..._shift.ranking import row_scoring
from ..._shift.worst_case import bounded_worst_case

ASSOCIATIONS = tuple(step / 10 for step in range(10, -11, -1))


class ScoredModel:
    """One model's predictions, scored under every binning of the nuisance.

    A metric that ranks has other row scores at each shift, and so other `CellStats`. For a mean they are all one.
    """

    def __init__(self, whole: Crosstab, prediction: Prediction, metric: Metric) -> None:
        self.whole, self.name, self.metric = whole, prediction.name, metric
        self._scoring = row_scoring(metric, whole.label, prediction.values, whole.weights, prediction.prior)
        self.rows = self._scoring.today
        binnings = {name: crosstab.bins for name, crosstab in whole.binnings.items()}
        bounded, lowest = least_favourable(whole.label, binnings, self.rows, metric, whole.weights)
        self._made: dict[tuple[Crosstab, str], CellStats] = {}
        self.stats = self.at_bounded(whole.binnings[bounded])
        self._lowest = whole.binnings[lowest]

    def _stats(self, crosstab: Crosstab, shift: str, rows: Callable[[], np.ndarray]) -> CellStats:
        key = crosstab, "" if self.metric.is_mean else shift
        if key not in self._made:
            self._made[key] = CellStats(crosstab, self._scoring, rows())
        return self._made[key]

    def at_today(self, crosstab: Crosstab) -> CellStats:
        return self._stats(crosstab, "today", lambda: self.rows)

    def at_worst(self, crosstab: Crosstab) -> CellStats:
        return self._stats(crosstab, "worst", lambda: self._scoring.at_worst(crosstab.cells))

    def at_bounded(self, crosstab: Crosstab) -> CellStats:
        if crosstab.cells.is_bound_idle:
            return self.at_worst(crosstab)
        return self._stats(crosstab, "bounded", lambda: self._scoring.at_bounded(crosstab.cells))

    def in_cells(self, crosstab: Crosstab) -> CellStats:
        return self._stats(crosstab, "cells", self._scoring.in_cells)

    @property
    def today(self) -> float:
        return self.at_today(self.whole).cell_means.today

    @property
    def errors_today(self) -> np.ndarray:
        return intervals.row_errors(self.rows, self.whole.strata[0], self.whole.weights, self.metric)

    @cached_property
    def bounded(self) -> WorstCase:
        found = bounded_worst_case(self.stats, self.whole.n_tried)
        if not self.metric.is_mean and found["value"] > self.today:  # Its tangent is not exact at today.
            found["value"], found["low"] = self.today, min(found["low"] or 0, self.today)
        return found

    @property
    def worst_case(self) -> float:
        return self.at_worst(self._lowest).cell_means.worst_case

    def under_shifts(self, crosstab: Crosstab) -> ModelScores:
        """The curve and the cells are on this crosstab, which the models of a report share."""
        curve = {at: self._at_association(crosstab, at) for at in ASSOCIATIONS}
        return {
            "name": self.name,
            "today": curve[1],
            "independent": curve[0],
            "reversed": curve[-1],
            "bounded_worst_case": self.bounded,
            "worst_case": intervals.worst_case(self.at_worst(self._lowest), self.whole.n_tried),
            "coarse_worst_case": None
            if crosstab.coarser is None
            else intervals.worst_case(self.at_worst(crosstab.coarser), self.whole.n_tried),
            "curve": [{"relative_association": at, **estimate} for at, estimate in curve.items()],
            "cells": self._cells(crosstab),
        }

    def _at_association(self, crosstab: Crosstab, association: float) -> Estimate:
        stats, mix = self.at_today(crosstab), crosstab.cells.shifted(association)
        if not self.metric.is_mean:
            rows = self._scoring.under(crosstab.cells.row_weights(mix))
            stats = CellStats(crosstab, self._scoring, rows, dependence=stats.dependence)
        return intervals.mixture(stats, mix)

    def _cells(self, crosstab: Crosstab) -> list[CellSummary]:
        stats, bounded = self.in_cells(crosstab), self.at_bounded(crosstab)
        is_worst, growth = (
            intervals.worst_mix(stats) > 0,
            bounded.shift.mix / bounded.cell_means.shares[:, None],
        )
        return [
            CellSummary(
                label=label,
                nuisance=level,
                rows=int(crosstab.counts[row, column]),
                score=intervals.cell(stats, (row, column)) if stats.filled[row, column] else None,
                is_worst=bool(is_worst[row, column]),
                bounded_share=float(growth[row, column]),
            )
            for row, label in enumerate(crosstab.strata[1])
            for column, level in enumerate(crosstab.bins.names)
        ]


def proposition_2(
    crosstab: Crosstab, prediction: np.ndarray, assumed: np.ndarray | None, leaks: bool
) -> LikelihoodBound | None:
    """The gain in log-likelihood over the prior is at least κ · I⊥(r; y), if y ⊥ z given r under p⊥.

    κ is the least p(z | y) / p(z) after the shift, here the reversed one. The held-out gain under p⊥ stands
    for I⊥(r; y), which it cannot exceed.
    """
    label = crosstab.label
    if label.classes is None or not are_probabilities(prediction):
        return None
    prior = class_shares(label.values, crosstab.weights, len(label.classes))
    if assumed is not None:
        prediction = prediction * prior / assumed
        prediction = prediction / prediction.sum(axis=1, keepdims=True).clip(1e-300)
    gains = NegLogLoss().row_scores(label, prediction, crosstab.weights) - np.log(prior[label.values])
    information = float(np.average(gains, weights=crosstab.independent_weights))
    kappa = float((crosstab.cells.shifted(-1) / (crosstab.totals.sum(axis=0) / crosstab.totals.sum())).min())
    obstacles = {
        "the prediction depends on the nuisance, given the label": leaks,
        "some cells are empty or too small": not crosstab.gives_a_figure,
        "the probabilities do no better than the classes' shares once the association is gone": information
        <= 0,
    }
    why_not = next((reason for reason, holds in obstacles.items() if holds), None)
    return {
        "applies": why_not is None,
        "why_not": why_not,
        "information": information,
        "kappa": kappa,
        "least_gain": kappa * information,
    }
