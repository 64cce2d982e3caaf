"""Predictions whose bounded worst case is known, and models that are broken in one cell. Nothing is from unspur."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.signal import lfilter
from scipy.special import expit, ndtri

from ..common.measures import lowest_mixture


class Sample(NamedTuple):
    y: np.ndarray
    prediction: np.ndarray
    nuisance: Any
    groups: np.ndarray | None = None
    truth: float = np.nan


Simulation = Callable[[np.random.Generator], Sample]


def _shares(n_levels: int) -> np.ndarray:
    """Zipf's law: the largest of 500 levels has 500 times the rows of the smallest. Of two, one has a tenth."""
    sizes = np.array([9.0, 1.0]) if n_levels == 2 else 1 / np.arange(1, n_levels + 1)
    return sizes / sizes.sum()


def _accuracy(kind: str, rng: np.random.Generator, prevalence: np.ndarray) -> np.ndarray:
    """A row for each class, and a column for each level from the largest down."""
    n_levels = len(prevalence)
    if kind == "tied":
        return np.full((2, n_levels), 0.8)
    if kind == "spread":
        return expit(rng.normal(1.4, 0.5, (2, n_levels)))
    if kind == "leaning":
        return expit(1.2 + np.outer([-3, 3], prevalence - 0.5))
    if kind == "small ones worse":
        return np.tile(np.where(np.cumsum(_shares(n_levels)) > 0.91, 0.55, 0.85), (2, 1))
    return np.where(rng.random((2, n_levels)) < 0.15, 0.35, 0.85)


def _drift(rng: np.random.Generator, n_rows: int, memory: float) -> np.ndarray:
    return lfilter([np.sqrt(1 - memory**2)], [1, -memory], rng.normal(size=n_rows + 1000))[1000:]


def levels(
    rng: np.random.Generator, *, n_levels: int, kind: str, n_rows: int = 10_000, errors: str = "independent"
) -> Sample:
    """Two classes, whose share differs by level. `errors` may be shared in "groups" or "huge groups", or "drift"."""
    shares, prevalence = _shares(n_levels), expit(rng.normal(0, 0.7, n_levels))
    accuracy, groups, noise = _accuracy(kind, rng, prevalence), None, rng.normal(size=n_rows)
    units = np.arange(n_rows)
    if errors.endswith("groups"):
        sizes = (
            rng.geometric(1 / 8, n_rows) if errors == "groups" else (rng.pareto(1.0, n_rows) + 1).clip(1, 800)
        )
        groups = units = np.repeat(units, sizes.astype(int))[:n_rows]
        noise = np.sqrt(0.6) * rng.normal(size=n_rows)[groups] + np.sqrt(0.4) * noise
    z = rng.choice(n_levels, n_rows, p=shares)[units]
    y = (rng.random(n_rows)[units] < prevalence[z]).astype(int)
    if errors == "drift":
        noise = _drift(rng, n_rows, 0.95)
    right = noise < ndtri(accuracy[y, z])
    truth = np.mean([lowest_mixture(of_class, shares) for of_class in accuracy])
    return Sample(y, np.where(right, y, 1 - y), np.char.add("site ", z.astype(str)), groups, truth)


def dated(rng: np.random.Generator, *, memory: float) -> Sample:
    """Hourly rows, shuffled. The label grows more common, and the score's error drifts."""
    y = (rng.random(5000) < np.linspace(0.2, 0.8, 5000)).astype(int)
    said = (ndtri(0.8) * (2 * y - 1) + _drift(rng, 5000, memory) > 0).astype(int)
    hours, order = pd.date_range("2021", periods=5000, freq="h"), rng.permutation(5000)
    return Sample(y[order], said[order], hours[order], None, 0.8)


def values(rng: np.random.Generator, *, n_levels: int) -> Sample:
    """A label of variance 1, and an error whose size is the level's."""
    shares, spread = _shares(n_levels), np.exp(rng.normal(-0.7, 0.2, n_levels))
    z, y = rng.choice(n_levels, 10_000, p=shares), rng.normal(size=10_000)
    truth = lowest_mixture(1 - spread**2, shares)
    return Sample(y, rng.normal(y, spread[z]), np.char.add("site ", z.astype(str)), None, truth)


KNOWN: dict[str, Simulation] = {
    **{
        f"{n_levels} levels, {kind}": partial(levels, n_levels=n_levels, kind=kind)
        for n_levels in (2, 10, 50, 500)
        for kind in ("tied", "spread", "leaning", "small ones worse", "some broken")
    },
    "50 levels, spread, 1,000 rows": partial(levels, n_levels=50, kind="spread", n_rows=1000),
    **{
        f"{n_levels} levels, {kind}, {errors}": partial(levels, n_levels=n_levels, kind=kind, errors=errors)
        for errors in ("groups", "huge groups", "drift")
        for n_levels, kind in ((2, "leaning"), (30, "tied"), (30, "spread"))
    },
    **{f"dates, drift of {memory}": partial(dated, memory=memory) for memory in (0.8, 0.97)},
    **{f"values, {n_levels} levels": partial(values, n_levels=n_levels) for n_levels in (10, 100)},
}


def broken(rng: np.random.Generator, *, nuisance: str, accuracy: float) -> Sample:
    """Right in 85% of rows, but only in `accuracy` of one cell that has about 5% of 300 to 30,000 rows."""
    n_rows, n_classes = int(300 * 100 ** rng.random()), 4 if nuisance == "4 classes" else 2
    y, place = rng.integers(n_classes, size=n_rows), rng.random(n_rows)
    is_there = place < 0.05 * n_classes
    z: Any = np.where(is_there, "there", np.char.add("site ", rng.integers(3, size=n_rows).astype(str)))
    if nuisance == "200 levels":
        z = np.where(is_there, "there", rng.choice(200, n_rows, p=_shares(200)).astype(str))
    elif nuisance == "a number":
        z = (place + rng.random()) % 1
    elif nuisance == "1 of 20 columns":
        z = pd.DataFrame(rng.normal(size=(n_rows, 19))).add_prefix("z").assign(site=z)
    elif nuisance == "a pair of columns":
        first = np.where(is_there, 0, rng.integers(3, size=n_rows))
        second = np.where(is_there, 0, rng.integers(first == 0, 3))
        z = pd.DataFrame({"site": first.astype(str), "device": second.astype(str), "age": rng.normal(y)})
    elif nuisance == "a month":
        z = pd.Timestamp("2012") + pd.to_timedelta(rng.integers(3652, size=n_rows), "D")
        is_there = z.month == 1
    right = rng.random(n_rows) < np.where(is_there & (y == 0), accuracy, 0.85)
    return Sample(y, np.where(right, y, (y + 1) % n_classes), z)


BROKEN_NUISANCES = (
    *("4 levels", "200 levels", "4 classes", "a number"),
    *("1 of 20 columns", "a pair of columns", "a month"),
)
BROKEN_ACCURACIES = {"always wrong": 0.0, "right in 30%": 0.3, "sound": 0.85}
