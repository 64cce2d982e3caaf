"""Eq. 1: training one network on the risks and penalties of several environments."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from .._data import Layout
from .._loop import Schedule, train
from .._targets import log_losses
from .environments import Environments
from .penalty import exact_terms, sampled_terms, scale_gradients

Terms = Callable[[np.ndarray], tuple[Tensor, Tensor]]  # risk and penalty, from the members drawn


@dataclass(frozen=True)
class Recipe:
    strength: float
    warm_up: int
    l2: float
    steps: int
    batch_size: int | None  # None for all rows
    learning_rate: float

    def loss(self, risk: Tensor, penalty: Tensor, squares: Tensor, step: int) -> Tensor:
        """Steps count from 1. The division keeps the gradient's size in bounds when the strength jumps."""
        strength = self.strength if step > self.warm_up else min(self.strength, 1)
        return (risk + self.l2 * squares + strength * penalty) / max(strength, 1)


def train_invariant(
    network: nn.Module, environments: Environments, layout: Layout, recipe: Recipe, device: str, seed: int
) -> None:
    """The last state is kept: held-out rows of the same environments would favour the shortcut."""
    network.to(device)
    terms = (_all_rows if recipe.batch_size is None else _drawn_rows)(network, environments, layout, device)
    parameters = [parameter for parameter in network.parameters() if parameter.requires_grad]

    def squares() -> Tensor:
        return torch.stack([parameter.square().sum() for parameter in parameters]).sum()

    def batch_loss(members: np.ndarray, progress: float) -> Tensor:
        return recipe.loss(*terms(members), squares(), round(progress * recipe.steps))

    schedule = Schedule(recipe.steps, recipe.batch_size or 0, recipe.learning_rate, 0.0, 1, is_constant=True)
    with _without_denormals():
        train(network, batch_loss, lambda: float(squares()), environments.shares, schedule, seed)
    network.zero_grad()
    network.cpu()


def _all_rows(network: nn.Module, environments: Environments, layout: Layout, device: str) -> Terms:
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


def _drawn_rows(network: nn.Module, environments: Environments, layout: Layout, device: str) -> Terms:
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
    """L2 drives unused weights towards 0, into a range where a CPU multiplies many times slower."""
    was_flushing = bool(torch.tensor(1e-30) * 1e-10 == 0)
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(was_flushing)
