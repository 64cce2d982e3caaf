"""One model's predictions, scored under every binning of the nuisance."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..metrics._binnings import least_favourable
from ..metrics._metric import Metric
from . import intervals
from .bounded import bounded_worst_case
from .grid import Grid, Table
from .shift import cells_of, curve_of
from .summary import Scores, WorstCase


@dataclass(frozen=True)
class Prediction:
    """Values, class codes, or one probability a class under `prior` (by default, the one that they imply)."""

    name: str
    values: np.ndarray
    prior: np.ndarray | None = None
    is_ours: bool = False  # whether an unspur model's `predict` takes the most probable class of these


class Scored:
    def __init__(self, whole: Grid, prediction: Prediction, metric: Metric) -> None:
        self.whole, self.name, self.metric = whole, prediction.name, metric
        self.rows = metric.row_scores(whole.label, prediction.values, whole.weights, prediction.prior)
        binnings = {name: grid.bins for name, grid in whole.binnings.items()}
        bounded, lowest = least_favourable(whole.label, binnings, self.rows, metric, whole.weights)
        self._tables: dict[Grid, Table] = {}
        self.table = self.on(whole.binnings[bounded])  # where the bounded worst case lies
        self._lowest = self.on(whole.binnings[lowest])

    def on(self, grid: Grid) -> Table:
        if grid not in self._tables:
            self._tables[grid] = Table(grid, self.rows, self.metric)
        return self._tables[grid]

    @cached_property
    def bounded(self) -> WorstCase:
        return bounded_worst_case(self.table, self.whole.n_tried)

    @property
    def worst_case(self) -> float:
        return self._lowest.scores.worst_case

    def under_shifts(self, grid: Grid) -> Scores:
        """The curve and the cells are on this grid, which the models of a report share."""
        table, curve = self.on(grid), curve_of(self.on(grid))
        return {
            "name": self.name,
            "today": curve[1],
            "independent": curve[0],
            "reversed": curve[-1],
            "bounded_worst_case": self.bounded,
            "worst_case": intervals.worst_case(self._lowest, self.whole.n_tried),
            "coarse_worst_case": None
            if grid.coarser is None
            else intervals.worst_case(self.on(grid.coarser), self.whole.n_tried),
            "curve": [{"relative_association": at, **estimate} for at, estimate in curve.items()],
            "cells": cells_of(table),
        }
