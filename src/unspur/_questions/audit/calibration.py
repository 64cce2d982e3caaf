"""Calibration, overall and at each site, and the threshold that keeps a sensitivity under shifts."""

from bisect import bisect_left
from dataclasses import replace
from numbers import Real

import numpy as np
from scipy.stats import norm

from ..._data.ranks import quantile_bins
from ..._data.task import class_shares
from ..._errors import UnspurError
from ..._render.summary import BinToday, Calibration, CalibrationBin, Rates, SiteCalibration, Threshold
from ..._shift.catalogue import Accuracy
from ..._shift.cells import Cells
from ..._shift.dependence import less_cell_means, within_groups
from ..._shift.estimate import TAIL, Z, limits
from ..._shift.metric import Prediction, are_probabilities
from ..._shift.shifts import worst_mixture, worst_shift
from ..._shift.small_cells import sampling_variances

USUAL_SENSITIVITY = 0.9
_ROWS_A_BIN, _MOST_BINS = 100, 10
_LEAST_GAP = 0.04  # in standard deviations of the outcome: 2 points for equal classes
_MOST_THRESHOLDS = 256


def calibration(cells: Cells, model: Prediction) -> Calibration | None:
    if (pairs := _predicted_and_observed(cells, model.values)) is None:
        return None
    label, (of, predicted, observed) = cells.label, pairs
    codes = quantile_bins(predicted, _MOST_BINS, rows_a_bin=_ROWS_A_BIN)[0]

    def binned(weights: np.ndarray, prior: np.ndarray | None) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        if prior is not None:
            weights = (
                weights * (prior / class_shares(label.values, weights, len(prior)).clip(1e-300))[label.values]
            )
        totals = np.bincount(codes, weights)
        means = [np.bincount(codes, weights * values) / totals for values in (predicted, observed)]
        return means[0], means[1], totals / totals.sum()

    independent, today = binned(cells.independent_weights, model.prior), binned(cells.weights, None)
    return {
        "of": of,
        "error": float(np.abs(independent[0] - independent[1]) @ independent[2]),
        "error_today": float(np.abs(today[0] - today[1]) @ today[2]),
        "bins": [
            CalibrationBin(predicted=float(mean), observed=float(truth), share=float(share))
            for mean, truth, share in zip(*independent, strict=True)
        ],
        "bins_today": _with_intervals(cells, codes, today[0], observed),
        "sites": _at_sites(cells, predicted, observed),
    }


def _predicted_and_observed(cells: Cells, values: np.ndarray) -> tuple[str, np.ndarray, np.ndarray] | None:
    label = cells.label
    if not label.task.has_classes:
        return f"value of {label.name}", values, label.values
    if not are_probabilities(values):
        return None
    if values.shape[1] == 2:
        of, taken = label.positive_class, np.full(len(label), label.positive)
    else:
        of, taken = "the likeliest class", values.argmax(axis=1)
    return f"probability of {of}", values[np.arange(len(label)), taken], 1 * (label.values == taken)


def _with_intervals(
    cells: Cells, codes: np.ndarray, means: np.ndarray, observed: np.ndarray
) -> list[BinToday]:
    """What was observed today in each bin of the prediction. `means` are the bins' mean predictions."""
    shares = cells.weights / np.bincount(codes, cells.weights)[codes]
    found = np.bincount(codes, shares * observed)
    errors = observed - found[codes]
    dependence = within_groups(errors, cells.groups, codes)
    variances = dependence.cell_variances(shares * errors, shares, codes)
    if cells.label.task.has_classes:
        low, high = limits(Accuracy(), found, variances, dependence.cell_sizes(shares, codes), TAIL)
    else:
        low, high = (found + sign * Z * np.sqrt(variances) for sign in (-1, 1))
    return [
        BinToday(predicted=mean, observed={"value": value, "low": lower, "high": upper})
        for mean, value, lower, upper in np.column_stack([means, found, low, high]).tolist()
    ]


def _at_sites(cells: Cells, predicted: np.ndarray, observed: np.ndarray) -> list[SiteCalibration]:
    sites = replace(cells, strata=np.zeros_like(cells.strata), stratum_names=["any"])
    (rows,), (expected,), (found,) = sites.counts, sites.means(predicted), sites.means(observed)
    gaps = observed - predicted
    dependence = within_groups(less_cell_means(gaps, sites.codes), sites.groups, sites.codes)
    (errors,) = np.sqrt(sampling_variances(sites, gaps, sites.effective_sizes(dependence)))
    # Where no row went against the model, the gaps hardly vary, so the model's own variance is a floor.
    if_calibrated = sites.means(predicted * (1 - predicted))[0] / rows if cells.label.task.has_classes else 0
    noise = np.maximum(errors, np.sqrt(if_calibrated))
    # With many classes the outcome is whether the model is right, whose spread would vanish for a good model.
    spread = 0.5 if cells.label.n_classes > 2 else observed.std()
    least = np.maximum(norm.isf(TAIL / len(rows)) * noise, _LEAST_GAP * spread)
    low, high = ((found + sign * Z * errors).clip(*cells.label.task.prediction_range) for sign in (-1, 1))
    return [
        SiteCalibration(
            nuisance=name,
            rows=int(rows[at]),
            predicted=float(expected[at]),
            observed={"value": float(found[at]), "low": float(low[at]), "high": float(high[at])},
            is_off=bool(abs(found[at] - expected[at]) > least[at]),
        )
        for at, name in enumerate(cells.bins.names)
    ]


def check_sensitivity(sensitivity: object, n_classes: int, has_probabilities: bool = True) -> None:
    if sensitivity is None:
        return
    if not (isinstance(sensitivity, Real) and 0 < float(sensitivity) < 1):
        raise UnspurError(f"The sensitivity is {sensitivity!r}. Give a share between 0 and 1, such as 0.9.")
    if n_classes != 2 or not has_probabilities:
        raise UnspurError(
            "A threshold for a sensitivity needs probabilities of two classes, or scores. Give those, or leave out "
            "sensitivity= (--sensitivity)."
        )


def threshold(cells: Cells, model: Prediction, sensitivity: float | None) -> Threshold | None:
    """The highest threshold whose sensitivity in the bounded worst case has a lower limit of `sensitivity` or more.

    A threshold fitted to the estimate itself would fall short half of the time.
    """
    label, wanted = cells.label, float(sensitivity or USUAL_SENSITIVITY)
    if label.n_classes != 2 or model.values.shape[1:] != (2,):
        return None
    if sensitivity is not None:
        label.check_positive("threshold for a sensitivity")
    positive, halves = label.positive, np.full(2, 0.5)
    scores, is_positive = model.values[:, positive], label.values == positive
    dependence = within_groups(less_cell_means(scores, cells.codes), cells.groups, cells.codes)
    sizes, is_filled = cells.effective_sizes(dependence)[positive], cells.is_filled[positive]

    def is_right(cut: float) -> np.ndarray:
        return 1.0 * ((scores >= cut) == is_positive)

    def may_fall_short(cut: float) -> bool:
        found, size = cells.means(is_right(cut))[positive, is_filled], sizes[is_filled]
        if not cells.bound_is_inactive:
            # Ranked on their own rows, the cells look worse than they are. That is the safe side here.
            mix = worst_mixture(found, cells.caps[is_filled] / min(cells.caps[is_filled].sum(), 1))
            found, size = mix @ found, 1 / (mix**2 @ (1 / size))
        return bool(np.min(limits(Accuracy(), found, found * (1 - found) / size, size, TAIL)[0]) < wanted)

    def rates(weights: np.ndarray, cut: float) -> Rates:
        right = np.bincount(label.values, weights * is_right(cut)) / np.bincount(label.values, weights)
        return {"sensitivity": float(right[positive]), "specificity": float(right[1 - positive])}

    # Only the lowest scores of the positives can be left out.
    levels = np.linspace(0, 1 - wanted, _MOST_THRESHOLDS)
    cuts = np.unique(np.quantile(scores[is_positive], levels, method="lower")).tolist()
    n_safe = bisect_left(cuts, True, key=may_fall_short)
    cut = cuts[n_safe - 1] if n_safe else None
    return {
        "model": model.name,
        "positive": str(label.positive_class),
        "sensitivity": wanted,
        "value": cut,
        "today": None if cut is None else rates(cells.weights, cut),
        "bounded_worst_case": None
        if cut is None
        else rates(worst_shift(cells, is_right(cut), halves).row_weights, cut),
    }
