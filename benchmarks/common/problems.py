"""A task as training rows and a way to score a model on other rows, and the NuRD paper's Gaussians as one."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from scipy.stats import norm, rankdata

from unspur.datasets import make_gaussian_classes

from .measures import calibration_errors, held_scores

SIMULATED_TEST_ROWS = 200_000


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


@lru_cache(maxsize=1)
def gaussians(seed: int) -> Problem:
    rng = np.random.default_rng(seed)
    train, unconfounded = (make_gaussian_classes(a=a, random_state=rng) for a in (0.5, 0))
    *shifts, independent = (
        make_gaussian_classes(SIMULATED_TEST_ROWS, a=a, random_state=rng) for a in (0.5, -0.9, 0)
    )

    def score(model: Any) -> dict[str, float]:
        figures = held_scores(*(np.mean(model.predict(test.X) == test.y) for test in shifts))
        if hasattr(model, "predict_proba"):
            figures |= calibration_errors(independent.y, model.predict_proba(independent.X)[:, 1])
        return figures

    return Problem(*train, score, unconfounded[:2])
