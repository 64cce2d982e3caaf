"""Predictions whose worst case, or whose dependence on the nuisance, is known. They use nothing from unspur."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit, ndtr, ndtri
from scipy.stats import norm

CORRELATION_IN_A_GROUP = 0.7
MEAN_GROUP_SIZE = 8


class Sample(NamedTuple):
    """`worst_case` gives the truth from the audit's summary, of which it reads only the bins' sizes."""

    y: np.ndarray
    prediction: np.ndarray
    nuisance: np.ndarray
    groups: np.ndarray | None = None
    worst_case: Callable[[dict[str, Any]], float] = lambda summary: np.nan


Simulation = Callable[[np.random.Generator], Sample]


def _units(counts: Any, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Labels and nuisance levels in random order, from a table with a row for each class."""
    counts = np.asarray(counts)
    return np.divmod(rng.permutation(np.repeat(np.arange(counts.size), counts.ravel())), counts.shape[1])


def _clustered_noise(n_groups: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Groups of unequal sizes, and standard normal noise that is mostly the group's."""
    groups = np.repeat(np.arange(n_groups), rng.geometric(1 / MEAN_GROUP_SIZE, n_groups))
    shared, own = rng.normal(size=n_groups)[groups], rng.normal(size=len(groups))
    return groups, np.sqrt(CORRELATION_IN_A_GROUP) * shared + np.sqrt(1 - CORRELATION_IN_A_GROUP) * own


def cells(rng: np.random.Generator, *, counts: Any, accuracy: Any, grouped: bool = False) -> Sample:
    """Two classes, right with a given chance in each cell. If `grouped`, the counts are of groups."""
    accuracy = np.broadcast_to(accuracy, np.shape(counts))
    y, z = _units(counts, rng)
    groups, noise = None, rng.normal(size=len(y))
    if grouped:
        groups, noise = _clustered_noise(len(y), rng)
        y, z = y[groups], z[groups]
    right = noise < ndtri(accuracy[y, z])
    levels = np.char.add("level ", z.astype(str))
    return Sample(y, np.where(right, y, 1 - y), levels, groups, lambda _: accuracy.min(axis=1).mean())


def continuous(rng: np.random.Generator, *, slope: float) -> Sample:
    """A normal nuisance whose mean is ±0.4 by class. Accuracy rises by `slope` toward the class's own side."""
    y = rng.permutation(np.arange(3000) % 2)
    z = rng.normal(0.4 * (2 * y - 1))

    def accuracy(label: Any, value: np.ndarray) -> np.ndarray:
        return ndtr(0.7 + slope * (2 * label - 1) * value)

    def worst_case(summary: dict[str, Any]) -> float:
        sizes = np.reshape([cell["rows"] for cell in summary["model"]["cells"]], (2, -1)).sum(axis=0)
        grid = np.linspace(-7, 7, 14_001)
        bins = np.searchsorted(np.sort(z)[np.cumsum(sizes)[:-1] - 1], grid)
        densities = [norm.pdf(grid, mean) for mean in (-0.4, 0.4)]
        means = [
            np.bincount(bins, p * accuracy(k, grid)) / np.bincount(bins, p) for k, p in enumerate(densities)
        ]
        return float(np.min(means, axis=1).mean())

    return Sample(y, np.where(rng.random(len(y)) < accuracy(y, z), y, 1 - y), z, None, worst_case)


def values(
    rng: np.random.Generator, *, errors: tuple[float, float], n_rows: int = 2000, heavy: bool = False
) -> Sample:
    """A label of variance 1, predicted with an error whose standard deviation is the level's."""
    y = rng.normal(size=n_rows)
    z = (rng.random(n_rows) < expit(y)).astype(int)
    noise = rng.standard_t(5, n_rows) * np.sqrt(3 / 5) if heavy else rng.normal(size=n_rows)
    return Sample(y, y + np.take(errors, z) * noise, z, None, lambda _: 1 - max(errors) ** 2)


def scores(rng: np.random.Generator, *, spread: float = 1, bare: bool = False) -> Sample:
    """Probabilities that follow the label. In the second level their logits' noise is `spread` times as wide."""
    y, z = _units([[400, 100], [100, 400]], rng)
    logit = rng.normal(2 * y - 1, np.where(z, spread, 1))
    return Sample(y, (logit > 0).astype(int) if bare else expit(logit), z)


def grouped_scores(rng: np.random.Generator, *, one_label: bool) -> Sample:
    """Each group has one nuisance level, and an offset in the score that has nothing to do with it."""
    y, z = _units([[45, 15], [15, 45]], rng)
    groups, noise = _clustered_noise(len(y), rng)
    y, z = y[groups], z[groups]
    if not one_label:
        y = (rng.random(len(z)) < np.where(z, 0.75, 0.25)).astype(int)
    return Sample(y, expit(2 * y - 1 + noise), z, groups)


def normal_columns(rng: np.random.Generator, *, n_columns: int) -> Sample:
    y = rng.integers(2, size=600)
    z = rng.normal(0.7 * y[:, None], size=(len(y), n_columns))
    return Sample(y, expit(rng.normal(2 * y - 1)), z)


def close_values(rng: np.random.Generator) -> Sample:
    """Prediction and nuisance both follow the label closely, and so each other within any range of it."""
    y = rng.normal(size=1000)
    return Sample(y, rng.normal(y, 0.3), rng.normal(y, 0.5))


_TWO_LEVELS = np.full((2, 2), 500)
_TWENTY_LEVELS = np.full((2, 20), 100)
_SHORTCUT = np.array([[0.9, 0.5], [0.5, 0.9]])
_GROUPS = [[90, 30], [30, 90]]

TWO_LEVELS: dict[str, Simulation] = {
    **{
        f"2 levels, tied at {accuracy:.0%}": partial(cells, counts=_TWO_LEVELS, accuracy=accuracy)
        for accuracy in (0.5, 0.75, 0.95)
    },
    "2 levels, 90% and 50%": partial(cells, counts=_TWO_LEVELS, accuracy=_SHORTCUT),
}
KNOWN_WORST_CASE: dict[str, Simulation] = TWO_LEVELS | {
    "20 levels, tied at 75%": partial(cells, counts=_TWENTY_LEVELS, accuracy=0.75),
    "20 levels, one at 50%": partial(cells, counts=_TWENTY_LEVELS, accuracy=[0.5] + 19 * [0.85]),
    "continuous, tied at 76%": partial(continuous, slope=0),
    "continuous, sloping": partial(continuous, slope=0.5),
    "groups, tied at 75%": partial(cells, counts=_GROUPS, accuracy=0.75, grouped=True),
    "groups, 90% and 50%": partial(cells, counts=_GROUPS, accuracy=_SHORTCUT, grouped=True),
    "a cell of two rows": partial(cells, counts=[[500, 2], [500, 500]], accuracy=[[0.9, 0.5], [0.9, 0.9]]),
    "regression, tied": partial(values, errors=(0.5, 0.5)),
    "regression, unequal errors": partial(values, errors=(0.4, 0.7)),
    "regression, heavy tails": partial(values, errors=(0.4, 0.7), heavy=True),
}
NO_LEAKAGE: dict[str, Simulation] = {
    "independent rows": scores,
    "bare classes": partial(scores, bare=True),
    "groups of one label": partial(grouped_scores, one_label=True),
    "groups of mixed labels": partial(grouped_scores, one_label=False),
    "regression, 2 levels": partial(values, errors=(0.5, 0.5), n_rows=1000),
    "regression, continuous nuisance": close_values,
    "three nuisance columns": partial(normal_columns, n_columns=3),
}
LEAKAGE: dict[str, Simulation] = {
    "variance alone, classes": partial(scores, spread=2),
    "variance alone, regression": partial(values, errors=(0.3, 0.6), n_rows=1000),
}
