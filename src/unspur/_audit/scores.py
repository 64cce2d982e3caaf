"""One model's scores as the association shifts, its calibration, and the paper's bound."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .._data.task import class_shares, quantile_bins
from ..metrics._binnings import least_favourable
from ..metrics._catalogue.neg_log_loss import NegLogLoss
from ..metrics._metric import Metric
from . import intervals
from .bounded import bounded_worst_case
from .cells import CellStats, Crosstab, shifted
from .summary import (
    Calibration,
    CalibrationBin,
    CellSummary,
    Estimate,
    LikelihoodBound,
    ModelScores,
    WorstCase,
)

ASSOCIATIONS = tuple(step / 10 for step in range(10, -11, -1))

_ROWS_A_BIN, _MOST_BINS = 100, 10


@dataclass(frozen=True)
class Prediction:
    """Values, class codes, or one probability a class under `prior` (by default, the one that they imply)."""

    name: str
    values: np.ndarray
    prior: np.ndarray | None = None
    is_ours: bool = False  # whether an unspur model's `predict` takes the most probable class of these


class ScoredModel:
    """One model's predictions, scored under every binning of the nuisance."""

    def __init__(self, whole: Crosstab, prediction: Prediction, metric: Metric) -> None:
        self.whole, self.name, self.metric = whole, prediction.name, metric
        self.rows = metric.row_scores(whole.label, prediction.values, whole.weights, prediction.prior)
        binnings = {name: crosstab.bins for name, crosstab in whole.binnings.items()}
        bounded, lowest = least_favourable(whole.label, binnings, self.rows, metric, whole.weights)
        self._stats: dict[Crosstab, CellStats] = {}
        self.stats = self.on(whole.binnings[bounded])  # where the bounded worst case lies
        self._lowest = self.on(whole.binnings[lowest])

    def on(self, crosstab: Crosstab) -> CellStats:
        if crosstab not in self._stats:
            self._stats[crosstab] = CellStats(crosstab, self.rows, self.metric)
        return self._stats[crosstab]

    @cached_property
    def bounded(self) -> WorstCase:
        return bounded_worst_case(self.stats, self.whole.n_tried)

    @property
    def worst_case(self) -> float:
        return self._lowest.cell_means.worst_case

    def under_shifts(self, crosstab: Crosstab) -> ModelScores:
        """The curve and the cells are on this crosstab, which the models of a report share."""
        stats, curve = self.on(crosstab), curve_of(self.on(crosstab))
        return {
            "name": self.name,
            "today": curve[1],
            "independent": curve[0],
            "reversed": curve[-1],
            "bounded_worst_case": self.bounded,
            "worst_case": intervals.worst_case(self._lowest, self.whole.n_tried),
            "coarse_worst_case": None
            if crosstab.coarser is None
            else intervals.worst_case(self.on(crosstab.coarser), self.whole.n_tried),
            "curve": [{"relative_association": at, **estimate} for at, estimate in curve.items()],
            "cells": cells_of(stats),
        }


def curve_of(stats: CellStats) -> dict[float, Estimate]:
    return {at: intervals.mixture(stats, shifted(stats.crosstab, at)) for at in ASSOCIATIONS}


def cells_of(stats: CellStats) -> list[CellSummary]:
    crosstab, is_worst = stats.crosstab, intervals.worst_mix(stats) > 0
    growth = stats.shift.mix / stats.cell_means.shares[:, None]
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


def calibration(crosstab: Crosstab, prediction: np.ndarray, prior: np.ndarray | None) -> Calibration | None:
    """`prior` is the one that the probabilities assume, if it is not that of these rows."""
    label = crosstab.label
    if label.classes is None:
        of, predicted, observed = f"value of {label.name}", prediction, label.values
    elif prediction.ndim == 1:
        return None
    elif prediction.shape[1] == 2:
        of, predicted, observed = f"probability of {label.classes[1]}", prediction[:, 1], label.values
    else:
        of, predicted = "probability of the likeliest class", prediction.max(axis=1)
        observed = prediction.argmax(axis=1) == label.values
    codes = quantile_bins(predicted, int(np.clip(len(label) // _ROWS_A_BIN, 2, _MOST_BINS)))[0]

    def binned(weights: np.ndarray, prior: np.ndarray | None) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        if prior is not None:
            weights = (
                weights * prior[label.values] / class_shares(label.values, weights, len(prior))[label.values]
            )
        totals = np.bincount(codes, weights)
        means = [np.bincount(codes, weights * values) / totals for values in (predicted, observed)]
        return means[0], means[1], totals / totals.sum()

    independent, today = binned(crosstab.independent_weights, prior), binned(crosstab.weights, None)
    return {
        "of": of,
        "error": float(np.abs(independent[0] - independent[1]) @ independent[2]),
        "error_today": float(np.abs(today[0] - today[1]) @ today[2]),
        "bins": [
            CalibrationBin(predicted=float(mean), observed=float(truth), share=float(share))
            for mean, truth, share in zip(*independent, strict=True)
        ],
    }


def proposition_2(
    crosstab: Crosstab, prediction: np.ndarray, assumed: np.ndarray | None, leaks: bool
) -> LikelihoodBound | None:
    """The gain in log-likelihood over the prior is at least κ · I⊥(r; y), if y ⊥ z given r under p⊥.

    κ is the least p(z | y) / p(z) after the shift, here the reversed one. The held-out gain under p⊥ stands
    for I⊥(r; y), which it cannot exceed.
    """
    label = crosstab.label
    if label.classes is None or prediction.ndim == 1:
        return None
    prior = class_shares(label.values, crosstab.weights, len(label.classes))
    if assumed is not None:
        prediction = prediction * prior / assumed
        prediction = prediction / prediction.sum(axis=1, keepdims=True).clip(1e-300)
    gains = NegLogLoss().row_scores(label, prediction, crosstab.weights) - np.log(prior[label.values])
    information = float(np.average(gains, weights=crosstab.independent_weights))
    kappa = float((shifted(crosstab, -1) / (crosstab.totals.sum(axis=0) / crosstab.totals.sum())).min())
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
