"""The summary of a scan, as `to_dict` gives it."""

from typing import Literal, TypedDict

from .summary import Example, MetricSummary, RepeatedMeasures

Kind = Literal[
    "category", "number", "date", "missingness", "word", "negation", "length", "overlap", "concept"
]


Finding = Literal["gives the label away", "leans", "holds", "no tie found", "too few rows to tell"]


class Side(TypedDict):
    """Some rows from one end of a candidate, such as the texts with a word or those without it."""

    name: str
    examples: list[Example]  # each with an image, or with a text for each of the candidate's columns


class CandidateSummary(TypedDict):
    name: str
    column: str
    columns: list[str]  # that one, and the other if it compares two texts
    kind: Kind
    word: str | None
    phrases: list[str]  # for a concept: those that sort the rows by it, as `Concepts` takes them
    context: Literal["place", "time"] | None
    levels: int
    drop: float | None  # None where it gives the label away
    low: float | None
    high: float | None
    verdict: Finding
    like: str | None  # the higher-ranked candidate of which it is a near copy
    tie: str  # its association with the label, in words
    variation: (
        float | None
    )  # of that association among sites, about as the standard deviation of a correlation
    varies_by: str | None  # the place or time among which it differs significantly
    at_sites: str | None  # that difference, in words
    examples: list[Side]  # empty unless it is among the first that are made from texts or images


class NextStep(TypedDict):
    nuisance: str  # a column, or a candidate's name if a source makes it
    drop: list[str]  # its near copies, and columns that give the label away
    across: str | None
    concept_model: str | None  # the name or folder that the command and the call give, if any
    why: str
    command: str
    python: str


class ScanSummary(TypedDict):
    version: int
    unspur: str
    confidence: float  # of all the intervals at once
    headline: str
    metric: MetricSummary
    label: str
    rows: int
    model: str  # in words
    today: float
    repeats: RepeatedMeasures | None
    sites: list[str]  # the places and times among which the associations were compared
    candidates: list[CandidateSummary]  # worst first
    next: NextStep | None
    notes: list[str]
