"""The usual measures of a risk model, at every site at once, each with an interval from its influence function.

A row's influence is its contribution to the error of its site's estimate. Weights are sampling weights, so their scale
does not matter. A measure is NaN at a site where it is not defined.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np
from scipy.special import expit, logit
from scipy.stats import t as student

from .catalogue import Accuracy
from .cells import FEWEST_ROWS_A_CELL
from .dependence import Dependence, crossed, intraclass_correlation
from .estimate import TAIL, limits

Scale = Literal["logit", "log", "identity"]

_LEAST_RISK = 1e-6  # A risk of exactly 0 or 1 has no logit.
_MOST_STEPS, _TOLERANCE = 100, 1e-7


@dataclass(frozen=True)
class Measure:
    """One measure. Each array has an entry for each site."""

    value: np.ndarray
    low: np.ndarray
    high: np.ndarray
    units: (
        np.ndarray
    )  # the rows or clusters that limit its precision, such as those of the rarer class for AUC
    scale: Scale  # on which it is nearest to normal
    scaled: np.ndarray  # the value on that scale
    scaled_variance: np.ndarray

    def without(self, sites: np.ndarray) -> "Measure":
        """Undefined at the sites under this mask."""
        return replace(self, value=np.where(sites, np.nan, self.value), units=np.where(sites, 0, self.units))


@dataclass(frozen=True, eq=False)
class Risks:
    """Predicted risks and their outcomes, in order of site and then of risk. Make one with `Risks.of`."""

    risk: np.ndarray
    event: np.ndarray  # 1.0 or 0.0
    weights: np.ndarray  # all positive
    sites: np.ndarray  # numbered from 0, with none absent
    clusters: np.ndarray | None  # of dependent rows, each within one site

    @classmethod
    def of(
        cls,
        risk: np.ndarray,
        event: np.ndarray,
        weights: np.ndarray,
        sites: np.ndarray,
        groups: np.ndarray | None,
    ) -> "Risks":
        order = np.argsort(risk)
        # NumPy sorts small integers by radix, in linear time.
        order = order[np.argsort(sites[order].astype(np.min_scalar_type(sites.max())), kind="stable")]
        return cls(
            risk[order].astype(float),
            event[order].astype(float),
            weights[order] / weights.max(),
            sites[order].astype(np.intp),
            None if groups is None else crossed(groups, sites)[order],
        )

    @cached_property
    def starts(self) -> np.ndarray:
        """Each site's first row."""
        return np.flatnonzero(np.diff(self.sites, prepend=-1))

    def sums(self, values: np.ndarray) -> np.ndarray:
        return np.add.reduceat(values, self.starts)

    def shares(self, among: np.ndarray | float = 1.0) -> np.ndarray:
        """Each row's share of its site's weight, among the rows where `among` is 1."""
        weights = self.weights * among
        return weights / self.sums(weights).clip(1e-300)[self.sites]

    @cached_property
    def row_shares(self) -> np.ndarray:
        return self.shares()

    def units(self, among: np.ndarray) -> np.ndarray:
        """At each site, the number of rows where `among` is 1, or of the clusters that have such a row."""
        if self.clusters is None:
            return self.sums(among)
        return np.bincount(self._site_of_cluster, np.bincount(self.clusters, among) > 0)

    @cached_property
    def _site_of_cluster(self) -> np.ndarray:
        assert self.clusters is not None
        sites = np.zeros(self.clusters.max() + 1, dtype=np.intp)
        sites[self.clusters] = self.sites
        return sites

    @cached_property
    def units_of_rarer_class(self) -> np.ndarray:
        return np.minimum(self.units(self.event), self.units(1 - self.event))

    def variance(self, influence: np.ndarray) -> np.ndarray:
        if self.clusters is None:
            return self.sums(np.square(influence))
        influence = np.where(np.isfinite(influence), influence, 0)
        dependence = Dependence(
            self.clusters, intraclass_correlation(influence / self.row_shares, self.clusters)
        )
        return dependence.cell_variances(influence, self.row_shares, self.sites)

    def size(self, shares: np.ndarray, variance: np.ndarray) -> np.ndarray:
        """Kish's effective sample size. Rows that all agree cannot show their correlation, so clusters count then."""
        kish = 1 / self.sums(np.square(shares))
        if self.clusters is None or (variance > 1e-20).all():
            return kish
        return np.where(variance > 1e-20, kish, np.minimum(kish, self.units(1.0 * (shares > 0))))


def mean(rows: Risks, values: np.ndarray, among: np.ndarray) -> Measure:
    """The weighted mean of values between 0 and 1, over the rows where `among` is 1."""
    shares, units = rows.shares(among), rows.units(among)
    value = np.where(units > 0, rows.sums(shares * values), np.nan).clip(0, 1)
    variance = rows.variance(shares * (values - value[rows.sites]))
    # The empirical logit is biased unless a site expects about five rows of the rarer outcome: Cochran's rule.
    overall = np.nansum(units * value) / max(units.sum(), 1)
    return _proportion(value, variance, rows.size(shares, variance), 2 * min(overall, 1 - overall) * units)


def brier(rows: Risks) -> Measure:
    """Its variance comes mostly from the rarer class, so a site with few such rows looks more precise than it is."""
    found = mean(rows, np.square(rows.event - rows.risk), np.ones(len(rows.risk)))
    return replace(found, units=rows.units_of_rarer_class)


def auc(rows: Risks) -> Measure:
    """The chance that an event has a higher risk than a non-event, with ties as half. The variance is DeLong's."""
    is_new = (np.diff(rows.risk, prepend=-1) != 0) | (np.diff(rows.sites, prepend=-1) != 0)
    first_of_tie, tie = np.flatnonzero(is_new), is_new.cumsum() - 1

    def share_below(shares: np.ndarray) -> np.ndarray:
        tied = np.add.reduceat(shares, first_of_tie)
        before = tied.cumsum() - tied
        return (before + tied / 2)[tie] - before[tie[rows.starts]][rows.sites]

    events, others = rows.shares(rows.event), rows.shares(1 - rows.event)
    beaten, beating = share_below(others), 1 - share_below(events)
    value = np.where(rows.units_of_rarer_class > 0, rows.sums(events * beaten), np.nan).clip(0, 1)
    variance = rows.variance(events * (beaten - value[rows.sites]) + others * (beating - value[rows.sites]))
    size = np.minimum(rows.size(events, variance), rows.size(others, variance))
    # A rank has a third of the variance of a coin. Without this, 90% intervals covered in 98% at sites with 20 events.
    size = np.where(rows.units_of_rarer_class >= FEWEST_ROWS_A_CELL, 3 * size, size)
    return _proportion(value, variance, size, rows.units_of_rarer_class)


def observed_over_expected(rows: Risks) -> Measure:
    """Its limits are those of the observed rate, so a site with no event still has an upper one."""
    shares = rows.row_shares
    observed, expected = rows.sums(shares * rows.event), rows.sums(shares * rows.risk)
    expected = np.where(expected > 0, expected, np.nan)
    variance = rows.variance(shares * (rows.event - (observed / expected)[rows.sites] * rows.risk))
    size = rows.size(shares, variance)
    # Expected events count too. Otherwise the sites with the fewest events would be left out of the heterogeneity.
    units = np.maximum(rows.units(rows.event), expected * rows.units(np.ones(len(shares))))
    rate = _proportion(observed.clip(0, 1), variance, size, units)
    corrected = expit(rate.scaled)
    return Measure(
        rate.value / expected,
        rate.low / expected,
        rate.high / expected,
        units,
        "log",
        np.log(corrected / expected),
        rate.scaled_variance * np.square(1 - corrected),
    )


def calibration_slope(rows: Risks) -> Measure:
    """The slope of a logistic regression of the event on the risk's logit, with its sandwich variance.

    It has no finite estimate where the risks separate the classes.
    """
    sites, shares = rows.sites, rows.row_shares
    x = logit(rows.risk.clip(_LEAST_RISK, 1 - _LEAST_RISK))
    lowest, highest = (
        [end.reduceat(np.where(rows.event == kind, x, empty), rows.starts) for kind in (0, 1)]
        for end, empty in ((np.minimum, np.inf), (np.maximum, -np.inf))
    )
    overlaps = (lowest[0] < highest[1]) & (lowest[1] < highest[0])

    # Newton's method. A step that overshoots the maximum so far that the gradient grows is halved.
    rate, centre = rows.sums(shares * rows.event), rows.sums(shares * x)
    x = x - centre[sites]
    spread = np.sqrt(rows.sums(shares * x * x))
    x = x / spread[sites]
    accepted, step = np.array([logit(rate), np.zeros(len(rate))]), np.zeros((2, len(rate)))
    least = np.full(len(rate), np.inf)
    for _ in range(_MOST_STEPS):
        intercept, slope = accepted + step
        fitted = expit(intercept[sites] + slope[sites] * x)
        errors, curvature = shares * (rows.event - fitted), shares * fitted * (1 - fitted)
        g0, g1, h0, h1 = (rows.sums(each) for each in (errors, errors * x, curvature, curvature * x))
        h2 = rows.sums(curvature * x * x)
        determinant, norm = h0 * h2 - h1 * h1, np.hypot(g0, g1)
        newton = np.array([h2 * g0 - h1 * g1, h0 * g1 - h1 * g0]) / determinant
        is_done = np.abs(newton).max(axis=0) < _TOLERANCE * (1 + np.abs(slope))
        if (is_done | ~overlaps).all():
            break
        is_better = ((norm < least) & (determinant > 0)) | is_done
        accepted, least = np.where(is_better, accepted + step, accepted), np.where(is_better, norm, least)
        step = np.where(is_better, newton, step / 2)

    value = np.where(overlaps & is_done, slope / spread, np.nan)
    influence = errors * (h0[sites] * x - h1[sites]) / (determinant * spread)[sites]
    variance = rows.variance(np.where(np.isfinite(value)[sites], influence, 0))
    # With few rows the sandwich is too small and itself uncertain, which Student's t allows for.
    freedom = np.minimum(*(rows.size(rows.shares(kind), variance) for kind in (rows.event, 1 - rows.event)))
    margin = student.isf(TAIL, np.minimum(freedom, rows.units_of_rarer_class).round() - 1) * np.sqrt(variance)
    return Measure(
        value, value - margin, value + margin, rows.units_of_rarer_class, "identity", value, variance
    )


def net_benefit(rows: Risks, thresholds: np.ndarray) -> np.ndarray:
    """Vickers and Elkin's TP / n − FP / n · t / (1 − t), of treating at a risk of t or more. The rows are one site."""
    first = np.searchsorted(rows.risk, thresholds)
    true, false = (
        np.append((rows.row_shares * kind)[::-1].cumsum()[::-1], 0)[first]
        for kind in (rows.event, 1 - rows.event)
    )
    return true - false * thresholds / (1 - thresholds)


def _proportion(value: np.ndarray, variance: np.ndarray, size: np.ndarray, units: np.ndarray) -> Measure:
    """Its logit is the empirical one, which adds half a row to each side and so is finite at 0 and 1."""
    low, high = limits(Accuracy(), value, variance, size, TAIL)
    n = np.where(variance > 1e-20, value * (1 - value) / variance, size)
    ones, zeros = n * value + 0.5, n * (1 - value) + 0.5
    low, high = np.minimum(low, value), np.maximum(high, value)
    return Measure(value, low, high, units, "logit", np.log(ones / zeros), 1 / ones + 1 / zeros)
