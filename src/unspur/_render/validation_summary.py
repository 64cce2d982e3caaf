"""The validation table's part of the summary."""

from typing import Literal, TypedDict

from .._shift.estimate import Estimate
from .._shift.heterogeneity import Heterogeneity

MeasureName = Literal[
    "auc", "observed_over_expected", "calibration_slope", "brier", "sensitivity", "specificity", "ppv", "npv"
]


class ValidationRow(TypedDict):
    """One site, or all rows. A measure is None where it is not defined, and the last four without a threshold."""

    name: str
    rows: int
    events: int  # Both are counts, whatever the weights.
    auc: Estimate | None
    observed_over_expected: Estimate | None
    calibration_slope: Estimate | None
    brier: Estimate | None
    sensitivity: Estimate | None
    specificity: Estimate | None
    ppv: Estimate | None
    npv: Estimate | None


class NetBenefit(TypedDict):
    threshold: float
    model: float
    treat_all: float


class Validation(TypedDict):
    model: str
    by: str  # the column of the sites
    held_out: Literal["site", "period"] | None  # what each row's model never saw, with `across`
    positive: str  # the class that is the event
    threshold: float | None
    sites: list[ValidationRow]
    pooled: ValidationRow
    heterogeneity: dict[MeasureName, Heterogeneity | None]
    decision_curve: list[NetBenefit]
