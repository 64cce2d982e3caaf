"""The one training loop. A method is its batch loss and its held-out loss."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor, nn

from .._errors import UnspurError, warn
from .._progress import track

BatchLoss = Callable[[np.ndarray, float], Tensor]  # from row numbers, and the share of training that is done

_EPOCHS, _FEWEST_EPOCHS = 20, 3
_FEWEST_STEPS, _MOST_STEPS = 400, 20_000
_WARM_UP = 0.1


@dataclass(frozen=True)
class Schedule:
    steps: int
    batch_size: int
    learning_rate: float
    weight_decay: float = 0.05
    checks: int = 8
    is_constant: bool = False  # the rate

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

    def rate(self, progress: float) -> float:
        """A short warm-up, then half a cosine."""
        if self.is_constant:
            return self.learning_rate
        return self.learning_rate * min(progress / _WARM_UP, (1 + float(np.cos(np.pi * progress))) / 2 + 0.01)


@dataclass
class Checkpoints:
    keeps_all: bool  # or only the best state
    losses: list[float] = field(default_factory=list)
    states: dict[int, dict[str, Tensor]] = field(default_factory=dict)

    def add(self, loss: float, network: nn.Module) -> None:
        if self.keeps_all or loss < min(self.losses, default=np.inf):
            state = {name: value.to("cpu", copy=True) for name, value in network.state_dict().items()}
            self.states = (self.states if self.keeps_all else {}) | {len(self.losses): state}
        self.losses.append(loss)

    def restore_best(self, network: nn.Module) -> None:
        network.load_state_dict(self.states[int(np.argmin(self.losses))])
        network.eval()


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Seed torch, and give the caller's generators back as they were."""
    with torch.random.fork_rng(devices=range(torch.cuda.device_count())):
        torch.manual_seed(seed)
        yield


def sampler(weights: np.ndarray, seed: int) -> Callable[[int], np.ndarray]:
    """Draws so many row numbers, in proportion to the weights."""
    rng, bounds = np.random.default_rng(seed), np.cumsum(weights) / weights.sum()
    return lambda size: np.searchsorted(bounds, rng.random(size)).clip(max=len(weights) - 1)


def train(
    network: nn.Module,
    batch_loss: BatchLoss,
    held_out_loss: Callable[[], float],
    weights: np.ndarray,
    schedule: Schedule,
    seed: int,
    doing: str = "Training",
    keeps_all: bool = False,
) -> Checkpoints:
    """Draw batches in proportion to the weights, and keep the state that did best on held-out rows, or all."""
    draw = sampler(weights, seed)
    parameters = [parameter for parameter in network.parameters() if parameter.requires_grad]
    optimiser = torch.optim.AdamW(parameters, weight_decay=schedule.weight_decay, fused=True)
    check_at = set(np.ceil(np.linspace(0, schedule.steps, schedule.checks + 1)[1:]).astype(int).tolist())
    checkpoints = Checkpoints(keeps_all)
    network.train()
    with seeded(seed), torch.enable_grad():
        for step in track(range(1, schedule.steps + 1), doing, schedule.steps):
            optimiser.param_groups[0]["lr"] = schedule.rate(step / schedule.steps)
            rows = draw(schedule.batch_size)
            optimiser.zero_grad()
            batch_loss(rows, step / schedule.steps).backward()
            optimiser.step()
            if step in check_at and not _check(network, held_out_loss, checkpoints, step):
                break
    network.eval()
    return checkpoints


def _check(
    network: nn.Module, held_out_loss: Callable[[], float], checkpoints: Checkpoints, step: int
) -> bool:
    """Whether training can go on."""
    with torch.no_grad():
        network.eval()
        loss = float(held_out_loss())
        network.train()
    if np.isfinite(loss):
        checkpoints.add(loss, network)
        return True
    message = f"Training diverged: by step {step:,} the held-out loss was {loss}. Lower the learning rate."
    if not checkpoints.losses:
        raise UnspurError(message)
    warn(f"{message} An earlier state of the network is kept.")
    return False
