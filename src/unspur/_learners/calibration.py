"""Calibrating held-out scores."""

import numpy as np
from scipy.optimize import minimize

from .base import as_scores, class_shares, log_probabilities


def calibrate(scores: np.ndarray, codes: np.ndarray, weights: np.ndarray, n_classes: int) -> np.ndarray:
    scale, shift = calibration(scores, codes, weights, n_classes)
    return as_scores(scale * log_probabilities(scores) + shift)


def calibration(
    scores: np.ndarray, codes: np.ndarray, weights: np.ndarray, n_classes: int
) -> tuple[float, np.ndarray]:
    """The scale, and the shift of each class's logit, that give the least log loss."""
    shares, wanted = weights / weights.sum(), class_shares(codes, weights, n_classes)
    logits = log_probabilities(scores)
    own = shares @ logits[np.arange(len(codes)), codes]
    pull = 1 / len(codes)  # toward no change, which keeps the scale finite when classes separate

    def objective(parameters: np.ndarray) -> tuple[float, np.ndarray]:
        scale, shift = parameters[0], parameters[1:]
        moved = scale * logits + shift
        top = moved.max(axis=1)
        odds = np.exp(moved - top[:, None])
        total = odds.sum(axis=1)
        mass = odds * (shares / total)[:, None]
        loss = shares @ (np.log(total) + top) - scale * own - wanted @ shift + pull * (scale - 1) ** 2
        slope = np.vdot(mass, logits) - own + 2 * pull * (scale - 1)
        return loss, np.append(slope, mass.sum(axis=0) - wanted)

    best = minimize(objective, np.append(1.0, np.zeros(n_classes)), jac=True, method="L-BFGS-B").x
    return float(best[0]), best[1:]
