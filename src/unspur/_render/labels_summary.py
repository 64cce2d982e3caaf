"""The summary of an audit of several labels, as `to_dict` gives it."""

from typing import Final, Literal, TypedDict

from .._shift.estimate import WorstCase
from .summary import Code, MetricSummary, Summary, Verdict

NOT_AUDITED: Final = "not audited"


class LabelSummary(TypedDict):
    """The scores are None for a label that was not audited."""

    name: str
    rows: int  # in which it is known, with a positive weight
    positives: int
    today: float | None
    bounded_worst_case: float | None  # None also where it is only a range, as is the drop
    drop: float | None
    low: float | None
    high: float | None
    verdict: Code | Literal["not audited"]
    worst_case: WorstCase | None  # the unbounded one
    report: Summary | None  # the ordinary audit of this label alone


class LabelsSummary(TypedDict):
    version: int
    unspur: str
    confidence: float  # of all the labels' intervals at once
    verdict: Verdict
    metric: MetricSummary
    rows: int
    nuisance: str
    labels: list[LabelSummary]  # the largest drop first
    notes: list[str]
