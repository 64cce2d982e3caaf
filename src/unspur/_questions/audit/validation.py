"""The validation table: discrimination, calibration and the rates at a threshold, at each site and pooled."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, cast, get_args

import numpy as np

from ..._data.label import Label
from ..._nuisance.censoring import LEAST_UNCENSORED
from ..._render.validation_summary import MeasureName, NetBenefit, Validation, ValidationRow
from ..._shift import performance
from ..._shift.bins import Bins, compact
from ..._shift.cells import Cells
from ..._shift.dependence import groups_that_count
from ..._shift.estimate import Estimate
from ..._shift.heterogeneity import heterogeneity
from ..._shift.metric import Prediction, are_probabilities
from ..._shift.performance import Measure, Risks
from ..across.sites import FEWEST_SITES_TO_FORECAST

POOLED = "(pooled)"
_CURVE_ENDS, _CURVE_STEPS = (0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1.0), 50


@dataclass(frozen=True)
class RowsAtSites:
    """The rows to validate a model on. Those with a negative site code or no weight are left out."""

    label: Label
    prediction: Prediction
    sites: Bins
    by: str
    weights: np.ndarray
    groups: np.ndarray | None
    held_out: Literal["site", "period"] | None = None

    @classmethod
    def of(cls, cells: Cells, prediction: Prediction) -> "RowsAtSites":
        return cls(cells.label, prediction, cells.bins, cells.nuisance_name, cells.weights, cells.groups)


def validation(given: RowsAtSites, threshold: float | None) -> Validation | None:
    """None unless the predictions are probabilities of two classes. A site with short follow-up gets no measures."""
    label, kept = given.label, np.flatnonzero((given.sites.codes >= 0) & (given.weights > 0))
    if label.n_classes != 2 or not len(kept) or not are_probabilities(given.prediction.values[kept[:1]]):
        return None
    sites = compact(Bins(given.sites.codes[kept], given.sites.names, given.sites.kind))
    risk, event = given.prediction.values[kept, label.positive], label.values[kept] == label.positive
    groups = None if given.groups is None else groups_that_count(given.groups[kept], sites.codes)
    groups = None if groups is None or np.bincount(groups).max() == 1 else groups
    by_site, pooled = (
        Risks.of(risk, event, given.weights[kept], codes, groups) for codes in (sites.codes, 0 * sites.codes)
    )
    measures = _measures(by_site, threshold)
    is_seen = np.ones(len(kept), bool) if label.is_imputed is None else ~label.is_imputed[kept]
    n_rows = np.bincount(sites.codes, None if label.counts is None else label.counts[kept]).round()
    counts = np.array([n_rows, np.bincount(sites.codes, is_seen & event)], int)
    if not is_seen.all():
        seen, drawn = (
            np.bincount(sites.codes, given.weights[kept] * each) for each in (is_seen & ~event, ~is_seen)
        )
        is_short = seen < LEAST_UNCENSORED * (seen + drawn)
        measures = {name: measure.without(is_short) for name, measure in measures.items()}
    return {
        "model": given.prediction.name,
        "by": given.by,
        "held_out": given.held_out,
        "positive": str(label.positive_class),
        "threshold": threshold,
        "sites": _table(sites.names, counts, measures),
        "pooled": _table([POOLED], counts.sum(axis=1, keepdims=True), _measures(pooled, threshold))[0],
        "heterogeneity": {
            name: heterogeneity(measures[name], FEWEST_SITES_TO_FORECAST) if name in measures else None
            for name in get_args(MeasureName)
        },
        "decision_curve": _decision_curve(pooled),
    }


@np.errstate(divide="ignore", invalid="ignore", over="ignore")  # What a site cannot give comes out as NaN.
def _measures(rows: Risks, threshold: float | None) -> dict[MeasureName, Measure]:
    event = rows.event
    found: dict[MeasureName, Measure] = {
        "auc": performance.auc(rows),
        "observed_over_expected": performance.observed_over_expected(rows),
        "calibration_slope": performance.calibration_slope(rows),
        "brier": performance.brier(rows),
    }
    if threshold is not None:
        flagged = 1.0 * (rows.risk >= threshold)
        found["sensitivity"] = performance.mean(rows, flagged, among=event)
        found["specificity"] = performance.mean(rows, 1 - flagged, among=1 - event)
        found["ppv"] = performance.mean(rows, event, among=flagged)
        found["npv"] = performance.mean(rows, 1 - event, among=1 - flagged)
    return found


def _table(
    names: Sequence[str], counts: np.ndarray, measures: dict[MeasureName, Measure]
) -> list[ValidationRow]:
    """`counts` has the rows, and the events that were seen."""
    columns = {
        "name": names,
        "rows": counts[0].tolist(),
        "events": counts[1].tolist(),
        **{
            name: _estimates(measures[name]) if name in measures else [None] * len(names)
            for name in get_args(MeasureName)
        },
    }
    return [
        cast(ValidationRow, dict(zip(columns, row, strict=True)))
        for row in zip(*columns.values(), strict=True)
    ]


def _estimates(measure: Measure) -> list[Estimate | None]:
    ends = np.column_stack([measure.value, measure.low, measure.high])
    return [
        None if value is None else {"value": value, "low": low, "high": high}
        for value, low, high in np.where(np.isfinite(ends), ends.astype(object), np.array(None)).tolist()
    ]


def _decision_curve(pooled: Risks) -> list[NetBenefit]:
    """It runs to a round threshold that few risks exceed, so that a rare event's curve fills the plot."""
    rate, shares = float(pooled.row_shares @ pooled.event), pooled.row_shares
    high_risk = pooled.risk[np.searchsorted(shares.cumsum(), 0.98)]
    end = next((end for end in _CURVE_ENDS if end >= max(high_risk, 2 * rate)), 1.0)
    thresholds = (end * np.arange(_CURVE_STEPS + (end < 1)) / _CURVE_STEPS).round(6)
    benefits = performance.net_benefit(pooled, thresholds)
    return [
        NetBenefit(threshold=cut, model=benefit, treat_all=rate - (1 - rate) * cut / (1 - cut))
        for cut, benefit in zip(thresholds.tolist(), benefits.tolist(), strict=True)
    ]
