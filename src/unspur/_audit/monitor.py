"""What a batch's shares mean for a model's score, and the summary of a monitor."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from typing import TypedDict

import numpy as np
from scipy.special import expit, logit

from .. import __version__
from .._data.label import Label
from .._mixture.batch import Finding, Verdict
from .._mixture.cells import Mixture
from .._mixture.shares import LITTLE_INFORMATION, Shares
from ..metrics._metric import Metric
from ..metrics._ranking import RowScoring, row_scoring
from .intervals import Z
from .scores import Prediction
from .summary import CONFIDENCE, VERSION, Estimate, MetricSummary, metric_summary

_PSEUDO_ROWS = 2  # for a cell's variance
_MOST_FEATURES, _MOST_IF_INSIDE = 10, 3


class Departed(TypedDict):
    name: str
    what: str  # such as "above 3.5"
    training: float  # the share of rows that are so
    batch: float
    is_outside: bool  # of what any shift could give


class CellShare(TypedDict):
    label: str
    nuisance: str
    training: float  # of all rows
    batch: float
    low: float
    high: float


class BatchSummary(TypedDict):
    name: str
    rows: int
    verdict: Verdict | None  # None with too few rows
    estimate: Estimate | None  # None also for unfamiliar rows
    moved: float | None
    features: list[Departed]


class MonitorSummary(TypedDict):
    version: int
    unspur: str
    confidence: float
    metric: MetricSummary
    label: str
    nuisance: str
    rows: int
    verdict: Verdict
    estimate: Estimate | None  # None for unfamiliar rows
    moved: float | None  # the share of each class's rows that have changed their nuisance value
    features: list[Departed]  # that show the rows to be unfamiliar
    today: float  # the held-out score
    cells: list[CellShare]  # empty for unfamiliar rows
    can_adapt: bool
    is_informative: bool  # whether the rows say enough of the association for adapting to change much
    by: str | None
    batches: list[BatchSummary]
    notes: list[str]


@dataclass(frozen=True)
class CellScores:
    """A model's held-out rows, and after them draws that fill in the thin cells."""

    mixture: Mixture
    metric: Metric
    label: Label
    prediction: Prediction
    cells: np.ndarray
    in_cell: np.ndarray  # each row's share of its cell
    today: float

    @classmethod
    def of(
        cls,
        mixture: Mixture,
        metric: Metric,
        label: Label,
        held_out: Prediction,
        weights: np.ndarray,
        draws: tuple[np.ndarray, np.ndarray, np.ndarray],
    ) -> "CellScores":
        """The draws are as the Gaussians give them, with the model's scores."""
        (drawn, drawn_cells, scores), cells, sizes = draws, mixture.cells_of(label), mixture.sizes.ravel()
        task, prior = label.task, held_out.prior
        values = task.predictions(scores.clip(task.floor(label.values)), prior)
        if task.has_classes and held_out.values.ndim == 1:
            values = values.argmax(axis=1)
        truth = drawn_cells // mixture.shares.shape[1] if task.has_classes else drawn[:, -1]
        real = weights / np.bincount(cells, weights)[cells] * sizes[cells]
        worth = np.append(real, np.full(len(drawn), mixture.pseudo_rows * len(sizes) / len(drawn)))
        cells = np.append(cells, drawn_cells)
        return cls(
            mixture,
            metric,
            replace(label, values=np.append(label.values, truth)),
            Prediction(held_out.name, np.concatenate([held_out.values, values]), prior),
            cells,
            worth / np.bincount(cells, worth)[cells],
            metric.value(label, held_out.values, weights, prior),
        )

    def _weights(self, shares: np.ndarray) -> np.ndarray:
        return shares.ravel()[self.cells] * self.in_cell

    def _scoring(self, shares: np.ndarray) -> RowScoring:
        return row_scoring(
            self.metric, self.label, self.prediction.values, self._weights(shares), self.prediction.prior
        )

    @cached_property
    def _scoring_today(self) -> RowScoring:
        return self._scoring(self.mixture.shares)

    def estimate(self, shares: Shares) -> Estimate:
        """Its error is that of the shares, that of the cells' scores, and the batch's own luck."""
        table, metric = shares.value, self.metric
        scoring = self._scoring_today if shares.are_strata_held else self._scoring(table)
        rows = scoring.today if metric.is_mean else scoring.under(self._weights(table))
        means = np.bincount(self.cells, self.in_cell * rows)
        spreads = np.bincount(self.cells, self.in_cell * np.square(rows - means[self.cells]))
        strata, sizes = table.sum(axis=1), self.mixture.sizes.ravel() + self.mixture.pseudo_rows
        factors = np.repeat(metric.stratum_shares(strata) / strata, table.shape[1])
        mix = factors * table.ravel()
        value = float(mix @ means)
        overall = spreads.mean() + means.var()
        spreads = (sizes * spreads + _PSEUDO_ROWS * overall) / (sizes + _PSEUDO_ROWS)
        variance = shares.variances((factors * (means - value))[None])[0]
        variance += np.square(mix) @ (spreads / sizes) + (factors * mix) @ spreads / shares.batch.size
        value, low, high = np.clip(
            value + Z * np.sqrt(variance) * np.array([0, -1, 1]), metric.floor, metric.ceiling
        )
        return {"value": float(value), "low": float(low), "high": float(high)}


def summarise_monitor(
    whole: Finding,
    batches: Mapping[str, Finding | int],
    scores: CellScores,
    departed: Callable[[Finding], list[Departed]],
    *,
    nuisance: str,
    by: str | None,
    can_adapt: bool,
    notes: list[str],
) -> MonitorSummary:
    """A batch with too few rows is given as their number."""

    def of_batch(name: str, found: Finding | int) -> BatchSummary:
        if isinstance(found, int):
            return BatchSummary(name=name, rows=found, verdict=None, estimate=None, moved=None, features=[])
        is_familiar = found.verdict != "unfamiliar rows"
        features = [] if is_familiar else departed(found)
        return BatchSummary(
            name=name,
            rows=found.rows,
            verdict=found.verdict,
            estimate=scores.estimate(found.shares) if is_familiar else None,
            moved=found.shares.moved if is_familiar else None,
            features=[each for each in features if each["is_outside"]][:_MOST_FEATURES]
            or features[:_MOST_IF_INSIDE],
        )

    own, parts = of_batch("", whole), [of_batch(*pair) for pair in batches.items()]
    # Among all the rows, those of one batch may be too few to show.
    if own["estimate"] is not None and any(each["verdict"] == "unfamiliar rows" for each in parts):
        own = BatchSummary(
            name="", rows=whole.rows, verdict="unfamiliar rows", estimate=None, moved=None, features=[]
        )
    return {
        "version": VERSION,
        "unspur": __version__,
        "confidence": CONFIDENCE,
        "metric": metric_summary(scores.metric),
        "label": scores.label.name,
        "nuisance": nuisance,
        "rows": whole.rows,
        "verdict": own["verdict"] or whole.verdict,
        "estimate": own["estimate"],
        "moved": own["moved"],
        "features": own["features"],
        "today": scores.today,
        "cells": [] if own["estimate"] is None else _cells(whole.shares),
        "can_adapt": can_adapt,
        "is_informative": whole.shares.information >= LITTLE_INFORMATION,
        "by": by,
        "batches": parts,
        "notes": notes + ([] if own["estimate"] is None else _notes(whole.shares, scores.label, nuisance)),
    }


def _cells(shares: Shares) -> list[CellShare]:
    """The parts of a range have its name, and are shown as one."""
    mixture = shares.mixture
    sides = mixture.strata, mixture.bins.names
    labels, names = (list(dict.fromkeys(side)) for side in sides)
    down, along = (
        np.array(side)[:, None] == np.array(own) for side, own in zip(sides, (labels, names), strict=True)
    )
    joining = np.kron(down, along).T.astype(float)
    today, now = joining @ mixture.shares.ravel(), (joining @ shares.value.ravel()).clip(1e-9, 1 - 1e-9)
    # The shares were fitted as logarithms, so their doubt is even on that scale.
    margins = Z * np.sqrt(shares.variances(joining)) / (now * (1 - now))
    figures = np.column_stack([today, now, expit(logit(now) - margins), expit(logit(now) + margins)]).tolist()
    return [
        CellShare(label=label, nuisance=name, training=before, batch=value, low=low, high=high)
        for (label, name), (before, value, low, high) in zip(product(labels, names), figures, strict=True)
    ]


def _notes(shares: Shares, label: Label, nuisance: str) -> list[str]:
    notes = []
    if shares.information < LITTLE_INFORMATION:
        notes.append(
            f"These rows say little of how {label.name} now goes with {nuisance}: they are few, or the features "
            "hardly tell it. The cells' shares are only the known mix that looks most like them, and a further shift "
            "could go unseen. The score's interval allows for that."
        )
    if not shares.are_strata_held:
        before, now = shares.mixture.shares.sum(axis=1), shares.value.sum(axis=1)
        at = int(np.argmax(now - before))
        notes.append(
            f"The label's own shares seem to have changed: {label.name}={shares.mixture.strata[at]} from "
            f"{before[at]:.0%} to {now[at]:.0%} of the rows. A faulty feature can look the same: check a few labels."
        )
    return notes
