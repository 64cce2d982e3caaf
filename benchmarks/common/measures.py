"""The benchmarks' measures. They use nothing from unspur, so that it does not mark its own work."""

import numpy as np
import pandas as pd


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


def with_held(figures: dict[str, float]) -> dict[str, float]:
    """Adds the lower of the train-like and the flipped score."""
    return figures | {"held": min(figures["train_like"], figures["flipped"])}


def held_scores(train_like: float, flipped: float) -> dict[str, float]:
    return with_held({"train_like": float(train_like), "flipped": float(flipped)})


def _cell_accuracy(prediction: np.ndarray, in_cell: np.ndarray, label: int) -> float:
    if not in_cell.any():
        raise ValueError("A label and nuisance pair has no row, so its accuracy is unknown.")
    return float(np.mean(prediction[in_cell] == label))


def lowest_mixture(scores: np.ndarray, shares: np.ndarray, ranks: np.ndarray | None = None) -> float:
    """The mean score once the levels that rank lowest have grown to five times their shares."""
    left, total = 1.0, 0.0
    for level in np.argsort(scores if ranks is None else ranks, kind="stable"):
        taken = min(left, 5 * shares[level])
        left, total = left - taken, total + taken * scores[level]
    return total


def bounded_worst_case(strata, scores, z, *, equal_strata: bool = True, repeats: int = 10) -> float:
    """The mean of the rows' scores when no level of z may grow past five times its share.

    Each fifth of the rows is scored with the cells ranked on the other four, where a cell's mean is shrunk by 20
    rows toward its stratum's. Levels in which a stratum has no row are left out of it.
    """
    z, rng, figures = np.unique(z, return_inverse=True)[1], np.random.default_rng(0), []
    shares = np.bincount(z) / len(z)
    for stratum in np.unique(strata):
        own, levels = np.asarray(scores, dtype=float)[strata == stratum], z[strata == stratum]
        sizes, draws = np.bincount(levels, minlength=len(shares)), []
        for _ in range(repeats):
            fold, weights = rng.integers(5, size=len(own)), np.zeros(len(own))
            for k in range(5):
                rest = fold != k
                excess = np.bincount(levels[rest], own[rest] - own[rest].mean(), len(shares))
                means = excess / np.bincount(levels[rest], minlength=len(shares)).clip(1)
                order = np.argsort(means * 0.8 * sizes / (0.8 * sizes + 20))
                room = 5 * shares[order] * (sizes[order] > 0)
                mix = np.zeros(len(shares))
                mix[order] = np.diff(np.minimum(np.cumsum(room), 1), prepend=0)
                weights[~rest] = (mix / sizes.clip(1))[levels[~rest]]
            draws.append((weights @ own, weights.sum()))
        figures.append((np.divide(*np.sum(draws, axis=0)), 1 if equal_strata else len(own)))
    values, weights = np.transpose(figures)
    return float(np.average(values, weights=weights))


def worst_of_large_cells(strata, scores, z, *, equal_strata: bool = True) -> float:
    """The worst case over the cells that have 50 rows or more."""
    cells = pd.Series(scores, dtype=float).groupby([strata, z]).agg(["mean", "size"])
    worst = cells.loc[cells["size"] >= 50, "mean"].groupby(level=0).min()
    return float(np.average(worst, weights=None if equal_strata else np.bincount(strata)[worst.index]))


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
