"""An estimate with its confidence interval, and the limits of that interval for a mean."""

from typing import NotRequired, TypedDict

import numpy as np
from scipy.special import betaincinv, gammaincinv, ndtri

from .metric import Metric

CONFIDENCE = 0.9  # of every interval
TAIL = (1 - CONFIDENCE) / 2
Z = -float(ndtri(TAIL))


class Estimate(TypedDict):
    value: float
    low: float | None  # None where the score has no bound on that side
    high: float | None
    is_figure: NotRequired[bool]  # False if it rests on empty or tiny cells: show the range, not the value


WorstCase = Estimate  # always with `is_figure`


def limits(
    metric: Metric,
    value: np.ndarray,
    variance: np.ndarray,
    size: np.ndarray,
    tail: float,
    skewness: float = 0,
) -> tuple[np.ndarray, np.ndarray]:
    """The lower and upper limits of a mean score with this variance, which comes from `size` effective rows.

    Scores are skewed near the ends of their range, where a normal interval fails. An accuracy gets Clopper and
    Pearson's limits at the number of rows that gives this variance, as Korn and Graubard do for surveys. A loss gets
    those of a gamma distribution, as in Satterthwaite's approximation. `skewness` is that of a row's score.
    """
    if metric.is_share:
        p = np.clip(value, 0, 1)
        n = (p * (1 - p) + 1 / size) / (variance + 1 / size**2)  # It is `size` if all rows agree.
        right, wrong = n * p, n * (1 - p)
        return betaincinv(right + 1e-9, wrong + 1, tail), betaincinv(right + 1, wrong + 1e-9, 1 - tail)
    if not metric.is_mean:  # Linearised scores have no range, so their mean is taken to be normal.
        margin = -ndtri(tail) * np.sqrt(variance)
        return value - margin, value + margin

    def gamma_limit(shape: np.ndarray, level: float) -> np.ndarray:
        shape = shape.clip(1, 1e12)
        return value - np.sqrt(variance * shape) * (shape / gammaincinv(shape, level) - 1)

    shape = np.square(metric.ceiling - value) / (variance + 1e-200)
    # A sample that misses the rare, large losses looks both better and more precise than it is. So the lower limit
    # takes the rows' skewness if that is greater. For errors with t₅ tails, this raises the coverage from 87% to 90%.
    skewed_shape = np.minimum(shape, 4 * size / (skewness**2 + 1e-12))
    return gamma_limit(skewed_shape, tail), gamma_limit(shape, 1 - tail)
