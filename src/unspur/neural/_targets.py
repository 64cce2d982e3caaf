"""The labels of some rows as tensors, their loss, and what a penalty must offer."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np
import torch
from torch import Tensor, nn

from .._learners.base import WeightedRows
from ._checkpoint import Stateful


class Targets:
    """`unit` is the centre and the spread that standardise a label of values."""

    def __init__(self, rows: WeightedRows, unit: tuple[float, float], device: str) -> None:
        self.rows, self.device = rows, device
        self.values = self.tensor((rows.target - unit[0]) / unit[1])
        self.origin = torch.as_tensor(rows.features.origin, device=device)
        self.basis = (
            label_basis(self.values)
            if rows.n_classes is None
            else self.tensor(np.eye(rows.n_classes)[rows.target])
        )

    def tensor(self, values: np.ndarray) -> Tensor:
        return torch.tensor(values, dtype=torch.float32, device=self.device)

    def losses(self, outputs: Tensor, at: Tensor | slice) -> Tensor:
        if self.rows.n_classes is None:
            return (outputs[:, 0] - self.values[at]).square() / 2
        return log_losses(outputs, self.values[at])


class Penalty(Protocol):
    can_be_split: bool  # over ranks
    learned: Sequence[Stateful]  # what it changes from step to step

    def before_step(self, progress: float) -> float:
        """Get ready for a step, and give the share of the strength that holds at this point of training."""
        ...

    def __call__(self, outputs: Tensor, targets: Targets, at: Tensor | slice, shares: Tensor) -> Tensor: ...


def count_outputs(n_classes: int | None) -> int:
    return n_classes if n_classes is not None and n_classes > 2 else 1


def log_losses(logits: Tensor, codes: Tensor) -> Tensor:
    """Two classes have one logit."""
    if logits.shape[1] == 1:
        return nn.functional.binary_cross_entropy_with_logits(
            logits[:, 0], codes.to(logits), reduction="none"
        )
    return nn.functional.cross_entropy(logits, codes.long(), reduction="none")


def centred(outputs: Tensor) -> Tensor:
    """Without the part that all of a row's logits share, which changes no prediction."""
    return outputs if outputs.shape[1] == 1 else outputs - outputs.mean(dim=1, keepdim=True)


def label_basis(values: Tensor) -> Tensor:
    """What a numeric label may explain of a score: a line and a bend."""
    standard = (values - values.mean()) / values.std(correction=0).clamp(min=1e-6)
    return torch.stack([torch.ones_like(standard), standard, torch.tanh(standard) ** 2], dim=1)
