"""What a batch's shares mean for a model's score, and the summary of a monitor."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit, ndtri

from .. import __version__
from .._data.label import Label
from .._render.monitor_summary import (
    BatchSummary,
    CellShare,
    Departed,
    Findings,
    Judged,
    Labelled,
    MonitorSummary,
)
from .._render.summary import VERSION, metric_summary
from .._shift.estimate import CONFIDENCE, Estimate, Z
from .._shift.metric import ErrorMetric, Metric
from .._shift.ranking import row_scoring
from .batch import FEWEST_ROWS, Finding
from .shares import LITTLE_INFORMATION, SIGNIFICANCE, Shares
from .stored.mixture import Mixture

_PSEUDO_ROWS = 2  # for a cell's variance
_MOST_FEATURES, _MOST_IF_INSIDE = 10, 3


class Scored(NamedTuple):
    """Labels, and a model's predictions as the metric takes them: decisions, probabilities or values."""

    label: Label
    values: np.ndarray


@dataclass(frozen=True)
class CellScores:
    """A model's held-out rows, and after them draws that fill in the thin cells."""

    mixture: Mixture
    metric: Metric
    rows: Scored
    cells: np.ndarray
    weights: np.ndarray  # of the held-out rows alone
    today: float  # before the rows' scores were corrected for averaging the folds

    @cached_property
    def _in_cell(self) -> np.ndarray:
        """Each row's share of its cell."""
        sizes, cells = self.mixture.sizes.ravel(), self.cells[: len(self.weights)]
        n_drawn = len(self.cells) - len(cells)
        real = self.weights / np.bincount(cells, self.weights)[cells] * sizes[cells]
        worth = np.append(real, np.full(n_drawn, self.mixture.pseudo_rows * len(sizes) / n_drawn))
        return worth / np.bincount(self.cells, worth)[self.cells]

    @cached_property
    def _correction(self) -> float:
        """What averaging the folds adds to today's score. It is about as uncertain as it is large."""
        rows = np.arange(len(self.weights))
        return (
            self.metric.value(self.rows.label.take(rows), self.rows.values[rows], self.weights) - self.today
        )

    def _row_scores(self, rows: Scored, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray | float]:
        """With what each label adds by changing the classes' shares. R² is against training's variance."""
        if isinstance(self.metric, ErrorMetric):
            known = self.rows.label.values[: len(self.weights)]
            label = replace(rows.label, values=np.append(known, rows.label.values))
            losses = self.metric.losses(
                label, np.append(known, rows.values), np.append(self.weights, 0 * weights)
            )
            return self.metric.ceiling - losses[len(known) :], 0.0
        scoring = row_scoring(self.metric, *rows, weights)
        return scoring.today, scoring.label_effects

    def _mixed(
        self, rows: Scored, cells: np.ndarray, in_cell: np.ndarray, table: np.ndarray
    ) -> tuple[float, np.ndarray, np.ndarray, np.ndarray]:
        """The score at a table of shares, its slope by each share, each cell's weight in it, and their variances."""
        scores, effects = self._row_scores(rows, table.ravel()[cells] * in_cell)
        means, strata = np.bincount(cells, in_cell * scores).reshape(table.shape), table.sum(axis=1)
        shares, within = self.metric.stratum_shares(strata)[:, None], table / strata[:, None]
        value = float((shares * within * means).sum())
        # Where the classes count alike, a class's own share does not move the score.
        centres = (within * means).sum(axis=1, keepdims=True) if self.metric.has_equal_strata else value
        slopes = (shares / strata[:, None] * (means - centres)).ravel() + np.bincount(
            cells, in_cell * effects
        )
        spreads = np.bincount(cells, in_cell * np.square(scores - means.ravel()[cells]))
        return value, slopes, (shares * within).ravel(), spreads

    def _unlabelled(self, shares: Shares) -> tuple[float, float, float]:
        """The score, its variance, and one row's. The error is the shares', the cells' and that of the batch's rows."""
        table, counts = shares.value, self.mixture.counts
        value, slopes, mix, spreads = self._mixed(self.rows, self.cells, self._in_cell, table)
        spreads, size = _shrunk(spreads, counts, spreads.mean()), shares.batch.size
        of_cells = np.square(mix) @ (spreads / counts) + self._correction**2
        of_rows = (np.square(mix) @ (spreads / table.ravel()) + table.ravel() @ np.square(slopes)) / size
        return value, float(shares.variances(slopes[None])[0] + of_cells + of_rows), float(mix @ spreads)

    def _labelled(self, rows: Scored, usual_spread: float) -> tuple[float, float]:
        """The score on these rows, and its variance."""
        strata = rows.label.values if rows.label.task.has_classes else np.zeros(len(rows.label))
        _, cells, counts = np.unique(strata, return_inverse=True, return_counts=True)
        value, slopes, mix, spreads = self._mixed(
            rows, cells, 1 / counts[cells], counts[:, None] / len(cells)
        )
        variance = np.square(mix) @ (_shrunk(spreads, counts, usual_spread) / counts)
        return value, float(variance + counts @ np.square(slopes / len(cells))) / self.mixture.row_worth

    def judge(self, found: Finding) -> Judged:
        """Labels count by their precision, and more as far as they contradict the features beyond chance."""
        labels, values = found.tally.labels_and_outputs()
        (value, variance, spread), verdict = self._unlabelled(found.shares), found.verdict
        without = None if verdict == "unfamiliar rows" else self._interval(value, variance)
        if len(labels) < FEWEST_ROWS or (self.metric.has_equal_strata and not np.ptp(labels)):
            return Judged(verdict=verdict, estimate=without, labelled=None)
        measured, error = self._labelled(Scored(replace(self.rows.label, values=labels), values), spread)
        if without and value - measured > -ndtri(SIGNIFICANCE) * np.sqrt(variance + error):
            verdict = "the labels show a drop"
        gap = (value - measured) ** 2
        # The labelled rows' own part of the score is known, so only the rest can lean on the features.
        weight = (1 - len(labels) / found.tally.rows) * bool(without)
        weight *= error / (error + max(variance, gap - Z**2 * error, 1e-300))
        variance = weight**2 * max(variance, gap) + (1 - weight) ** 2 * error
        labelled = Labelled(rows=len(labels), score=self._interval(measured, error), without_labels=without)
        return Judged(
            verdict=verdict,
            estimate=self._interval(measured + weight * (value - measured), variance),
            labelled=labelled,
        )

    def _interval(self, value: float, variance: float) -> Estimate:
        ends = value + Z * np.sqrt(variance) * np.array([0, -1, 1])
        value, low, high = ends.clip(self.metric.floor, self.metric.ceiling).tolist()
        return {"value": value, "low": low, "high": high}


def _shrunk(spreads: np.ndarray, counts: np.ndarray, usual: float) -> np.ndarray:
    return (counts * spreads + _PSEUDO_ROWS * usual) / (counts + _PSEUDO_ROWS)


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

    def findings(found: Finding | int) -> Findings:
        if isinstance(found, int):
            return Findings(rows=found, verdict=None, estimate=None, labelled=None, moved=None, features=[])
        is_familiar = found.verdict != "unfamiliar rows"
        features = [] if is_familiar or found.has_unfamiliar_batch else departed(found)
        return {
            **scores.judge(found),
            "rows": found.tally.rows,
            "moved": found.shares.moved if is_familiar else None,
            "features": [each for each in features if each["is_outside"]][:_MOST_FEATURES]
            or features[:_MOST_IF_INSIDE],
        }

    parts: list[BatchSummary] = [{"name": name, **findings(found)} for name, found in batches.items()]
    # Among all the rows, those of one batch may be too few to show.
    if whole.verdict != "unfamiliar rows" and any(each["verdict"] == "unfamiliar rows" for each in parts):
        whole = replace(whole, has_unfamiliar_batch=True)
    label, is_familiar = scores.rows.label, whole.verdict != "unfamiliar rows"
    return {
        "version": VERSION,
        "unspur": __version__,
        "confidence": CONFIDENCE,
        "metric": metric_summary(scores.metric),
        "label": label.name,
        "nuisance": nuisance,
        **findings(whole),
        "today": scores.today,
        "predicts_one_class": scores.metric.is_share
        and not np.ptp(scores.rows.values[: len(scores.weights)]),
        "cells": _cells(whole.shares) if is_familiar else [],
        "can_adapt": can_adapt,
        "is_informative": whole.shares.information >= LITTLE_INFORMATION,
        "by": by,
        "batches": parts,
        "notes": notes + (_notes(whole.shares, label, nuisance) if is_familiar else []),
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
    if (at := shares.grown_stratum) is not None:
        before, now = shares.mixture.shares.sum(axis=1), shares.value.sum(axis=1)
        notes.append(
            f"The label's own shares seem to have changed: {label.name}={shares.mixture.strata[at]} from "
            f"{before[at]:.0%} to {now[at]:.0%} of the rows. A faulty feature can look the same: check a few labels."
        )
    return notes
