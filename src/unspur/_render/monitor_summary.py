"""The summary of a monitor, as `to_dict` gives it."""

from typing import Literal, TypedDict

from .._shift.estimate import Estimate
from .summary import MetricSummary

Verdict = Literal[
    "no shift found", "the association has shifted", "unfamiliar rows", "the labels show a drop"
]
Part = Literal["classes", "association", "within_cells"]
PARTS: tuple[Part, ...] = ("classes", "association", "within_cells")


class FeatureDeparture(TypedDict):
    name: str
    what: str  # such as "above 3.5"
    training: float  # the share of the rows that are `what`
    batch: float
    is_outside: bool  # of what any shift could give


class CellShare(TypedDict):
    label: str
    nuisance: str
    training: float  # of all rows
    batch: float
    low: float
    high: float


class LabelledScore(TypedDict):
    rows: int
    score: Estimate  # on those rows alone
    without_labels: Estimate | None  # of all the rows, from their features alone


class Change(TypedDict):
    """The labelled rows' score less the held-out score, and three parts that add up to it."""

    total: Estimate
    classes: Estimate
    association: Estimate
    within_cells: Estimate
    largest_drop: Part | None  # of the parts that clearly lower the score
    rows: int  # those with both a label and a value of the nuisance
    rows_at_new_sites: int


class Findings(TypedDict):
    verdict: Verdict | None  # None with too few rows
    estimate: Estimate | None  # None also for unfamiliar rows without labels
    labelled: LabelledScore | None
    rows: int
    rows_with_nuisance: int  # those whose own value of the nuisance was used
    moved: float | None  # the share of the rows that have changed their bin of the nuisance
    features: list[FeatureDeparture]  # that show the rows to be unfamiliar


class BatchSummary(Findings):
    name: str


class MonitorSummary(Findings):
    version: int
    unspur: str
    confidence: float
    metric: MetricSummary
    label: str
    nuisance: str
    today: float  # the held-out score
    change: Change | None  # None unless the rows have labels and their nuisance
    predicts_one_class: bool  # True if an accuracy is monitored, and every held-out row got the same class.
    cells: list[CellShare]  # empty for unfamiliar rows
    can_adapt: bool
    is_informative: bool  # whether the rows determine the association well enough to adapt to it
    by: str | None
    batches: list[BatchSummary]
    notes: list[str]
