"""The base class of the models of p(x | y, z), with their validation split, seeding and batching."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Protocol, Self

import numpy as np
import pandas as pd
import torch
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError
from torch import Tensor, nn

from ...._data.images import as_images, image_array, is_images
from ...._data.label import Label, read_sample_weight
from ...._errors import UnspurError
from ...._learners.folds import encode_groups, make_folds
from ...._nuisance.encoding import read_nuisance
from ...._nuisance.weights import randomize
from ...._seeds import Seed, draw_seed, generator
from ...._types import ArrayLike, Features
from ..._device import Device, choose_device
from ..._inputs import Pixels, as_type
from ..._loop import Schedule, train
from ..._randomness import seeded
from ..._settings import check_integers, check_numbers
from .conditions import Condition, ConditionEncoder, Conditions, KnownLevels, strata

RowValues = Callable[[Tensor, Condition], Tensor]  # Returns one number for each row of a batch.

_FOLDS = 5  # One of these is held out.
_BLOCK_VALUES = 1_000_000  # A batch without gradients holds about this many values, activations included.
_SAMPLED_ROWS = 1024  # Sampling is sequential over positions, so large batches are much faster.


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
    def mean(self, values: RowValues, rows: np.ndarray, weights: np.ndarray | None = None) -> float:
        per_row = torch.cat([values(*self.batch(block)).cpu() for block in self.blocks(rows)])
        return float(np.average(per_row.double().numpy(), weights=weights if np.any(weights) else None))


@dataclass(frozen=True)
class StageTrainer:
    """The training and held-out rows of one fit. A model calls `minimise` once for each stage of training."""

    rows: ConditionedRows
    train_rows: np.ndarray
    held_out: np.ndarray
    weights: np.ndarray  # These cover both the training and the held-out rows.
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
            lambda rows, _: loss(*self.rows.batch(self.train_rows[rows])).mean(),
            lambda: self.rows.mean(held_out_loss or loss, self.held_out, self.weights[self.held_out]),
            self.weights[self.train_rows],
            schedule,
            _draw_seed(self.rng),
            doing,
        ).restore_best(network)


@dataclass(frozen=True)
class ImageLayout:
    """The layout and type of the user's images, so that samples are returned in the same form."""

    shape: tuple[int, ...]  # channels, height, width
    channel_axis: int | None
    dtype: np.dtype

    @classmethod
    def of(cls, X: Features, channel_axis: int | str) -> "ImageLayout":
        if not is_images(X):
            raise UnspurError(
                "This generator models images, but X is not. For a table, use GaussianGenerator."
            )
        given = image_array(X)
        shape = as_images(given, channel_axis).shape[1:]
        return cls(shape, Pixels.of(given, channel_axis).channel_axis, given.dtype)

    def read(self, X: Features) -> np.ndarray:
        """Check the images, and return them with channels first."""
        images = as_images(X, self.channel_axis or 1)
        if images.shape[1:] != self.shape:
            raise UnspurError(
                f"The generator was trained on images of shape {self.shape}, with channels first, but these "
                f"have {images.shape[1:]}. Resize and convert them as in training."
            )
        if images.dtype.kind == "f" and not np.isfinite(images).all():
            raise UnspurError("Some pixels are missing (NaN) or infinite. Fill them, or drop their images.")
        return images

    def write(self, images: np.ndarray) -> np.ndarray:
        arranged = images[:, 0] if self.channel_axis is None else np.moveaxis(images, 1, self.channel_axis)
        return np.ascontiguousarray(as_type(arranged, self.dtype))


class GeneratorLike(Protocol):
    """What the estimators accept as `generator`: a `Generator`, or any object with these two methods."""

    def fit(self, X: Any, y: Any, nuisance: Any, /) -> object: ...

    def sample(self, y: Any, nuisance: Any, /, *, random_state: int) -> Any: ...


class Generator(BaseEstimator, ABC):
    """A model of p(x | y, z), from which x can be drawn for any pairing of label and nuisance."""

    epochs: float
    batch_size: int
    learning_rate: float
    channel_axis: int | str
    device: Device
    random_state: Seed

    _is_fitted = False

    def fit(
        self,
        X: Features,
        y: ArrayLike,
        nuisance: Features,
        *,
        groups: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """Train on four fifths of the rows, and keep the epoch that did best on the rest.

        Parameters
        ----------
        X : table or images
            The features, of the kind that this generator models.
        y : array-like of shape (n_rows,)
            Classes, or a regression target. Floats are a target if any is fractional or over 20 are distinct.
        nuisance : array-like, data frame or images
            Each row's nuisance.
        groups : array-like of shape (n_rows,), optional
            Rows of one group are held out together.
        sample_weight : array-like of shape (n_rows,), optional
            Training rows are drawn in proportion to it.
        """
        return self._fit(X, y, nuisance, groups, sample_weight, None)

    def _fit(
        self,
        X: Features,
        y: ArrayLike,
        nuisance: Features,
        groups: ArrayLike | None,
        sample_weight: ArrayLike | None,
        known: KnownLevels | None,
    ) -> Self:
        self._is_fitted = False  # A fit that fails leaves no half-trained model in use.
        self._check_settings()
        rng, device = generator(self.random_state), choose_device(self.device)
        self._fit_format(X)
        self._conditions = ConditionEncoder.fit(y, nuisance, self.channel_axis, known)
        rows = self._rows(X, y, nuisance, device)
        weights = self._weights(y, nuisance, groups, read_sample_weight(sample_weight, len(rows.targets)))
        folds = make_folds(strata(y), encode_groups(groups, len(rows.targets)), _FOLDS, rng)
        # Groups make the folds unequal, so take the one that is closest to the wanted size.
        train_rows, held_out = min(folds, key=lambda fold: abs(_FOLDS * len(fold[1]) - len(rows.targets)))
        with seeded(_draw_seed(rng)):
            self._network = self._build().to(device)
            self._train(StageTrainer(rows, train_rows, held_out, weights, rng))
        self._network.eval()
        self._is_fitted = True
        return self

    def sample(
        self, y: ArrayLike, nuisance: Features, *, random_state: Seed = None
    ) -> np.ndarray | pd.DataFrame:
        """Draw one x for each pair of label and nuisance, in the layout and type of the X that `fit` saw."""
        device = self._place_network()
        conditions = self._conditions.encode(y, nuisance)
        blocks = np.split(np.arange(len(conditions)), range(_SAMPLED_ROWS, len(conditions), _SAMPLED_ROWS))
        with seeded(_draw_seed(generator(random_state))), torch.no_grad():
            drawn = [self._draw(conditions.batch(block, device)).cpu() for block in blocks]
        return self._write(torch.cat(drawn))

    def score(self, X: Features, y: ArrayLike, nuisance: Features) -> float:
        """The mean log-likelihood of a row, or a lower bound on it. Higher is better."""
        device = self._place_network()
        rows = self._rows(X, y, nuisance, device)
        return rows.mean(self._log_likelihood, np.arange(len(rows.targets)))

    def __sklearn_is_fitted__(self) -> bool:
        return self._is_fitted

    @abstractmethod
    def _fit_format(self, X: Features) -> None:
        """Check the training X, and store what `_read` and `_write` need."""

    @abstractmethod
    def _read(self, X: Features) -> Tensor:
        """Convert X to the targets of `_log_likelihood`."""

    @abstractmethod
    def _write(self, targets: Tensor) -> np.ndarray | pd.DataFrame:
        """The inverse of `_read`."""

    @abstractmethod
    def _build(self) -> nn.Module:
        """The untrained network, which becomes `_network`."""

    @abstractmethod
    def _log_likelihood(self, targets: Tensor, condition: Condition) -> Tensor:
        """log p(x | y, z) for each row."""

    @abstractmethod
    def _draw(self, condition: Condition) -> Tensor:
        """Sample targets for a batch. Use torch's global random state, which the caller has seeded."""

    def _weights(
        self, y: ArrayLike, nuisance: Features, groups: ArrayLike | None, sample_weight: np.ndarray
    ) -> np.ndarray:
        """The training weights. A factor that depends only on y and z does not change p(x | y, z)."""
        return sample_weight

    def _train(self, trainer: StageTrainer) -> None:
        schedule = self._schedule(len(trainer.train_rows))
        trainer.minimise(self._network, lambda *batch: -self._log_likelihood(*batch), schedule)

    def _schedule(self, n_rows: int) -> Schedule:
        return Schedule.adam(n_rows, self.epochs, self.batch_size, self.learning_rate)

    def _rows(self, X: Features, y: ArrayLike, nuisance: Features, device: str) -> ConditionedRows:
        targets, conditions = self._read(X), self._conditions.encode(y, nuisance)
        if len(targets) != len(conditions):
            raise UnspurError(
                f"X has {len(targets):,} rows, but y has {len(conditions):,}. Give one label for each row."
            )
        return ConditionedRows(targets, conditions, device)

    def _check_settings(self) -> None:
        check_integers(self, "batch_size")
        check_numbers(self, "epochs", "learning_rate")

    def _place_network(self) -> str:
        """Move the fitted network to the device that the `device` parameter now names, and return that."""
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(
                f"This {type(self).__name__} is not fitted yet. Call fit(X, y, nuisance) first."
            )
        device = choose_device(self.device)
        self._network.to(device)
        return device


def fit_on_fold(
    model: Generator,
    X: Features,
    y: ArrayLike,
    nuisance: Features,
    *,
    groups: ArrayLike | None,
    sample_weight: ArrayLike | None,
    known: KnownLevels,
) -> None:
    """As `fit`, but the generator will also accept the classes and levels that only other folds have."""
    model._fit(X, y, nuisance, groups, sample_weight, known)


def independence_weights(
    label: Label, nuisance: Features, groups: ArrayLike | None, sample_weight: np.ndarray
) -> np.ndarray | None:
    """Weights that make the label and the nuisance independent, or None if no weights can.

    That is not an error here, because a generator may still extrapolate to the missing cells.
    """
    with suppress(UnspurError):
        read = read_nuisance(nuisance, label, "auto")
        return randomize(label, read, encode_groups(groups, len(label)), sample_weight, draw_seed(0)).weights
    return None


def _draw_seed(rng: np.random.Generator) -> int:
    """`_seeds.draw_seed` has a range that is smaller by one, so using it would change seeded results."""
    return int(rng.integers(2**31))
