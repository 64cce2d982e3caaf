"""The one training loop. A method supplies its loss on a batch and its loss on held-out rows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from .._errors import UnspurError, warn
from .._progress import track
from ._checkpoint import Checkpoint, RandomStates, Stateful
from ._randomness import WeightedSampler, seeded
from ._ranks import Ranks, cpu_state_dict, sum_gradients

# Takes the batch's row numbers, and the fraction of training that is complete.
BatchLoss = Callable[[np.ndarray, float], Tensor]

# By default, training takes `_EPOCHS` epochs, but the number of steps is kept within these limits.
_EPOCHS, _MIN_EPOCHS = 20, 3
_MIN_STEPS, _MAX_STEPS = 400, 20_000
_TUNING_EPOCHS, _MIN_TUNING_STEPS, _HEAD_LEARNING_RATE = 6, 300, 2e-3
_WARM_UP_FRACTION = 0.1
_SAME_ON_EVERY_RANK = (
    "Give every rank all the rows, the same settings, and the same whole number as random_state."
)


@dataclass(frozen=True)
class Schedule:
    steps: int
    batch_size: int
    learning_rate: float
    weight_decay: float = 0.05
    n_validations: int = 8  # They are evenly spaced, and the last follows the last step.
    is_constant: bool = False  # Whether the learning rate stays constant.
    head_rate_factor: float = 1.0  # Multiplies the learning rate of the network's `head`.

    @classmethod
    def adam(cls, n_rows: int, epochs: float, batch_size: int, learning_rate: float) -> "Schedule":
        """The papers' schedule: Adam at a constant learning rate, with validation after each epoch."""
        steps = int(np.ceil(epochs * np.ceil(n_rows / batch_size)))
        return cls(steps, batch_size, learning_rate, 0.0, int(np.ceil(epochs)), is_constant=True)

    @classmethod
    def default(
        cls,
        n_rows: int,
        shape: tuple[int, ...],
        epochs: float | None = None,
        batch_size: int | None = None,
        learning_rate: float | None = None,
    ) -> "Schedule":
        """The schedule for a network that is trained from scratch."""
        batch_size = batch_size or (256 if len(shape) == 1 and n_rows >= 2000 else 64)
        per_epoch = n_rows / batch_size
        steps = np.clip(_EPOCHS * per_epoch, _MIN_STEPS, max(_MAX_STEPS, _MIN_EPOCHS * per_epoch))
        return cls(
            int(np.ceil(steps if epochs is None else epochs * per_epoch)), batch_size, learning_rate or 2e-3
        )

    @classmethod
    def fine_tuning(
        cls, n_rows: int, epochs: float | None, batch_size: int | None, learning_rate: float
    ) -> "Schedule":
        """A few epochs. The new head gets a higher learning rate, so that it distorts the body less."""
        batch_size = batch_size or 32
        per_epoch = n_rows / batch_size
        steps = np.clip(_TUNING_EPOCHS * per_epoch, _MIN_TUNING_STEPS, max(_MAX_STEPS, per_epoch))
        steps = int(np.ceil(steps if epochs is None else epochs * per_epoch))
        # A run this short is best at its end, so only the last state is validated.
        factor = max(_HEAD_LEARNING_RATE / learning_rate, 1)
        return cls(steps, batch_size, learning_rate, n_validations=1, head_rate_factor=factor)

    def rate(self, progress: float) -> float:
        """The learning rate: a linear warm-up, then cosine decay."""
        if self.is_constant:
            return self.learning_rate
        warm_up, decay = progress / _WARM_UP_FRACTION, (1 + float(np.cos(np.pi * progress))) / 2 + 0.01
        return self.learning_rate * min(warm_up, decay)


@dataclass
class ValidationHistory:
    """The held-out loss at each validation, and the network's weights at that point."""

    keeps_all: bool  # If false, only the weights with the lowest loss are kept.
    losses: list[float] = field(default_factory=list)
    states: dict[int, dict[str, Tensor]] = field(default_factory=dict)

    def add(self, loss: float, network: nn.Module) -> None:
        if self.keeps_all or loss < min(self.losses, default=np.inf):
            earlier = self.states if self.keeps_all else {}
            self.states = earlier | {len(self.losses): cpu_state_dict(network)}
        self.losses.append(loss)

    def restore_best(self, network: nn.Module) -> None:
        network.load_state_dict(self.states[int(np.argmin(self.losses))])
        network.eval()

    def state_dict(self) -> tuple[list[float], dict[int, dict[str, Tensor]]]:
        return self.losses, self.states

    def load_state_dict(self, state: Any) -> None:
        self.losses, self.states = state


class OptimiserSteps:
    """Takes optimiser steps on weighted random batches, without synchronising with the GPU."""

    def __init__(
        self,
        network: nn.Module,
        batch_loss: BatchLoss,
        weights: np.ndarray,
        schedule: Schedule,
        seed: int,
        is_sharded: bool = False,
    ) -> None:
        self.batch_loss, self.schedule, self.is_sharded = batch_loss, schedule, is_sharded
        self.sampler = WeightedSampler(weights, seed)
        self.parameters = [parameter for parameter in network.parameters() if parameter.requires_grad]
        head = [] if schedule.head_rate_factor == 1 else list(network.get_submodule("head").parameters())
        body = [parameter for parameter in self.parameters if id(parameter) not in map(id, head)]
        groups = [{"params": group} for group in (body, head) if group]
        self.optimiser = torch.optim.AdamW(groups, weight_decay=schedule.weight_decay, fused=True)

    def take(self, step: int) -> Tensor:
        progress = step / self.schedule.steps
        factors = 1, self.schedule.head_rate_factor
        for group, factor in zip(self.optimiser.param_groups, factors, strict=False):
            group["lr"] = self.schedule.rate(progress) * factor
        rows = self.sampler(self.schedule.batch_size)
        self.optimiser.zero_grad()
        loss = self.batch_loss(rows, progress)
        loss.backward()
        if self.is_sharded:
            sum_gradients(self.parameters)
        self.optimiser.step()
        return loss.detach()


def train(
    network: nn.Module,
    batch_loss: BatchLoss,
    held_out_loss: Callable[[], float],
    weights: np.ndarray,
    schedule: Schedule,
    seed: int,
    doing: str = "Training",
    keeps_all: bool = False,
    *,
    is_sharded: bool = False,
    extra_state: Sequence[Stateful] = (),
) -> ValidationHistory:
    """Train on batches drawn in proportion to `weights`, and return the history of validations.

    With several ranks, `is_sharded` says that `batch_loss` backpropagates through this rank's rows only, so
    the gradients must be summed. Otherwise every rank repeats the whole batch. Either way, rank 0's weights
    are broadcast before each validation.

    `extra_state` is any other state that `batch_loss` changes, which a checkpoint must hold.
    """
    ranks, identity = Ranks.connect(), {"seed": seed, "rows": len(weights), "schedule": schedule}
    ranks.check_equal(identity, _SAME_ON_EVERY_RANK)
    ranks.broadcast_weights(network)
    steps = OptimiserSteps(network, batch_loss, weights, schedule, seed, is_sharded)
    history = ValidationHistory(keeps_all)
    checkpoint = Checkpoint(
        f"{doing}: {seed}, {len(weights)}, {schedule.steps}",
        [network, history, RandomStates(ranks, steps.parameters[0].device)],
        [steps.optimiser, steps.sampler, *extra_state],
    )
    marks = np.linspace(0, schedule.steps, schedule.n_validations + 1)[1:]
    validate_at = set(np.ceil(marks).astype(int).tolist())
    network.train()
    with seeded(seed), torch.enable_grad():
        remaining = range(checkpoint.resume() + 1, schedule.steps + 1)
        for step in track(remaining, doing, len(remaining)):
            loss = steps.take(step)
            if step == 1 and ranks.count > 1 and not (is_sharded or extra_state):
                _compare_first_losses(ranks.all_gather(float(loss)))
            if step in validate_at and not _validate(network, held_out_loss, history, step, ranks):
                break
            checkpoint.save_if_due(step, is_last=step == schedule.steps)
    network.eval()
    return history


def _compare_first_losses(losses: list[float]) -> None:
    """Detect ranks with different data: equal networks give equal losses on equal rows."""
    if not np.allclose(losses, losses[0], rtol=1e-3, atol=1e-5, equal_nan=True):
        raise UnspurError(
            f"The ranks' first losses differ, from {min(losses):.4g} to {max(losses):.4g}, so they do not hold the "
            f"same data and cannot train one model. {_SAME_ON_EVERY_RANK}"
        )


def _validate(
    network: nn.Module,
    held_out_loss: Callable[[], float],
    history: ValidationHistory,
    step: int,
    ranks: Ranks,
) -> bool:
    """Record the held-out loss. Return False if training has diverged."""
    ranks.broadcast_weights(network)
    with torch.no_grad():
        network.eval()
        loss = ranks.all_gather(float(held_out_loss()))[0]
        network.train()
    if np.isfinite(loss):
        history.add(loss, network)
        return True
    message = f"Training diverged: by step {step:,} the held-out loss was {loss}. Lower the learning rate."
    if not history.losses:
        raise UnspurError(message)
    warn(f"{message} An earlier state of the network is kept.")
    return False
