"""Inferring two environments: the split of the rows that most violates a reference model's invariance."""

import numpy as np
import torch

from ..._errors import UnspurError
from ..._progress import track
from .penalty import scale_gradients

SPLITS = ("closed-form", "gradient")
_RATE = 1e-3


def infer_environment(logits: np.ndarray, codes: np.ndarray, split: str, steps: int, seed: int) -> np.ndarray:
    """1 for the side that goes against the reference, and 0 for the other."""
    scores = torch.tensor(logits.reshape(len(codes), -1), dtype=torch.float64)
    gradients = scale_gradients(scores, torch.tensor(codes).long()).numpy()
    side = closed_form_split(gradients)
    if side.all() or not side.any():
        raise UnspurError(
            f"The reference model is {'wrong' if side.all() else 'right or undecided'} on every row, so one "
            "environment would be empty. It has learned all the labels, or no row goes against the shortcut. "
            "Change reference_epochs, or give environment= or nuisance=."
        )
    predicted = scores[:, 0] > 0 if scores.shape[1] == 1 else scores.argmax(dim=1)
    if len(predicted.unique()) == 1:
        raise UnspurError(
            "The reference model predicts one class for every row, so the environments would only repeat the label. "
            "Raise reference_epochs, balance the classes, or give environment= or nuisance=."
        )
    if split == "gradient":
        rng = np.random.default_rng(seed)
        side = rng.random(len(codes)) < soft_split(gradients, steps, rng.normal(size=len(codes)))
        if side.all() or not side.any():
            raise UnspurError(
                "Every row was drawn into one environment, so the other is empty. Give more rows, or "
                "split='closed-form'."
            )
        side ^= gradients[side].mean() < gradients[~side].mean()
    return side.astype(int)


def closed_form_split(gradients: np.ndarray) -> np.ndarray:
    """Eq. 2 is convex in one side's total gradient, which is at its extreme when the sides go by sign."""
    return gradients > 0


def soft_split(gradients: np.ndarray, steps: int, start: np.ndarray) -> np.ndarray:
    """Adam up eq. 2, on the log-odds of q. The reference is fixed, so a step is only vector arithmetic."""
    shares = torch.tensor(gradients / len(gradients), dtype=torch.float32)
    log_odds, total = torch.tensor(start, dtype=torch.float32), shares.sum()
    log_odds.grad = slope = torch.empty_like(log_odds)
    optimiser = torch.optim.Adam([log_odds], lr=_RATE, fused=True)
    for _ in track(range(steps), "Inferring environments", steps):
        q = log_odds.sigmoid()
        torch.addcmul(q, q, q, value=-1, out=slope).mul_(shares).mul_(total - 2 * (q @ shares))
        optimiser.step()
    return log_odds.sigmoid().numpy()
