"""What all models of p(x | y, z) share: the checks, the held-out rows, the seeds and the batches."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
import torch
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError
from torch import Tensor, nn

from ..._data.label import read_sample_weight
from ..._errors import UnspurError
from ..._learners.folds import encode_groups, make_folds
from ..._seeds import Seed, generator
from .._checks import check_amounts, check_counts, choose_device
from .._loop import Schedule, train
from .._randomness import seeded
from .conditions import Condition, ConditionEncoder, Conditions, Known, strata

RowValues = Callable[[Tensor, Condition], Tensor]  # one number for each row of a batch

_FOLDS = 5  # one is held out
_BLOCK_VALUES = 1_000_000  # of x, in a batch that needs no gradient
_SAMPLED_ROWS = 1024  # sampling goes position by position, so it pays to take many rows at once


@dataclass(frozen=True)
class ConditionedRows:
    """Each row's x, as the network models it, with its label and nuisance."""

    targets: Tensor
    conditions: Conditions
    device: str

    def batch(self, rows: np.ndarray) -> tuple[Tensor, Condition]:
        return self.targets[rows].to(self.device), self.conditions.batch(rows, self.device)

    def blocks(self, rows: np.ndarray) -> list[np.ndarray]:
        size = int(np.clip(_BLOCK_VALUES // (16 * self.targets[0].numel()), 16, 8192))
        return np.split(rows, range(size, len(rows), size))

    @torch.no_grad()
    def mean(self, values: RowValues, rows: np.ndarray) -> float:
        return sum(float(values(*self.batch(block)).sum()) for block in self.blocks(rows)) / len(rows)


@dataclass(frozen=True)
class Training:
    """One fit's rows. A model that is trained in stages calls `minimise` for each."""

    rows: ConditionedRows
    kept: np.ndarray
    held_out: np.ndarray
    weights: np.ndarray  # of the kept rows
    rng: np.random.Generator

    def minimise(
        self,
        network: nn.Module,
        loss: RowValues,
        schedule: Schedule,
        doing: str = "Training the generator",
        held_out_loss: RowValues | None = None,
    ) -> None:
        """Leave the network in the state that did best on the held-out rows."""
        train(
            network,
            lambda rows, _: loss(*self.rows.batch(self.kept[rows])).mean(),
            lambda: self.rows.mean(held_out_loss or loss, self.held_out),
            self.weights,
            schedule,
            _draw_seed(self.rng),
            doing,
        ).restore_best(network)


class Generator(BaseEstimator, ABC):
    """A model of p(x | y, z), from which x can be drawn for any pairing of label and nuisance."""

    _tag: ClassVar[str]

    epochs: float
    batch_size: int
    learning_rate: float
    channel_axis: int | str
    device: Any
    random_state: Seed

    def fit(self, X: Any, y: Any, nuisance: Any, *, groups: Any = None, sample_weight: Any = None) -> Self:
        """Train on four fifths of the rows, and keep the epoch that did best on the rest.

        Parameters
        ----------
        X : table or images
            The features, of the kind that this generator models.
        y : array-like of shape (n_rows,)
            Classes, or values: floats with a fraction, or over 20 different ones.
        nuisance : array-like, data frame or images
            One for each row.
        groups : array-like of shape (n_rows,), optional
            Rows of one group are held out together.
        sample_weight : array-like of shape (n_rows,), optional
            Training rows are drawn in proportion to it.
        """
        return self._fit(X, y, nuisance, groups, sample_weight, None)

    def _fit(
        self, X: Any, y: Any, nuisance: Any, groups: Any, sample_weight: Any, known: Known | None
    ) -> Self:
        self.__dict__.pop("_device", None)  # A fit that fails leaves no half-trained model in use.
        self._check_settings()
        rng, device = generator(self.random_state), choose_device(self.device)
        self._measure(X)
        self._conditions = ConditionEncoder.fit(y, nuisance, self.channel_axis, known)
        rows = self._rows(X, y, nuisance, device)
        weights = read_sample_weight(sample_weight, len(rows.targets))
        folds = make_folds(strata(y), encode_groups(groups, len(rows.targets)), _FOLDS, rng)
        kept, held_out = max(folds, key=lambda fold: -abs(_FOLDS * len(fold[1]) - len(rows.targets)))
        with seeded(_draw_seed(rng)):
            self._network = self._build().to(device)
            self._train(Training(rows, kept, held_out, weights[kept], rng))
        self._network.eval()
        self._device = device
        return self

    def sample(self, y: Any, nuisance: Any, *, random_state: Seed = None) -> Any:
        """Draw one x for each pair of label and nuisance, in the layout and type of the X that `fit` saw."""
        self._check_fitted()
        conditions = self._conditions.encode(y, nuisance)
        blocks = np.split(np.arange(len(conditions)), range(_SAMPLED_ROWS, len(conditions), _SAMPLED_ROWS))
        with seeded(_draw_seed(generator(random_state))), torch.no_grad():
            drawn = [self._draw(conditions.batch(block, self._device)).cpu() for block in blocks]
        return self._write(torch.cat(drawn))

    def score(self, X: Any, y: Any, nuisance: Any) -> float:
        """The mean log-likelihood of a row, or the model's nearest objective. Higher is better."""
        self._check_fitted()
        rows = self._rows(X, y, nuisance, self._device)
        return rows.mean(self._log_likelihood, np.arange(len(rows.targets)))

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_device")

    @abstractmethod
    def _measure(self, X: Any) -> None:
        """Check the training X, and note what `_read` and `_write` need."""

    @abstractmethod
    def _read(self, X: Any) -> Tensor:
        """All rows, as the targets of `_log_likelihood`."""

    @abstractmethod
    def _write(self, targets: Tensor) -> Any:
        """The inverse of `_read`."""

    @abstractmethod
    def _build(self) -> nn.Module:
        """The untrained network, which becomes `_network`."""

    @abstractmethod
    def _log_likelihood(self, targets: Tensor, condition: Condition) -> Tensor:
        """One number for each row."""

    @abstractmethod
    def _draw(self, condition: Condition) -> Tensor:
        """Targets for a batch, drawn with torch's own random numbers, which are seeded."""

    def _train(self, training: Training) -> None:
        schedule = self._schedule(len(training.kept))
        training.minimise(self._network, lambda *batch: -self._log_likelihood(*batch), schedule)

    def _schedule(self, n_rows: int) -> Schedule:
        return Schedule.adam(n_rows, self.epochs, self.batch_size, self.learning_rate)

    def _rows(self, X: Any, y: Any, nuisance: Any, device: str) -> ConditionedRows:
        targets, conditions = self._read(X), self._conditions.encode(y, nuisance)
        if len(targets) != len(conditions):
            raise UnspurError(
                f"X has {len(targets):,} rows, but y has {len(conditions):,}. Give one label for each row."
            )
        return ConditionedRows(targets, conditions, device)

    def _check_settings(self) -> None:
        check_counts(self, "batch_size")
        check_amounts(self, "epochs", "learning_rate")

    def _check_fitted(self) -> None:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(
                f"This {type(self).__name__} is not fitted yet. Call fit(X, y, nuisance) first."
            )


def _draw_seed(rng: np.random.Generator) -> int:
    """Its range is one wider than that of `_seeds.draw_seed`, so the two give different models for one seed."""
    return int(rng.integers(2**31))
