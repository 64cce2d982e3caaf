"""An estimate with its confidence interval."""

from typing import NotRequired, TypedDict

CONFIDENCE = 0.9  # of every interval


class Estimate(TypedDict):
    value: float
    low: float | None  # None where the score has no bound on that side
    high: float | None
    is_figure: NotRequired[bool]  # False if it rests on empty or tiny cells: show the range, not the value


WorstCase = Estimate  # always with `is_figure`
