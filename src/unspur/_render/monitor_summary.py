"""The summary of a monitor, as `to_dict` gives it."""

from typing import Literal, TypedDict

from .._shift.estimate import Estimate
from .summary import MetricSummary

Verdict = Literal[
    "no shift found", "the association has shifted", "unfamiliar rows", "the labels show a drop"
]


class Departed(TypedDict):
    name: str
    what: str  # such as "above 3.5"
    training: float  # the share of rows that are so
    batch: float
    is_outside: bool  # of what any shift could give


class CellShare(TypedDict):
    label: str
    nuisance: str
    training: float  # of all rows
    batch: float
    low: float
    high: float


class Labelled(TypedDict):
    rows: int
    score: Estimate  # on those rows alone
    without_labels: Estimate | None  # of all the rows, from their features alone


class Judged(TypedDict):
    verdict: Verdict | None  # None with too few rows
    estimate: Estimate | None  # None also for unfamiliar rows without labels
    labelled: Labelled | None


class Findings(Judged):
    rows: int
    moved: float | None  # the share of each class's rows that have changed their nuisance value
    features: list[Departed]  # that show the rows to be unfamiliar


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
    predicts_one_class: bool  # for all held-out rows, where the metric is of the predicted classes
    cells: list[CellShare]  # empty for unfamiliar rows
    can_adapt: bool
    is_informative: bool  # whether the rows say enough of the association for adapting to change much
    by: str | None
    batches: list[BatchSummary]
    notes: list[str]
