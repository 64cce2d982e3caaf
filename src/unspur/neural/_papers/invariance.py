"""The IRMv1 objective of "Invariant Risk Minimization", on all rows or on batches, and its training."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from .._inputs import InputLayout
from .._learner import log_losses
from .._loop import Schedule, train
from .environments import Environments, scale_gradients

# Takes the drawn members, and returns the risk and the penalty.
Terms = Callable[[np.ndarray], tuple[Tensor, Tensor]]


def exact_terms(
    losses: Tensor, gradients: Tensor, environment: Tensor, shares: Tensor, count: int
) -> tuple[Tensor, Tensor]:
    """Risk and penalty, averaged over environments. `shares` add up to 1 in each."""
    slopes = _totals(gradients * shares, environment, count)
    return losses @ shares / count, slopes.square().mean()


def sampled_terms(
    losses: Tensor, gradients: Tensor, environment: Tensor, count: int
) -> tuple[Tensor, Tensor]:
    """Estimate the risk and the penalty from a batch in which all environments are equally likely.

    Squaring a batch's mean gradient would add its variance as a bias. The product of two halves' means is
    unbiased.
    """
    half = 2 * environment + torch.arange(len(losses), device=losses.device) % 2
    sizes = torch.bincount(half, minlength=2 * count).view(count, 2)
    slopes = _totals(gradients, half, 2 * count).view(count, 2) / sizes.clamp(min=1)
    return losses.mean(), (slopes[:, 0] * slopes[:, 1]).sum() / (sizes > 0).all(dim=1).sum().clamp(min=1)


def _totals(values: Tensor, codes: Tensor, count: int) -> Tensor:
    return values.new_zeros(count).index_add(0, codes, values)


@dataclass(frozen=True)
class IRMSchedule:
    strength: float
    warm_up: int
    l2: float
    steps: int
    batch_size: int | None  # None means that every step uses all rows.
    learning_rate: float

    def loss(self, risk: Tensor, penalty: Tensor, squares: Tensor, step: int) -> Tensor:
        """Eq. 1, with steps counted from 1. Dividing by the strength bounds the gradient after the warm-up."""
        strength = self.strength if step > self.warm_up else min(self.strength, 1)
        return (risk + self.l2 * squares + strength * penalty) / max(strength, 1)


def train_invariant(
    network: nn.Module,
    environments: Environments,
    layout: InputLayout,
    schedule: IRMSchedule,
    device: str,
    seed: int,
) -> None:
    """Train and keep the last state. Validating on the same environments would favour the shortcut."""
    network.to(device)
    terms = (_all_rows if schedule.batch_size is None else _drawn_rows)(network, environments, layout, device)
    parameters = [parameter for parameter in network.parameters() if parameter.requires_grad]

    def squares() -> Tensor:
        return torch.stack([parameter.square().sum() for parameter in parameters]).sum()

    def batch_loss(members: np.ndarray, progress: float) -> Tensor:
        return schedule.loss(*terms(members), squares(), round(progress * schedule.steps))

    adam = Schedule(
        schedule.steps,
        schedule.batch_size or 0,
        schedule.learning_rate,
        weight_decay=0.0,
        checks=1,
        is_constant=True,
    )
    with _without_denormals():
        # No rows are held out, so the single validation only detects weights that have diverged.
        train(network, batch_loss, lambda: float(squares()), environments.shares, adam, seed)
    network.zero_grad()
    network.cpu()


def _all_rows(network: nn.Module, environments: Environments, layout: InputLayout, device: str) -> Terms:
    inputs = environments.inputs(layout, np.arange(len(environments.labels)), device)
    labels, rows, codes = (
        torch.tensor(values, device=device).long()
        for values in (environments.labels, environments.rows, environments.codes)
    )
    shares, count = torch.tensor(environments.shares, dtype=torch.float32, device=device), environments.count

    def terms(members: np.ndarray) -> tuple[Tensor, Tensor]:
        logits = network(inputs)
        losses, gradients = log_losses(logits, labels), scale_gradients(logits, labels)
        return exact_terms(
            losses.index_select(0, rows), gradients.index_select(0, rows), codes, shares, count
        )

    return terms


def _drawn_rows(network: nn.Module, environments: Environments, layout: InputLayout, device: str) -> Terms:
    count = environments.count

    def terms(members: np.ndarray) -> tuple[Tensor, Tensor]:
        rows = environments.rows[members]
        logits = network(environments.inputs(layout, rows, device))
        labels = torch.tensor(environments.labels[rows], device=device).long()
        codes = torch.tensor(environments.codes[members], device=device).long()
        return sampled_terms(log_losses(logits, labels), scale_gradients(logits, labels), codes, count)

    return terms


@contextmanager
def _without_denormals() -> Iterator[None]:
    """Flush denormal floats to zero. L2 drives unused weights into that range, where a CPU is very slow."""
    was_flushing = bool(torch.tensor(1e-30) * 1e-10 == 0)
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(was_flushing)
