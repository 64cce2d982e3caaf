"""Each task as training rows and a way to score a fitted model on rows it has not seen."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.stats import norm, rankdata
from sklearn.metrics import r2_score
from sklearn.model_selection import GroupShuffleSplit

from unspur.datasets import make_colored_digits, make_gaussian_classes, make_gaussian_regression

from . import data, flip_tasks
from .measures import calibration_errors, equal_cell_weights, flip_scores

SIMULATED_TEST_ROWS = 200_000
BIKE_CORRELATION = 0.8


class Problem(NamedTuple):
    X: Any
    y: np.ndarray
    z: np.ndarray
    score: Callable[[Any], dict[str, float]]
    unconfounded: tuple[Any, np.ndarray] | None = None
    groups: np.ndarray | None = None

    @property
    def regression(self) -> bool:
        return self.y.dtype.kind == "f"

    @property
    def continuous_nuisance(self) -> bool:
        return self.z.dtype.kind == "f"


def normal_scores(values: np.ndarray) -> np.ndarray:
    return norm.ppf(rankdata(values) / (len(values) + 1))


def _held(train_like: float, flipped: float) -> dict[str, float]:
    return {"train_like": train_like, "flipped": flipped, "held": min(train_like, flipped)}


def flip(task: str, seed: int) -> Problem:
    rows = flip_tasks.draw(task, seed)

    def score(model: Any) -> dict[str, float]:
        figures = flip_scores(rows.y_test, model.predict(rows.X_test), rows.z_test)
        if hasattr(model, "predict_proba"):
            independent = equal_cell_weights(rows.y_test, rows.z_test)
            figures |= calibration_errors(rows.y_test, model.predict_proba(rows.X_test)[:, 1], independent)
        return figures

    return Problem(
        rows.X_train, rows.y_train, rows.z_train, score, (rows.X_unconfounded, rows.y_unconfounded)
    )


def irrelevant(task: str, seed: int, nuisance: str) -> Problem:
    """A flip task's unconfounded rows, with pure noise named as the nuisance."""
    rows, rng = flip_tasks.draw(task, seed), np.random.default_rng([seed, 1])
    n_rows = len(rows.y_unconfounded)
    noise = rng.integers(2, size=n_rows) if nuisance == "binary" else rng.normal(size=n_rows)

    def score(model: Any) -> dict[str, float]:
        right = model.predict(rows.X_test) == rows.y_test
        return {"accuracy": np.average(right, weights=equal_cell_weights(rows.y_test, rows.z_test))}

    return Problem(rows.X_unconfounded, rows.y_unconfounded, noise, score)


@lru_cache(maxsize=1)
def gaussians(seed: int) -> Problem:
    rng = np.random.default_rng(seed)
    train, unconfounded = (make_gaussian_classes(a=a, random_state=rng) for a in (0.5, 0))
    *shifts, independent = (
        make_gaussian_classes(SIMULATED_TEST_ROWS, a=a, random_state=rng) for a in (0.5, -0.9, 0)
    )

    def score(model: Any) -> dict[str, float]:
        figures = _held(*(np.mean(model.predict(test.X) == test.y) for test in shifts))
        if hasattr(model, "predict_proba"):
            figures |= calibration_errors(independent.y, model.predict_proba(independent.X)[:, 1])
        return figures

    return Problem(*train, score, unconfounded[:2])


@lru_cache(maxsize=1)
def gaussian_regression(seed: int) -> Problem:
    rng = np.random.default_rng(seed)
    train, unconfounded = (make_gaussian_regression(a=a, random_state=rng) for a in (1, 0))
    shifts = [make_gaussian_regression(SIMULATED_TEST_ROWS, a=a, random_state=rng) for a in (1, -1)]

    def score(model: Any) -> dict[str, float]:
        return _held(*(r2_score(test.y, model.predict(test.X)) for test in shifts))

    return Problem(*train, score, unconfounded[:2])


@lru_cache(maxsize=1)
def digits(seed: int) -> Problem:
    rng = np.random.default_rng(seed)
    train, unconfounded, train_like, uniform = (
        make_colored_digits(split=split, association=association, random_state=rng)
        for split in ("train", "test")
        for association in (0.9, 0.1)
    )

    def score(model: Any) -> dict[str, float]:
        return _held(*(np.mean(model.predict(test.X) == test.y) for test in (train_like, uniform)))

    return Problem(*train, score, unconfounded[:2])


@lru_cache(maxsize=1)
def bike(seed: int) -> Problem:
    frame, y, z, day = data.bike()
    X, rng = frame.to_numpy(float), np.random.default_rng(seed)
    pool, test = next(GroupShuffleSplit(1, test_size=0.3, random_state=seed).split(X, groups=day))

    def resample(rows: np.ndarray, correlation: float, share: float) -> np.ndarray:
        return rows[correlated_rows(y[rows], z[rows], correlation, share, rng)]

    train, unconfounded = resample(pool, BIKE_CORRELATION, 0.25), resample(pool, 0, 0.25)
    # Warm quiet hours and cold busy ones are few: a larger share cannot reach the reversed correlation.
    shifts = [resample(test, BIKE_CORRELATION, 0.25), resample(test, -BIKE_CORRELATION, 0.1)]

    def score(model: Any) -> dict[str, float]:
        return _held(*(r2_score(y[rows], model.predict(X[rows])) for rows in shifts))

    return Problem(X[train], y[train], z[train], score, (X[unconfounded], y[unconfounded]), day[train])


def correlated_rows(
    y: np.ndarray, z: np.ndarray, correlation: float, share: float, rng: np.random.Generator
) -> np.ndarray:
    """A share of each twentieth of y, so that p(y) stays, chosen by z to come nearest the correlation."""
    u, v = normal_scores(y), normal_scores(z)
    stratum, noise = pd.qcut(y, 20, labels=False, duplicates="drop"), rng.gumbel(size=len(y))

    def choose(pull: float) -> np.ndarray:
        # The highest log weights plus Gumbel noise are a weighted draw without replacement.
        priority = pd.Series(noise - abs(pull) * (v - np.sign(pull) * u) ** 2)
        return np.flatnonzero(priority.groupby(stratum).rank(ascending=False, pct=True) <= share)

    pulls = np.geomspace(0.02, 20, 40)
    candidates = map(choose, [*-pulls, *pulls])
    return min(candidates, key=lambda rows: abs(np.corrcoef(y[rows], z[rows])[0, 1] - correlation))


def heart(hospital: int) -> Problem:
    frame, y, z, _ = data.heart()
    seen = z != hospital
    X = flip_tasks.table_encoder().fit(frame[seen]).transform(frame)

    def score(model: Any) -> dict[str, float]:
        return {"accuracy": np.mean(model.predict(X[~seen]) == y[~seen])}

    return Problem(X[seen], y[seen], z[seen], score)
