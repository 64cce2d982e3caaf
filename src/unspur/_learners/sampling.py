"""Trading weights for draws, without changing any weighted mean in expectation."""

import numpy as np


def thin(
    weights: np.ndarray, order_by: np.ndarray, rng: np.random.Generator, severity: float = 1.0
) -> tuple[np.ndarray, np.ndarray]:
    """Keep a row with probability w / τ and weigh it at least τ. Returns the rows and their weights.

    With τ = severity · Σw² / Σw the rows that go carried little information, and a flexible learner no longer
    sees a crowd of light rows around each heavy one.
    """
    level = severity * (weights @ weights) / weights.sum()
    kept = _draw(np.minimum(weights / level, 1), order_by, rng)
    return kept, np.maximum(weights[kept], level)


def resample(weights: np.ndarray, order_by: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Rows in proportion to their weights, for learners that take none. Only the heaviest repeat."""
    return _draw(weights * weights.sum() / (weights @ weights), order_by, rng)


def subsample(weights: np.ndarray, order_by: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Rows in proportion to their weights, none twice. The heaviest hundredth is kept whole."""
    return _draw(np.minimum(weights / np.quantile(weights, 0.99), 1), order_by, rng)


def at_most(rows: np.ndarray, most: int, rng: np.random.Generator) -> np.ndarray:
    return rows if len(rows) <= most else np.sort(rng.choice(rows, most, replace=False))


def _draw(expected: np.ndarray, order_by: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Systematic sampling: each run of like rows gets its expected count to within one."""
    order = np.lexsort((rng.random(len(expected)), expected, order_by))
    counts = np.diff(np.floor(np.cumsum(expected[order]) + rng.random()), prepend=0).astype(int)
    return np.sort(np.repeat(order, counts))
