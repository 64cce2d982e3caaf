"""An estimator's training settings, applied to its folds."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import count
from typing import Any

import numpy as np
from joblib import parallel_config
from torch import nn

from .._data.label import Label
from .._learners.base import Learner, WeightedRows
from .._learners.cross_fit import CrossFit, cross_fit
from .._learners.folds import Fold
from ._data import Examples, Layout
from ._learner import NetworkLearner
from ._loop import Schedule
from ._networks import Network, check_output, new_body
from ._targets import Penalty, Targets

FOLDS = 3
# The steps of all folds together, in plain trainings. For a perceptron the penalty doubles a step's cost.
_STEPS_FOR_IMAGES, _STEPS_FOR_VECTORS = 1.5, 1.0
_OWN_NETWORK_RATE = 5e-4  # it may be pretrained


@dataclass(frozen=True)
class Trainer:
    network: nn.Module | str | None
    epochs: float | None
    batch_size: int | None
    learning_rate: float | None
    is_plain_adam: bool
    device: str
    folds: list[Fold]
    seed: int
    setting: str = "network"  # for messages

    def learner(
        self,
        examples: Examples,
        doing: str = "Training",
        new_penalty: Callable[[Network, Targets], Penalty] | None = None,
        strength: float = 0.0,
        directions: np.ndarray | None = None,
    ) -> NetworkLearner:
        shape, n_folds = examples.item_shape, len(self.folds)
        # The user's network may expect its own scaling, and a table's encoding is standardised already.
        is_scaled = isinstance(self.network, nn.Module) or getattr(examples.source, "ndim", 0) == 2
        layout = Layout.fit(examples, standardise=not is_scaled)
        check_output(self.network, layout.batch(examples, np.array([0, 1]), "cpu"), self.setting)
        return NetworkLearner(
            lambda: new_body(self.network, shape),
            layout,
            self._schedule(len(examples), shape),
            self.device,
            new_penalty,
            strength,
            directions,
            (doing if n_folds == 1 else f"{doing}, fold {k} of {n_folds}" for k in count(1)),
        )

    def cross_fit(
        self, learner: Learner, examples: Examples, label: Label, weights: np.ndarray, **options: Any
    ) -> CrossFit:
        rows = WeightedRows(
            replace(examples, origin=np.arange(len(examples))), label.values, weights, label.task
        )
        # Networks share torch's global generator and their checkpoints, so they train in turn and here.
        with parallel_config(backend="sequential"):
            return cross_fit(learner, rows, self.folds, seed=self.seed, doing=None, **options)

    def _schedule(self, n_rows: int, shape: tuple[int, ...]) -> Schedule:
        batch_size = self.batch_size and int(self.batch_size)
        if self.is_plain_adam:
            return Schedule.adam(
                len(self.folds[0][0]), self.epochs or 10, batch_size or 256, self.learning_rate or 1e-3
            )
        rate = self.learning_rate or (_OWN_NETWORK_RATE if isinstance(self.network, nn.Module) else None)
        schedule = Schedule.default(n_rows, shape, self.epochs, batch_size, rate)
        if self.epochs is None and len(self.folds) > 1:
            # The folds' mean makes up for shorter runs, so each stops well short of a plain training.
            share = _STEPS_FOR_VECTORS if len(shape) == 1 else _STEPS_FOR_IMAGES
            schedule = replace(schedule, steps=int(schedule.steps * share / min(len(self.folds), FOLDS)))
        return schedule
