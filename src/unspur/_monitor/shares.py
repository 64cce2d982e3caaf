"""The cells' shares in a batch, estimated from its moments.

This is generalised least squares with a normal prior on the log shares. The noise includes the sampling error of the
training rows, so even a very large batch leaves some uncertainty. Where the rows' bins are known, p(z) is counted, and
each bin's rows are a sample of their own, from which only p(y | z) is estimated.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc, chndtr, ndtri

from .._shift.small_cells import shrunk
from .stored.head import independent, log_lift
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
# With this much information the shares are trusted fully, since their prior has already shrunk them.
_FULL_INFORMATION, _MIN_TRUST = 0.8, 0.5


class Moments(NamedTuple):
    mean: np.ndarray
    size: float  # the effective sample size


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
    batch: Moments  # of all the rows
    table: np.ndarray  # the estimated shares, by stratum and bin
    covariance: np.ndarray  # of the flattened table
    fits: bool  # whether some mixture of the cells explains the moments
    information: float  # the share of the association's prior variance that the batch has removed
    n_learned: float  # the effective number of parameters
    deviance: float  # -2 log marginal likelihood
    has_counted_bins: bool = False
    known: "Shares | None" = None  # of the rows whose bins were counted, if there are others too

    def variances(self, values: np.ndarray) -> np.ndarray:
        """For each row of values of the cells, the posterior variance of Σ share · value."""
        return ((values @ self.covariance) * values).sum(axis=1).clip(0)

    def with_bins(self, counted: np.ndarray) -> "Shares":
        """The same p(y | z), with exactly this p(z)."""
        bins = self.table.sum(axis=0)
        slopes = _within_bins(self.table) * np.tile(counted / bins, len(self.table))
        table, covariance = self.table * (counted / bins), slopes @ self.covariance @ slopes.T
        return replace(self, table=table, covariance=covariance, has_counted_bins=True)

    def pooled_with(self, other: "Shares", weight: float) -> "Shares":
        """The shares of these rows together with others, which are this `weight` of them all."""
        own = 1 - weight
        return replace(
            self,
            batch=self.batch._replace(size=self.batch.size / own),
            known=self,
            table=own * self.table + weight * other.table,
            covariance=own**2 * self.covariance + weight**2 * other.covariance,
            information=own * self.information + weight * other.information,
            n_learned=max(self.n_learned, other.n_learned),
        )

    @cached_property
    def beyond_chance(self) -> float:
        """From 0 to 1, how clearly the table differs from independence, by Wald's statistic over its mean by chance.

        That is measured in shares. On the log scale a nearly empty cell has a huge variance, so that the strongest
        associations looked doubtful, which cost `adapt` up to 2 points on texts.
        """
        margins, null = (self.table.sum(axis=1), self.table.sum(axis=0)), independent(self.table).ravel()
        slopes = np.kron(*(np.eye(len(margin)) - margin[:, None] for margin in margins))
        covariance = slopes @ self.covariance @ slopes.T + np.diag(null / self.batch.size + 1e-300)
        association = self.table.ravel() - null
        ratio = (
            association @ np.linalg.solve(covariance, association) / max(self.n_learned - len(self.table), 1)
        )
        return float(ratio**2 / (ratio**2 + 0.5))

    @property
    def trust(self) -> float:
        """From 0 to 1, how far to follow the table. A clear association is trusted even if its exact size is not."""
        return max(min(self.information / _FULL_INFORMATION, 1), self.beyond_chance)

    @property
    def is_informative(self) -> bool:
        return self.trust >= _MIN_TRUST

    @property
    def grown_stratum(self) -> int | None:
        """The stratum whose share has grown most, if any has grown significantly."""
        before, now = self.prior.strata, self.table.sum(axis=1)
        errors = np.sqrt(self.variances(np.repeat(np.eye(len(now)), len(self.prior.bins), axis=1)))
        excess = now - before + ndtri(ALARM_LEVEL / len(now)) * errors
        return int(excess.argmax()) if excess.max() > 0 else None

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
        # Rows without a bin can leave the whole table so uncertain that they would hide a plain shift in the others.
        return self.moved >= _MIN_MOVED and any(each._is_rejected() for each in (self, self.known) if each)

    def _is_rejected(self) -> bool:
        freedom, statistic = self._test_of_table() if self.has_counted_bins else self._test_of_moments()
        return bool(chdtrc(np.clip(freedom, 1, self.table.size - len(self.table)), statistic) < ALARM_LEVEL)

    def _test_of_moments(self) -> tuple[float, float]:
        moments, null = self.mixture.moments, self._unshifted.ravel()
        expected = null @ moments
        size = self.batch.size
        covariance = _moments_covariance(moments, null, size, _noise(null, self.mixture.counts, size))
        # A change in p(y) is no shift of the association, so its prior variance counts as noise.
        of_strata = moments.T @ self.prior.jacobian(self._unshifted)[:, self.prior.basis.shape[1] :]
        covariance += of_strata @ of_strata.T
        # Only the direction of the estimated change is tested, since other shares explain nothing else.
        change = self.table.ravel() @ moments - expected
        direction = np.linalg.solve(covariance, change)
        statistic = (direction @ (self.batch.mean - expected)) ** 2 / max(direction @ change, 1e-300)
        return len(expected), statistic

    def _test_of_table(self) -> tuple[float, float]:
        """Pearson's test against the training rows, with the table's own uncertainty added. It sees a counted p(z)."""
        training, (n_strata, n_bins) = self.mixture.shares, self.table.shape
        in_stratum = np.kron(np.eye(n_strata), np.ones((n_bins, n_bins)))
        to_change = (
            np.eye(training.size) - (training / training.sum(axis=1)[:, None]).reshape(-1, 1) * in_stratum
        )
        null = self._unshifted.ravel()
        # One row in a cell that expects none would reject. So a variance is taken partway to the batch's share.
        of_counts = np.maximum(null, (2 * null + self.table.ravel()) / 3) / self.batch.size
        of_counts += null**2 / (training.ravel() * self.mixture.sizes.sum())
        covariance = to_change @ self.covariance @ to_change.T + np.diag(of_counts)
        # Levels were pooled by their prevalence in training, so a pool's is about as far off as a single level's.
        assert self.mixture.within_bins is not None
        excess = (
            np.tile((self.mixture.within_bins.n_levels - np.ones(n_bins)), n_strata)
            / self.mixture.sizes.sum()
        )
        covariance += _within_bins(self._unshifted) * (null * excess)
        change = self.table.ravel() - null
        # The batch decides only some directions of the change, but the training rows' noise is in them all.
        of_training = training.size / (1 + self.mixture.sizes.sum() / self.batch.size)
        return n_bins - 1 + self.n_learned + of_training, change @ np.linalg.solve(covariance, change)


def _within_bins(table: np.ndarray) -> np.ndarray:
    """The matrix that keeps, of a change in the flattened table, only the part that changes p(y | z)."""
    in_bin = np.tile(np.eye(table.shape[1]), (len(table), len(table)))
    return np.eye(table.size) - (table / table.sum(axis=0)).reshape(-1, 1) * in_bin


def _noise(shares: np.ndarray, counts: np.ndarray, size: float) -> float:
    """The variance of a sample's moment about its prediction, from sampling both its rows and the cells."""
    return float(1 / size + np.square(shares) @ (1 / counts))


def _moments_covariance(moments: np.ndarray, shares: np.ndarray, size: float, noise: float) -> np.ndarray:
    """The covariance of a sample's moments, if its rows' cells are also drawn at random with these shares."""
    centred = moments - shares @ moments
    return (centred.T * shares) @ centred / size + noise * np.eye(moments.shape[1])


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

    # A bin may have only a few rows, whose strata differ from the estimate by chance. So that is noise in this test.
    misfit, variances = 0.0, []
    for each in by_bin:
        mix = shares.table.ravel()[each.cells] / shares.table.ravel()[each.cells].sum()
        variances.append(_noise(mix, mixture.counts[each.cells], each.size))
        residual = each.mean - mix @ each.expected
        misfit += residual @ np.linalg.solve(
            _moments_covariance(each.expected, mix, each.size, variances[-1]), residual
        )
    return replace(shares, fits=_is_tolerable(misfit, by_bin, np.array(variances)))


def _best_posterior(
    mixture: Mixture,
    batch: Moments,
    samples: Sequence[Sample],
    labelled: Sequence[Sample],
) -> Shares:
    strata = mixture.shares.sum(axis=1)
    bases = [np.eye(len(strata))]
    if mixture.gaussians.includes_label:
        # Also try a label that moves only in its mean. Without it, a fifth of the simulated shifts went unseen.
        bases.append(_MEAN_SD * _effects(strata, is_ordered=True)[:, :1])
    priors = (Prior(mixture, basis) for basis in bases)
    return min(
        (_posterior(mixture, prior, batch, samples, labelled) for prior in priors),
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
        return np.array([_noise(mix, counts[each.cells], each.size) for each, mix in pairs])

    def misfits(point: np.ndarray, variances: np.ndarray) -> np.ndarray:
        pairs = zip(samples, mixes_at(point), strict=True)
        return np.array([np.square(each.mean - mix @ each.expected).sum() for each, mix in pairs]) / variances

    def cost(point: np.ndarray, variances: np.ndarray) -> float:
        return float(misfits(point, variances).sum() + point @ point)

    identity, variances = np.eye(prior.n_parameters), variances_at(np.zeros(prior.n_parameters))
    point = min((start * identity[0] for start in _STARTS), key=lambda point: cost(point, variances))
    for _ in range(_MAX_STEPS):
        shares, jacobian, variances = (
            prior.shares(point).ravel(),
            prior.jacobian(prior.shares(point)),
            variances_at(point),
        )
        slopes, residuals, spurious = [], [], []
        for each, mix, scale in zip(samples, mixes_at(point), np.sqrt(variances), strict=True):
            of_mix = jacobian[each.cells] - np.outer(mix, jacobian[each.cells].sum(axis=0))
            of_mix /= shares[each.cells].sum() * scale
            slopes.append(each.expected.T @ of_mix)
            residuals.append((each.mean - mix @ each.expected) / scale)
            spurious.append(np.sqrt(each.dimension / counts[each.cells])[:, None] * of_mix)
        design = np.vstack(slopes)
        precision = identity + design.T @ design
        step, before = (
            np.linalg.solve(precision, np.concatenate(residuals) @ design - point),
            cost(point, variances),
        )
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
