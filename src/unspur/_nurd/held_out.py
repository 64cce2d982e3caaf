"""Predictions for the training rows by models and heads that never saw them."""

from dataclasses import dataclass, replace

import numpy as np

from .._audit.grid import Grid
from .._audit.scored import Prediction
from .._learners.base import log_probabilities
from .._learners.folds import DEFAULT_FOLDS, Fold, make_folds
from .._learners.labels import Label
from .._nuisance.binnings import count_tried, most_harmful, other_binnings
from .._nuisance.bins import Bins
from .._nuisance.cells import choose_metric
from .._nuisance.encoding import Nuisance
from .._records import record
from .head import HeadRows, fit_head, head_path
from .inputs import Inference
from .selection import smooth_scores


@record("held-out")
class HeldOut:
    """What a model keeps of its training rows for `audit_`. No feature is among it."""

    label: Label
    scores: np.ndarray  # logits under equal classes, or values
    bins: Bins
    nuisance_name: str
    groups: np.ndarray
    sample_weight: np.ndarray
    alone: dict[str, Bins]  # the most harmful of the nuisance's other binnings
    of_rows: int | None = None  # the rows of the fit, where these are only a part
    n_tried: int = 0  # binnings of which those were picked
    time_ranks: np.ndarray | None = None  # the rows' order in time, if the nuisance is a date

    def scored(self, scores: np.ndarray, nuisance: Nuisance) -> "HeldOut":
        """With these scores, and the binnings of these rows' nuisance that hurt them most."""
        label, weights, times = self.label, self.sample_weight, nuisance.times
        right = smooth_scores(scores, label)
        others = other_binnings(label, nuisance, self.bins, right)
        alone = most_harmful(label, others, right, choose_metric("auto", label), weights)
        ranks = None if times is None else np.unique(times, return_inverse=True)[1].astype(np.int32)
        return replace(self, scores=scores, alone=alone, n_tried=count_tried(others), time_ranks=ranks)

    def grid(self) -> Grid:
        grid = Grid.of(self.label, self.nuisance_name, self.bins, self.groups, self.sample_weight, self.alone)
        return replace(grid, n_tried=1 + max(self.n_tried, count_tried(self.alone)), times=self.time_ranks)

    def prediction(self, name: str, scores: np.ndarray, prior: np.ndarray | None) -> Prediction:
        """Scores for these rows as the audit takes them."""
        if prior is None:
            return Prediction(name, scores[:, 0].clip(0 if self.label.values.min() >= 0 else -np.inf))
        return Prediction(name, probabilities(scores, prior), prior, is_ours=True)


@dataclass(frozen=True)
class Training:
    """What a fresh fit keeps in memory, to cross-fit its head and to be compared. It is not saved."""

    folds: list[Fold]
    seed: int
    weights: np.ndarray
    covered: np.ndarray  # the rows that some fold held out; those below are only these
    head_rows: HeadRows
    cells: np.ndarray
    strength: float | None
    inference: Inference | None


def nested_scores(
    rows: HeadRows, cells: np.ndarray, groups: np.ndarray, strength: float | None
) -> np.ndarray:
    """Cross-fit the head too, choice of strength included, so that no row scores what it chose."""
    scores = np.empty((len(groups), rows.ties[0].shape[1]))
    for train, held_out in _folds(cells, groups):
        scores[held_out] = fit_head(rows.take(train), strength)[0].scores(rows.scores[held_out])
    return scores


def nested_path(
    rows: HeadRows, cells: np.ndarray, groups: np.ndarray, strengths: tuple[float, ...]
) -> dict[float, np.ndarray]:
    scores = np.empty((len(strengths), len(groups), rows.ties[0].shape[1]))
    for train, held_out in _folds(cells, groups):
        scores[:, held_out] = [
            head.scores(rows.scores[held_out]) for head in head_path(rows.take(train), strengths)
        ]
    return dict(zip(strengths, scores, strict=True))


def _folds(cells: np.ndarray, groups: np.ndarray) -> list[Fold]:
    return make_folds(cells, groups, DEFAULT_FOLDS, np.random.default_rng(0))


def probabilities(scores: np.ndarray, prior: np.ndarray) -> np.ndarray:
    """From logits under equal classes to probabilities under a prior."""
    odds = np.exp(log_probabilities(scores)) * prior
    return odds / odds.sum(axis=1, keepdims=True)
