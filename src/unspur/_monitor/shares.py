"""The cells' shares in a batch, from the mean of its moments.

This is generalised least squares with a normal prior on the shares' logarithms. The noise includes that of the
training rows, so no batch, however large, is known better than they allow.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc, chndtr, ndtri

from .stored.head import association_of
from .stored.mixture import Mixture

# Standard deviations of the prior. A reversal of today's association is half of the first, so it is hardly shrunk.
_OF_ASSOCIATION, _OF_BINS = 2.0, 1.0  # the second in log shares, as are the next
_OF_CELLS, _OF_CELLS_OF_RANGES = (
    0.5,
    1.0,
)  # At 0.5, a reversal of the paper's eq. 2 was 13 points short in R².
# In log shares, so that a class may well grow fivefold; and in standard deviations of a numeric label.
_OF_STRATA, _OF_MEAN = 1.0, 0.5
_STARTS = np.linspace(-2, 2, 9)
_MOST_STEPS = 25
SIGNIFICANCE = 0.005
_TOLERATED_MISFIT = 0.1  # a squared distance, in standard deviations of one row
LITTLE_INFORMATION = 0.4
_LEAST_MOVE = 0.08  # of the rows


class Moments(NamedTuple):
    mean: np.ndarray
    size: float  # in independent rows
    stratum: int | None = None  # that these rows are known to have


class Prior:
    """Log shares are those without association, plus a matrix times standard normal parameters."""

    def __init__(self, mixture: Mixture, of_strata: np.ndarray) -> None:
        """`of_strata` is that matrix for the strata's own shares."""
        today, self.of_strata = mixture.shares, of_strata
        self.strata, self.bins = today.sum(axis=1), today.sum(axis=0)
        self.association = association_of(today, mixture.sizes)
        self.base, of_cells = self.bins, _OF_CELLS
        if mixture.bins.kind == "ranges":
            # About the strata's geometric mean, a multiple of the association moves a normal nuisance's means alone.
            common = self.strata @ self.association
            self.association, self.base = self.association - common, self.bins * np.exp(common)
            of_cells = _OF_CELLS_OF_RANGES
        by_bin = _basis(self.bins, mixture.bins.kind == "ranges")
        by_stratum = _basis(self.strata, mixture.gaussians.width < mixture.gaussians.means.shape[1])
        self.basis = np.hstack(
            [
                _OF_ASSOCIATION * self.association.reshape(-1, 1),
                of_cells * np.kron(by_stratum, by_bin),
                _OF_BINS * np.tile(by_bin, (len(self.strata), 1)),
            ]
        )
        self.width = self.basis.shape[1] + of_strata.shape[1]

    @cached_property
    def ties(self) -> np.ndarray:
        """From the parameters to the part of the log shares that is association, weighted by the cells' sizes."""
        basis = self.basis.reshape(len(self.strata), len(self.bins), -1)
        basis = basis - np.einsum("s,sbp->bp", self.strata, basis)
        basis = basis - np.einsum("b,sbp->sp", self.bins, basis)[:, None]
        weighted = np.sqrt(np.outer(self.strata, self.bins))[..., None] * basis
        return np.pad(weighted.reshape(len(self.basis), -1), ((0, 0), (0, self.of_strata.shape[1])))

    def shares(self, point: np.ndarray) -> np.ndarray:
        logs = (self.basis @ point[: self.basis.shape[1]]).reshape(len(self.strata), -1)
        within = self.base * np.exp(logs - logs.max(axis=1, keepdims=True))
        strata = self.strata * np.exp(self.of_strata @ point[self.basis.shape[1] :])
        return within * (strata / strata.sum() / within.sum(axis=1))[:, None]

    def slopes(self, shares: np.ndarray) -> np.ndarray:
        """Of each cell's share, by each parameter."""
        strata, basis = shares.sum(axis=1), self.basis.reshape(*shares.shape, -1)
        within = basis - np.einsum("sb,sbp->sp", shares / strata[:, None], basis)[:, None]
        between = np.repeat(self.of_strata - strata @ self.of_strata, shares.shape[1], axis=0)
        return shares.reshape(-1, 1) * np.hstack([within.reshape(shares.size, -1), between])


def _basis(shares: np.ndarray, is_ordered: bool) -> np.ndarray:
    """Neighbouring ranges move together."""
    if (count := len(shares)) < 3 or not is_ordered:
        return np.eye(count)
    place = ndtri(shares.cumsum() - shares / 2)
    return np.column_stack([place, 0.35 * (place**2 - 1), 0.15 * np.eye(count)])


@dataclass(frozen=True)
class Shares:
    """The likeliest shares, by stratum and bin, and how sure they are."""

    mixture: Mixture
    prior: Prior
    batch: Moments
    point: np.ndarray
    precision: np.ndarray  # of the point
    misfit: float  # χ² of the batch's moments
    deviance: float  # -2 log marginal likelihood, by Laplace's method

    @cached_property
    def value(self) -> np.ndarray:
        return self.prior.shares(self.point)

    def variances(self, of_cells: np.ndarray) -> np.ndarray:
        """For each row of values, of their sum weighted by the shares."""
        gradients = (of_cells @ self.prior.slopes(self.value)).T
        return (gradients * np.linalg.solve(self.precision, gradients)).sum(axis=0).clip(0)

    @property
    def grown_stratum(self) -> int | None:
        """The stratum whose own share has most surely grown, if any has beyond chance."""
        before, now = self.prior.strata, self.value.sum(axis=1)
        errors = np.sqrt(self.variances(np.repeat(np.eye(len(now)), len(self.prior.bins), axis=1)))
        excess = now - before + ndtri(SIGNIFICANCE / len(now)) * errors
        return int(excess.argmax()) if excess.max() > 0 else None

    @cached_property
    def _doubt(self) -> float:
        """The variance that is left of the association."""
        ties = self.prior.ties
        return float((ties.T * np.linalg.solve(self.precision, ties.T)).sum())

    @property
    def information(self) -> float:
        """From 0 to 1: how much of the doubt about the association the batch has removed."""
        before = float(np.square(self.prior.ties).sum())
        return 1 - self._doubt / before if before > 1e-12 else 0.0

    @property
    def evidence(self) -> float:
        """The association's squared size, in units of its variance. Chance alone gives about 1."""
        return float(np.square(self.prior.ties @ self.point).sum() / max(self._doubt, 1e-12))

    @cached_property
    def fits(self) -> bool:
        """With many rows every test rejects, so a small misfit is tolerated."""
        tolerated = _TOLERATED_MISFIT / _noise(self.mixture, self.value.ravel(), self.batch.size)
        return bool(chndtr(self.misfit, len(self.batch.mean), tolerated) < 1 - SIGNIFICANCE)

    @cached_property
    def moved(self) -> float:
        """The share of each stratum's rows that would have to change their bin, to give these shares from today's."""
        today, strata = self.mixture.shares, self.value.sum(axis=1, keepdims=True)
        return float(np.abs(self.value - strata * today / today.sum(axis=1, keepdims=True)).sum() / 2)

    @cached_property
    def has_shifted(self) -> bool:
        """Whether today's association surely fails to explain the batch, and the change is large enough to matter."""
        today, moments = self.mixture.shares, self.mixture.moments
        shares = (today / today.sum(axis=1, keepdims=True) * self.value.sum(axis=1, keepdims=True)).ravel()
        expected = shares @ moments
        by_chance = ((moments - expected).T * shares) @ (moments - expected) / self.batch.size
        noise = by_chance + _noise(self.mixture, shares, self.batch.size) * np.eye(len(expected))
        # The strata's own shares may change without any shift, so gaps in their directions count for little.
        of_strata = moments.T @ self.prior.slopes(shares.reshape(today.shape))[:, self.prior.basis.shape[1] :]
        noise += of_strata @ of_strata.T
        # Only the part of the gap that other shares could close counts.
        closed = self.value.ravel() @ moments - expected
        direction = np.linalg.solve(noise, closed)
        gap = (direction @ (self.batch.mean - expected)) ** 2 / max(direction @ closed, 1e-300)
        freedom = max(min(len(expected), today.size - len(today)), 1)
        return bool(self.moved >= _LEAST_MOVE and chdtrc(freedom, gap) < SIGNIFICANCE)


def _noise(mixture: Mixture, shares: np.ndarray, size: float) -> float:
    """The variance of each moment's mean about what the shares predict."""
    return float(1 / size + np.square(shares) @ (1 / mixture.counts))


def estimate_shares(mixture: Mixture, batch: Moments, labelled: Sequence[Moments] = ()) -> Shares:
    """The label's own shares may change too. Values may also move only in their mean, if that is the likelier."""
    strata = mixture.shares.sum(axis=1)
    changes = [_OF_STRATA * np.eye(len(strata))]
    if mixture.gaussians.width < mixture.gaussians.means.shape[1]:
        changes.append(_OF_MEAN * _basis(strata, True)[:, :1])
    found = (_solved(mixture, Prior(mixture, change), [batch, *labelled]) for change in changes)
    return min(found, key=lambda shares: shares.deviance)


def _solved(mixture: Mixture, prior: Prior, seen: list[Moments]) -> Shares:
    """Gauss-Newton steps from the best multiple of today's association."""
    n_strata, n_bins = mixture.shares.shape
    strata = np.repeat(np.arange(n_strata), n_bins)
    masks = np.array(
        [np.ones(len(strata)) if each.stratum is None else strata == each.stratum for each in seen], float
    )
    means, of_batches = np.array([each.mean for each in seen]), np.array([1 / each.size for each in seen])
    of_cells = 1 / mixture.counts

    def tried(point: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For each set of moments: its cells' shares, its gaps, and their variance."""
        mixes = masks * prior.shares(point).ravel()
        mixes /= mixes.sum(axis=1, keepdims=True)
        noise = of_batches + np.square(mixes) @ of_cells
        return mixes, means - mixes @ mixture.moments, noise

    def cost(point: np.ndarray, units: np.ndarray) -> float:
        return float(np.square(tried(point)[1]).sum(axis=1) @ (1 / units) + point @ point)

    unit, units = np.eye(prior.width), tried(np.zeros(prior.width))[2]
    point = min((start * unit[0] for start in _STARTS), key=lambda point: cost(point, units))
    for _ in range(_MOST_STEPS):
        shares, (mixes, gaps, units) = prior.shares(point), tried(point)
        before = cost(point, units)
        slopes, precision, pull, by_noise = prior.slopes(shares), unit.copy(), -point, 0 * unit
        for mask, mix, gap, noise in zip(masks, mixes, gaps, units, strict=True):
            own = (mask[:, None] * slopes - np.outer(mix, mask @ slopes)) / (
                mask @ shares.ravel() * np.sqrt(noise)
            )
            moved = mixture.moments.T @ own
            precision += moved.T @ moved
            pull = pull + gap @ moved / np.sqrt(noise)
            by_noise += mixture.dimension * (own.T * of_cells) @ own
        step = np.linalg.solve(precision, pull)
        while (after := cost(point + step, units)) > before + 1e-9:
            step /= 3
        point = point + step
        if before - after < 0.01:
            break
    _, gaps, units = tried(point)
    misfit = float(gaps[0] @ gaps[0] / units[0])
    # Cells also differ by the noise in their training rows, which looks like information and is none. And a misfit
    # beyond the noise shows that the cells are less well known than their sizes say.
    spectrum, basis = np.linalg.eigh(precision - by_noise)
    spectrum = 1 + (spectrum - 1).clip(0) / max(misfit / max(mixture.dimension, 1), 1)
    deviance = cost(point, units) + np.linalg.slogdet(precision)[1]
    return Shares(mixture, prior, seen[0], point, (basis * spectrum) @ basis.T, misfit, deviance)
