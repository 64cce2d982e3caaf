"""The one rule that turns the confidence interval of a drop or a gain into a verdict."""

from typing import Literal

# In the metric's unit, in which 0.01 is a point of accuracy. An audit passes a model that loses under ten points in
# the worst case. A scan and a comparison only choose what to try, so they look at smaller differences.
AUDIT_MARGIN, SCREENING_MARGIN = 0.10, 0.05


def negligible(margin: float) -> float:
    """The size of an effect that is not worth reporting, however significant it is."""
    return margin / 5


def verdict(
    low: float | None, high: float | None, margin: float
) -> Literal["found", "ruled out", "undecided"]:
    """A test of a minimum effect, and then one of equivalence. An end that is None has no bound.

    The effect is found if it is surely more than negligible, and otherwise ruled out if it is surely under the margin.
    """
    if low is not None and low > negligible(margin):
        return "found"
    return "ruled out" if high is not None and high < margin else "undecided"
