"""The IRMv1 objective of "Invariant Risk Minimization", on all rows or on batches, and its training.

With Rₑ the risk in environment e and f the logits, it is the mean over e of Rₑ(f) + λ (dRₑ(w f) / dw at w = 1)².
"""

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

# Takes a batch of positions in the arrays of `Environments`, and returns the risk and the penalty.
Terms = Callable[[np.ndarray], tuple[Tensor, Tensor]]


def exact_terms(
    losses: Tensor, gradients: Tensor, environment: Tensor, weights: Tensor, n_environments: int
) -> tuple[Tensor, Tensor]:
    """The risk and the penalty, averaged over environments. The `weights` sum to 1 in each environment."""
    mean_gradients = _sum_by_code(gradients * weights, environment, n_environments)
    return losses @ weights / n_environments, mean_gradients.square().mean()


def sampled_terms(
    losses: Tensor, gradients: Tensor, environment: Tensor, n_environments: int
) -> tuple[Tensor, Tensor]:
    """Estimate the risk and the penalty from a batch in which all environments are equally likely.

    Squaring a batch's mean gradient would add its variance as a bias. The product of two halves' means is
    unbiased.
    """
    half = 2 * environment + torch.arange(len(losses), device=losses.device) % 2
    sizes = torch.bincount(half, minlength=2 * n_environments).view(n_environments, 2)
    means = _sum_by_code(gradients, half, 2 * n_environments).view(n_environments, 2) / sizes.clamp(min=1)
    n_with_both_halves = (sizes > 0).all(dim=1).sum().clamp(min=1)
    return losses.mean(), (means[:, 0] * means[:, 1]).sum() / n_with_both_halves


def _sum_by_code(values: Tensor, codes: Tensor, n_codes: int) -> Tensor:
    return values.new_zeros(n_codes).index_add(0, codes, values)


@dataclass(frozen=True)
class IRMSchedule:
    strength: float
    warm_up: int
    l2: float
    steps: int
    batch_size: int | None  # None means that every step uses all rows.
    learning_rate: float

    def loss(self, risk: Tensor, penalty: Tensor, squared_norm: Tensor, step: int) -> Tensor:
        """The objective, with steps counted from 1. Dividing by the strength bounds the gradient after the warm-up."""
        strength = self.strength if step > self.warm_up else min(self.strength, 1)
        return (risk + self.l2 * squared_norm + strength * penalty) / max(strength, 1)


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
    new_terms = _full_batch_terms if schedule.batch_size is None else _minibatch_terms
    terms = new_terms(network, environments, layout, device)
    parameters = [parameter for parameter in network.parameters() if parameter.requires_grad]

    def squared_norm() -> Tensor:
        return torch.stack([parameter.square().sum() for parameter in parameters]).sum()

    def batch_loss(batch: np.ndarray, progress: float) -> Tensor:
        return schedule.loss(*terms(batch), squared_norm(), round(progress * schedule.steps))

    adam = Schedule(
        schedule.steps,
        schedule.batch_size or 0,
        schedule.learning_rate,
        weight_decay=0.0,
        n_validations=1,
        is_constant=True,
    )
    with _without_denormals():
        # No rows are held out, so the single validation only detects weights that have diverged.
        train(network, batch_loss, lambda: float(squared_norm()), environments.weights, adam, seed)
    network.zero_grad()
    network.cpu()


def _full_batch_terms(
    network: nn.Module, environments: Environments, layout: InputLayout, device: str
) -> Terms:
    inputs = environments.inputs(layout, np.arange(len(environments.labels)), device)
    labels, rows, codes = (
        torch.tensor(values, device=device).long()
        for values in (environments.labels, environments.rows, environments.codes)
    )
    weights = torch.tensor(environments.weights, dtype=torch.float32, device=device)
    n_environments = environments.n_environments

    def terms(batch: np.ndarray) -> tuple[Tensor, Tensor]:
        logits = network(inputs)
        losses, gradients = log_losses(logits, labels), scale_gradients(logits, labels)
        return exact_terms(
            losses.index_select(0, rows), gradients.index_select(0, rows), codes, weights, n_environments
        )

    return terms


def _minibatch_terms(
    network: nn.Module, environments: Environments, layout: InputLayout, device: str
) -> Terms:
    n_environments = environments.n_environments

    def terms(batch: np.ndarray) -> tuple[Tensor, Tensor]:
        rows = environments.rows[batch]
        logits = network(environments.inputs(layout, rows, device))
        labels = torch.tensor(environments.labels[rows], device=device).long()
        codes = torch.tensor(environments.codes[batch], device=device).long()
        losses, gradients = log_losses(logits, labels), scale_gradients(logits, labels)
        return sampled_terms(losses, gradients, codes, n_environments)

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
