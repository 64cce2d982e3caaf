"""The cells' shares in a batch, estimated from its moments.

This is generalised least squares with a normal prior on the log shares. The noise includes the sampling error of the
training rows, so even a very large batch leaves some uncertainty.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc, chndtr, ndtri

from .stored.head import log_lift
from .stored.mixture import Mixture
from .stored.ranges import ALARM_LEVEL

# The prior's standard deviations. That of every effect on the log shares is 1, so that a class may well grow fivefold.
_ASSOCIATION_SD = 2.0  # in multiples of the training association, so that a reversal is hardly shrunk
_MEAN_SD = 0.5  # of a move in a numeric label's mean, in standard deviations of the label
_CURVATURE_SD, _ROUGHNESS_SD = 0.35, 0.15  # Over ordered ranges, an effect is mostly a linear trend.

_STARTS, _MAX_STEPS = np.linspace(-2, 2, 9), 25
# A large batch fails any exact test, so small departures are allowed.
_TOLERATED_MISFIT = 0.1  # a squared distance between moments, in standard deviations of one row
_MIN_MOVED = 0.08  # as a share of the rows
_MIN_INFORMATION = 0.4


class Moments(NamedTuple):
    mean: np.ndarray
    size: float  # the effective sample size
    stratum: int | None = None  # if these rows are labelled, and all in this stratum


class Prior:
    """log p(z | y) and log p(y) are each a base value plus a matrix times standard normal parameters.

    The parameters are a multiple of the training association, then effects of the cells, of the bins and of the
    strata. At zero, the label and the nuisance are independent.
    """

    def __init__(self, mixture: Mixture, stratum_basis: np.ndarray) -> None:
        self.strata, self.bins = mixture.shares.sum(axis=1), mixture.shares.sum(axis=0)
        association, self.base = log_lift(mixture.shares), self.bins
        if is_ordered := mixture.bins.kind == "ranges":
            # Centred over the strata, a multiple of the association moves only the means of a normal nuisance.
            centre = self.strata @ association
            association, self.base = association - centre, self.bins * np.exp(centre)
        by_bin = _effects(self.bins, is_ordered)
        by_cell = np.kron(_effects(self.strata, mixture.gaussians.includes_label), by_bin)
        main_effects = np.tile(by_bin, (len(self.strata), 1))
        self.basis = np.hstack([_ASSOCIATION_SD * association.reshape(-1, 1), by_cell, main_effects])
        self.stratum_basis = stratum_basis
        self.n_parameters = self.basis.shape[1] + stratum_basis.shape[1]

    @cached_property
    def interactions(self) -> np.ndarray:
        """Maps the parameters to the association: the log shares less their main effects, weighted by cell size."""
        basis = self.basis.reshape(len(self.strata), len(self.bins), -1)
        basis = basis - np.einsum("s,sbp->bp", self.strata, basis)
        basis = basis - np.einsum("b,sbp->sp", self.bins, basis)[:, None]
        weighted = np.sqrt(np.outer(self.strata, self.bins))[..., None] * basis
        return np.pad(weighted.reshape(len(self.basis), -1), ((0, 0), (0, self.stratum_basis.shape[1])))

    def shares(self, point: np.ndarray) -> np.ndarray:
        """The table of strata by bins for these parameters."""
        of_bins, of_strata = np.split(point, [self.basis.shape[1]])
        logs = (self.basis @ of_bins).reshape(len(self.strata), -1)
        within = self.base * np.exp(logs - logs.max(axis=1, keepdims=True))
        strata = self.strata * np.exp(self.stratum_basis @ of_strata)
        return within * (strata / strata.sum() / within.sum(axis=1))[:, None]

    def jacobian(self, shares: np.ndarray) -> np.ndarray:
        """The derivative of each cell's share by each parameter."""
        strata, basis = shares.sum(axis=1), self.basis.reshape(*shares.shape, -1)
        within = basis - np.einsum("sb,sbp->sp", shares / strata[:, None], basis)[:, None]
        between = np.repeat(self.stratum_basis - strata @ self.stratum_basis, shares.shape[1], axis=0)
        return shares.reshape(-1, 1) * np.hstack([within.reshape(shares.size, -1), between])


def _effects(shares: np.ndarray, is_ordered: bool) -> np.ndarray:
    """A basis for the effects of levels with these shares. If they are ordered, its first column is a linear trend."""
    if len(shares) < 3 or not is_ordered:
        return np.eye(len(shares))
    positions = ndtri(shares.cumsum() - shares / 2)
    curvature = _CURVATURE_SD * (positions**2 - 1)
    return np.column_stack([positions, curvature, _ROUGHNESS_SD * np.eye(len(shares))])


@dataclass(frozen=True)
class Shares:
    """The posterior of a batch's shares, by Laplace's approximation."""

    mixture: Mixture
    prior: Prior
    batch: Moments
    mode: np.ndarray  # of the parameters
    precision: np.ndarray
    misfit: float  # χ² of the batch's moments
    deviance: float  # -2 log marginal likelihood

    @cached_property
    def table(self) -> np.ndarray:
        """The estimated shares, by stratum and bin."""
        return self.prior.shares(self.mode)

    def variances(self, values: np.ndarray) -> np.ndarray:
        """For each row of values of the cells, the posterior variance of Σ share · value."""
        return self._variances_along(values @ self.prior.jacobian(self.table))

    def _variances_along(self, gradients: np.ndarray) -> np.ndarray:
        return (gradients.T * np.linalg.solve(self.precision, gradients.T)).sum(axis=0).clip(0)

    @cached_property
    def _association_variance(self) -> float:
        return float(self._variances_along(self.prior.interactions).sum())

    @property
    def information(self) -> float:
        """The share of the association's prior variance that the batch has removed."""
        before = np.square(self.prior.interactions).sum()
        return float(1 - self._association_variance / before) if before > 1e-12 else 0.0

    @property
    def signal_to_noise(self) -> float:
        """The association's squared size over its posterior variance. Chance alone gives about 1."""
        squared_size = np.square(self.prior.interactions @ self.mode).sum()
        return float(squared_size / max(self._association_variance, 1e-12))

    @property
    def is_informative(self) -> bool:
        return self.information >= _MIN_INFORMATION

    @property
    def grown_stratum(self) -> int | None:
        """The stratum whose share has grown most, if any has grown significantly."""
        before, now = self.prior.strata, self.table.sum(axis=1)
        errors = np.sqrt(self.variances(np.repeat(np.eye(len(now)), len(self.prior.bins), axis=1)))
        excess = now - before + ndtri(ALARM_LEVEL / len(now)) * errors
        return int(excess.argmax()) if excess.max() > 0 else None

    @cached_property
    def fits(self) -> bool:
        """Whether some mixture of the cells explains the batch's moments, by a noncentral χ² test."""
        noncentrality = _TOLERATED_MISFIT / _noise(self.mixture, self.table.ravel(), self.batch.size)
        return bool(chndtr(self.misfit, len(self.batch.mean), noncentrality) < 1 - ALARM_LEVEL)

    @cached_property
    def _unshifted(self) -> np.ndarray:
        """The training p(z | y), with the batch's p(y)."""
        training = self.mixture.shares
        return training * (self.table.sum(axis=1) / training.sum(axis=1))[:, None]

    @property
    def moved(self) -> float:
        """The share of the rows that have changed their bin, which is a total variation distance."""
        return float(np.abs(self.table - self._unshifted).sum() / 2)

    @cached_property
    def has_shifted(self) -> bool:
        """Whether a χ² test rejects the training p(z | y), and the change is large enough to matter."""
        moments, null = self.mixture.moments, self._unshifted.ravel()
        expected = null @ moments
        covariance = ((moments - expected).T * null) @ (moments - expected) / self.batch.size
        covariance += _noise(self.mixture, null, self.batch.size) * np.eye(len(expected))
        # A change in p(y) is no shift of the association, so its prior variance counts as noise.
        of_strata = moments.T @ self.prior.jacobian(self._unshifted)[:, self.prior.basis.shape[1] :]
        covariance += of_strata @ of_strata.T
        # Only the direction of the estimated change is tested, since other shares explain nothing else.
        change = self.table.ravel() @ moments - expected
        direction = np.linalg.solve(covariance, change)
        statistic = (direction @ (self.batch.mean - expected)) ** 2 / max(direction @ change, 1e-300)
        freedom = max(min(len(expected), len(null) - len(self.table)), 1)
        return bool(self.moved >= _MIN_MOVED and chdtrc(freedom, statistic) < ALARM_LEVEL)


def _noise(mixture: Mixture, shares: np.ndarray, size: float | np.ndarray) -> np.ndarray:
    """The variance of a batch's moment about its prediction, from sampling both the batch and the cells."""
    return 1 / size + np.square(shares) @ (1 / mixture.counts)


def estimate_shares(mixture: Mixture, batch: Moments, labelled: Sequence[Moments] = ()) -> Shares:
    """`labelled` has the moments of the batch's labelled rows in each stratum."""
    strata = mixture.shares.sum(axis=1)
    bases = [np.eye(len(strata))]
    if mixture.gaussians.includes_label:
        # Also try a label that moves only in its mean. Without it, a fifth of the simulated shifts went unseen.
        bases.append(_MEAN_SD * _effects(strata, is_ordered=True)[:, :1])
    posteriors = (_posterior(mixture, Prior(mixture, basis), [batch, *labelled]) for basis in bases)
    return min(posteriors, key=lambda shares: shares.deviance)


def _posterior(mixture: Mixture, prior: Prior, samples: list[Moments]) -> Shares:
    """Find the mode by damped Gauss-Newton steps, from the best multiple of the training association."""
    strata = np.indices(mixture.shares.shape)[0].ravel()
    masks = np.array([(strata == each.stratum) | (each.stratum is None) for each in samples], float)
    means, sizes = np.array([each.mean for each in samples]), np.array([each.size for each in samples])

    def predicted(point: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For each sample: its cells' shares, the residuals of its moments, and their variance."""
        mixes = masks * prior.shares(point).ravel()
        mixes /= mixes.sum(axis=1, keepdims=True)
        return mixes, means - mixes @ mixture.moments, _noise(mixture, mixes, sizes)

    def cost(point: np.ndarray, variances: np.ndarray) -> float:
        return float(np.square(predicted(point)[1]).sum(axis=1) @ (1 / variances) + point @ point)

    identity, variances = np.eye(prior.n_parameters), predicted(np.zeros(prior.n_parameters))[2]
    point = min((start * identity[0] for start in _STARTS), key=lambda point: cost(point, variances))
    for _ in range(_MAX_STEPS):
        shares, (mixes, residuals, variances) = prior.shares(point), predicted(point)
        jacobian, precision, descent, spurious = prior.jacobian(shares), identity.copy(), -point, 0 * identity
        for mask, mix, residual, scale in zip(masks, mixes, residuals, np.sqrt(variances), strict=True):
            of_mix = mask[:, None] * jacobian - np.outer(mix, mask @ jacobian)
            of_mix /= mask @ shares.ravel() * scale
            of_moments = mixture.moments.T @ of_mix
            precision += of_moments.T @ of_moments
            descent += residual @ of_moments / scale
            spurious += mixture.dimension * (of_mix.T / mixture.counts) @ of_mix
        step, before = np.linalg.solve(precision, descent), cost(point, variances)
        while (after := cost(point + step, variances)) > before + 1e-9:
            step /= 3
        point = point + step
        if before - after < 0.01:
            break
    _, residuals, variances = predicted(point)
    misfit = float(residuals[0] @ residuals[0] / variances[0])
    deviance = cost(point, variances) + np.linalg.slogdet(precision)[1]
    # The cells' moments also differ by sampling error, which looks like information. With that left in, intervals
    # covered up to 8 points less often where cells were small.
    spectrum, basis = np.linalg.eigh(precision - spurious)
    # A misfit beyond its degrees of freedom is overdispersion, which shrinks the information likewise.
    spectrum = 1 + (spectrum - 1).clip(0) / max(misfit / max(mixture.dimension, 1), 1)
    return Shares(mixture, prior, samples[0], point, (basis * spectrum) @ basis.T, misfit, deviance)
