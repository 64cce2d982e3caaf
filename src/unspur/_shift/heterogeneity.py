"""How much a measure differs between sites beyond sampling error, from a random-effects meta-analysis."""

from typing import TypedDict

import numpy as np
from scipy.special import expit
from scipy.stats import t as student

from .cells import FEWEST_ROWS_A_CELL
from .estimate import TAIL, Estimate
from .performance import Measure, Scale


class Heterogeneity(TypedDict):
    sites: int  # those with enough rows to take part
    scale: Scale  # of τ²
    tau_squared: float
    i_squared: float  # from 0 to 1
    mean: Estimate  # over sites, on the measure's own scale
    prediction: Estimate | None  # the true value at one more site; None if the sites are too few


def cochrans_q(values: np.ndarray, variances: np.ndarray) -> float:
    """If the sites have one true value, it is χ² with one degree of freedom fewer than there are sites."""
    return float(np.square(values - np.average(values, weights=1 / variances)) @ (1 / variances))


def heterogeneity(measure: Measure, fewest_to_predict: int) -> Heterogeneity | None:
    """DerSimonian and Laird's τ², and Higgins and Thompson's I². None with fewer than two sites.

    The mean's interval is Hartung and Knapp's, never narrower than the usual variance gives. The prediction interval
    is mean ± t(k − 2) · √(τ² + the mean's variance), as in Higgins, Thompson and Spiegelhalter.
    """
    is_used = (
        (measure.units >= FEWEST_ROWS_A_CELL) & np.isfinite(measure.scaled) & (measure.scaled_variance > 0)
    )
    values, variances = measure.scaled[is_used], measure.scaled_variance[is_used]
    if (count := len(values)) < 2:
        return None
    fixed, q = 1 / variances, cochrans_q(values, variances)
    excess = max(q - (count - 1), 0.0)
    tau_squared = float(excess and excess / (fixed @ (1 - fixed / fixed.sum())))
    weights = 1 / (variances + tau_squared)
    mean = np.average(values, weights=weights)
    variance = max(weights @ np.square(values - mean) / (count - 1), 1) / weights.sum()

    def interval(variance: float, freedom: int) -> Estimate:
        ends = mean + np.array([0, -1, 1]) * student.isf(TAIL, freedom) * np.sqrt(variance)
        value, low, high = {"logit": expit, "log": np.exp, "identity": np.positive}[measure.scale](
            ends
        ).tolist()
        return {"value": value, "low": low, "high": high}

    return {
        "sites": count,
        "scale": measure.scale,
        "tau_squared": tau_squared,
        "i_squared": excess and excess / q,
        "mean": interval(variance, count - 1),
        "prediction": interval(tau_squared + variance, count - 2) if count >= fewest_to_predict else None,
    }
