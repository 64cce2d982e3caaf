"""An estimate with its confidence interval."""

from typing import NotRequired, TypedDict

from scipy.special import ndtri

CONFIDENCE = 0.9  # of every interval
TAIL = (1 - CONFIDENCE) / 2
Z = -float(ndtri(TAIL))


class Estimate(TypedDict):
    value: float
    low: float | None  # None where the score has no bound on that side
    high: float | None
    is_figure: NotRequired[bool]  # False if it rests on empty or tiny cells: show the range, not the value


WorstCase = Estimate  # always with `is_figure`
