"""The benchmarks' measures. They use nothing from unspur, so that it does not mark its own work."""

import numpy as np


def flip_scores(y, prediction, z, association: float = 0.9) -> dict[str, float]:
    """Accuracy with equal classes when z = y in `association` of rows, in the rest, and at worst.

    Label and nuisance are 0 or 1. All three figures are mixtures of the four cells' accuracies.
    """
    y, prediction, z = np.asarray(y), np.asarray(prediction), np.asarray(z)
    usual, unusual = (
        np.array([_cell_accuracy(prediction, (y == k) & (z == (k ^ flip)), k) for k in (0, 1)])
        for flip in (0, 1)
    )
    return {
        "train_like": float(np.mean(association * usual + (1 - association) * unusual)),
        "flipped": float(np.mean((1 - association) * usual + association * unusual)),
        "worst_case": float(np.mean(np.minimum(usual, unusual))),
    }


def _cell_accuracy(prediction: np.ndarray, in_cell: np.ndarray, label: int) -> float:
    if not in_cell.any():
        raise ValueError("A label and nuisance pair has no row, so its accuracy is unknown.")
    return float(np.mean(prediction[in_cell] == label))


def equal_cell_weights(y, z) -> np.ndarray:
    """Weights of mean 1 that give each occupied cell the same total."""
    _, cell, counts = np.unique(np.column_stack([y, z]), axis=0, return_inverse=True, return_counts=True)
    return len(cell) / len(counts) / counts[cell]


def calibration_errors(y, probability, weights=None, bins: int = 10) -> dict[str, float]:
    """How far p(y = 1) is from the share of ones, over bins of equal width.

    `calibration_binned` is the usual mean absolute gap, which sampling noise inflates.
    `calibration_squared` is the mean squared gap less that noise: only products of two different rows'
    residuals enter it. It can be negative, so average it over seeds before taking the root.
    """
    probability = np.asarray(probability, dtype=float)
    weights = np.ones(len(probability)) if weights is None else np.asarray(weights, dtype=float)
    residual = weights * (np.asarray(y) - probability)
    index = np.minimum((probability * bins).astype(int), bins - 1)
    gap, gap_diagonal, mass, mass_diagonal = (
        np.bincount(index, values, bins) for values in (residual, residual**2, weights, weights**2)
    )
    paired = np.bincount(index, minlength=bins) > 1
    squared = (gap**2 - gap_diagonal)[paired] / (mass**2 - mass_diagonal)[paired]
    return {
        "calibration_binned": float(np.abs(gap).sum() / mass.sum()),
        "calibration_squared": float(np.average(squared, weights=mass[paired])),
    }
