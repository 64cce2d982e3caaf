"""What every learner takes and gives. A model's scores are as the task has them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np

from .._data.table import take_rows
from .._data.task import Classification, Task

# Single precision has seven digits. This many standard deviations from zero, four are left for the spread.
_FAR = 1000
_MARGIN = 10  # standard deviations above zero, where a logarithmic link is still nearly straight


@dataclass(frozen=True)
class WeightedRows:
    """What a learner trains on: the target is the label, or a part of the nuisance."""

    features: Any
    target: np.ndarray
    weights: np.ndarray
    task: Task
    groups: np.ndarray | None = None  # for a learner that sets some rows aside

    @property
    def n_classes(self) -> int | None:
        return self.task.n_classes if isinstance(self.task, Classification) else None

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


def label_offset(rows: WeightedRows) -> float:
    """What to take off the label, which is 0 unless it lies far out.

    The rest is positive, since some losses, such as Poisson's, take nothing else.
    """
    if rows.task.has_classes:
        return 0.0
    spread = float(rows.target.std())
    return float(rows.target.min()) - _MARGIN * spread if abs(rows.target.mean()) > _FAR * spread > 0 else 0.0


def without_offset(rows: WeightedRows, offset: float) -> WeightedRows:
    return replace(rows, target=rows.target - offset) if offset else rows
