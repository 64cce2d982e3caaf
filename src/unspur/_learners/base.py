"""What every learner takes and gives. `_data/task.py` describes the form of a model's scores."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np

from .._data.table import take_rows
from .._data.task import Task


@dataclass(frozen=True)
class WeightedRows:
    """What a learner trains on: the target is the label, or a part of the nuisance."""

    features: Any
    target: np.ndarray
    weights: np.ndarray
    task: Task
    groups: np.ndarray | None = None  # for a learner that sets some rows aside

    def take(self, index: np.ndarray, weights: np.ndarray | None = None) -> "WeightedRows":
        kept = self.weights[index] if weights is None else weights
        groups = None if self.groups is None else self.groups[index]
        return WeightedRows(take_rows(self.features, index), self.target[index], kept, self.task, groups)

    def take_targets(self, index: np.ndarray) -> "WeightedRows":
        return WeightedRows(None, self.target[index], self.weights[index], self.task)

    def loss(self, scores: np.ndarray) -> float:
        """The weighted sum, so that the losses of several folds add up."""
        return float(self.weights @ self.task.losses(scores, self.target))


class Model(Protocol):
    def scores(self, features: Any) -> np.ndarray: ...


@dataclass(frozen=True)
class Candidates:
    """Models of growing capacity from one training run, with the held-out loss of each."""

    losses: np.ndarray
    model_at: Callable[[int], Model]

    @classmethod
    def only(cls, model: Model) -> "Candidates":
        return cls(np.zeros(1), lambda _: model)

    def best(self) -> Model:
        return self.model_at(int(np.argmin(self.losses)))


class Learner(Protocol):
    def fit(self, train: WeightedRows, held_out: WeightedRows, seed: int) -> Candidates: ...


def effective_size(weights: np.ndarray, counts: np.ndarray | None = None) -> float:
    """Kish's effective sample size, (Σw)² / Σw². With `counts`, each weight stands for that many rows."""
    totals = weights if counts is None else weights * counts
    return float(totals.sum() ** 2 / (totals @ weights))


def without_offset(rows: WeightedRows, offset: float) -> WeightedRows:
    return replace(rows, target=rows.target - offset) if offset else rows
