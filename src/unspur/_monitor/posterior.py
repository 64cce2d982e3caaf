"""The cells' shares in a batch, estimated from its moments.

This is generalised least squares with a normal prior on the log shares. The noise includes the sampling error of the
training rows, so even a very large batch leaves some uncertainty. Where the rows' bins are known, p(z) is counted, and
each bin's rows are a sample of their own, from which only p(y | z) is estimated.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import chndtr

from .._shift.small_cells import shrunk
from .prior import Prior, priors_of
from .shares import Moments, Shares, moments_covariance, sampling_noise
from .stored.mixture import Mixture
from .stored.ranges import ALARM_LEVEL

_STARTS, _MAX_STEPS = np.linspace(-2, 2, 9), 25
# A large batch fails any exact test, so small departures are allowed.
_TOLERATED_MISFIT = 0.1  # a squared distance between moments, in standard deviations of one row


class Sample(NamedTuple):
    """The moments of some rows, which are known to come from these `cells`."""

    mean: np.ndarray
    size: float
    cells: np.ndarray
    expected: np.ndarray  # the mean in each of those cells
    dimension: float  # as in `Mixture`; 0 if `expected` is exact

    @classmethod
    def of(cls, mixture: Mixture, moments: Moments, stratum: int | None = None) -> "Sample":
        """Any rows, or labelled rows that are all in one stratum."""
        cells = _cells(mixture).ravel() if stratum is None else _cells(mixture)[stratum]
        return cls(*moments, cells, mixture.moments[cells], mixture.dimension)

    @classmethod
    def of_bin(cls, mixture: Mixture, moments: Moments, bin: int) -> "Sample":
        """Rows of one bin, with their `moments_within`."""
        cells, within = _cells(mixture)[:, bin], mixture.within_bins
        assert within is not None
        return cls(*moments, cells, within.moments[cells], within.dimension)

    @classmethod
    def of_labels(cls, mixture: Mixture, strata: np.ndarray, bin: int) -> "Sample":
        """Labelled rows of one bin. Their moments are indicators of the strata, scaled to a variance of about 1."""
        indicators = np.sqrt(len(mixture.strata)) * np.eye(len(mixture.strata))
        return cls(indicators[strata].mean(axis=0), len(strata), _cells(mixture)[:, bin], indicators, 0)


def _cells(mixture: Mixture) -> np.ndarray:
    return np.arange(mixture.shares.size).reshape(mixture.shares.shape)


def _is_tolerable(misfit: float, samples: Sequence[Sample], variances: np.ndarray) -> bool:
    """A noncentral χ² test of the samples' total misfit."""
    freedom = sum(len(each.mean) for each in samples)
    return bool(chndtr(misfit, freedom, (_TOLERATED_MISFIT / variances).sum()) < 1 - ALARM_LEVEL)


def estimate_shares(mixture: Mixture, batch: Moments, labelled: Sequence[Sample] = ()) -> Shares:
    """From the features alone. `labelled` has the batch's labelled rows in each stratum."""
    return _best_posterior(mixture, batch, [Sample.of(mixture, batch)], labelled)


def estimate_within_bins(
    mixture: Mixture, batch: Moments, counts: np.ndarray, by_bin: Sequence[Sample], labelled: Sequence[Sample]
) -> Shares:
    """Of the rows whose bins are known, which have these `counts`."""
    # A trace of the training shares keeps every share above zero.
    training, size = mixture.shares.sum(axis=0), sum(each.size for each in by_bin)
    counted = shrunk(counts, counts.sum(), training, 0.01)
    # The counts are a sample too, since under the prior they also say something of the association.
    indicators = np.diag(np.sqrt(2 / (counted + training)))
    expected = np.tile(indicators, (len(mixture.strata), 1))
    of_counts = Sample(counted @ indicators, size, _cells(mixture).ravel(), expected, 0)
    shares = _best_posterior(mixture, batch, by_bin, [of_counts, *labelled]).with_bins(counted)
    return replace(shares, fits=_explains(mixture, shares.table.ravel(), by_bin))


def _explains(mixture: Mixture, shares: np.ndarray, by_bin: Sequence[Sample]) -> bool:
    """A bin may have only a few rows, whose strata differ from the estimate by chance. So that is noise here."""
    misfit, variances = 0.0, []
    for each in by_bin:
        mix = shares[each.cells] / shares[each.cells].sum()
        variances.append(sampling_noise(mix, mixture.counts[each.cells], each.size))
        residual = each.mean - mix @ each.expected
        covariance = moments_covariance(each.expected, mix, each.size, variances[-1])
        misfit += residual @ np.linalg.solve(covariance, residual)
    return _is_tolerable(misfit, by_bin, np.array(variances))


def _best_posterior(
    mixture: Mixture,
    batch: Moments,
    samples: Sequence[Sample],
    labelled: Sequence[Sample],
) -> Shares:
    return min(
        (_posterior(mixture, prior, batch, samples, labelled) for prior in priors_of(mixture)),
        key=lambda shares: shares.deviance,
    )


def _posterior(
    mixture: Mixture, prior: Prior, batch: Moments, unlabelled: Sequence[Sample], labelled: Sequence[Sample]
) -> Shares:
    """Find the mode by damped Gauss-Newton steps, from the best multiple of the training association."""
    samples, counts = [*unlabelled, *labelled], mixture.counts

    def mixes_at(point: np.ndarray) -> list[np.ndarray]:
        """For each sample, the shares of its cells."""
        shares = prior.shares(point).ravel()
        return [shares[each.cells] / shares[each.cells].sum() for each in samples]

    def variances_at(point: np.ndarray) -> np.ndarray:
        pairs = zip(samples, mixes_at(point), strict=True)
        return np.array([sampling_noise(mix, counts[each.cells], each.size) for each, mix in pairs])

    def misfits(point: np.ndarray, variances: np.ndarray) -> np.ndarray:
        pairs = zip(samples, mixes_at(point), strict=True)
        return np.array([np.square(each.mean - mix @ each.expected).sum() for each, mix in pairs]) / variances

    def cost(point: np.ndarray, variances: np.ndarray) -> float:
        return float(misfits(point, variances).sum() + point @ point)

    identity, variances = np.eye(prior.n_parameters), variances_at(np.zeros(prior.n_parameters))
    point = min((start * identity[0] for start in _STARTS), key=lambda point: cost(point, variances))
    for _ in range(_MAX_STEPS):
        table, variances = prior.shares(point), variances_at(point)
        jacobian = prior.jacobian(table)
        slopes, residuals, spurious = [], [], []
        for each, mix, scale in zip(samples, mixes_at(point), np.sqrt(variances), strict=True):
            of_mix = jacobian[each.cells] - np.outer(mix, jacobian[each.cells].sum(axis=0))
            of_mix /= table.ravel()[each.cells].sum() * scale
            slopes.append(each.expected.T @ of_mix)
            residuals.append((each.mean - mix @ each.expected) / scale)
            spurious.append(np.sqrt(each.dimension / counts[each.cells])[:, None] * of_mix)
        design = np.vstack(slopes)
        precision = identity + design.T @ design
        step = np.linalg.solve(precision, np.concatenate(residuals) @ design - point)
        before = cost(point, variances)
        while (after := cost(point + step, variances)) > before + 1e-9:
            step /= 3
        point = point + step
        if before - after < 0.01:
            break

    variances, tested = variances_at(point), slice(len(unlabelled))
    misfit = misfits(point, variances)[tested].sum()
    # The cells' moments also differ by sampling error, which looks like information. With that left in, intervals
    # covered up to 8 points less often where cells were small.
    by_chance = np.vstack(spurious)
    spectrum, basis = np.linalg.eigh(precision - by_chance.T @ by_chance)
    # A misfit beyond its degrees of freedom is overdispersion, which shrinks the information likewise.
    dispersion = max(misfit / max(sum(each.dimension for each in unlabelled), 1), 1)
    spectrum = 1 + (spectrum - 1).clip(0) / dispersion
    root = basis / np.sqrt(spectrum)  # of the parameters' covariance
    of_table, interactions = prior.jacobian(prior.shares(point)) @ root, prior.interactions
    before, after = np.square(interactions).sum(), np.square(interactions @ root).sum()
    return Shares(
        mixture,
        prior,
        batch,
        table=prior.shares(point),
        covariance=of_table @ of_table.T,
        fits=_is_tolerable(misfit, unlabelled, variances[tested]),
        information=float(1 - after / before) if before > 1e-12 else 0.0,
        n_learned=float((1 - 1 / spectrum).sum()),
        deviance=cost(point, variances) + np.linalg.slogdet(precision)[1],
    )
