"""What only probabilities or values allow: calibration, and the paper's bound on the log-likelihood."""

import numpy as np

from .._data.task import class_shares, quantile_bins
from ..metrics._catalogue.neg_log_loss import NegLogLoss
from .grid import Grid
from .shift import shifted
from .summary import Bound, Calibration, CalibrationBin

_ROWS_A_BIN, _MOST_BINS = 100, 10


def calibration(grid: Grid, prediction: np.ndarray, prior: np.ndarray | None) -> Calibration | None:
    """`prior` is the one that the probabilities assume, if it is not that of these rows."""
    label = grid.label
    if label.classes is None:
        of, predicted, observed = f"value of {label.name}", prediction, label.values
    elif prediction.ndim == 1:
        return None
    elif prediction.shape[1] == 2:
        of, predicted, observed = f"probability of {label.classes[1]}", prediction[:, 1], label.values
    else:
        of, predicted = "probability of the likeliest class", prediction.max(axis=1)
        observed = prediction.argmax(axis=1) == label.values
    codes = quantile_bins(predicted, int(np.clip(len(label) // _ROWS_A_BIN, 2, _MOST_BINS)))[0]

    def binned(weights: np.ndarray, prior: np.ndarray | None) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        if prior is not None:
            weights = (
                weights * prior[label.values] / class_shares(label.values, weights, len(prior))[label.values]
            )
        totals = np.bincount(codes, weights)
        means = [np.bincount(codes, weights * values) / totals for values in (predicted, observed)]
        return means[0], means[1], totals / totals.sum()

    independent, today = binned(grid.independent_weights, prior), binned(grid.weights, None)
    return {
        "of": of,
        "error": float(np.abs(independent[0] - independent[1]) @ independent[2]),
        "error_today": float(np.abs(today[0] - today[1]) @ today[2]),
        "bins": [
            CalibrationBin(predicted=float(mean), observed=float(truth), share=float(share))
            for mean, truth, share in zip(*independent, strict=True)
        ],
    }


def proposition_2(
    grid: Grid, prediction: np.ndarray, assumed: np.ndarray | None, leaks: bool
) -> Bound | None:
    """The gain in log-likelihood over the prior is at least κ · I⊥(r; y), if y ⊥ z given r under p⊥.

    κ is the least p(z | y) / p(z) after the shift, here the reversed one. The held-out gain under p⊥ stands
    for I⊥(r; y), which it cannot exceed.
    """
    label = grid.label
    if label.classes is None or prediction.ndim == 1:
        return None
    prior = class_shares(label.values, grid.weights, len(label.classes))
    if assumed is not None:
        prediction = prediction * prior / assumed
        prediction = prediction / prediction.sum(axis=1, keepdims=True).clip(1e-300)
    gains = NegLogLoss().row_scores(label, prediction, grid.weights) - np.log(prior[label.values])
    information = float(np.average(gains, weights=grid.independent_weights))
    kappa = float((shifted(grid, -1) / (grid.totals.sum(axis=0) / grid.totals.sum())).min())
    obstacles = {
        "the prediction depends on the nuisance, given the label": leaks,
        "some cells are empty or too small": not grid.gives_a_figure,
        "the probabilities do no better than the classes' shares once the association is gone": information
        <= 0,
    }
    why_not = next((reason for reason, holds in obstacles.items() if holds), None)
    return {
        "applies": why_not is None,
        "why_not": why_not,
        "information": information,
        "kappa": kappa,
        "least_gain": kappa * information,
    }
