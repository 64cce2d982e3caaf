"""The tasks that only this benchmark runs: two regressions, ten classes, and a new hospital."""

from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd
from sklearn.metrics import r2_score
from sklearn.model_selection import GroupShuffleSplit

from unspur.datasets import make_colored_digits, make_gaussian_regression

from ..common import data
from ..common.learners import table_encoder
from ..common.measures import held_scores
from ..common.problems import SIMULATED_TEST_ROWS, Problem, normal_scores

BIKE_CORRELATION = 0.8


@lru_cache(maxsize=1)
def gaussian_regression(seed: int) -> Problem:
    rng = np.random.default_rng(seed)
    train, unconfounded = (make_gaussian_regression(a=a, random_state=rng) for a in (1, 0))
    shifts = [make_gaussian_regression(SIMULATED_TEST_ROWS, a=a, random_state=rng) for a in (1, -1)]

    def score(model: Any) -> dict[str, float]:
        return held_scores(*(r2_score(test.y, model.predict(test.X)) for test in shifts))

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
        return held_scores(*(np.mean(model.predict(test.X) == test.y) for test in (train_like, uniform)))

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
        return held_scores(*(r2_score(y[rows], model.predict(X[rows])) for rows in shifts))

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
    X = table_encoder().fit(frame[seen]).transform(frame)

    def score(model: Any) -> dict[str, float]:
        return {"accuracy": np.mean(model.predict(X[~seen]) == y[~seen])}

    return Problem(X[seen], y[seen], z[seen], score)
