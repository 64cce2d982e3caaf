"""One model's scores as the association shifts, and the paper's bound."""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from ..._data.task import class_shares
from ..._nuisance.binnings import Binnings
from ..._render.summary import CellSummary, LikelihoodBound, ModelScores
from ..._shift import intervals
from ..._shift.catalogue import NegLogLoss
from ..._shift.cell_scores import CellScores
from ..._shift.cells import Cells
from ..._shift.estimate import Estimate, WorstCase
from ..._shift.metric import Metric, Prediction, are_probabilities
from ..._shift.ranking import RowScoring, row_scoring

ASSOCIATIONS = tuple(step / 10 for step in range(10, -11, -1))


class AuditedModel:
    """One model in a report. It finds the binnings that hurt the model most, and keeps its `CellScores` for each."""

    def __init__(self, binnings: Binnings, prediction: Prediction, metric: Metric) -> None:
        self.binnings, self.prediction, self.name, self.metric = binnings, prediction, prediction.name, metric
        whole = binnings.whole
        self.scoring = row_scoring(metric, whole.label, prediction.values, whole.weights, prediction.prior)
        self.cells, self._cells_of_worst_case = binnings.least_favourable(self.scoring.today, metric)
        self._scores: dict[tuple[Cells, object], CellScores] = {}

    def scores(self, purpose: Callable[[Cells, RowScoring], CellScores], cells: Cells) -> CellScores:
        """`purpose` is one of the constructors of `CellScores`."""
        key = cells, None if self.metric.is_mean else purpose
        if key not in self._scores:
            self._scores[key] = purpose(cells, self.scoring)
        return self._scores[key]

    @property
    def today(self) -> CellScores:
        return self.scores(CellScores.for_today, self.binnings.whole)

    @property
    def bounded(self) -> CellScores:
        return self.scores(CellScores.for_bounded_worst_case, self.cells)

    def unbounded(self, cells: Cells | None = None) -> CellScores:
        """On these cells, or by default on those that hurt most."""
        return self.scores(CellScores.for_worst_case, cells or self._cells_of_worst_case)

    @cached_property
    def bounded_worst_case(self) -> WorstCase:
        found = intervals.bounded_worst_case(self.bounded, self.binnings.n_tried, self.binnings.tail)
        today = self.today.today
        if not self.metric.is_mean and found["value"] > today:  # It was linearised elsewhere than at today.
            found["value"], found["low"] = today, min(found["low"] or 0, today)
        return found

    @property
    def worst_case(self) -> WorstCase:
        return self._worst_case_in(self._cells_of_worst_case)

    def _worst_case_in(self, cells: Cells) -> WorstCase:
        return intervals.worst_case(self.unbounded(cells), self.binnings.n_tried, self.binnings.tail)

    def under_shifts(self, cells: Cells) -> ModelScores:
        """The curve and the table are on these cells, which the models of a report share."""
        curve = {t: self._at_association(cells, t) for t in ASSOCIATIONS}
        coarse = self._worst_case_in(cells.coarser) if cells.coarser else None
        return {
            "name": self.name,
            "today": curve[1],
            "independent": curve[0],
            "reversed": curve[-1],
            "bounded_worst_case": self.bounded_worst_case,
            "worst_case": self.worst_case,
            "coarse_worst_case": coarse,
            "curve": [{"relative_association": t, **estimate} for t, estimate in curve.items()],
            "cells": self._table(cells),
        }

    def _at_association(self, cells: Cells, t: float) -> Estimate:
        scores, q = self.scores(CellScores.for_today, cells), cells.at_association(t)
        if not self.metric.is_mean:
            scores = CellScores(
                cells, self.scoring, self.scoring.under(cells.row_weights(q)), scores.dependence
            )
        return intervals.under_shift(scores, q)

    def _table(self, cells: Cells) -> list[CellSummary]:
        scores = self.scores(CellScores.for_each_cell, cells)
        bounded = self.scores(CellScores.for_bounded_worst_case, cells)
        low, high = scores.cell_intervals
        return [
            CellSummary(
                label=cells.stratum_names[at[0]],
                nuisance=cells.bins.names[at[1]],
                rows=int(cells.counts[at]),
                score=intervals.estimate(
                    self.metric, *(float(each[at]) for each in (scores.means, low, high))
                )
                if cells.is_filled[at]
                else None,
                is_worst=bool(scores.worst_shift.mixture[at] > 0),
                bounded_share=float(bounded.bounded_shift.mixture[at] / bounded.shares[at[0]]),
            )
            for at in np.ndindex(cells.shape)
        ]


def proposition_2(cells: Cells, prediction: Prediction, leaks: bool) -> LikelihoodBound | None:
    """The gain in log-likelihood over the prior is at least κ · I⊥(r; y), if y ⊥ z given r under p⊥.

    κ is the least p(z | y) / p(z) after the shift, here the reversed one. The held-out gain under p⊥ stands
    for I⊥(r; y), which it cannot exceed.
    """
    label, probabilities = cells.label, prediction.values
    if not label.task.has_classes or not are_probabilities(probabilities):
        return None
    prior = class_shares(label.values, cells.weights, label.n_classes)
    if prediction.prior is not None:
        probabilities = probabilities * prior / prediction.prior
        probabilities = probabilities / probabilities.sum(axis=1, keepdims=True).clip(1e-300)
    gains = NegLogLoss().row_scores(label, probabilities, cells.weights) - np.log(prior[label.values])
    information = float(np.average(gains, weights=cells.independent_weights))
    kappa = float((cells.at_association(-1) / cells.bin_shares).min())
    why_not = None
    if leaks:
        why_not = "the prediction depends on the nuisance, given the label"
    elif not cells.are_large_enough:
        why_not = "some cells are empty or too small"
    elif information <= 0:
        why_not = "the probabilities do no better than the classes' shares once the association is gone"
    return {
        "applies": why_not is None,
        "why_not": why_not,
        "information": information,
        "kappa": kappa,
        "least_gain": kappa * information,
    }
