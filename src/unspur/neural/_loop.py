"""The one training loop. A method is its batch loss and its held-out loss."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from .._errors import UnspurError, warn
from .._progress import track
from ._checkpoint import Checkpoint, GlobalGenerators, Stateful
from ._randomness import Sampler, seeded
from ._ranks import Ranks, add_up_gradients, state_on_cpu

BatchLoss = Callable[[np.ndarray, float], Tensor]  # from row numbers, and the share of training that is done

_EPOCHS, _FEWEST_EPOCHS = 20, 3
_FEWEST_STEPS, _MOST_STEPS = 400, 20_000
_TUNING_EPOCHS, _FEWEST_TUNING_STEPS, _HEAD_RATE = 6, 300, 2e-3
_WARM_UP = 0.1
_SAME_ON_EVERY_RANK = (
    "Give every rank all the rows, the same settings, and the same whole number as random_state."
)


@dataclass(frozen=True)
class Schedule:
    steps: int
    batch_size: int
    learning_rate: float
    weight_decay: float = 0.05
    checks: int = 8
    is_constant: bool = False  # the rate
    head_factor: float = 1.0  # on the rate, for the network's `head`

    @classmethod
    def adam(cls, n_rows: int, epochs: float, batch_size: int, learning_rate: float) -> "Schedule":
        """As the papers train: Adam at one rate, with a check of held-out rows after each epoch."""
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
        batch_size = batch_size or (256 if len(shape) == 1 and n_rows >= 2000 else 64)
        per_epoch = n_rows / batch_size
        steps = np.clip(_EPOCHS * per_epoch, _FEWEST_STEPS, max(_MOST_STEPS, _FEWEST_EPOCHS * per_epoch))
        return cls(
            int(np.ceil(steps if epochs is None else epochs * per_epoch)), batch_size, learning_rate or 2e-3
        )

    @classmethod
    def fine_tuning(
        cls, n_rows: int, epochs: float | None, batch_size: int | None, learning_rate: float
    ) -> "Schedule":
        """A few passes, and a new head that learns faster than the body, so that it cannot drag the body far."""
        batch_size = batch_size or 32
        per_epoch = n_rows / batch_size
        steps = np.clip(_TUNING_EPOCHS * per_epoch, _FEWEST_TUNING_STEPS, max(_MOST_STEPS, per_epoch))
        steps = int(np.ceil(steps if epochs is None else epochs * per_epoch))
        # So short a run is best at its end.
        return cls(steps, batch_size, learning_rate, checks=1, head_factor=max(_HEAD_RATE / learning_rate, 1))

    def rate(self, progress: float) -> float:
        """A short warm-up, then half a cosine."""
        if self.is_constant:
            return self.learning_rate
        return self.learning_rate * min(progress / _WARM_UP, (1 + float(np.cos(np.pi * progress))) / 2 + 0.01)


@dataclass
class Validations:
    """The held-out loss at each check, and the network's state there."""

    keeps_all: bool  # or only the best state
    losses: list[float] = field(default_factory=list)
    states: dict[int, dict[str, Tensor]] = field(default_factory=dict)

    def add(self, loss: float, network: nn.Module) -> None:
        if self.keeps_all or loss < min(self.losses, default=np.inf):
            self.states = (self.states if self.keeps_all else {}) | {len(self.losses): state_on_cpu(network)}
        self.losses.append(loss)

    def restore_best(self, network: nn.Module) -> None:
        network.load_state_dict(self.states[int(np.argmin(self.losses))])
        network.eval()

    def state_dict(self) -> Any:
        return self.losses, self.states

    def load_state_dict(self, state: Any) -> None:
        self.losses, self.states = state


class Steps:
    """The optimiser's steps. None of them waits for a GPU."""

    def __init__(
        self,
        network: nn.Module,
        batch_loss: BatchLoss,
        weights: np.ndarray,
        schedule: Schedule,
        seed: int,
        is_split: bool = False,
    ) -> None:
        self.batch_loss, self.schedule, self.is_split = batch_loss, schedule, is_split
        self.draw = Sampler(weights, seed)
        self.parameters = [parameter for parameter in network.parameters() if parameter.requires_grad]
        head = [] if schedule.head_factor == 1 else list(network.get_submodule("head").parameters())
        body = [each for each in self.parameters if not any(each is own for own in head)]
        groups = [{"params": own} for own in (body, head) if own]
        self.optimiser = torch.optim.AdamW(groups, weight_decay=schedule.weight_decay, fused=True)

    def take(self, step: int) -> Tensor:
        progress = step / self.schedule.steps
        for group, factor in zip(self.optimiser.param_groups, (1, self.schedule.head_factor), strict=False):
            group["lr"] = self.schedule.rate(progress) * factor
        rows = self.draw(self.schedule.batch_size)
        self.optimiser.zero_grad()
        loss = self.batch_loss(rows, progress)
        loss.backward()
        if self.is_split:
            add_up_gradients(self.parameters)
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
    is_split: bool = False,
    also_saved: Sequence[Stateful] = (),
) -> Validations:
    """Draw batches in proportion to the weights, and keep the state that did best on held-out rows, or all.

    With several ranks, `is_split` says that `batch_loss` follows its gradient through this rank's rows only.
    Otherwise every rank does all the work. Either way, each check starts from rank 0's network.
    `also_saved` is whatever else `batch_loss` changes from step to step, which a checkpoint must hold.
    """
    ranks, identity = Ranks.join(), {"seed": seed, "rows": len(weights), "schedule": schedule}
    ranks.agree(identity, _SAME_ON_EVERY_RANK)
    ranks.copy_first(network)
    steps, checks = Steps(network, batch_loss, weights, schedule, seed, is_split), Validations(keeps_all)
    checkpoint = Checkpoint(
        f"{doing}: {seed}, {len(weights)}, {schedule.steps}",
        [network, checks, GlobalGenerators(ranks, steps.parameters[0].device)],
        [steps.optimiser, steps.draw, *also_saved],
    )
    check_at = set(np.ceil(np.linspace(0, schedule.steps, schedule.checks + 1)[1:]).astype(int).tolist())
    network.train()
    with seeded(seed), torch.enable_grad():
        to_do = range(checkpoint.resume() + 1, schedule.steps + 1)
        for step in track(to_do, doing, len(to_do)):
            loss = steps.take(step)
            if step == 1 and ranks.count > 1 and not (is_split or also_saved):
                _compare_first_losses(ranks.each(float(loss)))
            if step in check_at and not _check(network, held_out_loss, checks, step, ranks):
                break
            checkpoint.after(step, is_last=step == schedule.steps)
    network.eval()
    return checks


def _compare_first_losses(losses: list[float]) -> None:
    """The loop never sees the rows, but equal networks give equal rows an equal loss."""
    if not np.allclose(losses, losses[0], rtol=1e-3, atol=1e-5, equal_nan=True):
        raise UnspurError(
            f"The ranks' first losses differ, from {min(losses):.4g} to {max(losses):.4g}, so they do not hold the "
            f"same data and cannot train one model. {_SAME_ON_EVERY_RANK}"
        )


def _check(
    network: nn.Module, held_out_loss: Callable[[], float], checks: Validations, step: int, ranks: Ranks
) -> bool:
    """Whether training can go on."""
    ranks.copy_first(network)
    with torch.no_grad():
        network.eval()
        loss = ranks.each(float(held_out_loss()))[0]
        network.train()
    if np.isfinite(loss):
        checks.add(loss, network)
        return True
    message = f"Training diverged: by step {step:,} the held-out loss was {loss}. Lower the learning rate."
    if not checks.losses:
        raise UnspurError(message)
    warn(f"{message} An earlier state of the network is kept.")
    return False
