"""Replace small weights by random draws, so that every weighted mean keeps its expected value."""

import numpy as np

from .base import effective_size

MANY_ROWS = 100_000  # Beyond this, a pass over all the rows starts to cost as much as the learner.


def thin(
    weights: np.ndarray, order_by: np.ndarray, rng: np.random.Generator, level: float | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Keep a row with probability w / τ, and give it a weight of at least τ, the `level`.

    Returns the kept rows and their weights. The draw is stratified by `order_by`.
    """
    level = thinning_level(weights) if level is None else level
    kept = draw(np.minimum(weights / level, 1), order_by, rng)
    return kept, np.maximum(weights[kept], level)


def thinning_level(
    weights: np.ndarray,
    n_classes: int = 0,
    is_single_model: bool = False,
    counts: np.ndarray | None = None,
) -> float:
    """The level τ for `thin`. With `counts`, each weight stands for that many rows.

    At τ = Σw² / Σw, about the effective sample size is left. The dropped rows held little information, and a flexible
    learner no longer sees many light rows around each heavy one.
    """
    mean = np.average(weights, weights=counts)
    level = mean * (len(weights) if counts is None else counts.sum()) / effective_size(weights, counts)
    # With many classes a few tiny cells would set the level, and leave each class too few rows.
    factor = 1 / ((n_classes or 2) - 1)
    if is_single_model:
        # No other folds see the rows that this model drops, so halve the level, but not to below the mean weight.
        factor = min(factor, max(0.5, mean / level))
    return float(factor * level)


def thin_to(
    most: int, weights: np.ndarray, order_by: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Thin more than `most` rows until at most about that many are left."""
    level = weights.sum() / most
    for _ in range(3):
        # A row above the level is kept only once, which leaves room for more of the others.
        is_light = weights < level
        level = weights[is_light].sum() / max(1, most - np.count_nonzero(~is_light))
    return thin(weights, order_by, rng, level)


def resample(weights: np.ndarray, order_by: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Rows in proportion to their weights, for learners that take none. Only the heaviest repeat."""
    return draw(weights / weights.sum() * effective_size(weights), order_by, rng)


def subsample(weights: np.ndarray, order_by: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Rows in proportion to their weights, none twice."""
    return draw(np.minimum(weights / subsampling_level(weights), 1), order_by, rng)


def subsampling_level(weights: np.ndarray, counts: np.ndarray | None = None) -> float:
    """The 99th percentile of the weights. Heavier rows are all kept, and count as if they had this weight."""
    if counts is None:
        return float(np.quantile(weights, 0.99))
    return float(np.quantile(weights, 0.99, weights=counts, method="inverted_cdf"))


def at_most(rows: np.ndarray, most: int, rng: np.random.Generator) -> np.ndarray:
    return rows if len(rows) <= most else np.sort(rng.choice(rows, most, replace=False))


def draw(expected: np.ndarray, order_by: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Draw each row its `expected` number of times, by systematic sampling within each value of `order_by`."""
    if len(expected) > MANY_ROWS and expected.sum() > MANY_ROWS / 10:
        # So many independent draws are as well balanced, and need no sort.
        return np.repeat(np.arange(len(expected)), (expected + rng.random(len(expected))).astype(int))
    order = np.lexsort((rng.random(len(expected)), expected, order_by.reshape(len(expected), -1)[:, 0]))
    counts = np.diff(np.floor(np.cumsum(expected[order]) + rng.random()), prepend=0).astype(int)
    return np.sort(np.repeat(order, counts))
