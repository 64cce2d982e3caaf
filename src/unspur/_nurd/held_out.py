"""Predictions for the training rows by models and heads that never saw them."""

import numpy as np

from .._learners.base import log_probabilities
from .._learners.folds import DEFAULT_FOLDS, make_folds
from .._learners.labels import Label
from .._nuisance.bins import Bins
from .._records import record
from .head import HeadRows, fit_head


@record("held-out")
class HeldOut:
    """All that a model keeps of its training rows. No feature is among it."""

    label: Label
    scores: np.ndarray  # logits under equal classes, or values
    bins: Bins
    nuisance_name: str
    groups: np.ndarray
    sample_weight: np.ndarray


def nested_scores(
    rows: HeadRows, cells: np.ndarray, groups: np.ndarray, strength: float | None
) -> np.ndarray:
    """Cross-fit the head too, choice of strength included, so that no row scores what it chose."""
    scores = np.empty((len(groups), rows.ties[0].shape[1]))
    for train, held_out in make_folds(cells, groups, DEFAULT_FOLDS, np.random.default_rng(0)):
        scores[held_out] = fit_head(rows.take(train), strength)[0].scores(rows.scores[held_out])
    return scores


def probabilities(scores: np.ndarray, prior: np.ndarray) -> np.ndarray:
    """From logits under equal classes to probabilities under a prior."""
    odds = np.exp(log_probabilities(scores)) * prior
    return odds / odds.sum(axis=1, keepdims=True)
